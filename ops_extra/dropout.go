package ops_extra

import (
	"fmt"
	"math"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Dropout zeroes each element of x with probability p, and divides the others
// by 1-p. Every run of the graph draws a new mask. The sequence of masks depends
// only on seed and the number of elements, so give each layer its own seed.
//
// On a machine made with G.EvalMode, it returns x unchanged and draws nothing.
// As with Gorgonia's own ops, the machine made last sets the mode of the graph.
//
// G.Dropout has a wrong gradient unless p is 0.5, and cannot be seeded.
func Dropout(x *G.Node, p float64, seed uint64) (*G.Node, error) {
	name := fmt.Sprintf("Dropout(p=%v, seed=%d)", p, seed)
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	if !(p >= 0 && p < 1) {
		return nil, invalid(name, "p is the probability of dropping an element; make it at least 0 and less than 1")
	}
	// The mask is a node, so that the product and its gradient read one draw.
	mask, err := apply(newMask("mask of "+name, x.Shape(), p, seed), x)
	if err != nil {
		return nil, err
	}
	product := maskedOp(x.Shape())
	product.name, product.goFormat = name, "G.HadamardProd(%[1]s, %[2]s)"
	product.again = func(in G.Nodes) (*G.Node, error) { return G.HadamardProd(in[0], in[1]) }
	return apply(product, x, mask)
}

// maskedOp multiplies its first operand by a mask. A dropped element is 0 even if it was infinite.
func maskedOp(shape tensor.Shape) *op {
	return &op{
		name: "Masked", in: shapes(shape, shape), out: shape,
		forward: total(applyMask[float64]), forward32: applyMask[float32],
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{maskedOp(shape).of(up, in[1]), nil}
		},
		fixed: []int{1}, // or G.Grad would compute a gradient for the mask, and drop it
	}
}

func applyMask[T float](out []T, in [][]T) {
	x := in[0][:len(out)]
	factors := in[1][:len(out)]
	for i := range out {
		product := x[i] * factors[i]
		// NaN is tested first because it is rare, where a branch on the mask could not be predicted.
		if math.IsNaN(float64(product)) && factors[i] == 0 {
			product = 0
		}
		out[i] = product
	}
}

// mask is the random op of Dropout. It takes only a dtype from its operand.
type mask struct {
	*op
	p      float64
	seed   uint64
	frozen bool
	draws  atomic.Uint64
	eval   atomic.Bool
}

var _ G.TrainModeOp = (*mask)(nil)

func newMask(name string, shape tensor.Shape, p float64, seed uint64) *mask {
	m := &mask{p: p, seed: seed}
	m.op = &op{
		name: name, key: uniqueKey(), in: shapes(shape), out: shape, unread: 1, impure: true,
		forward:   total(func(out []float64, _ [][]float64) { drawMask(m, out) }),
		forward32: func(out []float32, _ [][]float32) { drawMask(m, out) },
		gradient:  noGradient, fixed: []int{0},
	}
	return m
}

// SetTraining is called by a new machine.
func (m *mask) SetTraining(training bool) error {
	m.eval.Store(!training)
	return nil
}

// Freeze returns an independent op that always gives the draw that m would make next.
func (m *mask) Freeze() G.Op {
	frozen := newMask(m.name, m.out, m.p, m.seed)
	frozen.frozen, frozen.impure = true, false
	frozen.draws.Store(m.draws.Load())
	frozen.eval.Store(m.eval.Load())
	return frozen
}

func drawMask[T float](m *mask, out []T) {
	if m.eval.Load() {
		for i := range out {
			out[i] = 1
		}
		return
	}
	var draw uint64
	if m.frozen {
		draw = m.draws.Load()
	} else {
		draw = m.draws.Add(1) - 1
	}
	stream := splitMix(splitMix(m.seed, 0), draw)
	dropBelow := uint64(m.p * (1 << 53))
	choice := [2]T{0, T(1 / (1 - m.p))}
	for i := range out {
		out[i] = choice[bit(splitMix(stream, uint64(i))>>11 >= dropBelow)]
	}
}

// splitMix returns output number i of the SplitMix64 generator. It needs no
// state but a count, so a draw can be repeated exactly.
func splitMix(seed, i uint64) uint64 {
	z := seed + (i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
