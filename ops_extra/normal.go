package ops_extra

import "math"

const peakDensity = 1 / (math.Sqrt2 * math.SqrtPi)

// normalPDFs sets out to the standard normal density at x.
func normalPDFs(out, x []float64) {
	for i, v := range x {
		out[i] = -0.5 * v * v
	}
	exps(out, out, 0)
	for i := range out {
		out[i] *= peakDensity
	}
}

const (
	millsSteps = 32 // points per unit of x
	millsLimit = 6
	millsTerms = 8 // enough for the last digit, half a step from a point
)

// millsSeries holds Taylor series of Mills' ratio R(x) = Φ(-x)/φ(x), about evenly
// spaced points. They follow from R′ = x·R - 1.
var millsSeries = func() [][millsTerms]float64 {
	series := make([][millsTerms]float64, millsLimit*millsSteps+1)
	for i := range series {
		x, c := float64(i)/millsSteps, &series[i]
		c[0] = 0.5 * math.Erfc(x/math.Sqrt2) / (peakDensity * math.Exp(-0.5*x*x))
		c[1] = x*c[0] - 1
		for k := 2; k < millsTerms; k++ {
			c[k] = (x*c[k-1] + c[k-2]) / float64(k)
		}
	}
	return series
}()

// normalCDF returns Φ(x), given the density at x. It is several times as fast as
// math.Erfc, whose choice of method is a branch that activations make unpredictable.
func normalCDF(x, density float64) float64 {
	distance := math.Abs(x)
	if !(distance < millsLimit) {
		return 0.5 * math.Erfc(-x/math.Sqrt2)
	}
	i := int(distance*millsSteps + 0.5)
	c, h := &millsSeries[i], distance-float64(i)/millsSteps
	h2 := h * h
	tail := density * (c[0] + c[1]*h + h2*(c[2]+c[3]*h) + h2*h2*(c[4]+c[5]*h+h2*(c[6]+c[7]*h)))
	right := float64(bit(x > 0))
	return right + (1-2*right)*tail
}
