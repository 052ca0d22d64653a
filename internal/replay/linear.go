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

// linear is a sum, or a product that is linear in each of two operands. The op is run on the
// changes themselves, so it is still its own forward that is differenced.
type linear struct {
	run      graph.Func
	operands []G.Value // in float64
	size     int
}

func (r *Replay) newLinear(i int, info graph.Info) kernel {
	n := &r.program.Nodes[i]
	switch {
	case info.Class == graph.Bilinear:
	case info.Func == "all":
		return r.newGather(i, len(n.Operands))
	case info.Func != "sum":
		return r.newGather(i, 1)
	case n.Form.Size() == 1 && r.isTotal(i):
		return total{r.program.Nodes[n.Operands[0]].Form.Size()}
	}
	k := &linear{run: n.Func(), size: n.Form.Size()}
	for _, operand := range n.Operands {
		k.operands = append(k.operands, values.FormOf(r.base[operand]).As(tensor.Float64).New(r.at(operand)))
		if info.Class == graph.Bilinear && !r.numbers(operand).Finite() {
			return nil
		}
	}
	return k
}

func (k *linear) apply(s *Step) {
	s.Out = Change{V: s.buffer(forResult, k.size)}
	clear(s.Out.V)
	for moved, c := range s.In {
		if c.V == nil {
			continue
		}
		if term := k.with(moved, s.padded(c, 0, k.sizeOf(moved)), func(x G.Value) G.Value { return x }); term != nil {
			floats.Add(s.Out.V, term)
		} else {
			s.jumps, s.cause = append(s.jumps, Sides{Ahead: 1}), diff.Undefined
		}
	}
}

// with runs the op with data in place of one operand, and other of the others. It returns nil
// if the op fails.
func (k *linear) with(moved int, data []float64, other func(G.Value) G.Value) []float64 {
	operands := make([]G.Value, len(k.operands))
	for j, v := range k.operands {
		if j == moved {
			v = values.FormOf(v).New(data)
		} else {
			v = other(v)
		}
		if operands[j] = values.View(v); k.sizeOf(j) == 1 { // some ops work in place on a single element
			operands[j] = values.Clone(v)
		}
	}
	v, err := k.run(operands)
	if err != nil || values.Size(v.Shape()) != k.size {
		return nil
	}
	return values.Floats(v)
}

// terms is the root of the sum of the squares of a product's terms.
func (k *linear) terms(s *Step) []float64 {
	if len(k.operands) == 1 {
		return nil
	}
	square := func(x []float64) []float64 { return floats.MulTo(make([]float64, len(x)), x, x) }
	terms := make([]float64, k.size)
	for moved, c := range s.In {
		if c.V == nil {
			continue
		}
		for j, sum := range k.with(moved, square(s.padded(c, 0, k.sizeOf(moved))), func(x G.Value) G.Value {
			return values.FormOf(x).New(square(values.Floats(x)))
		}) {
			terms[j] += math.Sqrt(sum)
		}
	}
	return terms
}

func (k *linear) sizeOf(operand int) int { return values.Size(k.operands[operand].Shape()) }

// products is about the number of terms in the whole result.
func (k *linear) products() float64 {
	if len(k.operands) == 1 {
		return float64(k.sizeOf(0))
	}
	return math.Sqrt(float64(k.sizeOf(0)) * float64(k.sizeOf(1)) * float64(k.size))
}

func (k *linear) depth(*Step) float64 {
	return max(1, k.products()/float64(min(k.sizeOf(0), k.sizeOf(len(k.operands)-1))))
}

func (k *linear) cost() float64 { return perRun + perElement*k.products() }

// total is a sum of all elements.
type total struct{ count int }

func (r *Replay) isTotal(i int) bool {
	x := r.numbers(r.program.Nodes[i].Operands[0])
	var sum, size float64
	for j := range x.Len() {
		sum, size = sum+x.At(j), size+math.Abs(x.At(j))
	}
	return r.precisionOf(i).restates(sum, r.at(i)[0], size*summed(x.Len()))
}

func (total) apply(s *Step) {
	s.Out = Change{V: s.buffer(forResult, 1)}
	s.Out.V[0] = floats.Sum(s.In[0].V)
}

func (total) depth(*Step) float64 { return 1 }
func (k total) cost() float64     { return perStage + float64(k.count)/2 }
