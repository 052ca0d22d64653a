package diagnose

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Reason says why the k-th input has no verdict and what to try, or how it fails
// where its elements do not show that.
func Reason(p *graph.Program, k int, in verify.Input) string {
	form := p.Nodes[p.Inputs[k]].Form
	switch {
	case in.Skipped:
		return fmt.Sprintf("It is of dtype %v, which has no gradient.", form.Dtype)
	case in.Wrong:
		return howItFails(p, in, form.Shape)
	}
	return whyInDoubt(p, in, form)
}

func whyInDoubt(p *graph.Program, in verify.Input, form values.Form) string {
	op := mention(p, in.Cause)
	where := "along a random direction"
	tryExhaustive := " Exhaustive() may also help, since it moves one element at a time."
	if in.Where >= 0 {
		where = fmt.Sprintf("at element %v", values.Index(form.Shape, in.Where))
		tryExhaustive = ""
	}

	switch in.Doubt {
	case verify.Cancelled:
		return "The check was cancelled before this input was done. Give it more time."
	case verify.Nondeterministic:
		return fmt.Sprintf("The forward pass changes from run to run: %s gave two results for the same inputs. "+
			"Make it deterministic, or give a random op a method Freeze() G.Op.", op)
	case verify.NoNearby:
		return fmt.Sprintf("It sits on a kink of %s, and no point nearby is inside the model's domain. "+
			"Try other values.", p.MentionAll(in.Kinks))
	case verify.Jump:
		return fmt.Sprintf("The function has a jump or an infinite slope %s, in %s, so no derivative exists. "+
			"Try slightly different values.", where, op)
	case verify.Undefined:
		return fmt.Sprintf("Every step %s leaves the domain of %s, on both sides. "+
			"Try values further inside it.%s", where, op, tryExhaustive)
	case verify.TooUncertain:
		return fmt.Sprintf("The slope is lost in rounding %s. The values of %s change too little compared with "+
			"their size, or it has a jump very close to this point. "+
			"Try %sother values, or move a large constant out of the op.%s",
			where, op, float64IfItHelps(p, in.Cause, form), tryExhaustive)
	case verify.Overflow:
		return fmt.Sprintf("The true gradient %s is too large for %v. Try %sother values.",
			where, form.Dtype, float64IfItHelps(p, graph.None, form))
	}
	return ""
}

// float64IfItHelps returns the start of a piece of advice, if the input or the op that causes a doubt
// is float32. cause may be graph.None.
func float64IfItHelps(p *graph.Program, cause int, input values.Form) string {
	causeIsFloat32 := cause != graph.None && p.Nodes[cause].Form.Dtype == tensor.Float32
	if causeIsFloat32 || input.Dtype == tensor.Float32 {
		return "float64, or "
	}
	return ""
}

func mention(p *graph.Program, node int) string {
	if node == graph.None {
		return "an op"
	}
	return p.Nodes[node].Mention()
}

func howItFails(p *graph.Program, in verify.Input, shape []int) string {
	hasWrongElement := slices.ContainsFunc(in.Elements, func(e verify.Comparison) bool { return e.Wrong })
	isWrongOnKink := func(e verify.Comparison) bool { return e.Wrong && len(e.Kinks) > 0 }
	switch {
	case in.Misshapen != nil:
		return fmt.Sprintf("The gradient has shape %s, but the input has shape %s.",
			values.ShapeString(in.Misshapen), values.ShapeString(shape))
	case in.Meeting != nil:
		return "It sits where kinks meet. The numerical values shown are the valid slopes nearest to backprop's."
	case !hasWrongElement && in.Tie != nil:
		return howATieFails(p, in.Tie)
	case !hasWrongElement && in.Along != nil:
		return fmt.Sprintf("Along one direction the gradient gives the slope %.9g, where the true one is %.9g ± %.1g.",
			in.Along.Analytic, in.Along.Numeric, in.Along.Uncertainty+in.Along.RoundingBound)
	case in.At.Nearby:
		return "The input sits on a kink, so it was also checked at a point nearby. The values shown are from there."
	case slices.ContainsFunc(in.Elements, isWrongOnKink):
		return "The gradient is not between the two slopes of a kink. The numerical value shown is the nearer of the two."
	}
	return ""
}

func howATieFails(p *graph.Program, tie *verify.TieFault) string {
	if tie.Node == graph.None {
		return fmt.Sprintf("Where tied elements move together the gradient gives the slope %.4g, where %s.",
			tie.Analytic, trueSlope(tie))
	}
	return fmt.Sprintf("%s is on a kink or a tie. Along a direction there its gradient gives the slope %.4g, where %s. "+
		"The numerical values shown are one valid choice.", mention(p, tie.Node), tie.Analytic, trueSlope(tie))
}

func trueSlope(tie *verify.TieFault) string {
	least := fmt.Sprintf("%.4g", tie.Least)
	greatest := fmt.Sprintf("%.4g", tie.Greatest)
	if least == greatest {
		return "the true one is " + least
	}
	return fmt.Sprintf("the true ones lie between %s and %s", least, greatest)
}
