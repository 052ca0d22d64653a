package loop

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// scene is what is known of a step at which the solver got a wrong gradient from right ops.
type scene struct {
	cost    *G.Node
	nodes   G.Nodes
	given   []G.Value // what the solver got for each node, or nil
	lisp    bool
	first   bool             // no step has been applied yet
	copy    *backprop.Result // of a copy at the present values
	wiring  live.Wiring
	trouble trouble
}

// onPurpose ends a cause that may be no mistake.
const onPurpose = " If you sum gradients over several batches or edit them on purpose, pass WithSummedGradients() " +
	"to Watch; if you clip them, WithClippedGradients()."

const notOneRun = "The gradient of %s is not that of one run at the present values. Gradients add up until a solver " +
	"clears them, so look for another run since the last step, as for validation, or for code that changes them." + onPurpose

// causes returns the likely causes of the wrong gradient of the k-th node, each with its remedy.
// There is at least one.
func (s *scene) causes(k int) []finding.Finding {
	if cause := s.miswired(k); cause != "" {
		return inLoop(cause)
	}
	rehearsed := s.trouble.faults()
	if len(s.trouble.overwrites) > 0 {
		return rehearsed
	}
	if len(rehearsed) > 0 && same(s.given[k], s.trouble.grads[k]) {
		return rehearsed // the rehearsal gives just what the solver got
	}
	if cause := s.misrun(k); cause != "" {
		return append(inLoop(cause), rehearsed...)
	}
	if len(rehearsed) > 0 {
		return rehearsed
	}
	return inLoop(fmt.Sprintf(notOneRun, s.name(k)))
}

func inLoop(cause string) []finding.Finding {
	return []finding.Finding{finding.New(finding.SolverGradient, "%s", cause)}
}

func (s *scene) name(k int) string { return live.LabelOf(s.nodes[k]) }

// stale reports whether the cost that the last run left is not exactly that of the present values.
func (s *scene) stale() bool { return !values.Same(s.cost.Value(), s.copy.Outputs[0]) }

// overwrites tells of a weight that the last run wrote over. A rehearsal alone does not show that,
// since the user's machine may leave out the op that does it.
func (s *scene) overwrites() []finding.Finding {
	weight := live.WrittenOver(s.nodes)
	if len(s.trouble.overwrites) > 0 && (weight != nil || s.stale()) {
		return finding.Each(finding.OverwrittenWeight, s.trouble.overwrites)
	}
	if weight == nil {
		return nil
	}
	return []finding.Finding{finding.New(finding.OverwrittenWeight,
		"Each run overwrites the value of %s, whose memory a G.Reshape shares with an op that works in place. "+
			"Use ops_extra.Reshape, or call Repair on the graph.", live.LabelOf(weight))}
}

// miswired returns a cause that lies in how the graph and the machine were set up.
func (s *scene) miswired(k int) string {
	node := s.nodes[k]
	hasGradientNodes := node.Deriv() != nil || s.cost.Deriv() != nil
	switch {
	case s.given[k] == nil && !hasGradientNodes && !s.lisp:
		return fmt.Sprintf("%s has no gradient, since G.Grad was never called on this cost. "+
			"Call G.Grad(cost, learnables...) before you make the TapeMachine.", s.name(k))
	case values.Validate(s.cost.Value()) != nil:
		return "No machine has computed the cost. Call RunAll before Step, on a machine whose graph has the cost."
	case slices.Contains(s.wiring.Omitted, node):
		return fmt.Sprintf(omittedText, names(s.wiring.Omitted))
	case slices.Contains(s.wiring.Foreign, node):
		return fmt.Sprintf(foreignText, names(s.wiring.Foreign))
	case slices.Contains(s.wiring.Unrun, node):
		return fmt.Sprintf(unrunText, names(s.wiring.Unrun))
	case slices.Contains(s.wiring.Conflated, node):
		return fmt.Sprintf(conflatedText, names(s.wiring.Conflated))
	case len(s.wiring.Overread) > 0 && isZero(s.given[k]):
		return fmt.Sprintf(overreadText, names(s.wiring.Overread))
	case slices.ContainsFunc(s.wiring.OtherRoots, adapter.HoldsGradient):
		return fmt.Sprintf(otherRootsText, names(s.wiring.OtherRoots))
	case s.copy.Grads[k] == nil:
		return fmt.Sprintf("The cost does not depend on %s, so its gradient is another cost's. "+
			"Give Watch the cost that this solver minimises.", s.name(k))
	}
	return ""
}

