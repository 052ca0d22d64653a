package replay

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

// newDropout returns the kernel of a Dropout whose mask is frozen, or nil. It reads the mask by running the op on ones.
func (r *Replay) newDropout(node int) kernel {
	n := &r.program.Nodes[node]
	k := r.newPointwise(node)
	ones := values.FormOf(r.base[node]).New(slices.Repeat([]float64{1}, k.size))
	maskValue, err := n.Func()([]G.Value{ones})
	if err != nil {
		return nil
	}

	mask := values.Floats(maskValue)
	operand := r.numbers(n.Operands[0])
	result := r.numbers(node)
	precision := r.precisionAt(node)
	for position, factor := range mask {
		y := result.At(position)
		if !precision.matches(factor*operand.At(position), y, math.Abs(y)) {
			return nil
		}
	}
	k.slopes[0] = values.Numbers{Double: mask}
	return k
}
