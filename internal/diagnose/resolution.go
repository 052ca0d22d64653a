package diagnose

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// lowResolution warns of the inputs, at the positions coarse, that pass although an error of the
// promised size could have passed too. It gives the figures of the worst.
func lowResolution(p *graph.Program, inputs []verify.Input, coarse []int) []finding.Finding {
	if len(coarse) == 0 {
		return nil
	}
	worst := worstOf(inputs, coarse, func(in verify.Input) float64 { return in.Resolution })
	missed := "an error as large as the gradient itself could have passed"
	if share := worst.Resolution / worst.Norm; share < 1 {
		missed = fmt.Sprintf("a relative error of up to %.1g could have passed, where %.0g should fail",
			roundedUp(share), worst.Promised/worst.Norm)
	}
	return []finding.Finding{finding.New(finding.LowResolution,
		"The check could not resolve a gradient as finely as it should: %s. %s This applies to %s.",
		missed, whyCoarse(p, worst), namesOf(p, coarse))}
}

// roundedUp rounds a positive bound up to one significant digit.
func roundedUp(bound float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(bound)))
	return math.Ceil(bound/unit) * unit
}

// hugeResult is the size from which an op's results may hold a mask or an offset.
const hugeResult = 1e6

func whyCoarse(p *graph.Program, in verify.Input) string {
	switch {
	case in.Cause == graph.None && in.Directions == 0:
		return "The cause is rounding, which is large when terms cancel. " + cureForRounding(p, p.Inputs...)
	case in.Cause == graph.None:
		return "The gradient differs that much from the finite differences, although each element is within its tolerance. Try Exhaustive()."
	case slices.Contains(in.At.Float32Ops(), in.Cause):
		return fmt.Sprintf("The cause is %s, which the check can run only in float32. "+
			"Make it work in float64 too, or check it alone.", mention(p, in.Cause))
	}
	why := fmt.Sprintf("The cause is rounding, most of it in %s. That is usual when units saturate, terms cancel or a sum is very long. %s",
		mention(p, in.Cause), cureForRounding(p, in.Cause))
	if largest := vec.Largest(values.Floats(in.At.Base[in.Cause])); largest >= hugeResult {
		why += fmt.Sprintf(" The op's results are as large as %.0g. If that is a mask or an offset, check with a smaller one.", largest)
	}
	return why
}

// roundedGradient warns of the inputs, at the positions rounded, whose ops are right and whose
// gradient is visibly off all the same.
func roundedGradient(p *graph.Program, inputs []verify.Input, rounded []int) []finding.Finding {
	if len(rounded) == 0 {
		return nil
	}
	worst := worstOf(inputs, rounded, func(in verify.Input) float64 { return in.Rounded })
	size := "most of it"
	if share := worst.Rounded / worst.Norm; share < 0.5 {
		size = fmt.Sprintf("about %.0f%% of it", 100*share)
	}
	cure := cureForRounding(p, p.Inputs...)
	if worst.Cause != graph.None {
		cure = cureForRounding(p, worst.Cause)
	}
	return []finding.Finding{finding.New(finding.RoundedGradient,
		"The ops' gradients are right, but the gradient of %s is so small compared with its terms that rounding has changed %s. "+
			"The rounding is in %s, and is usual when units saturate or terms cancel. %s",
		namesOf(p, rounded), size, mention(p, worst.Cause), cure)}
}

// cureForRounding advises float64 only if one of the nodes that round is float32.
func cureForRounding(p *graph.Program, nodes ...int) string {
	if slices.ContainsFunc(nodes, func(node int) bool { return p.Nodes[node].Form.Dtype == tensor.Float32 }) {
		return "Try float64, or values at which the gradient is larger."
	}
	return "Try values at which the gradient is larger."
}

// worstOf returns the one of some inputs for which a size is the largest share of the gradient's norm.
func worstOf(inputs []verify.Input, chosen []int, size func(verify.Input) float64) verify.Input {
	worst := inputs[chosen[0]]
	for _, k := range chosen {
		if size(inputs[k])*worst.Norm > size(worst)*inputs[k].Norm {
			worst = inputs[k]
		}
	}
	return worst
}

// namesOf names all of some inputs, since a Pass of any other input means what it says.
func namesOf(p *graph.Program, chosen []int) string {
	var names []string
	for _, k := range chosen {
		names = append(names, p.Nodes[p.Inputs[k]].Mention())
	}
	return strings.Join(names, ", ")
}
