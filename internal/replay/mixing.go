package replay

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// mixing is a custom op whose results depend on several elements. It is differenced along each
// direction, with the steps that suit each result.
type mixing struct {
	*custom
	profile func() profile
	near    func() []*custom
	ties    func() []int
}

// profile holds, for each result, the size of its slope along a random direction, and of its
// steepest secant towards 0.
type profile struct{ slopes, secants []float64 }

func newMixing(op *custom) *mixing {
	k := &mixing{custom: op}
	k.ties = sync.OnceValue(k.findTies)
	k.profile = sync.OnceValue(func() profile {
		p := profile{op.along(op.random(0)).Slopes, op.rises(func(int) bool { return true })}
		var size float64
		for _, x := range op.x {
			size = max(size, vec.Largest(x))
		}
		for j := range p.secants {
			p.secants[j] /= orOne(size)
		}
		return p
	})
	k.near = sync.OnceValue(func() []*custom {
		if !op.single {
			return nil
		}
		return slices.DeleteFunc([]*custom{op.nudged(op.seed), op.nudged(op.seed.Sub(1))}, func(near *custom) bool { return near == nil })
	})
	return k
}

// random returns one of a series of random directions.
func (op *custom) random(which int) []Change {
	in := make([]Change, len(op.x))
	for k, x := range op.x {
		if x != nil {
			in[k].V = op.seed.Sub(-1 - which).Sub(k).Fill(make([]float64, len(x)))
		}
	}
	return in
}

// along differences the op along a direction.
func (op *custom) along(in []Change) diff.Derivatives {
	own, wide := math.Inf(1), math.Inf(1)
	for k, c := range in {
		for e := 0; op.x[k] != nil && e < len(c.V); e++ {
			if x, d := math.Abs(op.x[k][c.Lo+e]), math.Abs(c.V[e]); d != 0 && vec.Finite(x) {
				if wide = min(wide, max(x, 1)/d); x != 0 {
					own = min(own, x/d)
				}
			}
		}
	}
	if !vec.Finite(wide) { // nothing moves
		return diff.Derivatives{Slopes: make([]float64, len(op.y)), Errs: make([]float64, len(op.y))}
	}
	if !vec.Finite(own) {
		own = 0
	}
	moved := make([][]float64, len(op.x))
	return diff.Solve(diff.Problem{
		Y: op.y, Own: []float64{min(own, wide)}, Wide: []float64{wide}, Eps: op.eps(), Goal: op.goal(),
		At: func(steps []float64) []float64 {
			for k, c := range in {
				if c.V != nil && op.x[k] != nil {
					moved[k] = append(moved[k][:0], op.x[k]...)
					for e, d := range c.V {
						moved[k][c.Lo+e] += steps[0] * d
					}
				}
			}
			return op.at(moved)
		},
	})
}

// bySign differences the op along the positive and the negative part of a direction in turn, so
// that a domain which ends at the operands is left on one side only.
func (op *custom) bySign(in []Change) (sum diff.Derivatives) {
	for _, part := range []func(d, zero float64) float64{math.Max, math.Min} {
		half := make([]Change, len(in))
		for k, c := range in {
			half[k] = Change{c.Lo, slices.Clone(c.V)}
			for e, d := range c.V {
				half[k].V[e] = part(d, 0)
			}
		}
		d := op.along(half)
		for j := range sum.Slopes {
			d.Slopes[j], d.Errs[j] = d.Slopes[j]+sum.Slopes[j], d.Errs[j]+sum.Errs[j]
		}
		d.Irregular = slices.DeleteFunc(append(d.Irregular, sum.Irregular...), func(f diff.Irregular) bool { return f.Kind == diff.Kink })
		sum = d
	}
	return sum
}

func (k *mixing) apply(s *Step) {
	d := k.along(s.In)
	if slices.ContainsFunc(d.Irregular, func(f diff.Irregular) bool { return f.Kind == diff.Undefined }) {
		d = k.bySign(s.In)
	}
	s.Out, s.Errs = Change{V: d.Slopes}, d.Errs
	for _, f := range d.Irregular {
		if f.Kind == diff.Kink {
			s.kink(f.Index, f.Right, f.Left)
		} else {
			s.jumps, s.cause = append(s.jumps, Sides{f.Index, 1, 0}), f.Kind
		}
	}
}

