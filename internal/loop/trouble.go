package loop

import (
	"context"
	"fmt"
	"slices"
	"sort"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/oprule"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// trouble is what goes wrong when a whole graph is run as its user runs it.
type trouble struct {
	// grads is what a solver gets from the graph's next run; nil if it cannot be run.
	grads []G.Value
	// disturbed says that grads is not what the ops give when nothing disturbs them.
	disturbed bool
	// causes say why, unless rules do.
	causes []string
	// rules tell of an op of the user's that corrupts a gradient or a weight by breaking a rule.
	rules []finding.Finding
	// overwrites tell of the weights and constants that a run writes over.
	overwrites []string
	// warnings are what goes wrong only in some loops.
	warnings []string
	// overwritesData says that a run writes over an input that is no weight, and over nothing else.
	overwritesData bool
}

// faults returns the parts of the trouble that make a gradient wrong.
func (t trouble) faults() []finding.Finding {
	return slices.Concat(
		t.rules,
		finding.Each(finding.DisturbedRun, t.causes),
		finding.Each(finding.OverwrittenWeight, t.overwrites),
	)
}

// investigate rehearses the training of cost: it runs a faithful copy of the whole graph for some
// steps. It does so as the graph stands, and then with one possible disturbance after another taken
// away. Those that make a difference are the causes. It finds nothing if the context ends first.
func investigate(ctx context.Context, reader *graph.Reader, cost *G.Node, wrt G.Nodes, lisp bool) trouble {
	found, err := check.Await(ctx, func() (trouble, error) {
		whole, err := live.ReadWhole(reader, cost, wrt, lisp)
		if err != nil {
			return trouble{}, err
		}
		in := inquiry{whole: whole, lisp: lisp, ranOnLisp: live.RanOnLisp(cost)}
		return in.run(ctx), nil
	})
	if err != nil {
		return trouble{} // where the graph cannot be read, the user's own G.Grad fails as loudly
	}
	return found
}

// inquiry is the rehearsals of one graph.
type inquiry struct {
	whole     *live.Whole
	lisp      bool
	ranOnLisp bool // the user has already run the graph, so its next run is not its first
}

func (in inquiry) run(ctx context.Context) trouble {
	actual := in.rehearse(ctx, backprop.Staging{})
	if actual == nil {
		return trouble{warnings: in.whyUnrunnable(ctx)}
	}
	t := trouble{grads: actual.Steps[0]}
	undisturbed := backprop.Staging{PlainValues: true, OwnHashes: true, NoSets: true, Isolated: len(in.whole.Nodes)}
	ideal := in.rehearse(ctx, undisturbed)
	if ideal == nil || alike(actual, ideal) {
		return t
	}
	again := in.rehearse(ctx, undisturbed)
	if again == nil || !alike(again, ideal) {
		return t // an op changes from run to run, so a difference between rehearsals shows nothing
	}
	causes := in.causes(ctx, actual, ideal)
	lastGrads := actual.Steps[len(actual.Steps)-1]
	switch {
	case !sameGradients(t.grads, ideal.Steps[0]):
		t.addCauses(causes)
	case len(actual.Overwritten) > 0: // the overwritten leaf is the trouble; see below
	case lastGrads == nil:
		t.warnings = []string{"The second run of this graph ends in an error or a panic. " + causes[0].Text}
	case in.ranOnLisp:
		t.grads = lastGrads
		t.addCauses(causes)
	default:
		for _, cause := range causes {
			t.warnings = append(t.warnings, cause.Text)
		}
	}
	if len(actual.Overwritten) > 0 {
		t.addOverwritten(in.whole, actual.Overwritten, causes[0])
	}
	return t
}

// addCauses records why the gradients are disturbed.
func (t *trouble) addCauses(causes []finding.Finding) {
	t.disturbed = true
	for _, cause := range causes {
		if cause.Kind == finding.OpRule {
			t.rules = append(t.rules, cause)
		} else {
			t.causes = append(t.causes, cause.Text)
		}
	}
}

// whyUnrunnable blames the way in which the inputs are stored, if plain copies of them do run.
func (in inquiry) whyUnrunnable(ctx context.Context) []string {
	cause := storageCause(in.whole)
	if cause == "" || in.rehearse(ctx, backprop.Staging{PlainValues: true}) == nil {
		return nil
	}
	return []string{"A run of this graph ends in an error or a panic. " + cause}
}

// addOverwritten tells of the first leaf that a run writes over, a weight or a constant if there is one.
func (t *trouble) addOverwritten(whole *live.Whole, leaves []int, cause finding.Finding) {
	why := ""
	if !t.disturbed { // it is not told elsewhere
		why = " " + cause.Text
	}
	for _, leaf := range leaves {
		node := &whole.Nodes[leaf]
		if node.Kind != graph.Constant && !slices.Contains(whole.Inputs, leaf) {
			continue
		}
		if !t.disturbed && cause.Kind == finding.OpRule {
			t.rules = append(t.rules, cause)
			why = ""
		}
		t.overwrites = append(t.overwrites, fmt.Sprintf("Each run overwrites the value of %s.%s", node.Mention(), why))
		return
	}
	t.overwritesData = true
	t.warnings = append(t.warnings, fmt.Sprintf(
		"Each run overwrites the value of %s, so a second run on the same batch gives a wrong gradient.%s",
		whole.Nodes[leaves[0]].Mention(), why))
}

// rehearse returns nil if the graph cannot be run so. A leaf that G.Set changes on purpose does
// not count as overwritten.
func (in inquiry) rehearse(ctx context.Context, staging backprop.Staging) *backprop.Rehearsal {
	staging.Lisp = in.lisp
	rehearsal, err := backprop.Rehearse(ctx, in.whole, staging)
	if err != nil {
		return nil
	}
	rehearsal.Overwritten = slices.DeleteFunc(rehearsal.Overwritten, in.whole.IsTarget)
	return rehearsal
}

// causes returns the disturbances that make actual differ from ideal. There is at least one.
func (in inquiry) causes(ctx context.Context, actual, ideal *backprop.Rehearsal) (causes []finding.Finding) {
	var staging backprop.Staging
	disturbances := []struct {
		removed *bool
		cause   string // empty if the graph does not have this one
	}{
		{&staging.PlainValues, storageCause(in.whole)},
		{&staging.OwnHashes, collisionCause(in.whole)},
		{&staging.NoSets, setCause(in.whole)},
	}
	for _, disturbance := range disturbances {
		*disturbance.removed = true
		if disturbance.cause == "" {
			continue
		}
		without := in.rehearse(ctx, staging)
		if without != nil && !alike(without, actual) {
			causes = append(causes, finding.New(finding.DisturbedRun, "%s", disturbance.cause))
			actual = without
		}
	}
	if alike(actual, ideal) {
		return causes
	}
	// What is left is shared memory. Find the first node without whose sharing all is well.
	culprit := sort.Search(len(in.whole.Nodes)-1, func(node int) bool {
		staging.Isolated = node + 1
		without := in.rehearse(ctx, staging)
		return without != nil && alike(without, ideal)
	})
	onlyLaterSteps := in.lisp && len(actual.Overwritten) == 0 && sameGradients(actual.Steps[0], ideal.Steps[0])
	if onlyLaterSteps {
		culprit = in.leavesGradient(culprit)
	}
	rules := in.brokenRules(ctx, culprit)
	if len(rules) > 0 {
		return append(causes, rules...)
	}
	cause := sharingCause(&in.whole.Nodes[culprit], onlyLaterSteps)
	return append(causes, finding.New(finding.DisturbedRun, "%s", cause))
}

// leavesGradient returns the node whose DoDiff corrupts later runs, given the first whose isolation
// cures that. An op that shares its gradient with its operand is also cured by isolating the operand.
func (in inquiry) leavesGradient(first int) int {
	nodes := in.whole.Nodes
	if !adapter.RepeatsOnLisp(nodes[first].Op) {
		return first
	}
	for i := first + 1; i < len(nodes); i++ {
		n := &nodes[i]
		if n.Kind == graph.Apply && slices.Contains(n.Operands, first) && !adapter.RepeatsOnLisp(n.Op) {
			return i
		}
	}
	return first
}

// brokenRules returns the rules that the op of node i breaks, if it is a custom op. The rehearsals
// have shown that it does harm, so what it declares counts too.
func (in inquiry) brokenRules(ctx context.Context, i int) []finding.Finding {
	node := &in.whole.Nodes[i]
	if !oprule.IsCustom(node) {
		return nil
	}
	operands := graph.Tape{Nodes: in.whole.Nodes, Grads: node.Operands}
	base, err := operands.Evaluate(ctx, nil)
	if err != nil {
		return nil
	}
	found, err := oprule.Find(ctx, &graph.Program{Nodes: in.whole.Nodes}, base, i, oprule.Scope{Tape: !in.lisp})
	if err != nil {
		return nil
	}
	var rules []finding.Finding
	for _, breach := range found.Breaches {
		rules = append(rules, breach.Finding(node))
	}
	return rules
}

func alike(a, b *backprop.Rehearsal) bool {
	return slices.Equal(a.Overwritten, b.Overwritten) && slices.EqualFunc(a.Steps, b.Steps, sameGradients)
}

func sameGradients(a, b []G.Value) bool { return slices.EqualFunc(a, b, same) }

// same reports whether two values, which may be nil, have one layout and differ by rounding at most.
func same(a, b G.Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	return values.SameLayout(a.Shape(), b.Shape()) && (values.Same(a, b) || values.Close(a, b))
}

func storageCause(whole *live.Whole) string {
	leaves, kinds := whole.OddlyStored()
	if len(leaves) == 0 {
		return ""
	}
	phrases := make([]string, len(leaves))
	for k, leaf := range leaves {
		phrases[k] = whole.Nodes[leaf].Mention() + " holds " + kinds[k]
	}
	return fmt.Sprintf("The input %s, which Gorgonia's ops misread. "+
		"Bind a plain row-major copy; for a view, that is its Materialize().", words.Enumerate(phrases))
}

func collisionCause(whole *live.Whole) string {
	a, b := whole.Collision()
	if a == graph.None {
		return ""
	}
	return fmt.Sprintf("The hashes of %s and %s collide, so the TapeMachine takes them for one node. "+
		"Rename one of them, or an input that it is made from.", whole.Nodes[a].Mention(), whole.Nodes[b].Mention())
}

func setCause(whole *live.Whole) string {
	for i, node := range whole.Nodes {
		if whole.IsSet(i) {
			return fmt.Sprintf("G.Set makes the TapeMachine compute the new value of %s in place, over a value that the "+
				"gradient still needs. Take G.Set out, and bind the new value with G.Let after the step.",
				whole.Nodes[node.Operands[0]].Mention())
		}
	}
	return ""
}

// sharingCause tells of a node whose isolation makes a rehearsal right.
func sharingCause(node *graph.Node, onlyLaterSteps bool) string {
	op := nonfinite.NameOp(node)
	switch {
	case oprule.IsCustom(node):
		return fmt.Sprintf("The run is right if %s gets copies of its inputs and of its upstream gradient, and its "+
			"result is copied. Look for memory that it shares or keeps.", op)
	case onlyLaterSteps:
		return fmt.Sprintf("On the LispMachine only the first step is right: the DoDiff of %s leaves a gradient in the "+
			"graph that corrupts every later run. Use the op of ops_extra, call Repair on the graph, or train on the "+
			"TapeMachine.", op)
	}
	remedy := "Call Repair on the graph, or copy that result with ops_extra.IdentityN."
	if adapter.KindOf(node.Op) == adapter.OpReshape {
		remedy = "Use ops_extra.Reshape, which copies, in place of G.Reshape; or call Repair on the graph."
	}
	return fmt.Sprintf("The result of %s shares memory with its operand, and an op that works in place on one corrupts "+
		"the other. %s", op, remedy)
}
