// Package loop is about what lies between right ops and a right step of training: the user's
// machine, the wiring of their graph, and their loop. It finds out why a solver gets a wrong
// gradient, and keeps the history of a run of training. It reaches no verdict on a gradient.
package loop

import (
	"context"
	"fmt"
	"slices"
	"sort"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Trouble is what goes wrong when a whole graph is run as its user runs it.
type Trouble struct {
	// Grads is what a solver gets from the graph's next run; nil if it cannot be run.
	Grads []G.Value
	// Causes say why Grads is not what the ops give when nothing disturbs them. There is none if it is.
	Causes []string
	// Problems are the weights and constants that a run writes over.
	Problems []string
	// Warnings are what goes wrong only in some loops.
	Warnings []string
	// SpoilsData says that a run writes over an input that is no weight, and over nothing else.
	SpoilsData bool
}

// Investigate rehearses the training of cost as the graph stands, and then with one possible
// disturbance after another taken away. Those that make a difference are the causes.
func Investigate(ctx context.Context, r *graph.Reader, cost *G.Node, wrt G.Nodes, lisp bool) Trouble {
	w, err := r.Whole(cost, wrt, lisp)
	if err != nil {
		return Trouble{} // the user's own G.Grad fails as loudly
	}
	in := inquiry{ctx: ctx, whole: w, staging: backprop.Staging{Lisp: lisp}}
	actual := in.rehearse(in.staging)
	if actual == nil {
		if cause := storageCause(w); cause != "" && in.rehearse(backprop.Staging{Lisp: lisp, PlainValues: true}) != nil {
			return Trouble{Warnings: []string{"A run of this graph ends in an error or a panic. " + cause}}
		}
		return Trouble{}
	}
	t := Trouble{Grads: actual.Steps[0]}
	ideal := in.rehearse(backprop.Staging{Lisp: lisp, PlainValues: true, OwnHashes: true, NoSets: true, Isolated: len(w.Nodes)})
	if ideal == nil || alike(actual, ideal) {
		return t
	}
	causes, last := in.causes(actual, ideal), actual.Steps[len(actual.Steps)-1]
	switch {
	case !sameGradients(t.Grads, ideal.Steps[0]):
		t.Causes = causes
	case len(actual.Spoiled) > 0:
	case last == nil:
		t.Warnings = []string{"The second run of this graph ends in an error or a panic. " + causes[0]}
	case graph.RanOnLisp(cost):
		t.Grads, t.Causes = last, causes
	default:
		t.Warnings = causes
	}
	t.addSpoiled(w, actual.Spoiled, causes)
	return t
}

// addSpoiled tells of the first leaf that a run writes over, a weight or a constant if there is one.
func (t *Trouble) addSpoiled(w *graph.Whole, spoiled []int, causes []string) {
	if len(spoiled) == 0 {
		return
	}
	why := ""
	if len(t.Causes) == 0 && len(causes) > 0 {
		why = " " + causes[0]
	}
	for _, i := range spoiled {
		if n := &w.Nodes[i]; n.Kind == graph.Constant || slices.Contains(w.Inputs, i) {
			t.Problems = append(t.Problems, fmt.Sprintf("Each run overwrites the value of %s.%s", n.Mention(), why))
			return
		}
	}
	t.SpoilsData = true
	t.Warnings = append(t.Warnings, fmt.Sprintf("Each run overwrites the value of %s, so a second run on the same batch gives a wrong gradient.%s", w.Nodes[spoiled[0]].Mention(), why))
}

// inquiry takes disturbances away from a staging.
type inquiry struct {
	ctx     context.Context
	whole   *graph.Whole
	staging backprop.Staging
}

// rehearse returns nil if the graph cannot be run so. A leaf that G.Set changes on purpose does
// not count as spoiled.
func (in *inquiry) rehearse(s backprop.Staging) *backprop.Rehearsal {
	r, err := backprop.Rehearse(in.ctx, in.whole, s)
	if err != nil {
		return nil
	}
	r.Spoiled = slices.DeleteFunc(r.Spoiled, in.whole.IsTarget)
	return r
}

func (in *inquiry) causes(actual, ideal *backprop.Rehearsal) (causes []string) {
	for _, d := range []struct {
		remove *bool
		cause  string
	}{
		{&in.staging.PlainValues, storageCause(in.whole)},
		{&in.staging.OwnHashes, collisionCause(in.whole)},
		{&in.staging.NoSets, setCause(in.whole)},
	} {
		if *d.remove = true; d.cause == "" {
			continue
		}
		if next := in.rehearse(in.staging); next != nil && !alike(next, actual) {
			causes, actual = append(causes, d.cause), next
		}
	}
	if alike(actual, ideal) {
		return causes
	}
	// The first node without whose sharing all is well.
	culprit := sort.Search(len(in.whole.Nodes)-1, func(i int) bool {
		in.staging.Isolated = i + 1
		next := in.rehearse(in.staging)
		return next != nil && alike(next, ideal)
	})
	return append(causes, sharingCause(&in.whole.Nodes[culprit], in.staging.Lisp && len(actual.Spoiled) == 0 && sameGradients(actual.Steps[0], ideal.Steps[0])))
}

func alike(a, b *backprop.Rehearsal) bool {
	return slices.Equal(a.Spoiled, b.Spoiled) && slices.EqualFunc(a.Steps, b.Steps, sameGradients)
}

func sameGradients(a, b []G.Value) bool { return slices.EqualFunc(a, b, same) }

// same reports whether two values, which may be nil, have one layout and differ by rounding at most.
func same(a, b G.Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return values.SameLayout(a.Shape(), b.Shape()) && (values.Same(a, b) || graph.Close(a, b))
}

func storageCause(w *graph.Whole) string {
	leaves, kinds := w.OddlyStored()
	if len(leaves) == 0 {
		return ""
	}
	words := make([]string, len(leaves))
	for k, i := range leaves {
		words[k] = w.Nodes[i].Mention() + " holds " + kinds[k]
	}
	return fmt.Sprintf("The input %s, which Gorgonia's ops misread. Bind a plain row-major copy; for a view, that is its Materialize().", graph.Enumerate(words))
}

func collisionCause(w *graph.Whole) string {
	a, b := w.Collision()
	if a == graph.None {
		return ""
	}
	return fmt.Sprintf("The hashes of %s and %s collide, so the TapeMachine takes them for one node. Rename one of them, or an input that it is made from.", w.Nodes[a].Mention(), w.Nodes[b].Mention())
}

func setCause(w *graph.Whole) string {
	for i, n := range w.Nodes {
		if w.IsSet(i) {
			return fmt.Sprintf("G.Set makes the TapeMachine compute the new value of %s in place, over a value that the gradient still needs. Take G.Set out, and bind the new value with G.Let after the step.", w.Nodes[n.Operands[0]].Mention())
		}
	}
	return ""
}

func sharingCause(n *graph.Node, onlyLater bool) string {
	if onlyLater {
		return fmt.Sprintf("On the LispMachine only the first step is right: the DoDiff of %s leaves a gradient in the graph that spoils every later run. Use the op of ops_extra, call Repair on the graph, or train on the TapeMachine.", n.WithOp())
	}
	return fmt.Sprintf("The result of %s shares memory with its operand, and an op that works in place on one spoils the other. Use ops_extra.Reshape, which copies, in place of G.Reshape or after any other such op; or call Repair on the graph.", n.WithOp())
}
