package loop

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/words"
)

// What is said of each mistake in the wiring, with the nodes in place of %s. Most are said both
// when a graph shows the mistake and when a solver meets it.
const (
	omittedText = "G.Grad was not given %s, so the solver gets no gradient there. " +
		"Pass every learnable to G.Grad, in one call."
	foreignText = "The gradient node of %s belongs to another cost, so the solver gets that cost's gradient. A node has " +
		"one gradient, which the first G.Grad sets. Differentiate the sum of the costs, or give each cost its own graph."
	presetText = "Before any run there is already a gradient in %s, as when a node is made with G.WithGrad. The solver " +
		"gets that gradient, and a TapeMachine does not fill it by default. Make the machine with G.BindDualValues."
	unrunText = "The cost has been computed but not the gradient of %s, so the machine leaves out the gradient nodes. " +
		"Make the machine after G.Grad. If you use SubgraphRoots or CompileFunction, pass the nodes that G.Grad returns " +
		"as well as the cost."
	conflatedText = "The gradient of %s is the same memory as another learnable's. The solver clears that memory after " +
		"its first use, so this learnable gets zeros. Make the machine with G.BindDualValues, which gives each " +
		"learnable its own gradient."
	otherRootsText = "The graph has a second root, %s: a result that no op reads. A LispMachine on the whole graph adds " +
		"it to the cost, even if it is only a metric. Run the machine on g.SubgraphRoots(cost), and compute metrics on " +
		"another machine."
	overreadText = "The cost %s is read more than once with G.Read. A LispMachine then does not differentiate it, and " +
		"every gradient is zero. Call G.Read on the cost only once."
	unsetText = "No machine has run this graph, so %s may not be in train mode. It was checked in its present mode. " +
		"Pass WithTraining(true)."
)

// wiringWarnings returns one warning, with its remedy, for each kind of mistake in w.
func wiringWarnings(w live.Wiring) (warnings []finding.Finding) {
	mistakes := []struct {
		nodes G.Nodes
		kind  finding.Kind
		text  string
	}{
		{w.Omitted, finding.OmittedLearnable, omittedText},
		{w.Foreign, finding.ForeignGradient, foreignText},
		{w.Preset, finding.UnfilledGradient, presetText},
		{w.Unrun, finding.GradientNotRun, unrunText},
		{w.Conflated, finding.SharedGradient, conflatedText},
		{w.OtherRoots, finding.SecondRoot, otherRootsText},
		{w.Overread, finding.CostReadTwice, overreadText},
		{w.Unset, finding.ModeNotSet, unsetText},
	}
	for _, mistake := range mistakes {
		if len(mistake.nodes) > 0 {
			warnings = append(warnings, finding.New(mistake.kind, mistake.text, names(mistake.nodes)))
		}
	}
	return warnings
}

func names(nodes G.Nodes) string {
	labels := make([]string, len(nodes))
	for k, n := range nodes {
		labels[k] = live.LabelOf(n)
	}
	return words.Enumerate(labels)
}
