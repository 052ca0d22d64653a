package diagnose

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// hazards returns the warnings on what the graph itself shows. run is the backprop of a copy, or nil.
func hazards(p *graph.Program, lisp bool, run *backprop.Result) []finding.Finding {
	h := live.HazardsOf(p)
	found := slices.Concat(
		aboutNodes(p, h.Merged, finding.MergedInputs,
			"Several inputs were made as %s, and Gorgonia merged them into one node, as it does with inputs of one "+
				"shape that are unnamed or share a name. Give each its own name with G.WithName."),
		aboutNodes(p, h.Unnamed[:min(len(h.Unnamed), 1)], finding.UnnamedInput,
			"The input %s may have merged with another: Gorgonia makes one node of unnamed inputs that have the "+
				"same shape. Name each input with G.WithName."),
		aboutNodes(p, h.SharedLog, finding.SharedLogSoftMax,
			"%s gives log-probabilities to several readers. If it was made as a SoftMax, G.Log rewrote it under "+
				"its other readers; take logarithms with LogSoftMax on a copy of the logits."),
	)
	if lisp {
		return found
	}
	if h.LispGradients {
		found = append(found, finding.New(finding.OtherMachine,
			"The graph has gradient values but no gradient nodes, so it is probably trained on the LispMachine, "+
				"and this check used the TapeMachine. Pass WithMachine(Lisp)."))
	}
	if k := unfilled(h, run); k >= 0 {
		found = append(found, finding.New(finding.UnfilledGradient,
			"The last run computed the gradient of %s at the present values, but a solver would get zeros. Unless "+
				"you cleared them, the input was made with G.WithGrad and the machine without G.BindDualValues; "+
				"add that option.", p.Nodes[p.Inputs[k]].Label()))
	}
	return found
}

// unfilled returns an input whose gradient the last run computed and no solver has used, though it
// holds zeros; or -1.
func unfilled(h live.Hazards, run *backprop.Result) int {
	if run == nil || h.LastCost == nil || len(run.Outputs) == 0 || !values.Same(run.Outputs[0], h.LastCost) {
		return -1
	}
	for k, last := range h.Unfilled {
		if last != nil && !values.IsZero(last) && values.Same(run.Grads[k], last) {
			return k
		}
	}
	return -1
}