// terms gives each result the slope that a typical change of this size causes, saturated or not,
// and in float32 what the rounding of the operands does to its slope.
func (k *mixing) terms(s *Step) []float64 {
	p, terms := k.profile(), make([]float64, len(k.y))
	var typical float64
	for operand, c := range s.In {
		if k.x[operand] != nil {
			typical += vec.Norm(c.V) / math.Sqrt(float64(len(k.x[operand])))
		}
	}
	for j := range terms {
		terms[j] = typical * (math.Abs(p.slopes[j]) + saturation*p.secants[j])
	}
	for _, near := range k.near() {
		d := near.along(s.In)
		for j, slope := range d.Slopes {
			if _, tied := slices.BinarySearch(k.ties(), j); !tied {
				terms[j] += max(math.Abs(slope-s.Out.V[j])-d.Errs[j]-s.Errs[j], 0) * conditioning
			}
		}
	}
	return terms
}

// findTies returns the results whose slopes along some directions do not add up to that along their
// sum. That finds a kink which looks straight along every line, as a median's does, unless the same
// element wins along each.
func (k *mixing) findTies() (results []int) {
	directions := 2
	if len(k.y) <= thoroughly {
		directions = 8
	}
	total, left, slack := k.random(0), make([]float64, len(k.y)), make([]float64, len(k.y))
	add := func(in []Change, sign float64) {
		d := k.along(in)
		for j, slope := range d.Slopes {
			left[j], slack[j] = left[j]+sign*slope, slack[j]+ulps*(d.Errs[j]+k.goal()*math.Abs(slope))
		}
		for _, f := range d.Irregular {
			if f.Kind == diff.Kink {
				results = append(results, f.Index)
			}
		}
	}
	add(total, 1)
	for n := 1; n < directions; n++ {
		in := k.random(n)
		add(in, 1)
		for operand, c := range in {
			floats.Add(total[operand].V, c.V)
		}
	}
	add(total, -1)
	for j := range left {
		if math.Abs(left[j]) > slack[j] {
			results = append(results, j)
		}
	}
	slices.Sort(results)
	return slices.Compact(results)
}

func (k *mixing) tied() []int { return k.ties() }

// Around a tie, the slopes are sampled at tieSamples points, tieReach of the operands away.
const tieSamples, tieReach = 48, 0x1p-12

// Hull returns, for each element of Out.V, the least and the greatest slope that the result has
// along the step's direction: on either side or, if thorough, at points all around.
func (s *Step) Hull(thorough bool) (least, greatest []float64) {
	least, greatest = slices.Clone(s.Out.V), slices.Clone(s.Out.V)
	widen := func(e int, slope float64) { least[e], greatest[e] = min(least[e], slope), max(greatest[e], slope) }
	for _, k := range s.Kinks {
		widen(k.Position-s.Out.Lo, k.Ahead)
		widen(k.Position-s.Out.Lo, k.Behind)
	}
	k, ok := s.kernel.(*mixing)
	for sample := 0; thorough && ok && sample < tieSamples; sample++ {
		seed := k.seed.Sub(sample)
		if near := k.around(k.moved(func(operand, e int, x float64) float64 {
			return x + tieReach*max(math.Abs(x), 1)*(2*seed.Sub(operand).Uniform(e)-1)
		})); near != nil {
			for j, slope := range near.along(s.In).Slopes {
				widen(j, slope)
			}
		}
	}
	return least, greatest
}

func (k *mixing) depth(s *Step) float64 {
	depth := 1.0
	for operand, form := range k.forms {
		for _, length := range form.Shape {
			depth = max(depth, float64(length))
		}
		if s.In[operand].V != nil {
			depth = max(depth, float64(len(k.y))/float64(form.Size()))
		}
	}
	return depth
}

// runsPerDirection is how often diff.Solve runs an op that is smooth.
const runsPerDirection = 8

func (k *mixing) cost() float64 {
	size := len(k.y)
	for _, form := range k.forms {
		size += form.Size()
	}
	if k.narrow { // which always takes the whole ladder
		size *= 2 * runsPerDirection
	}
	return runsPerDirection * (perRun + perRunItem*float64(size))
}
