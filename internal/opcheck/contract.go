package opcheck

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// breach is one way in which an op breaks what the machines assume of it.
type breach struct {
	Text string
	// Loud is set if a run would stop on it, and not go on with wrong numbers.
	Loud bool
}

// staleValue fills the buffer that UsePreallocDo is given, as an earlier run might have.
const staleValue = 7

// findBreaches tries each of the ways in which node i's op can compute its result. runnable is
// false if no machine can run the op. A node whose operands are not leaves has none.
func findBreaches(p *graph.Program, i int) (breaches []breach, runnable bool, err error) {
	n := &p.Nodes[i]
	isOp := func(node int) bool { return p.Nodes[node].Kind == graph.Apply }
	if !isOp(i) || slices.ContainsFunc(n.Operands, isOp) {
		return nil, true, nil
	}
	op := n.RunnableOp()
	t := contractTrial{mayChange: op.OverwritesInput()}
	for _, operand := range n.Operands {
		t.operands = append(t.operands, p.Nodes[operand].Value)
	}

	want, err := t.run("Do", op.Do)
	if err != nil {
		return nil, false, n.Crashed("forward", err)
	}
	if !slices.Equal([]int(want.Shape()), n.Form.Shape) || want.Dtype() != n.Form.Dtype {
		t.loud("Do returns %s, but InferShape and Type declare %v %s; make them agree.",
			formText(want), n.Form.Dtype, values.ShapeString(n.Form.Shape))
		return t.breaches, n.CheckResult(want) == nil, nil
	}
	if inPlace, ok := op.(G.UnsafeDoer); ok {
		t.compare("UnsafeDo", want, inPlace.UnsafeDo)
	}
	if buffered, ok := op.(G.UsePreallocDoer); ok {
		buffer := values.FormOf(want).New(slices.Repeat([]float64{staleValue}, n.Form.Size()))
		t.compare("UsePreallocDo, given a buffer that is not zero,", want, func(in ...G.Value) (G.Value, error) {
			return buffered.UsePreallocDo(buffer, in...)
		})
	}
	return t.breaches, true, nil
}

// contractTrial collects the breaches of one op.
type contractTrial struct {
	operands  []G.Value
	mayChange int // the operand that the op says it overwrites
	breaches  []breach
}

func (t *contractTrial) loud(format string, args ...any) {
	t.breaches = append(t.breaches, breach{Text: fmt.Sprintf(format, args...), Loud: true})
}

func (t *contractTrial) silent(format string, args ...any) {
	t.breaches = append(t.breaches, breach{Text: fmt.Sprintf(format, args...)})
}

// run computes the result by one method, on copies, and notes the operands that this changes.
func (t *contractTrial) run(method string, do func(...G.Value) (G.Value, error)) (G.Value, error) {
	copies := make([]G.Value, len(t.operands))
	for k, operand := range t.operands {
		copies[k] = values.Clone(operand)
	}
	var result G.Value
	err := failure.Catch(func() error {
		v, err := do(slices.Clone(copies)...)
		if err != nil {
			return err
		}
		if err := values.Validate(v); err != nil {
			return fmt.Errorf("its result %w", err)
		}
		result = values.Clone(v)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for k, operand := range t.operands {
		if k != t.mayChange && !values.Same(copies[k], operand) {
			t.silent("%s changes its input %d, which other nodes may still read; write to a new value, "+
				"or do so only in UnsafeDo and have OverwritesInput return %[2]d.", method, k)
		}
	}
	return result, nil
}

// compare notes whether another method gives what Do gave.
func (t *contractTrial) compare(method string, want G.Value, do func(...G.Value) (G.Value, error)) {
	const why = "the TapeMachine picks between them as it sees fit"
	got, err := t.run(method, do)
	switch {
	case err != nil:
		t.loud("%s fails where Do works, and %s: %v", method, why, err)
	case got.Dtype() != want.Dtype(), !values.SameLayout(got.Shape(), want.Shape()):
		t.loud("%s returns %s where Do returns %s; %s.", method, formText(got), formText(want), why)
	case !values.Close(got, want):
		t.silent("%s gives another result than Do; %s.", method, why)
	}
}

func formText(v G.Value) string {
	return fmt.Sprintf("%v %s", v.Dtype(), values.ShapeString(v.Shape()))
}
