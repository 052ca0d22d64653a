package oprule

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// trial is the forward call of an op, followed by the calls of the custom ops in its gradient. They
// are always run together and in that order, since a gradient op may use up what Do has saved for it.
type trial struct {
	calls []*call

	// What the op's gradient nodes read. The TapeMachine keeps only those values for them.
	readsInput  []bool
	readsResult bool
}

// addGradientCalls adds the custom ops that SymDiff makes for the one op of a program.
func (t *trial) addGradientCalls(ctx context.Context, alone *graph.Program, job backprop.Job) {
	tape, err := backprop.TapeOf(alone, job)
	if err != nil {
		return
	}
	base := make([]G.Value, len(alone.Nodes))
	for i := range base {
		base[i] = alone.Nodes[i].Value
	}
	all, err := tape.Evaluate(ctx, base)
	if err != nil {
		return
	}

	result := tape.At[alone.Outputs[0]]
	upstream := tape.Derivs[alone.Outputs[0]]
	inputs := tape.Nodes[result].Operands
	isRead := make([]bool, len(tape.Nodes))
	for i := range tape.Nodes {
		n := &tape.Nodes[i]
		if i == result || n.Kind != graph.Apply || all[i] == nil {
			continue
		}
		for _, operand := range n.Operands {
			isRead[operand] = true
		}
		if !adapter.IsGorgonias(n.Op) {
			t.calls = append(t.calls, newGradientCall(n, all, upstream))
		}
	}
	t.readsResult = isRead[result]
	for _, input := range inputs {
		t.readsInput = append(t.readsInput, isRead[input])
	}
}

func newGradientCall(n *graph.Node, all []G.Value, upstream int) *call {
	c := newForwardCall(n, all)
	c.preface = fmt.Sprintf("In its gradient op %s, ", adapter.OpName(n.Op))
	if k := slices.Index(n.Operands, upstream); k >= 0 {
		c.roles[k] += " (the upstream gradient)"
	}
	return c
}

// runAll runs each call by some method.
func (t *trial) runAll(m method) []attempt {
	attempts := make([]attempt, len(t.calls))
	for k, c := range t.calls {
		attempts[k] = c.run(m)
	}
	return attempts
}

func (t *trial) breaches() []Breach {
	first := t.runAll(byDo)
	second := t.runAll(byDo)
	var found []Breach
	repeats := make([]bool, len(t.calls)) // a random op does not, and its results cannot be compared
	for k, c := range t.calls {
		if first[k].err != nil {
			continue
		}
		repeats[k] = agree(second[k].value, first[k].value)
		found = append(found, c.breachesOfInputs(first[k])...)
		if second[k].err == nil && !adapter.IsGorgonias(c.op) && overlap(first[k].result, second[k].result) {
			found = append(found, t.reusedBuffer(k, second[k].result, repeats[k]))
		}
	}

	for _, m := range []method{byUnsafeDo, byUsedBuffer, byInputBuffer} {
		if !slices.ContainsFunc(t.calls, func(c *call) bool { return c.has(m) }) {
			continue
		}
		for k, a := range t.runAll(m) {
			if a.method == m && first[k].err == nil {
				found = append(found, t.calls[k].breachesOfMethod(a, first[k].value, repeats[k])...)
			}
		}
	}
	if len(t.calls) > 1 && !slices.Contains(repeats, false) {
		found = append(found, t.keptValues(first)...)
	}
	return found
}

// breachesOfInputs tells of the inputs that a run has changed, or has returned as its result.
func (c *call) breachesOfInputs(a attempt) []Breach {
	var found []Breach
	for k, input := range a.inputs {
		isNamed := k == c.op.OverwritesInput()
		if isNamed && a.method != byDo {
			continue // a machine uses these methods on an input that it no longer needs
		}
		var b Breach
		switch {
		case !values.Same(input, c.operands[k]):
			b = c.changedInput(a.method, k, isNamed)
			b.InPlace = true
		case a.method == byUnsafeDo, adapter.IsGorgonias(c.op), !overlap(a.result, input):
			continue
		default:
			b = c.breach("%v returns %s or a view of it, so a later op that works in place on one of them changes "+
				"both. Return a copy.", a.method, c.roles[k])
		}
		b.Declared = isNamed
		found = append(found, b)
	}
	return found
}

