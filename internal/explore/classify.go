package explore

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/opcheck"
)

// classify says what the check of a point means to the search.
func classify(trial opcheck.Result) Outcome {
	err := cmp.Or(trial.Err, trial.Stopped)
	switch {
	case errors.Is(err, opcheck.ErrBrokenRule), failure.IsBackwardPanic(err):
		return Crashed
	case err != nil, trial.Outcome == nil:
		return Outside
	case trial.Outcome.Verdict() == check.Pass:
		return Passed
	case trial.Outcome.Verdict() == check.Fail:
		return Failed
	}
	return Undecided
}

// weigh is classify for a point that Explore made. Such a point can be so extreme that its Pass or
// its Fail shows nothing about the function.
func (e exploration) weigh(p Point, trial opcheck.Result) Outcome {
	outcome := classify(trial)
	switch {
	case outcome == Passed && !slices.ContainsFunc(trial.Outcome.Inputs, isResolved):
		return Undecided
	case outcome == Failed && e.lostToSize(p):
		return Undecided
	}
	return outcome
}

// isResolved reports whether an input passed, and would not have with a gradient of twice the size.
func isResolved(in check.Input) bool { return in.Comparison == check.Agrees && in.Resolution < 1 }

// A textbook formula such as exp(a + b − total) is off by the rounding of its largest terms,
// however small its result. That is sizeRoundings gaps between numbers of their size at most.
const sizeRoundings = 16

// lostToSize reports whether the error at a failing point is no more than a right formula
// loses to the size that Explore gave the inputs.
func (e exploration) lostToSize(p Point) bool {
	given := e.search.Given
	if p.SameDtypes(given) && p.Coarseness() <= sizeRoundings*given.Coarseness() {
		return false
	}
	outcome := e.inFull(p).Outcome
	if outcome == nil {
		return false
	}
	explained := false
	for _, in := range outcome.Inputs {
		if in.Comparison != check.Differs {
			continue
		}
		explained = worstShare(in) <= sizeRoundings*p.Coarseness()
		if !explained {
			break
		}
	}
	return explained
}

// worstShare returns the worst element's error over the largest true slope around it, or NaN.
func worstShare(in check.Input) float64 {
	if len(in.Mismatches) == 0 || in.Evidence == nil {
		return math.NaN()
	}
	var largest float64
	for _, slope := range in.Evidence.Numeric {
		largest = max(largest, math.Abs(slope))
	}
	worst := in.Mismatches[0]
	return math.Abs(worst.Analytic-worst.Numeric) / largest
}
