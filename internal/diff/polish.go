package diff

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// Richardson's table rests on a few samples, so it keeps all of their noise. Where noise is what limits a slope,
// many more samples average it out. They are fitted by least squares with an odd polynomial:
//
//	(f(h) − f(−h)) / 2 ≈ slope·h + c₃·h³ + c₅·h⁵ + …
//
// The even part, (f(h) + f(−h)) / 2, must fit a polynomial too. Near a turning point the odd part is hardly above the
// noise, and only the even part shows that the steps have gone past a bend.
//
// Many small kinks, as in a sum of hinges, can hide under the noise, and they do not average out. The error bound
// does not cover those.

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
	// evenMisfit is how many times the odd part's noise may be left of the even part.
	evenMisfit = 4
)

// polishShares are the steps, as shares of the longest, and the bases are the polynomials that are fitted there.
var (
	polishShares = irregularShares(polishSamples)
	oddBasis     = orthonormalPolynomials(polishShares, 1, polishTerms)
	evenBasis    = orthonormalPolynomials(polishShares, 0, polishTerms+1)
)

// polish improves those derivatives of the ladder's functions that noise keeps from the problem's PolishGoal.
func (l *ladder) polish(found []derivative, noise measuredNoise) {
	if len(found) > fewFunctions && isPreciseInNorm(found, l.problem.PolishGoal) {
		return
	}
	var positions []int   // in the ladder
	var reaches []float64 // the longest step of each
	for i, d := range found {
		left, right := l.sides(i)
		rungs := min(len(left.h), len(right.h))
		isNoisy := d.kind == Smooth && !d.mayBeBiased && !noise.isWave(i) && rungs > 0
		if isNoisy && d.slope != 0 && d.bound > l.problem.PolishGoal*math.Abs(d.slope) {
			positions = append(positions, i)
			reaches = append(reaches, min(d.step*math.Pow(l.ratio, polishRungs), left.h[rungs-1]))
		}
	}
	if len(positions) == 0 {
		return
	}
	for rank, parts := range l.sampleParts(positions, reaches) {
		d := &found[positions[rank]]
		fit, isPolynomial := fitOdd(parts, noise.bounds[positions[rank]]/noiseSigmas)
		slope := fit.slope / reaches[rank]
		// Stairs that are as wide as the reach do not average out, and leave no residual.
		bound := (polishSigmas*fit.deviation + d.operandStair) / reaches[rank]
		if isPolynomial && bound < d.bound && math.Abs(slope-d.slope) <= d.bound {
			d.slope = slope
			d.bound = bound
		}
	}
}

// isPreciseInNorm reports whether some derivatives meet a goal as a whole. Many are used only as a whole.
func isPreciseInNorm(found []derivative, goal float64) bool {
	var boundNorm, slopeNorm float64
	for _, d := range found {
		boundNorm = math.Hypot(boundNorm, d.bound)
		slopeNorm = math.Hypot(slopeNorm, d.slope)
	}
	return boundNorm <= goal*slopeNorm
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

// sampledParts are the odd and the even part of a function's change, at polishShares of some reach.
type sampledParts struct{ odd, even []float64 }

// sampleParts samples some of the ladder's functions.
func (l *ladder) sampleParts(positions []int, reaches []float64) []sampledParts {
	functions := make([]int, len(positions))
	parts := make([]sampledParts, len(positions))
	for rank, i := range positions {
		functions[rank] = l.functions[i]
	}
	sampler := l.problem.newSampler(functions)
	h := make([]float64, len(functions))
	ahead := make([]float64, len(functions))
	behind := make([]float64, len(functions))
	for _, share := range polishShares {
		for rank, fn := range functions {
			h[rank] = l.problem.exactStep(fn, share*reaches[rank])
		}
		sampler.changes(ahead, h, 1)
		sampler.changes(behind, h, -1)
		for rank := range functions {
			toWantedStep := share * reaches[rank] / h[rank]
			odd := toWantedStep * (ahead[rank]/2 - behind[rank]/2)
			even := toWantedStep * toWantedStep * (ahead[rank]/2 + behind[rank]/2)
			parts[rank].odd = append(parts[rank].odd, odd)
			parts[rank].even = append(parts[rank].even, even)
		}
	}
	return parts
}

// oddFit is the slope at 0 of a fitted polynomial, with its standard deviation.
type oddFit struct{ slope, deviation float64 }

// fitOdd fits a polynomial to the odd part, with one term more than stands out of its noise.
// The noise is read from the residuals, and is at least leastSigma.
func fitOdd(parts sampledParts, leastSigma float64) (fit oddFit, isPolynomial bool) {
	odd := project(parts.odd, oddBasis)
	sigma := max(odd.sigma(), leastSigma)
	if project(parts.even, evenBasis).sigma() > evenMisfit*sigma {
		return oddFit{}, false
	}

	lastSignificant := 0
	for term, coefficient := range odd.coefficients {
		if math.Abs(coefficient) > significantSigmas*sigma {
			lastSignificant = term
		}
	}
	if !vec.Finite(sigma) || lastSignificant >= len(oddBasis)-idleTerms {
		return oddFit{}, false
	}

	// Each coefficient has the deviation sigma, and they are independent.
	var gain float64
	for term, polynomial := range oddBasis[:lastSignificant+2] {
		fit.slope += odd.coefficients[term] * polynomial.slope
		gain = math.Hypot(gain, polynomial.slope)
	}
	fit.deviation = gain * sigma * dependenceFactor(odd.residuals)
	return fit, true
}

// projection is the least-squares fit of some values by an orthonormal basis.
type projection struct{ coefficients, residuals []float64 }

func project(values []float64, basis []sampledPolynomial) projection {
	p := projection{coefficients: make([]float64, len(basis)), residuals: slices.Clone(values)}
	for term, polynomial := range basis {
		p.coefficients[term] = floats.Dot(polynomial.values, p.residuals)
		floats.AddScaled(p.residuals, -p.coefficients[term], polynomial.values)
	}
	return p
}

// sigma estimates the standard deviation of the values about the fit.
func (p projection) sigma() float64 {
	return vec.Norm(p.residuals) / math.Sqrt(float64(len(p.residuals)-len(p.coefficients)))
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

// orthonormalPolynomials makes every second power of x, from firstPower on, orthonormal over some points, by Gram and
// Schmidt's method.
func orthonormalPolynomials(points []float64, firstPower, n int) []sampledPolynomial {
	basis := make([]sampledPolynomial, n)
	for term := range basis {
		power := firstPower + 2*term
		next := sampledPolynomial{values: make([]float64, len(points))}
		for j, x := range points {
			next.values[j] = math.Pow(x, float64(power))
		}
		if power == 1 {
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
