package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/replay"
)

// Tolerance is a user's own: an element is right within Abs + Rel·|slope|.
type Tolerance struct{ Abs, Rel float64 }

// precision holds what follows from the dtype that backprop works in.
type precision struct {
	// promised is the error, relative to the norm of an input's gradient, that must be detected.
	promised float64
	// floorShare is the share of the typical element that any element may be off by. It covers
	// the rounding that reaches a small element from its large neighbours.
	floorShare float64

	eps       float64 // the spacing of the dtype's numbers at 1
	minNormal float64 // its least number that has all digits
	maxFloat  float64 // a larger number overflows it
}

var (
	float64Precision = precision{
		promised:   1e-6,
		floorShare: 1e-9,
		eps:        float64Eps,
		minNormal:  0x1p-1022,
		maxFloat:   math.MaxFloat64,
	}
	float32Precision = precision{
		promised:   1e-3,
		floorShare: 3e-5,
		eps:        0x1p-23,
		minNormal:  0x1p-126,
		maxFloat:   0x1p128,
	}
)

const (
	float64Eps = 0x1p-52

	// roundingUlps is the rounding that an op's backward pass is allowed, in units in the last
	// place of its terms.
	roundingUlps = replay.TermUlps

	// ownRoundingShare bounds the relative rounding of the check's own arithmetic, which is in float64.
	ownRoundingShare = roundingUlps * float64Eps

	// detectionMargin is the factor by which an error of the promised size exceeds the tolerance
	// of some element. It leaves room for the other terms of the inequality.
	detectionMargin = 4
)

// rtol is the relative tolerance of an element.
func (p precision) rtol() float64 { return p.promised / detectionMargin }

// underflowRelevance is the size of terms, per unit of change, above which underflow is far below
// their rounding.
const underflowRelevance = 0x1p-60

// underflow bounds what is lost where a slope or a gradient is too small for its dtype: minNormal
// for each unit of change. It is left out beside terms of a size that dwarfs it, since arithmetic on
// subnormal numbers is slow.
func (p precision) underflow(change, termSize float64) float64 {
	if termSize > underflowRelevance*change {
		return 0
	}
	return p.minNormal * change
}
