package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// pattern describes an error.
type pattern struct {
	text string // completes "The gradient"; empty if no pattern fits
	// remedy says, in whole sentences, what to change in a backward pass with this error. It may be empty.
	remedy string
	// isMistake says that no approximation has an error of this kind, however small it is.
	isMistake bool
	// isSpecific says that the text tells how the elements are wrong, and not only which.
	isSpecific bool
	// factor is the ratio of the gradient to the true one, if the pattern is that this is constant.
	factor float64
}

func mistake(format string, args ...any) pattern {
	return pattern{text: fmt.Sprintf(format, args...), isMistake: true, isSpecific: true}
}

func (p pattern) withRemedy(remedy string) pattern {
	p.remedy = remedy
	return p
}

const nonFiniteRemedy = "Look in the backward pass for a division by 0, an overflow, or a root or a logarithm of a negative number."

// patternOf describes the k-th input's error. A pattern must fit every element that was compared,
// the right ones too. numberOf returns the number by which the user knows an input.
func patternOf(p *graph.Program, inputs []verify.Input, k int, numberOf func(k int) int) pattern {
	in := inputs[k]
	shape := p.Nodes[p.Inputs[k]].Form.Shape
	s := sampleOf(in)
	s.input = values.NumbersOf(p.Nodes[p.Inputs[k]].Value)
	switch {
	case in.Misshapen != nil:
		return mistake("has shape %s for an input of shape %s", values.ShapeString(in.Misshapen), values.ShapeString(shape)).
			withRemedy("Give the gradient the shape of its input. If the forward pass broadcasts, sum over the axes that it adds.")
	case in.NonFinite:
		return mistake("gives NaN or Inf where the true gradient is finite").withRemedy(nonFiniteRemedy)
	case len(s.wrong) == 0 && len(in.Kinks) > 0:
		return mistake("is wrong on a kink or a tie: it matches the slope of no point nearby")
	case len(s.wrong) == 0:
		return pattern{}
	case in.Norm == 0:
		return mistake("is all zeros where the true gradient is not").
			withRemedy("Check that the backward pass writes this input's gradient, and not a copy of it.")
	}
	if !s.hasPreciseSlope() {
		return cmp.Or(s.constantFactor(), s.someElements())
	}
	for j, other := range inputs {
		if j != k && s.isSwappedWith(other) {
			return mistake("is swapped between inputs %d and %d", numberOf(min(j, k)), numberOf(max(j, k))).
				withRemedy("Return the gradients in the order of the inputs.")
		}
	}
	if s.isFlipped() {
		return mistake("has a flipped sign").withRemedy("Look for a missing or an extra minus sign.")
	}
	if scaled := s.constantFactor(); scaled.text != "" {
		return scaled
	}
	switch {
	case s.isTransposed(shape):
		return mistake("is transposed").withRemedy("Transpose the result, or swap the row and column indices.")
	case s.isMisplaced():
		return mistake("has the right values, but misplaced").withRemedy("Check the index that each element is written to.")
	}
	return s.someElements()
}

// sample is the elements of a gradient that were compared with a slope that is certain.
type sample struct {
	input    values.Numbers // the whole input; patternOf alone sets it
	analytic values.Numbers // the whole gradient
	all      []verify.Comparison
	wrong    []verify.Comparison
}

func sampleOf(in verify.Input) sample {
	s := sample{analytic: in.Analytic}
	for _, e := range in.Elements {
		if e.Shift != 0 || e.Doubt != verify.NoDoubt {
			continue
		}
		s.all = append(s.all, e)
		if e.Wrong {
			s.wrong = append(s.wrong, e)
		}
	}
	return s
}

// maxImprecision is the largest relative error bound of a true slope that can support a pattern.
const maxImprecision = 0.05

