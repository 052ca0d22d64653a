package graph

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Breaches returns the ways in which node i's op, whose operands are leaves,
// breaks what the machines assume of an op. runnable is false if its gradient
// cannot be checked for them.
func (p *Program) Breaches(i int) (breaches []string, runnable bool, err error) {
	n := &p.Nodes[i]
	op := new(copier).runnable(n)
	// try runs one way of computing the result, and notes operands that it changes.
	try := func(way string, mayChange int, run func(operands []G.Value) (G.Value, error)) (v G.Value, err error) {
		operands := make([]G.Value, len(n.Operands))
		for k, operand := range n.Operands {
			operands[k] = values.Clone(p.Nodes[operand].Value)
		}
		if err = failure.Catch(func() (err error) {
			if v, err = run(operands); err == nil {
				if err = values.Validate(v); err == nil {
					v = values.Clone(v)
				}
			}
			return err
		}); err != nil {
			return nil, n.Crashed("forward", err)
		}
		for k, operand := range n.Operands {
			if k != mayChange && !values.Same(operands[k], p.Nodes[operand].Value) {
				breaches = append(breaches, fmt.Sprintf("%s changes its input %d, which other nodes may still read; write to a new value, or do so only in UnsafeDo and have OverwritesInput return %d", way, k, k))
			}
		}
		return v, nil
	}
	overwrites := op.OverwritesInput()
	want, err := try("Do", overwrites, func(in []G.Value) (G.Value, error) { return op.Do(in...) })
	if err != nil {
		return nil, false, err
	}
	if shape := []int(want.Shape()); !slices.Equal(shape, n.Form.Shape) || want.Dtype() != n.Form.Dtype {
		breaches = append(breaches, fmt.Sprintf("Do returns %v %s, but InferShape and Type declare %v %s; make them agree",
			want.Dtype(), values.ShapeString(shape), n.Form.Dtype, values.ShapeString(n.Form.Shape)))
		return breaches, n.CheckResult(want) == nil, nil
	}
	compare := func(way string, got G.Value, err error) {
		if err == nil && !Close(got, want) {
			breaches = append(breaches, fmt.Sprintf("%s gives another result than Do; the TapeMachine picks between them as it sees fit", way))
		}
	}
	if unsafe, ok := op.(G.UnsafeDoer); ok {
		got, err := try("UnsafeDo", overwrites, func(in []G.Value) (G.Value, error) { return unsafe.UnsafeDo(in...) })
		compare("UnsafeDo", got, err)
	}
	if prealloc, ok := op.(G.UsePreallocDoer); ok {
		used := values.FormOf(want).New(slices.Repeat([]float64{7}, n.Form.Size()))
		got, err := try("UsePreallocDo", overwrites, func(in []G.Value) (G.Value, error) { return prealloc.UsePreallocDo(used, in...) })
		compare("UsePreallocDo, given a buffer that is not zero,", got, err)
	}
	return breaches, true, nil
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
