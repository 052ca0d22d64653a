package loop

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file says why a solver gets a wrong gradient from right ops. A cause is stated only if the
// graph shows it or a run of a copy reproduces it. Otherwise the text gives the evidence.

const oldMachineText = "The machine was made before Repair changed the graph, so it still runs the old ops. " +
	"Make the machine after Repair."

// causes explains a comparison that has failed at the values of the run. It returns nil if no cause
// can be verified.
func (c *stepCheck) causes(ctx context.Context, outcome *check.Outcome) []finding.Finding {
	k := max(outcome.FirstFailing(), 0)
	if cause := c.miswired(k); cause != "" {
		return inLoop(cause)
	}
	if cause := c.misrooted(ctx, k); cause != "" {
		return inLoop(cause)
	}
	rehearsal := c.rehearse(ctx)
	rehearsed := rehearsal.faults()
	isReproduced := rehearsal.grads != nil && same(c.judged[k], rehearsal.grads[k])
	if len(rehearsed) > 0 && (isReproduced || len(rehearsal.overwrites) > 0) {
		return rehearsed
	}
	if c.part.symptom.kind != noSymptom {
		return append(inLoop(c.part.symptom.text), rehearsed...)
	}
	if live.IsZero(c.judged[k]) && !live.IsZero(c.copy.Grads[k]) {
		return append(inLoop(c.whyZero(k)), rehearsed...)
	}
	if len(rehearsed) > 0 {
		return rehearsed
	}
	if cause := c.misrun(k); cause != "" {
		return inLoop(cause)
	}
	if same(c.judged[k], c.copy.Grads[k]) { // so the fault is in the graph, and not in the loop
		return append(inLoop(c.graphEvidence(k)), outcome.Guesses...)
	}
	return nil
}

func inLoop(cause string) []finding.Finding {
	return []finding.Finding{finding.New(finding.SolverGradient, "%s", cause)}
}

func (c *stepCheck) name(k int) string { return live.LabelOf(c.part.Nodes[k]) }

// provenFault returns a fault that holds whatever values the run saw, and the position of a learnable
// that has it. cause is "" if there is none.
func (c *stepCheck) provenFault(ctx context.Context) (k int, cause string) {
	if c.part.symptom.kind != noSymptom {
		if cause := c.miswired(c.part.symptom.input); cause != "" {
			return c.part.symptom.input, cause
		}
		return c.part.symptom.input, c.part.symptom.text
	}
	for k := range c.part.Nodes {
		if cause := c.miswired(k); cause != "" {
			return k, cause
		}
	}
	if !c.part.allZero() || c.survey(ctx) != nil {
		return 0, ""
	}
	k = slices.IndexFunc(c.copy.Grads, func(grad G.Value) bool { return !live.IsZero(grad) })
	if k < 0 || c.mayHaveComputedZeros(ctx) {
		return 0, ""
	}
	return k, c.whyZero(k)
}

// mayHaveComputedZeros reports whether the last run can be what made every gradient zero.
func (c *stepCheck) mayHaveComputedZeros(ctx context.Context) bool {
	if c.settings.Lisp {
		return !live.RanForwardOnly(c.part.Cost)
	}
	// A gradient that is kept apart has been compared with its node. The terms of a single number may cancel.
	needsEvidence := slices.ContainsFunc(c.part.Params, func(p param) bool {
		return p.Computed == nil && p.size > 1
	})
	if !needsEvidence || c.readLeftovers(ctx) == nil {
		return true
	}
	explained, err := check.Await(ctx, func() (bool, error) {
		return c.leftovers.MayExplainZeros(ctx, gradientsOf(c.part.Params)), nil
	})
	return explained || err != nil
}

// overwrites tells of a weight that the last run wrote over. A rehearsal alone does not show that,
// since the user's machine may leave out the op that does it.
func (c *stepCheck) overwrites(ctx context.Context) []finding.Finding {
	weight := live.WrittenOver(c.part.Nodes)
	rehearsed := c.rehearse(ctx)
	if len(rehearsed.overwrites) > 0 && (weight != nil || c.forwardDiffers(ctx)) {
		return slices.Concat(finding.Each(finding.OverwrittenWeight, rehearsed.overwrites), rehearsed.rules)
	}
	if weight == nil {
		return nil
	}
	return []finding.Finding{finding.New(finding.OverwrittenWeight,
		"Each run overwrites the value of %s: the result of an op is in its memory. If it is reshaped, use "+
			"ops_extra.Reshape, or call Repair on the graph.", live.LabelOf(weight))}
}

// miswired returns a cause that lies in how the graph and the machine were set up.
func (c *stepCheck) miswired(k int) string {
	node := c.part.Nodes[k]
	hasGradientNodes := node.Deriv() != nil || c.part.Cost.Deriv() != nil
	switch {
	case c.oldMachine:
		return oldMachineText
	case c.judged[k] == nil && !hasGradientNodes && !c.settings.Lisp:
		return fmt.Sprintf("%s has no gradient, since G.Grad was never called on this cost and no LispMachine has run "+
			"it. Call G.Grad(cost, learnables...) before you make the TapeMachine.", c.name(k))
	case c.part.lastCost() == nil && c.part.allZero():
		return "The graph holds neither a cost nor a gradient. Call RunAll before Step, on a machine whose graph has " +
			"the cost, and unbind values only after Step."
	case slices.Contains(c.wiring.Omitted, node):
		return fmt.Sprintf(omittedText, names(c.wiring.Omitted))
	case slices.Contains(c.wiring.Foreign, node):
		return fmt.Sprintf(foreignText, names(c.wiring.Foreign))
	case slices.Contains(c.wiring.Unrun, node) && live.IsZero(c.judged[k]):
		return fmt.Sprintf(unrunText, names(c.wiring.Unrun))
	case len(c.wiring.Overread) > 0 && c.part.allZero():
		return fmt.Sprintf(overreadText, names(c.wiring.Overread))
	case c.part.symptom.kind == sharedMemory:
		return c.part.symptom.text
	}
	return ""
}

