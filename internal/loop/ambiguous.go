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
// Between the run and the step, the right loop changes the batch or the weights and computes the cost
// again. The wrong one edits the gradient. Usually the other results of the backward pass tell them
// apart. In a small graph without BindDualValues, the TapeMachine may have overwritten all of those.

const ambiguousText = "The gradient of %s is not the one that the present values give. That is harmless if the cost was " +
	"computed for another value of %s between the run and the step. Otherwise some code has changed the gradient. " +
	"Make the machine with G.BindDualValues(learnables...), so that the Watcher can tell which it is."

// unrecordedInput returns a learnable whose gradient fails, and an input whose change would explain
// that. Both are nil unless every failing gradient can be explained so.
func (c *stepCheck) unrecordedInput(outcome *check.Outcome) (learnable, changed *G.Node) {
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
		if len(inputs) == 0 {
			return nil, nil
		}
		learnable = n
		changed = inputs[0]
		// A new batch is the likelier change, so it is the one to name.
		if at := slices.IndexFunc(inputs, c.part.isData); at >= 0 {
			changed = inputs[at]
		}
	}
	return learnable, changed
}

func (pt *part) isData(input *G.Node) bool { return !pt.Nodes.Contains(input) }

// leaveOpen checks a copy of the graph, and says why the solver's gradient cannot be judged.
func (c *stepCheck) leaveOpen(ctx context.Context, learnable, changed *G.Node) (*check.Outcome, error) {
	outcome, err := c.checkCopy(ctx, "the graph does not show which values they were computed from")
	if outcome == nil || outcome.Verdict() == check.Fail {
		return outcome, err
	}
	doubt := finding.New(finding.NotChecked, ambiguousText, live.LabelOf(learnable), live.LabelOf(changed))
	c.history.warn(finding.UncheckedStep, "Step %d was applied unchecked. %s", c.history.Steps+1, doubt.Text)
	return outcome.With(doubt), err
}
