package diagnose

import (
	"fmt"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// hazards returns the warnings on what the graph itself shows.
func hazards(p *graph.Program, lisp bool) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	h := p.Hazards
	for _, i := range h.Merged {
		warn("Several inputs were made as %s, and Gorgonia merged them into one node, as it does with inputs of one shape that are unnamed or share a name. Give each its own name with G.WithName.", p.Nodes[i].Label())
	}
	if len(h.Unnamed) > 0 {
		warn("The input %s may have merged with another: Gorgonia makes one node of unnamed inputs that have the same shape. Name each input with G.WithName.", p.Nodes[h.Unnamed[0]].Label())
	}
	for _, i := range h.SharedLog {
		warn("%s gives log-probabilities to several readers. If it was made as a SoftMax, G.Log rewrote it under its other readers; take logarithms with LogSoftMax on a copy of the logits.", p.Nodes[i].Label())
	}
	if h.LispGradients && !lisp {
		warn("The graph has gradient values but no gradient nodes, so it is probably trained on the LispMachine, and this check used the TapeMachine. Pass WithMachine(Lisp).")
	}
	if len(h.OtherRoots) > 0 && lisp {
		warn("The graph has a second root, %s. A LispMachine on the whole graph adds it to the cost; this check did not. Run the machine on g.SubgraphRoots(cost).", h.OtherRoots[0])
	}
	return warnings
}
