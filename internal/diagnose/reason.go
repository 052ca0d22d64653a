package diagnose

import (
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Reason says why the k-th input has no verdict and what to try, or how it fails
// where its elements do not show that.
func Reason(p *graph.Program, k int, in check.Input) string {
	form := p.Nodes[p.Inputs[k]].Form
	switch {
	case in.Skipped:
		return fmt.Sprintf("It is of dtype %v, which has no gradient.", form.Dtype)
	case in.Verdict == judge.Pass:
		return ""
	case in.Verdict == judge.Fail:
		return howItFails(p, in, form.Shape)
	case in.Unsteady != nil:
		return fmt.Sprintf("The forward changes from run to run: %s gave two results for the same inputs. Make it deterministic, or give a random op a method Freeze() G.Op.", in.Unsteady.Label())
	case in.NoNearby:
		return "It sits on a kink, and no point nearby is inside the model's domain. Try other values."
	}
	where, singly := "along a random direction", " Exhaustive() may also tell, since it moves one element at a time."
	if in.Where >= 0 {
		where, singly = fmt.Sprintf("at element %v", values.Index(form.Shape, in.Where)), ""
	}
	switch in.Doubt {
	case judge.Jump:
		return fmt.Sprintf("The function has a jump or an infinite slope %s, so no derivative exists. Try values a little way off.", where)
	case judge.Undefined:
		return fmt.Sprintf("Every step %s leaves the model's domain, on both sides. Try values further inside it.%s", where, singly)
	case judge.Lost:
		return fmt.Sprintf("The signal is lost in rounding %s: an op's values are too large or too coarse beside their changes, or it has a jump within rounding of the point. Try float64, other values, or taking a large constant out of the op.%s", where, singly)
	case judge.Overflow:
		return fmt.Sprintf("The true gradient %s is too large for float32. Try float64, or other values.", where)
	}
	return "The check was cancelled before this input was done. Give it more time."
}

func howItFails(p *graph.Program, in check.Input, shape []int) string {
	const midpoint = " On a kink, the numerical value shown is the middle of the two one-sided slopes."
	switch {
	case in.Misshapen != nil:
		return fmt.Sprintf("The gradient has shape %s, but the input has shape %s.", values.ShapeString(in.Misshapen), values.ShapeString(shape))
	case len(in.BadOps) > 0 && in.BadOps[0].Along == nil && !in.OnKink:
		return fmt.Sprintf("Differences in float32 are too blunt for the whole, but %s is wrong when it is checked alone.", p.Nodes[in.BadOps[0].Node].Label())
	case len(in.BadOps) > 0 && in.BadOps[0].Along == nil:
		return fmt.Sprintf("Kinks meet here, and %s, through which their gradient flows, is wrong when it is checked alone.", p.Nodes[in.BadOps[0].Node].Label()) + midpoint
	case len(in.BadOps) > 0:
		fault := in.BadOps[0]
		return fmt.Sprintf("%s is on a kink or a tie. Along a direction there it claims the slope %.4g, where %s.", p.Nodes[fault.Node].Label(), fault.Along.Claim, trueSlope(*fault.Along)) + midpoint
	case in.Along != nil && in.OnKink && !in.At.Nearby:
		return fmt.Sprintf("Where tied elements move together the gradient claims the slope %.4g, where %s.", in.Along.Claim, trueSlope(*in.Along)) + midpoint
	case in.Along != nil:
		return fmt.Sprintf("Along a random direction the gradient claims the slope %.9g, where the true one is %.9g ± %.1g.", in.Along.Claim, in.Along.Numeric, in.Along.Err)
	case in.At.Nearby:
		return "The input sits on a kink, so it was also checked at a point nearby. The values shown are from there."
	case slices.ContainsFunc(in.Elements, func(e judge.Element) bool { return e.Wrong && e.OnKink }):
		return "The gradient is not between the two slopes of a kink." + midpoint
	}
	return ""
}

func trueSlope(e judge.Element) string {
	if e.Width <= e.Err {
		return fmt.Sprintf("the true one is %.4g", e.Numeric)
	}
	return fmt.Sprintf("the true ones lie between %.4g and %.4g", e.Numeric-e.Width, e.Numeric+e.Width)
}
