package loop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
)

// This file handles a step that two loops could have produced, one right and one wrong.
//
// The right loop computes the cost of another batch between the run and the step. The wrong one edits
// the gradient. Usually the other results of the backward pass tell them apart. In a small graph
// without BindDualValues, the TapeMachine may have written the gradient over all of those.

const ambiguousText = "The gradient of %s is not the one that the present values give. That is harmless if the cost was " +
	"computed for another value of %s between the run and the step. Otherwise some code has changed the gradient. " +
	"Make the machine with G.BindDualValues(learnables...), so that the Watcher can tell which it is."

// unrecordedBatch returns a learnable whose gradient fails, and an input whose change would explain
// that. Both are nil unless every failing gradient can be explained so.
func (c *stepCheck) unrecordedBatch(outcome *check.Outcome) (learnable, batch *G.Node) {
	if c.settings.Lisp || c.leftovers == nil || c.mayBeOutdated() {
		return nil, nil
	}
	for k, n := range c.part.Nodes {
		if outcome.Inputs[k].Comparison != check.Differs {
			continue
		}
		if adapter.HoldsGradient(n) || n.Deriv() == nil || looksEdited(c.judged[k], c.copy.Grads[k], n.Value()) {
			return nil, nil
		}
		inputs := c.leftovers.Unrecorded(n.Deriv(), gradientsOf(c.part.Params))
		inputs = slices.DeleteFunc(inputs, c.part.Nodes.Contains)
		if len(inputs) == 0 {
			return nil, nil
		}
		learnable = n
		batch = inputs[0]
	}
	return learnable, batch
}

// leaveOpen checks a copy of the graph, and says why the solver's gradient cannot be judged.
func (c *stepCheck) leaveOpen(ctx context.Context, learnable, batch *G.Node) (*check.Outcome, error) {
	outcome, err := c.checkCopy(ctx, "the graph does not show which batch they are of")
	if outcome == nil || outcome.Verdict() == check.Fail {
		return outcome, err
	}
	doubt := finding.New(finding.NotChecked, ambiguousText, live.LabelOf(learnable), live.LabelOf(batch))
	c.history.warn(finding.UncheckedStep, "Step %d was applied unchecked. %s", c.history.Steps+1, doubt.Text)
	return outcome.With(doubt), err
}
