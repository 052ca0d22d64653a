package replay

import (
	"math"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// linear is a sum, or a product that is linear in each of two operands. The op's own forward is run on the
// changes themselves:
//
//	d f(a)    = f(da)
//	d f(a, b) = f(da, b) + f(a, db)
type linear struct {
	run      graph.Func
	operands []G.Value // in float64
	size     int       // of the result
}

// newSum returns the kernel of a sum along some axes.
func (r *Replay) newSum(node int) kernel {
	if r.sizeOf(node) == 1 && r.isTotal(node) {
		return total{count: r.sizeOf(r.operandsOf(node)[0])}
	}
	return r.newLinear(node)
}

// newBilinear returns the kernel of a product. It returns nil if a factor is not finite, since a change
// of 0 in the other would then give NaN.
func (r *Replay) newBilinear(node int) kernel {
	for _, source := range r.operandsOf(node) {
		if r.Masked(source) {
			return nil
		}
	}
	return r.newLinear(node)
}

func (r *Replay) newLinear(node int) *linear {
	n := &r.program.Nodes[node]
	k := &linear{run: n.Func(), size: n.Form.Size()}
	for _, source := range n.Operands {
		form := values.FormOf(r.base[source]).As(tensor.Float64)
		k.operands = append(k.operands, form.New(r.Floats(source)))
	}
	return k
}

func (k *linear) apply(s *Step) {
	s.Out = Change{Values: s.resultBuffer(k.size)}
	clear(s.Out.Values)
	for operand, c := range s.In {
		if !c.moves() {
			continue
		}
		change := s.padded(c, 0, k.operandSize(operand))
		term := k.runWith(operand, change, func(other G.Value) G.Value { return other })
		if term == nil {
			s.addJump(0, unknownHeight, 0, diff.Undefined)
			continue
		}
		floats.Add(s.Out.Values, term)
	}
}

// runWith runs the op with data in place of one operand, and with transform applied to the other.
// It returns nil if the op fails.
func (k *linear) runWith(replaced int, data []float64, transform func(G.Value) G.Value) []float64 {
	operands := make([]G.Value, len(k.operands))
	for operand, v := range k.operands {
		if operand == replaced {
			v = values.FormOf(v).New(data)
		} else {
			v = transform(v)
		}
		if k.operandSize(operand) == 1 { // some ops work in place on a single element
			operands[operand] = values.Clone(v)
		} else {
			operands[operand] = values.View(v)
		}
	}
	result, err := k.run(operands)
	if err != nil || values.Size(result.Shape()) != k.size {
		return nil
	}
	return values.Floats(result)
}

// terms is the root of the sum of the squares of a product's terms: √f(da², b²) + √f(a², db²).
// The backward of a sum only copies, so it has none.
func (k *linear) terms(s *Step) []float64 {
	if len(k.operands) == 1 {
		return nil
	}
	squareValue := func(v G.Value) G.Value { return values.FormOf(v).New(squares(values.Floats(v))) }
	terms := make([]float64, k.size)
	for operand, c := range s.In {
		if !c.moves() {
			continue
		}
		change := s.padded(c, 0, k.operandSize(operand))
		for position, sum := range k.runWith(operand, squares(change), squareValue) {
			terms[position] += math.Sqrt(sum)
		}
	}
	return terms
}

func squares(x []float64) []float64 { return floats.MulTo(make([]float64, len(x)), x, x) }

func (k *linear) operandSize(operand int) int { return values.Size(k.operands[operand].Shape()) }

// termCount returns about the number of terms in the whole result. For a product of an m×n and an n×p
// matrix, that is m·n·p = √(mn · np · mp).
func (k *linear) termCount() float64 {
	if len(k.operands) == 1 {
		return float64(k.operandSize(0))
	}
	return math.Sqrt(float64(k.operandSize(0)) * float64(k.operandSize(1)) * float64(k.size))
}

// depth is the number of terms for each element of the smaller operand.
func (k *linear) depth(*Step) float64 {
	smaller := min(k.operandSize(0), k.operandSize(len(k.operands)-1))
	return max(1, k.termCount()/float64(smaller))
}

func (k *linear) cost() float64 { return costPerRun + costPerElement*k.termCount() }

// total is a sum of all elements. Unlike linear, it reads only the window that changed.
type total struct{ count int }

// isTotal reports whether a node's one element is the sum of its operand's.
func (r *Replay) isTotal(node int) bool {
	x := r.numbers(r.operandsOf(node)[0])
	var sum, termSize float64
	for position := range x.Len() {
		sum += x.At(position)
		termSize += math.Abs(x.At(position))
	}
	return r.precisionAt(node).matches(sum, r.Floats(node)[0], termSize*sumGrowth(x.Len()))
}

func (total) apply(s *Step) {
	s.Out = Change{Values: s.resultBuffer(1)}
	s.Out.Values[0] = floats.Sum(s.In[0].Values)
}

func (total) depth(*Step) float64 { return 1 }
func (k total) cost() float64     { return costPerStage + costPerAddition*float64(k.count) }
