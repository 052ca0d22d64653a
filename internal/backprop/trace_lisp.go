package backprop

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// recording wraps node i's backward step, which may be nil. The result notes in t what the step is
// given, what it adds to the gradients of its operands, and whether it changes their values.
func (t *Trace) recording(i int, backward backwardStep) backwardStep {
	op := &t.Ops[i]
	return func(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
		op.Upstream = copyOfGradient(output)
		if backward == nil {
			return nil
		}
		valuesBefore := make([]G.Value, len(inputs))
		for k, n := range inputs {
			valuesBefore[k] = values.Clone(n.Value())
		}
		op.noteHeld(inputs)
		err := backward(ctx, inputs, output)
		op.noteGiven(inputs)
		if !slices.EqualFunc(inputs, valuesBefore, hasValue) {
			t.Clobbers = append(t.Clobbers, i)
		}
		return err
	}
}

func hasValue(n *G.Node, v G.Value) bool { return values.Same(n.Value(), v) }

// noteHeld records the operands' gradients before the op adds to them.
func (op *OpTrace) noteHeld(inputs G.Nodes) {
	for k, n := range inputs {
		if isRepeat(inputs, k) {
			continue
		}
		held := copyOfGradient(n)
		if vec.Norm(held) != 0 {
			op.Held[k] = held
		}
	}
}

// noteGiven records what the op has added to the operands' gradients.
func (op *OpTrace) noteGiven(inputs G.Nodes) {
	for k, n := range inputs {
		if isRepeat(inputs, k) {
			continue
		}
		op.Given[k] = copyOfGradient(n)
		if op.Given[k] != nil && op.Held[k] != nil {
			subtractFinite(op.Given[k], op.Held[k])
		}
		grad, err := validGradient(n)
		if err == nil && !values.SameLayout(grad.Shape(), n.Shape()) {
			op.Misshapen = append(op.Misshapen, k)
		}
	}
}

// isRepeat reports whether the k-th operand is also an earlier one, as in x·x.
func isRepeat(inputs G.Nodes, k int) bool {
	return slices.Contains(inputs[:k], inputs[k])
}

// copyOfGradient returns the gradient that n holds, or nil if it has none of its own size.
func copyOfGradient(n *G.Node) []float64 {
	grad, err := validGradient(n)
	if err != nil || values.Size(grad.Shape()) != values.Size(n.Shape()) {
		return nil
	}
	return slices.Clone(values.Floats(grad))
}

// subtractFinite takes held from sum. What an op added to a NaN or an infinity cannot be told, and
// counts as zero.
func subtractFinite(sum, held []float64) {
	floats.Sub(sum, held)
	for j, h := range held {
		if !vec.Finite(h) {
			sum[j] = 0
		}
	}
}
