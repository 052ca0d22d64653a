package diagnose

import (
	"context"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// deliberate says which of the gradients that people make wrong on purpose a wrong one is like.
type deliberate struct {
	// straightThrough says that it is the upstream gradient wherever it is wrong, and that the op
	// is flat there.
	straightThrough bool
	// factor is not 0 if the op is the identity, and its gradient that many times the upstream gradient.
	factor float64
}

// scalesGradient reports whether the factor is one that a user may mean. No one means a factor close to 1.
func (d deliberate) scalesGradient() bool {
	return d.factor != 0 && math.Abs(d.factor-1) > maxSmallError
}

// replacement returns the op of ops_extra that gives such a gradient, or "".
func (d deliberate) replacement() string {
	switch {
	case d.straightThrough:
		return "ops_extra.StraightThrough"
	case d.scalesGradient():
		return "ops_extra.ScaleGradient"
	}
	return ""
}

// deliberateOf looks at the gradient that an op alone gives its k-th input.
func deliberateOf(ctx context.Context, alone *verify.Point, inputs []verify.Input, k int) deliberate {
	in := inputs[k]
	if in.At == nil || in.NonFinite {
		return deliberate{}
	}
	p := in.At.Program
	upstream := in.At.Weights()[0]
	if in.Analytic.Len() != len(upstream) || in.Norm == 0 {
		return deliberate{}
	}

	isIdentity := values.Same(alone.Base[p.Outputs[0]], alone.Base[p.Inputs[k]])
	if isIdentity {
		largest := in.Analytic.Largest()
		factor := in.Analytic.At(largest) / upstream[largest]
		if !nearlyEqual(factor, 1) && isMultiple(in.Analytic, factor, upstream) && hasSlopeOne(in, upstream) {
			return deliberate{factor: factor}
		}
	}

	isOtherError := func(e verify.Comparison) bool {
		return !isTrueZero(e) || !nearlyEqual(e.Analytic, upstream[e.Position])
	}
	if slices.ContainsFunc(in.Worst(), isOtherError) {
		return deliberate{}
	}
	op := newLoneOp(ctx, in, k)
	return deliberate{straightThrough: op != nil && op.isFlatAtWorst()}
}

// hasSlopeOne reports whether the true gradient is the upstream gradient. An op such as round has
// the value of the identity at some points, but not its slope.
func hasSlopeOne(in verify.Input, upstream []float64) bool {
	return sampleOf(in).fits(func(e verify.Comparison) float64 { return upstream[e.Position] })
}

func isMultiple(gradient values.Numbers, factor float64, upstream []float64) bool {
	for j, weight := range upstream {
		if !nearlyEqual(gradient.At(j), factor*weight) {
			return false
		}
	}
	return true
}

// nearlyEqual reports whether two numbers differ by no more than a few roundings in float32.
func nearlyEqual(a, b float64) bool {
	const fewRoundings = 4 * 0x1p-23
	return math.Abs(a-b) <= fewRoundings*math.Abs(b)
}

// deliberateGradients points to the op of ops_extra that does what a culprit may be meant to do. It
// speaks only of gradients that the user wrote, and of each op once.
func (d *Diagnosis) deliberateGradients() []finding.Finding {
	var found []finding.Finding
	for _, f := range d.Faults {
		if !hasUsersBackward(f.node(), f.At.Job) {
			continue
		}
		var note finding.Finding
		switch like := f.alone.deliberate; {
		case like.straightThrough:
			note = finding.New(finding.DeliberateGradient,
				"%s passes its upstream gradient through unchanged where its true slope is 0. If that is intended, as in a "+
					"straight-through estimator, compute its result y as you do, and use ops_extra.StraightThrough(x, y) "+
					"in place of y. A check passes that, and still checks the rest of the graph.", f.node().FuncName())
		case like.scalesGradient():
			note = finding.New(finding.DeliberateGradient,
				"%s returns its input, and multiplies the gradient by %s. If that is intended, as in gradient reversal, use "+
					"ops_extra.ScaleGradient(x, %[2]s) in its place. A check passes that, and still checks the rest of "+
					"the graph.", f.node().FuncName(), formatFactor(like.factor))
		default:
			continue
		}
		if !slices.Contains(found, note) {
			found = append(found, note)
		}
	}
	return found
}
