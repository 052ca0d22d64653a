package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// linear runs one of Gorgonia's linear or bilinear ops on the changes
// themselves, so that it is still the op's own forward that is differenced.
type linear struct {
	run      graph.Func
	operands []G.Value // the base values in float64; zeros where all operands add up
	size     int
	bilinear bool
	depth    float64 // operand elements or products for each element of the result
}

func (r *Replay) newLinear(i int, info graph.Info) kernel {
	n := &r.program.Nodes[i]
	k := &linear{run: n.Func(), size: n.Form.Size(), bilinear: info.Class == graph.Bilinear}
	k.depth = max(1, float64(values.Size(r.base[n.Operands[0]].Shape()))/float64(k.size))
	if x := r.at(n.Operands[0]); info.Func == "sum" && k.size == 1 && restates(floats.Sum(x), r.at(i)[0], floats.Norm(x, 1)) {
		return total{}
	}
	for j, operand := range n.Operands {
		form := values.FormOf(r.base[operand]).As(tensor.Float64)
		switch {
		case info.Func == "all":
			k.operands = append(k.operands, form.Zero())
		case j == 0 || k.bilinear:
			k.operands = append(k.operands, form.New(r.at(operand)))
		case r.varies[operand]:
			return nil
		default:
			k.operands = append(k.operands, r.base[operand])
		}
	}
	if k.bilinear {
		k.depth = max(1, math.Sqrt(float64(len(r.at(n.Operands[0])))*float64(len(r.at(n.Operands[1])))/float64(k.size))/8)
	}
	return k
}

func (k *linear) linear(moves []bool) bool { return !k.bilinear || !moves[0] || !moves[1] }

func (k *linear) change(s *step) delta {
	if !k.bilinear {
		return delta{0, k.apply(s, s.in)}
	}
	out := s.buffer(0, k.size)
	clear(out)
	a, b := s.in[0], s.in[1]
	for _, term := range []struct {
		in     []delta
		needed bool
	}{{[]delta{a, {}}, a.v != nil}, {[]delta{{}, b}, b.v != nil}, {s.in, a.v != nil && b.v != nil}} {
		if term.needed {
			floats.Add(out, k.apply(s, term.in))
		}
	}
	return delta{0, out}
}

// apply runs the op with the given changes in place of those operands.
func (k *linear) apply(s *step, in []delta) []float64 {
	operands := make([]G.Value, len(in))
	for j, d := range in {
		form := values.FormOf(k.operands[j])
		switch {
		case d.v == nil && form.Size() == 1: // some ops work in place on a single element
			operands[j] = values.Clone(k.operands[j])
		case d.v == nil:
			operands[j] = values.View(k.operands[j])
		case len(d.v) == form.Size() && len(d.v) > 1:
			operands[j] = form.New(d.v)
		default:
			v := make([]float64, form.Size())
			copy(v[d.lo:], d.v)
			operands[j] = form.New(v)
		}
	}
	v, err := k.run(operands)
	if err != nil || values.Size(v.Shape()) != k.size {
		s.failed = true
		return make([]float64, k.size)
	}
	return values.Floats(v)
}

// total is a sum of all elements.
type total struct{}

func (total) linear([]bool) bool { return true }

func (total) change(s *step) delta {
	out := s.buffer(0, 1)
	out[0] = floats.Sum(s.in[0].v)
	return delta{0, out}
}

// masked is a product with a fixed mask.
type masked struct{ mask []float64 }

// newDropout reads the mask of a frozen Dropout by running it on ones.
func (r *Replay) newDropout(i int) kernel {
	n := &r.program.Nodes[i]
	mask, err := n.Func()([]G.Value{values.FormOf(r.base[i]).New(slices.Repeat([]float64{1}, n.Form.Size()))})
	if err != nil {
		return nil
	}
	return masked{values.Floats(mask)}
}

func (masked) linear([]bool) bool { return true }

func (k masked) change(s *step) delta {
	in := s.in[0]
	return delta{in.lo, floats.MulTo(s.buffer(0, len(in.v)), in.v, k.mask[in.lo:in.hi()])}
}
