package verify

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// recheckNearby checks some inputs again at points nearby, which are on a kink only by chance. The
// second point mirrors the first, so that each kink is seen from both sides.
func (v *verifier) recheckNearby(inputs []int) {
	point, d := v.findNearby(inputs)
	if point == nil && !v.cancelled() {
		for _, k := range inputs {
			in := v.input(k)
			if in.followUp.nearbyDecides {
				in.Doubt = NoNearby
			}
		}
		return
	}
	v.checkAt(point, inputs)

	// The first point has decided what it had to. The others can only find a fault.
	for _, k := range inputs {
		v.input(k).followUp.nearbyDecides = false
	}
	v.checkCloser(point, inputs, d)

	if len(v.stillRight(inputs)) > 0 {
		d.share = -d.share
		mirror := v.pointAt(inputs, d)
		v.checkAt(mirror, inputs)
		v.checkCloser(mirror, inputs, d)
	}
}

// stillRight returns those of some inputs that have passed so far.
func (v *verifier) stillRight(inputs []int) []int {
	return slices.DeleteFunc(slices.Clone(inputs), func(k int) bool { return !v.input(k).Right() })
}

// checkAt checks at a point nearby those of some inputs that have passed so far. A nil point is
// outside the domain, or was not reached before the context ended.
func (v *verifier) checkAt(point *Point, inputs []int) {
	inputs = v.stillRight(inputs)
	if len(inputs) == 0 || point == nil && !v.cancelled() {
		return
	}
	nearby := Unchecked(v.point.Program) // every input is Cancelled
	if point != nil {
		other := newVerifier(v.ctx, point, v.progress)
		other.check(inputs)
		point.strategy.checkTies(other, inputs) // elements that are close to 0 stay as good as tied
		nearby = other.result
	}
	v.result.addSuspects(nearby.Suspects...)
	for _, k := range inputs {
		v.input(k).mergeNearby(nearby.Inputs[k])
	}
}

// closerFactor is how much closer the next point is, after one that went too far.
const closerFactor = 0x1p-8

// checkCloser checks ever closer points, for as long as the last one went too far. d led to point.
func (v *verifier) checkCloser(point *Point, inputs []int, d displacement) {
	// Differences need room between the point and the kink.
	minShare := 0x1p-24
	if slices.ContainsFunc(inputs, func(k int) bool { return v.input(k).precision == float32Precision }) {
		minShare = 0x1p-16
	}
	for point != nil && len(v.stillRight(inputs)) > 0 {
		d.share *= closerFactor
		if math.Abs(d.share) < minShare || !v.wentTooFar(point, inputs) {
			return
		}
		point = v.pointAt(inputs, d)
		v.checkAt(point, inputs)
	}
}

const (
	// A result has left the piece beside its kink if its change is off by this share of what the slopes predict.
	leftPieceShare = 0.25
	// A point went too far if this share of one op's kinks has. A few do so by chance.
	tooFarShare = 0.25
)

// wentTooFar reports whether the move of some inputs to a point skips the piece of an op that lies
// beside its kinks, as a move by 0.004 skips the rising part of min(max(x, 0), 0.001).
func (v *verifier) wentTooFar(point *Point, inputs []int) (tooFar bool) {
	var moves []replay.Move
	for _, k := range inputs {
		in := v.input(k)
		change := floats.SubTo(make([]float64, in.size), point.replay.Floats(in.node), v.replay.Floats(in.node))
		v.replay.HoldMasked(in.node, change)
		moves = append(moves, in.move(0, change))
	}
	visit := func(step *replay.Step) {
		var left float64
		for _, kink := range step.Kinks {
			change := point.replay.Element(step.Node, kink.Position) - v.replay.Element(step.Node, kink.Position)
			if math.Abs(change-kink.Ahead) > leftPieceShare*max(math.Abs(kink.Ahead), math.Abs(kink.Behind)) {
				left++
			}
		}
		if left > 0 && left >= tooFarShare*float64(len(step.Kinks)) {
			tooFar = true
		}
	}
	w := v.takeWalker()
	defer v.releaseWalkers(w)
	w.Walk(moves, replay.Options{Side: replay.Ahead, Visit: visit})
	return tooFar
}

// mergeNearby combines an input that is right on its kinks with its outcome at the point nearby.
func (in *Input) mergeNearby(nearby Input) {
	decides := in.followUp.nearbyDecides
	switch {
	case nearby.Wrong, nearby.Doubt == Cancelled, decides && nearby.Doubt != NoDoubt:
		nearby.Kinks = in.Kinks
		*in = nearby
	case decides && in.Norm > 0 && nearby.Norm > 0:
		// The pass is worth what it is there, relative to the gradient's norm.
		in.Resolution = nearby.Resolution / nearby.Norm * in.Norm
		in.Cause = nearby.Cause
	}
}

// displacement says how elements move to a point nearby.
type displacement struct {
	share float64 // of its own size, by which each element moves; its sign mirrors the move
	seed  draw.Seed
	// zerosUpwards makes every 0 positive, for ops such as the square root.
	zerosUpwards bool
}

// displacements are tried in order, until the point is in the domain of every op. The first is
// far enough to leave a kink in float32, and the last is still so in float64.
var displacements = []displacement{
	{share: 0x1p-8},
	{share: 0x1p-8, zerosUpwards: true},
	{share: 0x1p-16},
	{share: 0x1p-16, zerosUpwards: true},
	{share: 0x1p-28},
	{share: 0x1p-28, zerosUpwards: true},
}

// findNearby returns a point at which some inputs are moved at random, and how they are. The point is
// nil if it finds none that is in the domain.
func (v *verifier) findNearby(inputs []int) (*Point, displacement) {
	for attempt, d := range displacements {
		d.seed = v.point.Seed.Sub(draw.ForNearby).Sub(attempt)
		point := v.pointAt(inputs, d)
		if point != nil {
			return point, d
		}
	}
	return nil, displacement{}
}

// pointAt returns the point at which some inputs are displaced. It is nil outside the domain, or if
// the context has ended.
func (v *verifier) pointAt(inputs []int, d displacement) *Point {
	if v.cancelled() {
		return nil
	}
	leaves := map[int]G.Value{}
	for _, k := range inputs {
		node := v.input(k).node
		moved := d.apply(v.replay.Floats(node), d.seed.Sub(k))
		leaves[node] = values.FormOf(v.point.Base[node]).New(moved)
	}
	point, err := v.point.withValues(leaves).Prepare(v.ctx)
	if err != nil || point.replay == nil || !staysFinite(v.replay, point.replay) {
		return nil
	}
	point.Nearby = true
	return point
}

// staysFinite reports whether each op that is finite at one point is so at another. A finite output
// does not show that, since a dead zone or a cap further on may hide a NaN.
func staysFinite(here, there *replay.Replay) bool {
	for node, varies := range here.Varies() {
		if varies && there.Masked(node) && !here.Masked(node) {
			return false
		}
	}
	return true
}

// apply returns x with each element moved by a share of itself, or of the typical one if it is 0.
func (d displacement) apply(x []float64, seed draw.Seed) []float64 {
	typical := vec.Norm(x) / math.Sqrt(float64(len(x)))
	if typical == 0 || !vec.Finite(typical) {
		typical = 1
	}
	moved := make([]float64, len(x))
	for i, element := range x {
		share := d.share * seed.Weight(i)
		switch {
		case element != 0:
			moved[i] = element * (1 + share)
		case d.zerosUpwards:
			moved[i] = math.Abs(share) * typical
		default:
			moved[i] = share * typical
		}
	}
	return moved
}
