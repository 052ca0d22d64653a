package diagnose

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/oprule"
	"github.com/gradcheck/gradcheck/internal/verify"
	"github.com/gradcheck/gradcheck/internal/words"
)

const (
	// maxSmallError is the largest error, as sizeOfError measures it, that may be an approximation's.
	maxSmallError = 1e-2
	// maxAdvisedTolerance is the largest relative tolerance that is advised. A larger one would let
	// plain mistakes pass.
	maxAdvisedTolerance = 1e-1
	// toleranceMargin is the least factor by which an advised tolerance exceeds the errors that were seen.
	toleranceMargin = 2
)

// Approximation is some custom ops whose gradients are wrong by so little that they may be meant
// as approximations.
type Approximation struct {
	// Subject says which gradient Size is about, to start a sentence.
	Subject string
	// Size is the largest error of an element, relative to the largest true slope.
	Size float64
	// Evidence is that on the inputs that fail.
	Evidence []*evidence.Input
}

// sizeOfError returns the largest error of an element of some gradients, relative to the largest true
// slope of its input. It is +Inf if a wrong element shows more than an inexact value.
func sizeOfError(inputs []verify.Input) float64 {
	var size float64
	for _, in := range inputs {
		if !fails(in) {
			continue
		}
		worst := in.Worst()
		if len(worst) == 0 || in.NonFinite || in.Tie != nil {
			return math.Inf(1)
		}
		var largestSlope float64
		for _, e := range sampleOf(in).all {
			largestSlope = max(largestSlope, math.Abs(e.Numeric))
		}
		if isGrossBesideOutliers(worst) {
			return math.Inf(1)
		}
		size = max(size, worst[0].Gap()/largestSlope)
	}
	return size
}

// isGrossBesideOutliers reports whether several elements are wrong, by a large share of the largest of them. Huge
// elements that are right, as those of a padding row, do not make that an approximation.
func isGrossBesideOutliers(worst []verify.Comparison) bool {
	var largestSlope float64
	for _, e := range worst {
		largestSlope = max(largestSlope, math.Abs(e.Numeric))
	}
	return len(worst) > 1 && worst[0].Gap() > maxSmallError*largestSlope
}

// smallError returns the note on a check that fails only because of approximations, if this is one.
func (d *Diagnosis) smallError(ctx context.Context, c *verify.Check) []finding.Finding {
	if len(d.Faults) == 0 || d.indexOf(finding.OpRule) >= 0 {
		return nil
	}
	var a Approximation
	var ops []string
	for _, f := range d.Faults {
		size := f.alone.errorSize
		isSmall := size > 0 && size <= maxSmallError
		if !isSmall || !oprule.IsCustom(f.node()) {
			return nil
		}
		a.Size = max(a.Size, size)
		name := f.node().FuncName()
		if !slices.Contains(ops, name) {
			ops = append(ops, name)
		}
	}
	for _, in := range d.Inputs {
		a.Evidence = append(a.Evidence, in.Evidence)
	}
	a.Subject = "The gradient of " + words.Enumerate(ops)
	return []finding.Finding{a.Note(c.Tolerance, func(tolerance verify.Tolerance) bool {
		return passesWith(ctx, *c, tolerance)
	})}
}

// passesWith makes a check again with a tolerance, and reports whether it passes.
func passesWith(ctx context.Context, c verify.Check, tolerance verify.Tolerance) bool {
	c.Tolerance = &tolerance
	c.VerdictOnly = true
	c.Progress = nil
	pt, err := c.Prepare(ctx)
	return err == nil && !slices.ContainsFunc(verify.Verify(ctx, pt).Inputs, isUnconfirmed)
}

// Note returns the advice on the approximation. It names a tolerance only if passes, which makes
// the check again, says that this is enough. given is the user's own tolerance, or nil.
func (a Approximation) Note(given *verify.Tolerance, passes func(verify.Tolerance) bool) finding.Finding {
	text := fmt.Sprintf("%s is off by only %.2g of its largest element, so it may be an "+
		"approximation. If the op iterates, its gradient is only as exact as its stopping tolerance. Tighten that for the "+
		"check, and the error should shrink with it. If it does not, look for a small term, such as an ε, that only "+
		"one of the two passes has.", a.Subject, a.Size)
	var kept verify.Tolerance // an option that the advice does not name stays as the user gave it
	if given != nil {
		kept = *given
	}
	for _, tolerance := range a.tolerances(kept) {
		if !passes(tolerance) {
			continue
		}
		options := fmt.Sprintf("WithRelError(%g)", tolerance.Rel)
		if tolerance.Abs != kept.Abs {
			options += fmt.Sprintf(" and WithAbsError(%g)", tolerance.Abs)
		}
		return finding.New(finding.SmallError, "%s If the error is intended, this check passes with %s.", text, options)
	}
	return finding.New(finding.SmallError, "%s", text)
}

// tolerances returns those that are worth trying, in powers of ten. The evidence holds only some of
// the elements, so the first that covers them may not be enough. A relative tolerance alone comes
// first. It cannot cover an error where the true slope is close to 0, so the others add an absolute one.
func (a Approximation) tolerances(kept verify.Tolerance) []verify.Tolerance {
	const tries = 3
	largestGap, largestShare := a.largestErrors()
	var relative, both []verify.Tolerance
	for try := range tries {
		rel := powerOfTenAbove(toleranceMargin*max(largestShare, a.Size), try)
		if rel <= maxAdvisedTolerance {
			relative = append(relative, verify.Tolerance{Rel: rel, Abs: kept.Abs})
		}
		rel = powerOfTenAbove(toleranceMargin*a.Size, try)
		if rel <= maxAdvisedTolerance && largestGap > 0 {
			abs := max(powerOfTenAbove(toleranceMargin*largestGap, try), kept.Abs)
			both = append(both, verify.Tolerance{Rel: rel, Abs: abs})
		}
	}
	return append(relative, both...)
}

// largestErrors returns the largest error of a wrong element, and the largest relative to the
// element's own true slope.
func (a Approximation) largestErrors() (gap, share float64) {
	for _, in := range a.Evidence {
		if in == nil {
			continue
		}
		for j, isWrong := range in.Wrong {
			if isWrong {
				difference := math.Abs(in.Analytic[j] - in.Numeric[j])
				gap = max(gap, difference)
				share = max(share, difference/math.Abs(in.Numeric[j]))
			}
		}
	}
	return gap, share
}

// powerOfTenAbove returns the least power of ten that is at least x, or one some steps further up.
func powerOfTenAbove(x float64, steps int) float64 {
	if !(x <= math.MaxFloat64) {
		return math.Inf(1)
	}
	return math.Pow10(int(math.Ceil(math.Log10(x))) + steps)
}
