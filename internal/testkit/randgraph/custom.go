package randgraph

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// custom is a user's op, which works on one row of each operand at a time. The oracle
// differentiates forward, and never sees backward.
type custom struct {
	name     string
	forward  func(x [][]num) []num
	backward func(x [][]num, upstream []num, f fault) [][]num
	element  func(x num) num // if not nil, forward applies this to each element
	faults   []faultKind     // those that backward has a place for
	kinks    []float64
	domain   domain
	binary   bool
	float32  *custom // if not nil, the other function that float32 operands get
}

// run applies forward to each row.
func (c custom) run(x [][]num, cols int) []num {
	y := make([]num, 0, len(x[0]))
	for start := 0; start < len(x[0]); start += cols {
		y = append(y, c.forward(rowsAt(x, start, cols))...)
	}
	return y
}

// values is run for plain numbers. A check calls it many times, so it allocates little.
func (c custom) values(a *oracle.Arithmetic, x [][]float64, cols int) []float64 {
	y := make([]float64, len(x[0]))
	if c.element != nil {
		for i, v := range x[0] {
			y[i] = c.element(a.Constant(v)).V
		}
		return y
	}
	rows := tabulate(len(x), func(int) []num { return make([]num, cols) })
	for start := 0; start < len(y); start += cols {
		for k, row := range rows {
			for j := range row {
				row[j] = a.Constant(x[k][start+j])
			}
		}
		for j, result := range c.forward(rows) {
			y[start+j] = result.V
		}
	}
	return y
}

func rowsAt(x [][]num, start, cols int) [][]num {
	return tabulate(len(x), func(k int) []num { return x[k][start : start+cols] })
}

func constants(a *oracle.Arithmetic, x [][]float64) [][]num {
	return tabulate(len(x), func(k int) []num { return a.Constants(x[k]) })
}

// kernels returns the two functions of a Gorgonia op that computes in some arithmetic.
func (c custom) kernels(a *oracle.Arithmetic, cols int, f fault) (func([][]float64) []float64, func([][]float64, []float64) [][]float64) {
	forward := func(x [][]float64) []float64 { return c.values(a, x, cols) }
	backward := func(x [][]float64, upstream []float64) [][]float64 {
		operands, up, grads := constants(a, x), a.Constants(upstream), make([][]float64, len(x))
		for start := 0; start < len(up); start += cols {
			for k, row := range c.backward(rowsAt(operands, start, cols), up[start:start+cols], f) {
				grads[k] = append(grads[k], oracle.Values(row)...)
			}
		}
		f.corrupt(x[0], grads)
		return grads
	}
	return forward, backward
}

// in returns the function that operands of a dtype get.
func (c custom) in(dt tensor.Dtype) custom {
	if c.float32 != nil && dt == tensor.Float32 {
		return *c.float32
	}
	return c
}

// style is how a custom op is written.
type style struct {
	newOp     bool // by ops_extra.NewOp, and not as a G.Op
	stateless bool
	narrow    bool // each operation on float32 operands rounds to float32
	only32    bool
}

func (s style) String() (text string) {
	for i, has := range []bool{s.newOp, s.stateless, s.narrow, s.only32} {
		if has {
			text += [...]string{", NewOp", ", Stateless", ", float32 arithmetic", ", float32 only"}[i]
		}
	}
	return text
}

func (b *builder) style(c custom) style {
	if c.float32 == nil && b.chance(0.25) {
		return style{newOp: true}
	}
	single := b.dtype == tensor.Float32
	return style{stateless: b.chance(0.5), narrow: single && b.chance(0.6), only32: single && b.chance(0.25)}
}

func (c custom) applyByNewOp(name string, x G.Nodes, f fault) (*G.Node, error) {
	cols := func(a ops_extra.Args) int { return slices.Concat([]int{1}, a.Shapes[0])[len(a.Shapes[0])] } // a reproducer may shrink them
	return ops_extra.NewOp(name, func(a ops_extra.Args) error {
		forward, _ := c.kernels(oracle.Float64(), cols(a), f)
		copy(a.Out, forward(a.In))
		return nil
	}, func(a ops_extra.Args) error {
		_, backward := c.kernels(oracle.Float64(), cols(a), f)
		copy(a.Grads, backward(a.In, a.Upstream))
		return nil
	}).Apply(x...)
}

func (c custom) applyAsOp(name string, x G.Nodes, f fault, s style) (*G.Node, error) {
	o, cols, arithmetic := testop.Op{Name: name, Pure: s.stateless, Only32: s.only32}, x[0].Shape()[1], oracle.Float64()
	o.Forward, o.Backward = c.kernels(arithmetic, cols, f)
	if s.narrow {
		arithmetic = oracle.Float32()
	}
	o.Forward32, o.Backward32 = c.in(tensor.Float32).kernels(arithmetic, cols, f)
	if f.kind == otherPath {
		o.Backward32 = o.Backward
	}
	return o.Apply(x...)
}

// customStep adds a custom op to the matrix x, or sometimes one of the twins.
func (b *builder) customStep(x *node) *node {
	if !b.lisp && b.chance(0.04) {
		return b.apply(pick(b.rng, twins...), b.into(positive, x))
	}
	c := b.custom(x)
	operands := []*node{b.into(c.domain, x)}
	if c.binary {
		operands = append(operands, b.partner(x))
	}
	return b.applyCustom(c, operands...)
}

// applyCustom adds a custom op in a random style, and lists the faults that fit it there.
func (b *builder) applyCustom(c custom, operands ...*node) *node {
	s := b.style(c)
	used := c.in(b.dtype)
	name := fmt.Sprintf("%s[n%d%v]", c.name, len(b.nodes), s)
	faults := slices.Concat(used.faults, used.faults, []faultKind{oneElement, oneElement, besideKink})
	if slices.ContainsFunc(operands[0].values, func(v float64) bool { return v == 0 || slices.Contains(used.kinks, v) }) {
		faults = append(faults, atOneValue, atOneValue, atOneValue, atOneValue, atOneValue)
	}
	if c.float32 != nil && b.dtype == tensor.Float32 {
		faults = append(faults, otherPath, otherPath, otherPath)
	}
	return b.apply(op{
		name: name, faults: faults, kinks: used.kinks,
		formula: func(v [][]num) []num { return used.run(v, operands[0].shape[1]) },
		build: func(v G.Nodes, f fault) (*G.Node, error) {
			if s.newOp {
				return c.applyByNewOp(name, v, f)
			}
			return c.applyAsOp(name, v, f, s)
		},
	}, operands...)
}