func (c *call) changedInput(m method, k int, isNamed bool) Breach {
	if isNamed {
		return c.breach("Do changes %s. OverwritesInput says so, but a machine calls Do even if that value is still "+
			"needed. Write to a new value in Do, and work in place only in UnsafeDo and UsePreallocDo.", c.roles[k])
	}
	return c.breach("%v changes %s, which other nodes may still read; write to a new value, "+
		"or do so only in UnsafeDo and have OverwritesInput return %d.", m, c.roles[k], k)
}

// breachesOfMethod tells whether a run by another method gave what Do gives.
func (c *call) breachesOfMethod(a attempt, want G.Value, repeats bool) []Breach {
	const why = "the TapeMachine may call either of them"
	if a.err != nil {
		b := c.breach("%v fails where Do works, and %s: %v", a.method, why, a.err)
		b.Stops = true
		return []Breach{b}
	}
	found := c.breachesOfInputs(a)
	switch {
	case a.value.Dtype() != want.Dtype(), !values.SameLayout(a.value.Shape(), want.Shape()):
		b := c.breach("%v returns %s where Do returns %s; %s.", a.method, formText(a.value), formText(want), why)
		b.Stops = true
		found = append(found, b)
	case repeats && !agree(a.value, want):
		found = append(found, c.breach("%v gives a different result from Do; %s.", a.method, why))
	}
	return found
}

// reusedBuffer returns the breach of the k-th call, whose Do has returned one buffer twice.
func (t *trial) reusedBuffer(k int, buffer G.Value, repeats bool) Breach {
	c := t.calls[k]
	if !repeats && agree(t.runOnCleared(k, buffer), t.runOnCleared(k, buffer)) {
		b := c.breach("Do returns the same memory on every call, and its result depends on what the last call " +
			"left there. Return a new value.")
		b.Unsteady = true
		return b
	}
	b := c.breach("Do returns the same memory on every call, so a later call, as for another node, writes over a " +
		"result that is still needed. Return a new value; UsePreallocDo is the way to reuse memory.")
	b.Declared = c.op.ReturnsPtr()
	return b
}

// runOnCleared returns the result of the k-th call if its buffer is all zeros beforehand.
func (t *trial) runOnCleared(k int, buffer G.Value) G.Value {
	restore := overwrite(buffer, 0)
	defer restore()
	return t.runAll(byDo)[k].value
}

// keptValues tells of the values that Do keeps for its gradient ops without copying them. Unless a
// gradient node reads such a value, the TapeMachine may reuse its memory before the backward pass.
func (t *trial) keptValues(want []attempt) []Breach {
	forward := t.calls[0]
	const remedy = "which the TapeMachine may write over before the backward pass. " +
		"Keep a copy, or pass that node to the gradient op in SymDiff."
	var found []Breach
	for k, isRead := range t.readsInput {
		if !isRead && t.gradientDependsOn(func(a attempt) G.Value { return a.inputs[k] }, want) {
			found = append(found, forward.breach("Do keeps the memory of %s for its gradient, %s", forward.roles[k], remedy))
		}
	}
	if !t.readsResult && t.gradientDependsOn(func(a attempt) G.Value { return a.result }, want) {
		found = append(found, forward.breach("Do keeps the memory of its result for its gradient, %s", remedy))
	}
	return found
}

// gradientDependsOn reports whether a gradient op gives another result if a value of the forward
// run is overwritten first.
func (t *trial) gradientDependsOn(choose func(attempt) G.Value, want []attempt) bool {
	forward := t.calls[0].run(byDo)
	if forward.err != nil {
		return false
	}
	restore := overwrite(choose(forward), -staleValue)
	defer restore()
	differs := false
	for k := 1; k < len(t.calls); k++ {
		if got := t.calls[k].run(byDo); !agree(got.value, want[k].value) {
			differs = true
		}
	}
	return differs
}
