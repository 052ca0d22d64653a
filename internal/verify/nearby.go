package verify

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// recheckNearby checks some inputs again at a point nearby, which is on a kink only by chance.
func (v *verifier) recheckNearby(inputs []int) {
	point := v.findNearby(inputs)
	if point == nil && !v.cancelled() {
		for _, k := range inputs {
			in := v.input(k)
			if in.followUp.nearbyDecides {
				in.Doubt = NoNearby
			}
		}
		return
	}

	nearby := Unchecked(v.point.Program) // every input is Cancelled
	if point != nil {
		other := newVerifier(v.ctx, point, v.progress)
		other.check(inputs)
		nearby = other.result
	}
	v.result.addSuspects(nearby.Suspects...)
	for _, k := range inputs {
		v.input(k).mergeNearby(nearby.Inputs[k])
	}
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
	share float64 // of its own size, by which each element moves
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

// findNearby returns a point at which some inputs are moved at random, or nil if it finds none
// that is in the domain.
func (v *verifier) findNearby(inputs []int) *Point {
	for attempt, d := range displacements {
		if v.cancelled() {
			return nil
		}
		leaves := map[int]G.Value{}
		for _, k := range inputs {
			node := v.input(k).node
			seed := v.point.Seed.Sub(draw.ForNearby).Sub(attempt).Sub(k)
			moved := d.apply(v.replay.Floats(node), seed)
			leaves[node] = values.FormOf(v.point.Base[node]).New(moved)
		}
		point, err := v.point.withValues(leaves).Prepare(v.ctx)
		if err == nil && point.replay != nil && staysFinite(v.replay, point.replay) {
			point.Nearby = true
			return point
		}
	}
	return nil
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
