package loop

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// WiringWarnings returns one warning, with its remedy, for each kind of mistake in w.
func WiringWarnings(w graph.Wiring) (warnings []string) {
	for _, c := range []struct {
		nodes  G.Nodes
		format string
	}{
		{w.Omitted, omitted},
		{w.Foreign, foreign},
		{w.Preset, "Before any run there is already a gradient in %s, as G.WithGrad makes one. The solver gets that one, which a TapeMachine fills only if it is made with G.BindDualValues; see that it is."},
		{w.Unrun, unrun},
		{w.Conflated, conflated},
		{w.OtherRoots, otherRoots},
		{w.Overread, overread},
		{w.Unset, "No machine has run this graph, so %s may not be in the mode that it trains in, and was checked as it is. Pass WithTraining(true)."},
	} {
		if len(c.nodes) > 0 {
			warnings = append(warnings, fmt.Sprintf(c.format, names(c.nodes)))
		}
	}
	return warnings
}

// What is said of a mistake both when a graph shows it and when a solver meets it.
const (
	omitted    = "G.Grad was not given %s, so the solver gets no gradient there. Pass every learnable to G.Grad, in one call."
	foreign    = "The gradient node of %s belongs to another cost, and that is what the solver gets: a node has one gradient, and the first G.Grad fills it. Differentiate the sum of the costs, or give each cost its own graph."
	unrun      = "The cost has been computed but not the gradient of %s, so the machine leaves out the gradient nodes. Make it after G.Grad, and give SubgraphRoots or CompileFunction the nodes that G.Grad returns as well as the cost."
	conflated  = "The gradient of %s is the same memory as another learnable's, which the solver clears after using it. Make the machine with G.BindDualValues, which gives each its own."
	overread   = "The cost %s is read more than once, so a LispMachine takes it for no root, and every gradient is zero. Call G.Read on it once."
	otherRoots = "The graph has a second root, %s. A LispMachine on the whole graph adds it to the cost, even if it is only read. Run the machine on g.SubgraphRoots(cost), and compute metrics on another."
)

func names(nodes G.Nodes) string {
	words := make([]string, len(nodes))
	for k, n := range nodes {
		words[k] = graph.LabelOf(n)
	}
	return graph.Enumerate(words)
}
