package verify

import "math"

// Terms are those of the one inequality behind every verdict:
//
//	|Analytic − Shown − Numeric| ≤ Rtol·|Numeric| + Floor + Error + Rounding
//
// docs/method.md derives each. A hard case is met by a better Numeric, Error or Rounding.
type Terms struct {
	Analytic float64
	Shown    float64 // the part of Analytic that is shown to be backprop's rounding
	Numeric  float64
	Rtol     float64 // the relative tolerance
	Floor    float64 // the absolute tolerance
	Error    float64 // of the estimate
	Rounding float64 // of backprop, as far as it cannot be told from a mistake
}

// Gap is the left side of the inequality.
func (t Terms) Gap() float64 { return math.Abs(t.Analytic - t.Shown - t.Numeric) }

// Tolerance is the part of the right side that does not depend on rounding.
func (t Terms) Tolerance() float64 { return t.Rtol*math.Abs(t.Numeric) + t.Floor }

// Allowed is the right side.
func (t Terms) Allowed() float64 { return t.Tolerance() + t.Error + t.Rounding }

// Holds reports whether the inequality does. It does not for a NaN, nor for an infinite Analytic.
func (t Terms) Holds() bool { return t.Gap() <= t.Allowed() && !math.IsInf(t.Analytic, 0) }

// Doubt is the reason why differences cannot tell.
type Doubt int

// The doubts.
const (
	NoDoubt          Doubt = iota
	Cancelled              // the context ended
	Nondeterministic       // an op gives two results for the same operands
	Jump                   // a jump or an infinite slope
	Undefined              // no step stays in an op's domain
	Overflow               // the slope is too large for the dtype
	TooUncertain           // the estimate is too uncertain to confirm anything
	NoNearby               // only a point nearby could tell, and none is in the domain
)

// maxUncertainty is the largest uncertainty, as a share of the gradient's size, at which an
// estimate that agrees confirms anything.
const maxUncertainty = 1e-2

// likelyRoundingShare is the share of its bound that real rounding seldom exceeds.
const likelyRoundingShare = 1.0 / 3

// slopeScale says what an estimate's uncertainty and its gap are measured against.
type slopeScale struct {
	typical  float64 // the usual size of such a slope
	zero     float64 // the uncertainty within which an estimate can confirm a slope of about 0
	harmless float64 // the gap that is well below the promised error, and needs no explanation
	claimed  float64 // the part of the error that rests on the gradient under test, and so cannot confirm it
	rounding float64 // the size up to which a slope may be nothing but rounding
}

// decide turns the terms into a verdict: wrong, in doubt, or neither, which is right. A doubt
// that is given says that there is no numeric slope to compare with.
func decide(t Terms, uncertainty float64, scale slopeScale, given Doubt) (wrong bool, doubt Doubt) {
	switch {
	case given != NoDoubt:
		return false, given
	case !t.Holds():
		return true, NoDoubt
	case !confirms(t, uncertainty, scale):
		return false, TooUncertain
	}
	return false, NoDoubt
}

// confirms reports whether an estimate that does not contradict the analytic slope also confirms it. The bounds of
// the inequality are generous, so that no right gradient fails. To confirm, the estimate must be precise, and the gap
// within its plain error bound and the likely rounding.
//
// An estimate that shows only that the slope is near 0 confirms an analytic slope that it agrees with, or
// that is 0 but for rounding.
func confirms(t Terms, uncertainty float64, scale slopeScale) bool {
	precise := maxUncertainty * max(math.Abs(t.Numeric), scale.typical)
	if uncertainty > max(precise, scale.zero) {
		return false
	}
	agrees := t.Gap() <= max(t.Tolerance(), scale.harmless)+min(t.Error-scale.claimed, precise)+scale.rounding
	bothNearZero := uncertainty > precise && math.Abs(t.Analytic) <= scale.rounding
	return agrees || bothNearZero
}