// hasPreciseSlope reports whether the true slope of some wrong element is far above what its comparison allows. If
// none is, almost any correction fits, as in a deep network whose gradient has exploded.
func (s sample) hasPreciseSlope() bool {
	return slices.ContainsFunc(s.wrong, func(e verify.Comparison) bool { return e.Allowed() < maxImprecision*math.Abs(e.Numeric) })
}

// fitMargin widens the tolerance for a corrected gradient, whose correction is itself an estimate.
const fitMargin = 2

// fits reports whether every element would be right if its analytic value were corrected so.
func (s sample) fits(corrected func(e verify.Comparison) float64) bool {
	for _, e := range s.all {
		allowed := fitMargin * (e.Allowed() + math.Abs(e.Shown))
		isRight := math.Abs(corrected(e)-e.Numeric) <= allowed // false for a NaN
		if !isRight {
			return false
		}
	}
	return true
}

func (s sample) isSwappedWith(other verify.Input) bool {
	if !other.Wrong || other.Analytic.Len() != s.analytic.Len() {
		return false
	}
	return s.fits(func(e verify.Comparison) float64 { return other.Analytic.At(e.Position) }) &&
		sampleOf(other).fits(func(e verify.Comparison) float64 { return s.analytic.At(e.Position) })
}

func (s sample) isFlipped() bool {
	return s.fits(func(e verify.Comparison) float64 { return -e.Analytic })
}

// fitsFactor reports whether the gradient is some multiple of the true one. The tolerance alone would let an
// error that is barely above it fit any factor close to 1, so the factor must also explain most of each error.
func (s sample) fitsFactor(factor float64) bool {
	const unexplainedShare = 0.1
	for _, e := range s.all {
		residual := math.Abs(e.Analytic - factor*e.Numeric)
		noise := math.Abs(factor)*e.Error + e.Rounding + math.Abs(e.Shown)
		tolerance := e.Rtol*math.Abs(e.Analytic) + e.Floor
		if e.Wrong {
			tolerance = min(tolerance, unexplainedShare*e.Gap()/fitMargin)
		}
		isClose := residual <= fitMargin*(noise+tolerance) // false for a NaN
		if !isClose {
			return false
		}
	}
	return true
}

// constantFactor returns the pattern of a gradient that is a multiple of the true one, if it is.
func (s sample) constantFactor() pattern {
	scaled := slices.DeleteFunc(slices.Clone(s.wrong), func(e verify.Comparison) bool {
		isPrecise := e.Error < maxImprecision*math.Abs(e.Numeric)
		return e.Analytic == 0 || !isPrecise
	})
	// One element fits any factor, so it counts only if it is the whole input.
	if len(scaled) <= 1 && len(scaled) != s.analytic.Len() {
		return pattern{}
	}
	largest := slices.MaxFunc(scaled, func(a, b verify.Comparison) int {
		return cmp.Compare(math.Abs(a.Numeric), math.Abs(b.Numeric))
	})
	factor := largest.Analytic / largest.Numeric
	text := "is off by a constant factor: " + formatFactor(factor) + " times the true gradient"
	notDropped := sample{all: slices.DeleteFunc(slices.Clone(s.all), isDropped)}
	switch {
	case s.fitsFactor(factor):
		// At one value of the input, any error is a factor.
		first := s.input.At(scaled[0].Position)
		atOtherValue := func(e verify.Comparison) bool { return s.input.At(e.Position) != first }
		isCertain := slices.ContainsFunc(scaled, atOtherValue)
		found := pattern{text: text, isMistake: isCertain, isSpecific: true, factor: factor}
		if isCertain && math.Abs(factor-1) > maxSmallError {
			found.remedy = "Look for a factor, the same for all elements, that the backward pass leaves out, gets wrong or applies twice."
		}
		return found
	case notDropped.fitsFactor(factor):
		return mistake("%s, where it is not wrongly zero", text)
	}
	return pattern{}
}

// formatFactor writes a factor with enough digits to tell it from 1.
func formatFactor(factor float64) string {
	digits := 4
	gap := math.Abs(factor - 1)
	if gap < 0.01 {
		digits = min(15, 3+int(-math.Log10(gap)))
	}
	return fmt.Sprintf("%.*g", digits, factor)
}