// misrun returns a cause that lies in the loop.
func (s *scene) misrun(k int) string {
	given := s.given[k]
	right := s.copy.Grads[k]
	if isZero(given) {
		return s.whyZero(k)
	}
	factor := multiple(given, right)
	isSumOfRuns := factor > 1.5 && math.Abs(factor-math.Round(factor)) < 1e-3
	switch {
	case !same(s.cost.Value(), s.copy.Outputs[0]):
		return fmt.Sprintf("The last run gave a cost of %.6g, but the present values give %.6g: the batch or a weight "+
			"changed between the run and the step. Bind the next batch after Step.",
			values.Floats(s.cost.Value())[0], values.Floats(s.copy.Outputs[0])[0])
	case isSumOfRuns:
		return fmt.Sprintf("The gradient of %s is %.0f times the right one: gradients add up over the runs between two "+
			"steps. Run validation on a graph of its own, or clear the gradients after it with G.ZeroValue.",
			s.name(k), factor) + onPurpose
	case isClipped(given, right):
		return fmt.Sprintf("The gradient of %s has been scaled down or clipped since the run.", s.name(k)) + onPurpose
	case !adapter.HoldsGradient(s.nodes[k]) && slices.Contains(s.copy.Overwritten, k):
		return fmt.Sprintf("The TapeMachine writes over the gradient of %s after computing it. "+
			"Make the machine with G.BindDualValues, which saves it in time.", s.name(k))
	}
	return ""
}

// whyZero says why the solver gets zeros for the k-th node.
func (s *scene) whyZero(k int) string {
	node := s.nodes[k]
	switch {
	case s.lisp:
		return fmt.Sprintf("The gradient of %s is all zeros, so no backward pass has run since it was cleared. Make a new "+
			"LispMachine for each step, without ExecuteFwdOnly; its Reset does not start it again.", s.name(k))
	case s.first && adapter.HoldsGradient(node) && same(live.NodeGradientOf(node), s.copy.Grads[k]):
		return fmt.Sprintf("The run computed the gradient of %s, but the solver gets zeros. An input that holds a gradient "+
			"of its own, as G.WithGrad makes one, is filled only by a machine made with G.BindDualValues(learnables...); "+
			"add that option.", s.name(k))
	}
	return fmt.Sprintf("The gradient of %s is all zeros, so no run has computed it since it was cleared. Call the "+
		"machine's Reset before each RunAll, which otherwise does nothing, and Step once for each run.", s.name(k))
}

func isZero(grad G.Value) bool { return grad == nil || values.IsZero(grad) }

// The next four methods are for a run that cannot be repeated.

// irregular reports whether the k-th gradient is missing, or is not what the run left in its gradient
// node. If edits are allowed, only all gradients being zero counts as that. It needs no survey.
func (s *scene) irregular(k int, editsAllowed bool) bool {
	computed := live.NodeGradientOf(s.nodes[k])
	switch {
	case s.given[k] == nil:
		return true
	case !s.lisp && computed == nil:
		return isZero(s.given[k])
	case editsAllowed:
		return !slices.ContainsFunc(s.given, func(grad G.Value) bool { return !isZero(grad) })
	}
	return !s.lisp && !same(s.given[k], computed)
}

func (s *scene) anyIrregular(editsAllowed bool) bool {
	for k := range s.nodes {
		if s.irregular(k, editsAllowed) {
			return true
		}
	}
	return false
}

// tampered returns a node whose gradient is irregular for no good reason, or -1.
func (s *scene) tampered(editsAllowed bool) int {
	for k := range s.nodes {
		hasGoodReason := isZero(s.copy.Grads[k]) || slices.Contains(s.copy.Overwritten, k)
		if !hasGoodReason && s.irregular(k, editsAllowed) {
			return k
		}
	}
	return -1
}

// uncomputed returns the likely cause of a gradient that was tampered with.
func (s *scene) uncomputed(k int) string {
	if cause := s.miswired(k); cause != "" {
		return cause
	}
	if isZero(s.given[k]) {
		return fmt.Sprintf("The gradient of %s is all zeros. Make a TapeMachine with G.BindDualValues(learnables...), "+
			"and call its Reset before each RunAll, which otherwise does nothing; or make a new LispMachine for each run.",
			s.name(k))
	}
	return fmt.Sprintf(notOneRun, s.name(k))
}

// asApplied returns the gradients as one of Gorgonia's solvers meets them. It clears each after use,
// so one that shares its memory with an earlier one is zero by then. shared lists those.
func asApplied(nodes G.Nodes, given []G.Value) (applied []G.Value, shared G.Nodes) {
	applied = slices.Clone(given)
	seen := map[uintptr]bool{}
	for k, grad := range given {
		if grad == nil {
			continue
		}
		if seen[grad.Uintptr()] {
			applied[k] = values.FormOf(grad).Zero()
			shared = append(shared, nodes[k])
		}
		seen[grad.Uintptr()] = true
	}
	return applied, shared
}
