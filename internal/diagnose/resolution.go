package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// lowResolution warns of the inputs, at the positions coarse, that pass although an error of the
// promised size could have passed too. It gives the figures of the worst.
func lowResolution(p *graph.Program, inputs []verify.Input, coarse []int) []finding.Finding {
	if len(coarse) == 0 {
		return nil
	}
	var names []string // all of them, since a Pass of any other input means what it says
	worst := inputs[coarse[0]]
	for _, k := range coarse {
		names = append(names, p.Nodes[p.Inputs[k]].Mention())
		if inputs[k].Resolution*worst.Norm > worst.Resolution*inputs[k].Norm {
			worst = inputs[k]
		}
	}
	missed := "an error as large as the gradient itself could have passed"
	if share := worst.Resolution / worst.Norm; share < 1 {
		missed = fmt.Sprintf("a relative error of up to %.1g could have passed, where %.0g should fail",
			share, worst.Promised/worst.Norm)
	}
	return []finding.Finding{finding.New(finding.LowResolution,
		"The check could not resolve a gradient as finely as it should: %s. %s It concerns %s.",
		missed, whyCoarse(p, worst), strings.Join(names, ", "))}
}

func whyCoarse(p *graph.Program, in verify.Input) string {
	switch {
	case in.Cause == graph.None && in.Directions == 0:
		return "The cause is rounding, as where terms cancel. Try values at which the gradient is larger."
	case in.Cause == graph.None:
		return "The gradient is that far from the differences, though each element is within its tolerance. Try Exhaustive()."
	case slices.Contains(in.At.Float32Ops(), in.Cause):
		return fmt.Sprintf("The cause is %s, which can be differenced only in float32. "+
			"Let it compute the same in float64, or check it alone.", mention(p, in.Cause))
	}
	return fmt.Sprintf("The cause is rounding, most of it in %s, as where units saturate, terms cancel or a sum is very long. "+
		"Try float64, or values at which the gradient is larger.", mention(p, in.Cause))
}