// isTransposed reports whether the gradient is right if its last two axes are swapped, one way or
// the other.
func (s sample) isTransposed(shape []int) bool {
	if len(shape) < 2 || len(s.wrong) < 2 {
		return false
	}
	fitsAs := func(rows, cols int) bool {
		return s.fits(func(e verify.Comparison) float64 {
			return s.analytic.At(transposedPosition(e.Position, rows, cols))
		})
	}
	rows := shape[len(shape)-2]
	cols := shape[len(shape)-1]
	return fitsAs(rows, cols) || fitsAs(cols, rows)
}

// transposedPosition returns where an element of some matrices lies after each is transposed.
func transposedPosition(position, rows, cols int) int {
	within := position % (rows * cols)
	row := within / cols
	col := within % cols
	return position - within + col*rows + row
}

func isDropped(e verify.Comparison) bool   { return e.Analytic == 0 }
func isTrueZero(e verify.Comparison) bool  { return math.Abs(e.Numeric) <= e.Allowed() }
func isTrueSlope(e verify.Comparison) bool { return math.Abs(e.Numeric) > e.Allowed() }

const (
	// maxSought is the most wrong elements whose true values are looked for in the gradient.
	maxSought = 32
	// matchShare is how close, relative to its size, an element must be to count as a true value.
	matchShare = 1e-6
)

// isMisplaced reports whether each wrong element's true value stands elsewhere in the gradient, and
// chance is not enough to explain that.
func (s sample) isMisplaced() bool {
	if len(s.wrong) < 2 || !slices.ContainsFunc(s.wrong, isTrueSlope) {
		return false
	}
	// Values that are only misplaced leave a zero only if there is a true zero to move.
	if slices.ContainsFunc(s.wrong, isDropped) && !slices.ContainsFunc(s.wrong, isTrueZero) {
		return false
	}
	sought := s.wrong[:min(len(s.wrong), maxSought)]
	allNearMisses := 0
	for _, e := range sought {
		matches, nearMisses := s.countNear(e)
		if matches == 0 {
			return false
		}
		allNearMisses += nearMisses
	}
	// Matches by chance come with about as many near misses.
	return 2*allNearMisses <= len(sought)
}

// countNear counts the elements of the gradient that match e's true value, and those that are up to
// twice as far from it as a match may be.
func (s sample) countNear(e verify.Comparison) (matches, nearMisses int) {
	window := e.Uncertainty + e.RoundingBound + matchShare*math.Abs(e.Numeric)
	for j := range s.analytic.Len() {
		gap := math.Abs(s.analytic.At(j) - e.Numeric)
		switch {
		case gap <= window && j != e.Position: // in its own place, a value is only slightly wrong
			matches++
		case gap <= 2*window:
			nearMisses++
		}
	}
	return matches, nearMisses
}

// maxFew is the most wrong elements that count as a few, if they are also a quarter at most.
const maxFew = 8

// someElements returns the pattern of a gradient that is right in many elements, if it is. That
// alone is no sign of a mistake: an iteration may stop earlier for some elements than for others.
func (s sample) someElements() pattern {
	count := len(s.wrong)
	allDropped := !slices.ContainsFunc(s.wrong, func(e verify.Comparison) bool { return !isDropped(e) })
	others := "right ones"
	if len(s.all) < s.analytic.Len() {
		others = fmt.Sprintf("the %d that were compared", len(s.all))
	}
	var text string
	switch {
	case count == 1 && len(s.all) > 2:
		text = "has one bad element among " + others
	case count <= maxFew && 4*count <= len(s.all):
		text = fmt.Sprintf("has a few bad elements (%d found) among %s", count, others)
	case allDropped:
		text = "is right in some elements and wrongly zero in the others"
	}
	return pattern{text: text, isMistake: allDropped}
}
