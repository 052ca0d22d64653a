package verify

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// On a kink an op may take any subgradient, and a comparison grants it the nearest. That leaves two
// things open. Where elements are tied, one direction cannot show that the choice is a subgradient
// (ties.go). And a gradient can be valid on its kinks, as a zero often is, while it is wrong beside
// them, so the whole is checked again at a point nearby.

// kinkNeeds is what the kinks that were met leave to do.
type kinkNeeds struct {
	ties   []int // ops to test alone
	nearby bool  // check a point nearby
	relies bool  // and pass only if that does: the comparison here proved little
}

func (n *kinkNeeds) add(more kinkNeeds) {
	n.ties, n.nearby, n.relies = union(n.ties, more.ties), n.nearby || more.nearby, n.relies || more.relies
}

// crowded is the share of a node's results from which its kinks are not there by chance. A large
// float32 network often has a stray one, which is not worth a second check.
const crowded = 1e-3

func (v *verifier) needsOf(q question, slope replay.Slope) (needs kinkNeeds) {
	needs.nearby = q.position >= 0 || slope.Crowd >= crowded
	for _, node := range slope.Kinks {
		// The replay's own choice at a custom op's tie need not be a subgradient.
		if v.replay.Custom(node) && v.UsesOpGradients() && len(v.replay.Ties(node)) > 0 {
			needs.ties = append(needs.ties, node)
		}
	}
	return needs
}

// noteKinks records a direction that moved the k-th input, perhaps among others, with only the
// kinks that lie downstream of it.
func (v *verifier) noteKinks(k int, c Comparison) {
	in := &v.Inputs[k]
	if len(c.Kinks) > 0 {
		below := v.Program.Between(in.node)
		elsewhere := func(node int) bool { return !below[node] }
		c.Kinks, c.needs.ties = slices.DeleteFunc(slices.Clone(c.Kinks), elsewhere), slices.DeleteFunc(slices.Clone(c.needs.ties), elsewhere)
		if len(c.Kinks) == 0 {
			c.needs = kinkNeeds{}
		}
	}
	in.note(&c)
}

// otherSubgradient returns how far from the replay's slope a gradient model may be, since it need
// not choose as the ops do. On one kink that is as far as either side's slope. Where several meet
// the sides say nothing, and only the point nearby can tell.
func (v *verifier) otherSubgradient(w *replay.Walker, q question, slope replay.Slope, needs *kinkNeeds) float64 {
	if slope.Sites > 1 && vec.Finite(q.Analytic) && !v.Nearby {
		needs.nearby, needs.relies = true, true
		return q.Analytic - slope.Value
	}
	ahead, behind := w.Walk(q.moves, replay.Options{Side: replay.Ahead}), w.Walk(q.moves, replay.Options{Side: replay.Behind})
	if math.IsNaN(q.Analytic) {
		return 0
	}
	return min(max(q.Analytic, min(ahead.Value, behind.Value, slope.Value)), max(ahead.Value, behind.Value, slope.Value)) - slope.Value
}

// recheckKinks finishes the check of the inputs that met a kink.
func (v *verifier) recheckKinks(todo []int) {
	var open []int
	tested := map[int]*TieFault{}
	for _, k := range todo {
		in := &v.Inputs[k]
		for _, node := range in.onKinks.ties {
			if _, ok := tested[node]; !ok {
				tested[node] = v.testTies(node)
			}
			if tested[node] != nil && in.Tie == nil {
				in.Wrong, in.Tie = true, tested[node]
				v.suspect(Suspect{v.Point, node, in.Tie.operands})
			}
		}
		if in.Right() && !v.UsesOpGradients() && len(in.Kinks) > 0 {
			v.keepTies(in)
		}
		if in.Right() && in.onKinks.nearby {
			open = append(open, k)
		}
	}
	if len(open) > 0 {
		v.recheckNearby(open)
	}
}

// recheckNearby checks some inputs at a point nearby, where no kink is excused but for chance.
func (v *verifier) recheckNearby(open []int) {
	there := Unchecked(v.Program)
	if near := v.nearby(open); near != nil {
		other := newVerifier(v.ctx, near, v.progress)
		other.check(open)
		there = other.Result
		v.suspect(there.Suspects...)
	}
	for _, k := range open {
		switch in, near := &v.Inputs[k], there.Inputs[k]; {
		case near.At == nil && v.ctx.Err() == nil:
			if in.onKinks.relies {
				in.Doubt = NoNearby
			}
		case near.Wrong || near.Doubt == Cancelled || in.onKinks.relies && near.Doubt != NoDoubt:
			near.Kinks = in.Kinks
			*in = near
		case in.onKinks.relies && in.Norm > 0 && near.Norm > 0:
			in.Resolution, in.Cause = near.Resolution/near.Norm*in.Norm, near.Cause
		}
	}
}

// distances are the shares of themselves by which elements move to a point nearby.
var distances = []float64{0x1p-8, 0x1p-16, 0x1p-28}

// nearby moves some inputs at random, less and less until the point is in the domain. It returns
// nil if it finds none that is.
func (v *verifier) nearby(open []int) *Point {
	c := v.Check
	if _, given := c.Source.(Given); given {
		c.Source = nil
	}
	for attempt := 0; attempt < 2*len(distances) && v.ctx.Err() == nil; attempt++ {
		moved := map[int]G.Value{}
		for _, k := range open {
			i, seed := v.Inputs[k].node, v.Seed.Sub(draw.ForNearby).Sub(attempt).Sub(k)
			moved[i] = values.FormOf(v.Base[i]).New(shift(v.replay.Floats(i), distances[attempt/2], attempt%2 == 1, seed))
		}
		c.Program = v.Program.WithValues(moved)
		if near, err := c.Prepare(v.ctx); err == nil && near.replay != nil && v.hasInDomain(near) {
			near.Nearby = true
			return near
		}
	}
	return nil
}

// hasInDomain reports whether each op that is finite here is so at another point. A finite output
// does not show that, since a dead zone or a cap further on may hide a NaN.
func (pt *Point) hasInDomain(other *Point) bool {
	for i, varies := range pt.replay.Varies() {
		if varies && other.replay.Masked(i) && !pt.replay.Masked(i) {
			return false
		}
	}
	return true
}

// shift moves each element by a share of itself, or of the typical one if it is 0.
func shift(x []float64, share float64, zerosUpwards bool, seed draw.Seed) []float64 {
	typical := vec.Norm(x) / math.Sqrt(float64(len(x)))
	if typical == 0 || !vec.Finite(typical) {
		typical = 1
	}
	x = slices.Clone(x)
	for j, v := range x {
		switch w := share * seed.Weight(j); {
		case v != 0:
			x[j] *= 1 + w
		case zerosUpwards:
			x[j] = math.Abs(w) * typical
		default:
			x[j] = w * typical
		}
	}
	return x
}
