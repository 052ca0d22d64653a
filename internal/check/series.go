package check

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/verify"
	"github.com/gradcheck/gradcheck/internal/words"
)

// AsShownFor returns the outcome of one check as that of a series of checks. They differ only in the
// note on a small error, since a tolerance that is enough for one check need not be for all. That
// note follows from first, the series' first failure. passes makes the series again with other
// settings. A nil outcome stays nil.
func (o *Outcome) AsShownFor(first *Outcome, s Settings, passes func(Settings) bool) *Outcome {
	if o == nil || first == nil {
		return o
	}
	shown := o.With()
	shown.Findings = slices.DeleteFunc(shown.Findings, func(f finding.Finding) bool { return f.Kind == finding.SmallError })
	if !first.Has(finding.SmallError) {
		return shown
	}
	return shown.With(first.approximation().Note(s.Tolerance, func(tolerance verify.Tolerance) bool {
		again := s
		again.Tolerance = &tolerance
		again.VerdictOnly = true
		again.Progress = nil
		return passes(again)
	}))
}

// approximation describes the small error of an outcome by what its inputs show.
func (o *Outcome) approximation() diagnose.Approximation {
	var ops []string
	for _, culprit := range o.Culprits {
		if !slices.Contains(ops, culprit.Op) {
			ops = append(ops, culprit.Op)
		}
	}
	a := diagnose.Approximation{Subject: "The gradient that passes through " + words.Enumerate(ops)}
	for _, in := range o.Inputs {
		if len(in.Mismatches) == 0 {
			continue
		}
		a.Evidence = append(a.Evidence, in.Evidence)
		worst := in.Mismatches[0]
		a.Size = max(a.Size, math.Abs(worst.Analytic-worst.Numeric)/largestSlope(worst, in.Evidence))
	}
	return a
}

// largestSlope returns the largest true slope at or around a wrong element. around may be nil.
func largestSlope(worst Mismatch, around *evidence.Input) float64 {
	largest := math.Abs(worst.Numeric)
	if around == nil {
		return largest
	}
	for _, slope := range around.Numeric {
		if math.Abs(slope) > largest { // false for a NaN
			largest = math.Abs(slope)
		}
	}
	return largest
}
