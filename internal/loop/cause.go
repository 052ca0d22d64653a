package loop

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Scene is what is known of a step at which the solver got a wrong gradient from right ops.
type Scene struct {
	Cost    *G.Node
	Nodes   G.Nodes
	Given   []G.Value // what the solver got for each node, or nil
	Lisp    bool
	First   bool             // no step has been applied yet
	Copy    *backprop.Result // of a copy at the present values
	Wiring  graph.Wiring
	Trouble Trouble
}

// onPurpose ends a cause that may be no mistake.
const onPurpose = " If you sum gradients over several batches or edit them on purpose, pass WithSummedGradients() to Watch; if you clip them, WithClippedGradients()."

const notOneRun = "The gradient of %s is not that of one run at the present values. Gradients add up until a solver clears them, so look for another run since the last step, as for validation, or for code that changes them." + onPurpose

// Causes returns the likely causes of the wrong gradient of the k-th node, each with its remedy.
// There is at least one.
func (s *Scene) Causes(k int) []string {
	if cause := s.miswired(k); cause != "" {
		return []string{cause}
	}
	shown := slices.Concat(s.Trouble.Causes, s.Trouble.Problems)
	if len(s.Trouble.Problems) > 0 || len(shown) > 0 && same(s.Given[k], s.Trouble.Grads[k]) {
		return shown
	}
	if cause := s.misrun(k); cause != "" {
		return append([]string{cause}, shown...)
	}
	if len(shown) > 0 {
		return shown
	}
	return []string{fmt.Sprintf(notOneRun, s.name(k))}
}

func (s *Scene) name(k int) string { return graph.LabelOf(s.Nodes[k]) }

// Stale reports whether the cost that the last run left is not exactly that of the present values.
func (s *Scene) Stale() bool { return !values.Same(s.Cost.Value(), s.Copy.Outputs[0]) }

// Overwrites tells of a weight that the last run wrote over. A rehearsal alone does not show that,
// since the user's machine may leave out the op that does it.
func (s *Scene) Overwrites() []string {
	n := graph.WrittenOver(s.Nodes)
	switch {
	case len(s.Trouble.Problems) > 0 && (n != nil || s.Stale()):
		return s.Trouble.Problems
	case n != nil:
		return []string{fmt.Sprintf("Each run overwrites the value of %s, whose memory a G.Reshape shares with an op that works in place. Use ops_extra.Reshape, or call Repair on the graph.", graph.LabelOf(n))}
	}
	return nil
}

// miswired returns a cause that lies in how the graph and the machine were set up.
func (s *Scene) miswired(k int) string {
	n, hasRun := s.Nodes[k], values.Validate(s.Cost.Value()) == nil
	switch {
	case s.Given[k] == nil && n.Deriv() == nil && s.Cost.Deriv() == nil && !s.Lisp:
		return fmt.Sprintf("%s has no gradient, since G.Grad was never called on this cost. Call G.Grad(cost, learnables...) before you make the TapeMachine.", s.name(k))
	case !hasRun:
		return "No machine has computed the cost. Call RunAll before Step, on a machine whose graph has the cost."
	case slices.Contains(s.Wiring.Omitted, n):
		return fmt.Sprintf(omitted, names(s.Wiring.Omitted))
	case slices.Contains(s.Wiring.Foreign, n):
		return fmt.Sprintf(foreign, names(s.Wiring.Foreign))
	case slices.Contains(s.Wiring.Unrun, n):
		return fmt.Sprintf(unrun, names(s.Wiring.Unrun))
	case slices.Contains(s.Wiring.Conflated, n):
		return fmt.Sprintf(conflated, names(s.Wiring.Conflated))
	case len(s.Wiring.Overread) > 0 && isZero(s.Given[k]):
		return fmt.Sprintf(overread, names(s.Wiring.Overread))
	case slices.ContainsFunc(s.Wiring.OtherRoots, graph.HoldsGradient):
		return fmt.Sprintf(otherRoots, names(s.Wiring.OtherRoots))
	case s.Copy.Grads[k] == nil:
		return fmt.Sprintf("The cost does not depend on %s, so its gradient is another cost's. Give Watch the cost that this solver minimises.", s.name(k))
	}
	return ""
}

