package verify

import "math"

// Terms are those of the one inequality behind every verdict:
//
//	|Analytic − Numeric| ≤ Rtol·|Numeric| + Floor + Error + Rounding
//
// docs/method.md derives each. A hard case is met by a better Numeric, Error or Rounding.
type Terms struct {
	Analytic, Numeric float64
	Rtol, Floor       float64 // the tolerance
	Error             float64 // of the estimate
	Rounding          float64 // of backprop
}

// Gap is the left side of the inequality.
func (t Terms) Gap() float64 { return math.Abs(t.Analytic - t.Numeric) }

// Tolerance is the part of the right side that does not depend on rounding.
func (t Terms) Tolerance() float64 { return t.Rtol*math.Abs(t.Numeric) + t.Floor }

// Allowed is the right side.
func (t Terms) Allowed() float64 { return t.Tolerance() + t.Error + t.Rounding }

// Holds reports whether the inequality does. It does not for a NaN.
func (t Terms) Holds() bool { return t.Gap() <= t.Allowed() && !math.IsInf(t.Analytic, 0) }

// Doubt is the reason why differences cannot tell.
type Doubt int

// The doubts.
const (
	NoDoubt   Doubt = iota
	Cancelled       // the context ended
	Unsteady        // an op gives two results for the same operands
	Jump            // a jump or an infinite slope
	Undefined       // no step stays in an op's domain
	Overflow        // the slope is too large for the dtype
	Lost            // the signal is lost in rounding
	NoNearby        // only a point nearby could tell, and none is in the domain
)

// confirming is the largest uncertainty, as a share of the gradient's size, at which an estimate
// that agrees confirms anything.
const confirming = 1e-2

// Scale says what an estimate's uncertainty is measured against.
type Scale struct {
	Typical float64 // the usual size of such a slope
	Flat    float64 // the uncertainty within which an estimate of zero shows a slope of zero
}

// decide turns the terms into a verdict: wrong, in doubt, or neither, which is right. A doubt
// that is given says that there is no numeric slope to compare with.
func decide(t Terms, uncertainty float64, s Scale, given Doubt) (wrong bool, doubt Doubt) {
	switch {
	case given != NoDoubt:
		return false, given
	case !t.Holds():
		return true, NoDoubt
	case uncertainty > max(confirming*math.Abs(t.Numeric), confirming*s.Typical, s.Flat):
		return false, Lost
	}
	return false, NoDoubt
}

// precision holds what follows from the dtype that backprop works in.
type precision struct {
	// promised is the error, relative to the norm of an input's gradient, that must be caught.
	promised float64
	// floor is the share of the typical element that any element may be off by. It covers the
	// rounding that reaches a small element from its large neighbours.
	floor float64
	// eps is the spacing of the dtype at 1, and smallest its least number with all digits.
	eps, smallest float64
}

var (
	double = precision{promised: 1e-6, floor: 1e-9, eps: 0x1p-52, smallest: 0x1p-1022}
	single = precision{promised: 1e-3, floor: 3e-5, eps: 0x1p-23, smallest: 0x1p-126}
)

// rtol is a quarter of the promised error. An error of that size then exceeds the tolerance of
// some element fourfold, which leaves room for the other terms.
func (p precision) rtol() float64 { return p.promised / 4 }

// Tolerance is a user's own: an element is right within Abs + Rel·|slope|.
type Tolerance struct{ Abs, Rel float64 }
