package replay

import (
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Differences in float64 are far sharper than in float32. But it is the float32 forward that
// trains, so an op is widened only if it gives the same results to rounding, both at its
// operands and around them, where a slope of its own would show.

// probe is a move of each element by a share of the larger of its size and 1, and of zeros by
// another.
type probe struct{ share, fromZero float64 }

var probes = []probe{{0x1p-5, 0x1p-5}, {0x1p-13, 0x1p-40}}

// widened returns the op in float64, or as it is if it is then another function.
func (op *custom) widened() *custom {
	wide := *op
	if wide.run = op.node.WideFunc(); wide.run == nil {
		return op
	}
	wide.narrow, wide.forms, wide.fixed = false, slices.Clone(op.forms), slices.Clone(op.fixed)
	for k, form := range op.forms {
		if data := op.x[k]; form.Dtype == tensor.Float32 {
			if data == nil {
				data = values.Floats(op.fixed[k])
			}
			wide.forms[k] = form.As(tensor.Float64)
			wide.fixed[k] = wide.forms[k].New(data)
		}
	}
	v, err := wide.do(make([][]float64, len(op.x)))
	if err != nil || v.Dtype() == tensor.Float32 || values.Size(v.Shape()) != len(op.y) {
		return op
	}
	if wide.y = values.Floats(v); !wide.rounds(op.y, wide.y) {
		return op
	}
	for _, p := range probes {
		near := op.around(op.moved(func(_, e int, x float64) float64 {
			if x == 0 {
				return p.fromZero * op.seed.Weight(e)
			}
			return x + math.Copysign(p.share*max(math.Abs(x), 1)*op.seed.Weight(e), x) // away from an edge at 0
		}))
		if near == nil {
			continue
		}
		if there := wide.around(near.x); there != nil && !there.rounds(near.y, wide.y) {
			return op
		}
	}
	return &wide
}

// rounds reports whether narrow is op's result with the rounding of float32. That is some units in
// the last place of the result, of a typical one, and of the operands. A result that was exactly
// 0 at the origin is not allowed the typical one, which would hide a dead zone around it.
func (op *custom) rounds(narrow, origin []float64) bool {
	var inputs, sum, count float64
	for _, form := range op.forms {
		inputs = max(inputs, float64(form.Size()))
	}
	for _, y := range op.y {
		if vec.Finite(y) {
			sum, count = sum+math.Abs(y), count+1
		}
	}
	fan := max(1, inputs/float64(len(op.y)))
	unit := epsOf(tensor.Float32) * (ulps/2*math.Sqrt(fan) + fan/(ulps*ulps))
	var nudged []*custom // made only if they are needed
	for j, y := range op.y {
		gap, size := math.Abs(y-narrow[j]), math.Abs(y)
		if origin[j] != 0 || narrow[j] != 0 {
			size += sum / count
		}
		if !vec.Finite(gap) || gap <= unit*size+0x1p-126 {
			continue
		}
		if nudged == nil {
			nudged = []*custom{op.nudged(op.seed), op.nudged(op.seed.Sub(1))}
		}
		if !slices.ContainsFunc(nudged, func(near *custom) bool { return near == nil || !(gap > unit*size+2*math.Abs(near.y[j]-y)) }) {
			return false
		}
	}
	return true
}
