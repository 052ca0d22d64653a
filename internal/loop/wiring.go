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
	foreignText = "The gradient node of %s belongs to another cost, and that is what the solver gets: a node has one " +
		"gradient, and the first G.Grad fills it. Differentiate the sum of the costs, or give each cost its own graph."
	presetText = "Before any run there is already a gradient in %s, as G.WithGrad makes one. The solver gets that " +
		"one, which a TapeMachine fills only if it is made with G.BindDualValues; see that it is."
	unrunText = "The cost has been computed but not the gradient of %s, so the machine leaves out the gradient nodes. " +
		"Make it after G.Grad, and give SubgraphRoots or CompileFunction the nodes that G.Grad returns as well as the cost."
	conflatedText = "The gradient of %s is the same memory as another learnable's, which the solver clears after " +
		"using it. Make the machine with G.BindDualValues, which gives each its own."
	otherRootsText = "The graph has a second root, %s. A LispMachine on the whole graph adds it to the cost, even if " +
		"it is only read. Run the machine on g.SubgraphRoots(cost), and compute metrics on another."
	overreadText = "The cost %s is read more than once, so a LispMachine takes it for no root, and every gradient is " +
		"zero. Call G.Read on it once."
	unsetText = "No machine has run this graph, so %s may not be in the mode that it trains in, and was checked as " +
		"it is. Pass WithTraining(true)."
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
