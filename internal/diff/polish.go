package diff

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// Richardson's table rests on a few samples, so it keeps all of their noise. Where noise is what limits a slope,
// many more samples average it out. They are fitted by least squares with an odd polynomial:
//
//	(f(h) − f(−h)) / 2 ≈ slope·h + c₃·h³ + c₅·h⁵ + …
//
// Many small kinks, as in a sum of hinges, can hide under the noise, and they do not average out. So a polished
// slope can confirm another that agrees with it, but cannot refute one that does not.

const (
	// polishSamples is the number of steps, each of which is taken both ways.
	polishSamples = 48
	// polishRungs is how far the steps reach above the smallest one that the unpolished slope rests on.
	polishRungs = 2
	// polishTerms is the number of odd powers that are fitted. The function is taken to be a polynomial if the
	// last idleTerms of them show only noise.
	polishTerms = 6
	idleTerms   = 2
	// A term above significantSigmas standard deviations is more than noise, and polishSigmas bound the slope's error.
	significantSigmas = 3
	polishSigmas      = 4
	// noiseSigmas is the most standard deviations of one central difference that a measured noise can stand for.
	noiseSigmas = 8
)

// polish returns a more precise derivative of the ladder's i-th function, or d if the fit does not give one.
func (l *ladder) polish(i int, d derivative, noise float64) derivative {
	if d.kind != Smooth || d.mayBeBiased {
		return d
	}
	left, right := l.sides(i)
	rungs := min(len(left.h), len(right.h))
	if rungs == 0 {
		return d
	}
	reach := min(d.step*math.Pow(l.ratio, polishRungs), left.h[rungs-1])

	shares := irregularShares(polishSamples)
	fit, isPolynomial := fitOdd(shares, l.centralChanges(i, shares, reach), noise/noiseSigmas)
	slope := fit.slope / reach
	bound := polishSigmas * fit.deviation / reach
	if isPolynomial && bound < d.bound && math.Abs(slope-d.slope) <= d.bound {
		d.slope = slope
		d.bound = bound
	}
	return d
}

// irregularShares returns n rising numbers up to 1, one in each nth of that range. Even steps could keep
// in time with stairs of rounding, and take them for a slope.
func irregularShares(n int) []float64 {
	shares := make([]float64, n)
	for j := range shares {
		_, jitter := math.Modf(float64(j*j) * math.Phi)
		shares[j] = (float64(j+1) - jitter) / float64(n)
	}
	return shares
}

// centralChanges returns (f(h) − f(−h)) / 2 for the i-th function, at some shares of the step reach.
func (l *ladder) centralChanges(i int, shares []float64, reach float64) []float64 {
	sampler := l.problem.newSampler(l.functions[i : i+1])
	changes := make([]float64, len(shares))
	var ahead, behind [1]float64
	for j, share := range shares {
		h := []float64{share * reach}
		sampler.changes(ahead[:], h, 1)
		sampler.changes(behind[:], h, -1)
		changes[j] = ahead[0]/2 - behind[0]/2
	}
	return changes
}

// oddFit is the slope at 0 of a fitted polynomial, with its standard deviation.
type oddFit struct{ slope, deviation float64 }

// fitOdd fits an odd polynomial to values at some points, with one term more than stands out of their noise.
// The noise is read from the residuals, and is at least leastSigma.
func fitOdd(points, values []float64, leastSigma float64) (fit oddFit, isPolynomial bool) {
	basis := orthonormalOddPolynomials(points, polishTerms)
	residuals := append([]float64(nil), values...)
	coefficients := make([]float64, len(basis))
	for term, polynomial := range basis {
		coefficients[term] = floats.Dot(polynomial.values, residuals)
		floats.AddScaled(residuals, -coefficients[term], polynomial.values)
	}
	sigma := max(vec.Norm(residuals)/math.Sqrt(float64(len(points)-len(basis))), leastSigma)

	lastSignificant := 0
	for term, coefficient := range coefficients {
		if math.Abs(coefficient) > significantSigmas*sigma {
			lastSignificant = term
		}
	}
	if !vec.Finite(sigma) || lastSignificant >= len(basis)-idleTerms {
		return oddFit{}, false
	}

	// Each coefficient has the deviation sigma, and they are independent.
	var gain float64
	for term, polynomial := range basis[:lastSignificant+2] {
		fit.slope += coefficients[term] * polynomial.slope
		gain = math.Hypot(gain, polynomial.slope)
	}
	fit.deviation = gain * sigma * dependenceFactor(residuals)
	return fit, true
}

// dependenceFactor returns how much less a mean of some residuals averages out than one of independent errors.
// For the correlation ρ between neighbours, that is √((1 + ρ)/(1 − ρ)).
func dependenceFactor(residuals []float64) float64 {
	correlation := stat.Correlation(residuals[1:], residuals[:len(residuals)-1], nil)
	if correlation > 0 {
		return math.Sqrt((1 + correlation) / (1 - correlation))
	}
	return 1
}

// sampledPolynomial is a polynomial's values at some points, and its slope at 0.
type sampledPolynomial struct {
	values []float64
	slope  float64
}

// orthonormalOddPolynomials makes x, x³, x⁵, … orthonormal over some points, by Gram and Schmidt's method.
func orthonormalOddPolynomials(points []float64, n int) []sampledPolynomial {
	basis := make([]sampledPolynomial, n)
	for term := range basis {
		next := sampledPolynomial{values: make([]float64, len(points))}
		for j, x := range points {
			next.values[j] = math.Pow(x, float64(2*term+1))
		}
		if term == 0 {
			next.slope = 1
		}
		for _, earlier := range basis[:term] {
			overlap := floats.Dot(earlier.values, next.values)
			floats.AddScaled(next.values, -overlap, earlier.values)
			next.slope -= overlap * earlier.slope
		}
		norm := vec.Norm(next.values)
		floats.Scale(1/norm, next.values)
		next.slope /= norm
		basis[term] = next
	}
	return basis
}
