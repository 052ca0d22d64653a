package graph

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Breach is one way in which an op breaks what the machines assume of it.
type Breach struct {
	Text string
	// Loud is set if a run would stop on it, and not go on with wrong numbers.
	Loud bool
}

// Breaches tries each of the ways in which node i's op can compute its result. runnable
// is false if no machine can run the op. A node whose operands are not leaves has none.
func (p *Program) Breaches(i int) (breaches []Breach, runnable bool, err error) {
	n := &p.Nodes[i]
	if n.Kind != Apply || slices.ContainsFunc(n.Operands, func(operand int) bool { return p.Nodes[operand].Kind == Apply }) {
		return nil, true, nil
	}
	op := new(copier).runnable(n)
	t := opTrial{program: p, node: n, mayChange: op.OverwritesInput()}
	want, err := t.run("Do", op.Do)
	if err != nil {
		return nil, false, n.Crashed("forward", err)
	}
	if shape := []int(want.Shape()); !slices.Equal(shape, n.Form.Shape) || want.Dtype() != n.Form.Dtype {
		t.breach(true, "Do returns %v %s, but InferShape and Type declare %v %s; make them agree.",
			want.Dtype(), values.ShapeString(shape), n.Form.Dtype, values.ShapeString(n.Form.Shape))
		return t.breaches, n.CheckResult(want) == nil, nil
	}
	if unsafe, ok := op.(G.UnsafeDoer); ok {
		t.compare("UnsafeDo", want, unsafe.UnsafeDo)
	}
	if prealloc, ok := op.(G.UsePreallocDoer); ok {
		used := values.FormOf(want).New(slices.Repeat([]float64{7}, n.Form.Size()))
		t.compare("UsePreallocDo, given a buffer that is not zero,", want, func(in ...G.Value) (G.Value, error) { return prealloc.UsePreallocDo(used, in...) })
	}
	return t.breaches, true, nil
}

// opTrial collects the breaches of one node.
type opTrial struct {
	program   *Program
	node      *Node
	mayChange int // the operand that the op says it overwrites
	breaches  []Breach
}

func (t *opTrial) breach(loud bool, format string, args ...any) {
	t.breaches = append(t.breaches, Breach{fmt.Sprintf(format, args...), loud})
}

// run computes the result in one way, on copies, and notes the operands that this changes.
func (t *opTrial) run(way string, do func(...G.Value) (G.Value, error)) (result G.Value, err error) {
	operands := make([]G.Value, len(t.node.Operands))
	for k, operand := range t.node.Operands {
		operands[k] = values.Clone(t.program.Nodes[operand].Value)
	}
	if err := failure.Catch(func() error {
		v, err := do(slices.Clone(operands)...)
		if err != nil {
			return err
		}
		if err := values.Validate(v); err != nil {
			return fmt.Errorf("its result %w", err)
		}
		result = values.Clone(v)
		return nil
	}); err != nil {
		return nil, err
	}
	for k, operand := range t.node.Operands {
		if k != t.mayChange && !values.Same(operands[k], t.program.Nodes[operand].Value) {
			t.breach(false, "%s changes its input %d, which other nodes may still read; write to a new value, or do so only in UnsafeDo and have OverwritesInput return %[2]d.", way, k)
		}
	}
	return result, nil
}

// compare notes whether another way of computing the result gives what Do gave.
func (t *opTrial) compare(way string, want G.Value, do func(...G.Value) (G.Value, error)) {
	const why = "the TapeMachine picks between them as it sees fit"
	switch got, err := t.run(way, do); {
	case err != nil:
		t.breach(true, "%s fails where Do works, and %s: %v", way, why, err)
	case got.Dtype() != want.Dtype() || !values.SameLayout(got.Shape(), want.Shape()):
		t.breach(true, "%s returns %v %s where Do returns %v %s; %s.", way, got.Dtype(), values.ShapeString(got.Shape()), want.Dtype(), values.ShapeString(want.Shape()), why)
	case !Close(got, want):
		t.breach(false, "%s gives another result than Do; %s.", way, why)
	}
}

// Respell tells whether n's op is Gorgonia's own. Those are made for one dtype and shape, so
// it also returns the function that makes its like for others, or nil if there is no safe one.
func (n *Node) Respell() (build func(G.Nodes) (*G.Node, error), gorgonias bool) {
	if typeName(n.Op) == "" {
		return nil, false
	}
	if s := Spell(n, slices.Clone); s.Func != "" && !s.Rigid && len(s.Extra) == 0 {
		return s.Build, true
	}
	return nil, true
}

// Close reports whether two results of one computation differ only by rounding.
func Close(a, b G.Value) bool {
	x, y := values.Floats(a), values.Floats(b)
	tolerance := 1e-9
	if b.Dtype() == G.Float32 {
		tolerance = 1e-4
	}
	var size float64
	for _, v := range y {
		size = max(size, math.Abs(v))
	}
	return slices.EqualFunc(x, y, func(u, v float64) bool { return u == v || math.Abs(u-v) <= tolerance*size })
}
