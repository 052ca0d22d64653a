package diagnose

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// hazards returns the warnings on what the graph itself shows. run is the backprop of a copy, or nil.
func hazards(p *graph.Program, lisp bool, run *backprop.Result) []finding.Finding {
	h := live.HazardsOf(p)
	found := slices.Concat(
		aboutNodes(p, h.Merged, finding.MergedInputs,
			"Several inputs were created as %s, and Gorgonia merged them into one node, as it does with inputs of one "+
				"shape that are unnamed or share a name. Give each its own name with G.WithName."),
		aboutNodes(p, h.Unnamed[:min(len(h.Unnamed), 1)], finding.UnnamedInput,
			"The input %s may have merged with another: Gorgonia makes one node of unnamed inputs that have the "+
				"same shape. Name each input with G.WithName."),
		aboutNodes(p, h.SharedLog, finding.SharedLogSoftMax,
			"%s gives log-probabilities to several readers. If you made it with G.SoftMax, then G.Log has turned it into a "+
				"LogSoftMax for all of them. To get the logarithms, use LogSoftMax on a copy of the logits."),
	)
	if lisp {
		return append(found, secondRoots(p)...)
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

// secondRoots warns of the scalars that a model leaves with no reader.
func secondRoots(p *graph.Program) []finding.Finding {
	var labels []string
	for _, root := range live.ModelRoots(p) {
		labels = append(labels, live.LabelOf(root))
	}
	if len(labels) == 0 {
		return nil
	}
	return []finding.Finding{finding.New(finding.SecondRoot,
		"No op reads %s, as happens when Gorgonia rewrites Log(Sigmoid(z)). This check ran only the nodes that the "+
			"outputs need, but a LispMachine of the whole graph adds every unread scalar to the cost, and so gives "+
			"another gradient. Run the machine on g.SubgraphRoots(cost).", words.Enumerate(labels))}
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
