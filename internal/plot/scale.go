package plot

import (
	"math"
	"slices"
)

// maxIntervals is about the most gaps between the ticks of an axis.
const maxIntervals = 6

// scale maps values onto an axis. On a logarithmic one, low and high are exponents.
type scale struct {
	log   bool
	whole bool // only whole numbers get a tick
	low   float64
	high  float64
}

// coordinate is v on the axis' own terms. It is not finite if v cannot be shown.
func coordinate(v float64, log bool) float64 {
	if log {
		return math.Log10(v)
	}
	return v
}

// newScale returns the scale that runs from the least of some finite coordinates to the greatest.
func newScale(coordinates []float64, log bool) scale {
	const (
		finest   = 1e-6   // ticks closer than this share of their size would need too many digits
		smallest = 1e-300 // a smaller size counts as zero
	)
	s := scale{log: log, low: slices.Min(coordinates), high: slices.Max(coordinates)}
	size := max(-s.low, s.high)
	switch {
	case log && s.high-s.low <= finest, size < smallest:
		return s.widened(0.5)
	case !log && s.high-s.low <= finest*size:
		return s.widened(size / 10)
	}
	return s
}

// withMargin adds a little room at both ends, so that no line runs along the frame.
func (s scale) withMargin() scale {
	const share = 0.04
	return s.widened(share*s.high - share*s.low)
}

func (s scale) widened(margin float64) scale {
	s.low = max(s.low-margin, -math.MaxFloat64)
	s.high = min(s.high+margin, math.MaxFloat64)
	return s
}

// fraction is how far along the axis a coordinate lies. Halving avoids overflow.
func (s scale) fraction(coordinate float64) float64 {
	return (coordinate/2 - s.low/2) / (s.high/2 - s.low/2)
}

type tick struct {
	fraction float64
	label    string
}

// ticks returns round values that lie on the axis.
func (s scale) ticks() []tick {
	// A logarithmic axis that spans fewer powers of ten than these has too few ticks of that kind.
	const (
		decadesForPowers = 2.5
		decadesForDigits = 1
	)
	decades := s.high - s.low
	switch {
	case !s.log:
		return s.evenTicks(s.low, s.high)
	case decades >= decadesForPowers:
		return s.powerTicks()
	case decades >= decadesForDigits:
		return s.digitTicks()
	}
	return s.evenTicks(math.Pow(10, s.low), min(math.Pow(10, s.high), math.MaxFloat64))
}

// evenTicks marks evenly spaced values between two.
func (s scale) evenTicks(least, greatest float64) []tick {
	step := roundUp(greatest/maxIntervals - least/maxIntervals)
	if s.whole {
		step = max(step, 1)
	}
	var ticks []tick
	for _, v := range multiples(step, least, greatest) {
		ticks = append(ticks, s.tickAt(v))
	}
	return ticks
}

// powerTicks marks powers of ten.
func (s scale) powerTicks() []tick {
	step := math.Ceil((s.high - s.low) / maxIntervals)
	var ticks []tick
	for _, exponent := range multiples(step, s.low, s.high) {
		ticks = append(ticks, tick{s.fraction(exponent), powerOfTen(exponent)})
	}
	return ticks
}

// digitTicks marks 1, 2 and 5 times each power of ten.
func (s scale) digitTicks() []tick {
	var ticks []tick
	for exponent := math.Floor(s.low); exponent <= s.high; exponent++ {
		for _, digit := range roundDigits {
			t := s.tickAt(digit * math.Pow(10, exponent))
			if 0 <= t.fraction && t.fraction <= 1 {
				ticks = append(ticks, t)
			}
		}
	}
	return ticks
}

func (s scale) tickAt(v float64) tick { return tick{s.fraction(coordinate(v, s.log)), Number(v, 8)} }

// multiples returns those of step that lie between two values, allowing for rounding at both ends.
func multiples(step, least, greatest float64) []float64 {
	const slack = 1e-9
	if step == 0 || !finite(step) {
		return nil
	}
	var found []float64
	for i := math.Ceil(least/step - slack); i <= greatest/step+slack; i++ {
		if finite(i * step) {
			found = append(found, i*step)
		}
	}
	return found
}

var roundDigits = []float64{1, 2, 5}

// roundUp returns the least of 1, 2 and 5 times a power of ten that is at least x.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, digit := range roundDigits {
		if digit*power >= x {
			return digit * power
		}
	}
	return 10 * power
}

func powerOfTen(exponent float64) string {
	if math.Abs(exponent) <= 2 {
		return Number(math.Pow(10, exponent), 3)
	}
	return "1e" + Number(exponent, 4)
}