// misrooted returns a cause that lies in which costs were differentiated.
func (c *stepCheck) misrooted(ctx context.Context, k int) string {
	candidates := c.rootsThatRan()
	var roots G.Nodes
	each := [][]G.Value{c.copy.Grads}
	for _, root := range candidates[max(len(candidates)-maxCandidates, 0):] {
		run, err := runCopyOf(ctx, c.settings, root, c.part.Nodes)
		if err == nil && values.Same(root.Value(), run.Outputs[0]) { // or it is left from an earlier step
			roots = append(roots, root)
			each = append(each, run.Grads)
		}
	}
	if len(roots) > 0 && isSumOf(c.judged, each) {
		return fmt.Sprintf(otherRootsText, names(roots))
	}
	if c.copy.Grads[k] == nil && !live.IsZero(c.judged[k]) {
		return fmt.Sprintf("The cost does not depend on %s, yet the solver gets a gradient for it. "+
			"Give Watch the cost that this solver minimises, or nil.", c.name(k))
	}
	return ""
}

// rootsThatRan returns the results besides the cost that some LispMachine has differentiated.
func (c *stepCheck) rootsThatRan() G.Nodes {
	return slices.DeleteFunc(slices.Clone(c.wiring.OtherRoots), func(n *G.Node) bool { return !adapter.HoldsGradient(n) })
}

// misrun returns what a gradient's relation to a copy's shows of the loop.
func (c *stepCheck) misrun(k int) string {
	switch {
	case !adapter.HoldsGradient(c.part.Nodes[k]) && slices.Contains(c.copy.Overwritten, k):
		return fmt.Sprintf("The TapeMachine overwrites the gradient of %s after computing it. "+
			"Make the machine with G.BindDualValues, which copies it first.", c.name(k))
	case same(c.judged[k], c.copy.Grads[k]), c.isAsComputed(k), len(c.rootsThatRan()) > 0:
		return ""
	}
	return rescaledText(c.name(k), c.judged[k], c.copy.Grads[k])
}

// isAsComputed reports whether the k-th gradient is known to be just what the last run computed.
func (c *stepCheck) isAsComputed(k int) bool {
	return same(c.judged[k], c.part.checkable()[k].Computed)
}

// whyZero says what is known of a gradient that is wrongly all zeros.
func (c *stepCheck) whyZero(k int) string {
	if c.settings.Lisp && live.RanForwardOnly(c.part.Cost) {
		return fmt.Sprintf("The gradient of %s is all zeros, and the last run had no backward pass. ", c.name(k)) + lispAdvice
	}
	return fmt.Sprintf("The gradient of %s is all zeros, so it has been cleared since the last run that computed it. "+
		"Before each Step, call the TapeMachine's Reset and RunAll, or run a new LispMachine. Clear gradients "+
		"only after Step.", c.name(k))
}

// graphEvidence says what is known when the graph's own gradient is wrong.
func (c *stepCheck) graphEvidence(k int) string {
	if c.wasDifferentiatedBefore() {
		return fmt.Sprintf("The gradient nodes of %s compute this wrong gradient. G.Grad had already been called "+
			"on this graph when the cost was made, and a second G.Grad keeps the gradient nodes of the first. For a "+
			"gradient penalty, write the inner gradient with ordinary ops, and call G.Grad once.", c.name(k))
	}
	return fmt.Sprintf("A copy of the graph gives the same wrong gradient of %s, so the loop is not at fault.", c.name(k))
}

// wasDifferentiatedBefore reports whether a node that the cost needs has a gradient node that is older
// than the cost.
func (c *stepCheck) wasDifferentiatedBefore() bool {
	return slices.ContainsFunc(c.program.Source.Nodes, func(n *G.Node) bool {
		gradient := n.Deriv()
		return gradient != nil && adapter.IsGradientTerm(gradient) && !adapter.IsLeaf(gradient) &&
			gradient.ID() < c.part.Cost.ID()
	})
}

// loopEvidence says what is known when a copy gives another gradient than the solver gets.
func (c *stepCheck) loopEvidence(k int) string {
	evidence := fmt.Sprintf("No cause could be verified. The gradient of %s has norm %.4g, and a copy of the graph gives "+
		"%.4g at the same values.", c.name(k), normOf(c.judged[k]), normOf(c.copy.Grads[k]))
	switch {
	case c.isAsComputed(k):
		return evidence + " The last run computed this gradient, so the machine does not run the graph as it is now."
	case len(c.rootsThatRan()) > 0:
		return evidence + " Earlier costs of this graph have been differentiated too."
	}
	return evidence + " Look for another run since the last step, such as validation: gradients add up until a " +
		"solver clears them. Also look for code that changes the gradient. Only if you sum or edit gradients on " +
		"purpose, pass WithSummedGradients() to Watch, which then cannot check them."
}

func normOf(grad G.Value) float64 {
	if grad == nil {
		return 0
	}
	return values.Norm(grad)
}