// misrun returns a cause that lies in the loop.
func (s *Scene) misrun(k int) string {
	given, right := s.Given[k], s.Copy.Grads[k]
	moved, factor := !same(s.Cost.Value(), s.Copy.Outputs[0]), multiple(given, right)
	switch {
	case isZero(given) && s.Lisp:
		return fmt.Sprintf("The gradient of %s is all zeros, so no backward pass has run since it was cleared. Make a new LispMachine for each step, without ExecuteFwdOnly; its Reset does not start it again.", s.name(k))
	case isZero(given) && s.First && graph.HoldsGradient(s.Nodes[k]) && same(graph.NodeGradientOf(s.Nodes[k]), right):
		return fmt.Sprintf("The run computed the gradient of %s, but the solver gets zeros. An input that holds a gradient of its own, as G.WithGrad makes one, is filled only by a machine made with G.BindDualValues(learnables...); add that option.", s.name(k))
	case isZero(given):
		return fmt.Sprintf("The gradient of %s is all zeros, so no run has computed it since it was cleared. Call the machine's Reset before each RunAll, which otherwise does nothing, and Step once for each run.", s.name(k))
	case moved:
		return fmt.Sprintf("The last run gave a cost of %.6g, but the present values give %.6g: the batch or a weight changed between the run and the step. Bind the next batch after Step.", values.Floats(s.Cost.Value())[0], values.Floats(s.Copy.Outputs[0])[0])
	case factor > 1.5 && math.Abs(factor-math.Round(factor)) < 1e-3:
		return fmt.Sprintf("The gradient of %s is %.0f times the right one: gradients add up over the runs between two steps. Run validation on a graph of its own, or clear the gradients after it with G.ZeroValue.", s.name(k), factor) + onPurpose
	case isClipped(given, right):
		return fmt.Sprintf("The gradient of %s has been scaled down or clipped since the run.", s.name(k)) + onPurpose
	case !graph.HoldsGradient(s.Nodes[k]) && slices.Contains(s.Copy.Overwritten, k):
		return fmt.Sprintf("The TapeMachine writes over the gradient of %s after computing it. Make the machine with G.BindDualValues, which saves it in time.", s.name(k))
	}
	return ""
}

func isZero(grad G.Value) bool { return grad == nil || values.IsZero(grad) }

// The next three methods are for a run that cannot be repeated.

// Irregular reports whether some gradient is missing, or is not what the run left in its gradient
// node. If edits are allowed, only all of them being zero counts as that. It needs no more than Nodes and Given.
func (s *Scene) Irregular(editsAllowed bool) bool {
	for k := range s.Nodes {
		if s.irregular(k, editsAllowed) {
			return true
		}
	}
	return false
}

func (s *Scene) irregular(k int, editsAllowed bool) bool {
	switch computed := graph.NodeGradientOf(s.Nodes[k]); {
	case s.Given[k] == nil:
		return true
	case !s.Lisp && computed == nil:
		return isZero(s.Given[k])
	case editsAllowed:
		return !slices.ContainsFunc(s.Given, func(grad G.Value) bool { return !isZero(grad) })
	default:
		return !s.Lisp && !same(s.Given[k], computed)
	}
}

// Tampered returns a node whose gradient is irregular for no good reason, or -1.
func (s *Scene) Tampered(editsAllowed bool) int {
	for k := range s.Nodes {
		if s.irregular(k, editsAllowed) && !isZero(s.Copy.Grads[k]) && !slices.Contains(s.Copy.Overwritten, k) {
			return k
		}
	}
	return -1
}

// Uncomputed returns the likely cause of a gradient that was tampered with.
func (s *Scene) Uncomputed(k int) string {
	if cause := s.miswired(k); cause != "" {
		return cause
	}
	if isZero(s.Given[k]) {
		return fmt.Sprintf("The gradient of %s is all zeros. Make a TapeMachine with G.BindDualValues(learnables...), and call its Reset before each RunAll, which otherwise does nothing; or make a new LispMachine for each run.", s.name(k))
	}
	return fmt.Sprintf(notOneRun, s.name(k))
}

// AsApplied returns the gradients as one of Gorgonia's solvers meets them. It clears each after use,
// so one that shares its memory with an earlier one is zero by then. shared lists those.
func AsApplied(nodes G.Nodes, given []G.Value) (applied []G.Value, shared G.Nodes) {
	applied, seen := slices.Clone(given), map[uintptr]bool{}
	for k, grad := range given {
		if grad == nil {
			continue
		}
		if seen[grad.Uintptr()] {
			applied[k], shared = values.FormOf(grad).Zero(), append(shared, nodes[k])
		}
		seen[grad.Uintptr()] = true
	}
	return applied, shared
}
