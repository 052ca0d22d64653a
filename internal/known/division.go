package known

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// mayDivideByZero leaves out a tensor with a scalar, which Gorgonia divides rightly, and the
// divisors that models keep positive, such as √(Σx² + ε) and Σ exp x.
func mayDivideByZero(s Site) bool {
	divisor := s.in(1)
	isPairwise := !s.isScalar() && s.in(0).form().Size() == divisor.form().Size()
	if !isPairwise || !values.IsFloat(s.form().Dtype) || mixesRanks(s) {
		return false // mixed ranks are repaired first
	}
	return divisor.mayHoldZero() && signOf(divisor, signDepth) != positive
}

// sign is what a graph shows of the sign of a node's elements, in exact arithmetic.
type sign int

const (
	anySign sign = iota
	notNegative
	positive
)

// signDepth is how many ops signOf looks through, which bounds its work.
const signDepth = 10

func signOf(s Site, depth int) sign {
	if data, isKnown := s.constant(); isKnown {
		return signOfLeast(slices.Min(data))
	}
	n := s.node()
	if n.Kind != graph.Apply || depth == 0 {
		return anySign
	}
	operand := func(k int) sign { return signOf(s.in(k), depth-1) }
	// The name leaves out the package, since Repair may have put an op of ops_extra in Gorgonia's place.
	_, function, _ := strings.Cut(adapter.FuncName(n.Op, len(n.Operands)), ".")
	switch function {
	case "Exp", "Sigmoid", "Softplus", "SizeOf":
		return positive
	case "Square", "Abs", "Sqrt":
		return max(notNegative, operand(0))
	case "Reshape", "Broadcast", "BroadcastTo", "Transpose", "Sum", "Mean", "Max":
		return operand(0)
	case "HadamardProd", "HadamardDiv":
		if n.Operands[0] == n.Operands[1] {
			return max(notNegative, operand(0))
		}
		return min(operand(0), operand(1))
	case "Add":
		first := operand(0)
		second := operand(1)
		if first != anySign && second != anySign {
			return max(first, second)
		}
	}
	return anySign
}

func signOfLeast(least float64) sign {
	switch {
	case least > 0:
		return positive
	case least == 0:
		return notNegative
	}
	return anySign
}

func rightDivision(s Site) amend.Amendment {
	shape := slices.Clone(s.shape())
	forward := func(_ G.Op, in []G.Value) (G.Value, error) {
		x := values.Plain(in[0])
		y := values.Plain(in[1])
		form := values.Form{Dtype: x.Dtype(), Shape: shape}
		x32, xIsFloat32 := x.Data().([]float32)
		y32, yIsFloat32 := y.Data().([]float32)
		if xIsFloat32 && yIsFloat32 {
			return form.Wrap(quotients(x32, y32)), nil
		}
		return form.New(quotients(values.Floats(x), values.Floats(y))), nil
	}
	return amend.Amendment{Forward: forward, FixesValue: true}
}

func quotients[T float32 | float64](x, y []T) []T {
	result := make([]T, len(x))
	for i := range result {
		result[i] = x[i] / y[i]
	}
	return result
}
