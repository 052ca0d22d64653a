package render

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// errorSize is how wrong a gradient is, over the elements that a report lists.
type errorSize struct {
	words    string  // they complete "The gradient is"; empty if no element is listed
	relative float64 // the norm of the error over that of the true gradient
}

const (
	// Two gradients are aligned if the cosine of their angle is at least alignedCosine.
	alignedCosine = 0.5
	// An error is given as a factor, not a percentage, if the ratio of the two norms is at least
	// alignedFactor for gradients that are aligned, or unalignedFactor for others.
	alignedFactor   = 1.5
	unalignedFactor = 5.0
	// Within this relative distance of its negative, a gradient has only the wrong sign.
	signTolerance = 0.05
	// Below this relative error, a percentage is harder to read than a power of ten.
	minPercentage = 1e-5
	// Errors within this ratio count as equal, so that rounding does not choose the worst input.
	tieRatio = 1.01
)

// comparison holds the Euclidean norms of backprop's values a and the numerical ones n, and their angle.
type comparison struct {
	analytic    float64 // |a|
	numeric     float64 // |n|
	difference  float64 // |a − n|
	sum         float64 // |a + n|
	uncertainty float64 // of the error bounds on n
	cosine      float64 // a·n / (|a| |n|)
}

func compare(mismatches []Mismatch) comparison {
	var c comparison
	for _, m := range mismatches {
		c.analytic = math.Hypot(c.analytic, m.Analytic)
		c.numeric = math.Hypot(c.numeric, m.Numeric)
		c.difference = math.Hypot(c.difference, m.Analytic-m.Numeric)
		c.sum = math.Hypot(c.sum, m.Analytic+m.Numeric)
		c.uncertainty = math.Hypot(c.uncertainty, m.Uncertainty)
	}
	for _, m := range mismatches {
		c.cosine += (m.Analytic / c.analytic) * (m.Numeric / c.numeric)
	}
	return c
}

func (in *Input) errorSize() errorSize {
	if len(in.Mismatches) == 0 {
		return errorSize{}
	}
	c := compare(in.Mismatches)
	relative := c.difference / c.numeric
	factor := alignedFactor
	if c.cosine < alignedCosine {
		factor = unalignedFactor
	}
	switch {
	case !vec.Finite(c.analytic):
		return errorSize{"NaN or infinite", math.Inf(1)}
	case !vec.Finite(c.numeric):
		return errorSize{"wrong", 0}
	case c.analytic == 0:
		return errorSize{"zero where it should not be", 1}
	case c.numeric <= c.uncertainty:
		return errorSize{plot.Number(in.Mismatches[0].Analytic, 3) + " where it should be zero", math.MaxFloat64}
	case c.analytic >= factor*c.numeric:
		return errorSize{plot.Number(c.analytic/c.numeric, 3) + " times too large", relative}
	case c.numeric >= factor*c.analytic:
		return errorSize{plot.Number(c.numeric/c.analytic, 3) + " times too small", relative}
	case c.sum <= signTolerance*c.numeric:
		return errorSize{"of the wrong sign", relative}
	case relative < minPercentage:
		return errorSize{"off by " + plot.Number(relative, 2) + " of its size", relative}
	default:
		return errorSize{"off by " + plot.Number(100*relative, 3) + "%", relative}
	}
}

// WorstInput returns the input with the largest relative error, or nil if none lists a wrong element.
func (r *Report) WorstInput() *Input {
	var worst *Input
	for k := range r.Inputs {
		in := &r.Inputs[k]
		if len(in.Mismatches) == 0 {
			continue
		}
		if worst == nil || in.errorSize().relative/tieRatio > worst.errorSize().relative {
			worst = in
		}
	}
	return worst
}
