package plot

import (
	"math"
	"slices"
)

// maxIntervals is about the most gaps between the ticks of an axis.
const maxIntervals = 6

// scale maps values onto an axis. On a logarithmic one, low, high and step are exponents.
type scale struct {
	log             bool
	low, high, step float64
}

// coordinate is v on the axis' own terms. It is not finite if v cannot be shown.
func coordinate(v float64, log bool) float64 {
	if log {
		return math.Log10(v)
	}
	return v
}

// newScale returns a scale with round ticks that covers some finite coordinates.
func newScale(coordinates []float64, log bool) scale {
	low, high := slices.Min(coordinates), slices.Max(coordinates)
	// Ticks closer than this share of their size would need too many digits.
	const finest = 1e-6
	if size := max(-low, high); high-low <= finest*size || size < 1e-300 {
		pad := 0.5
		if !log && size >= 1e-300 {
			pad = size / 10
		}
		low, high = max(low-pad, -math.MaxFloat64), min(high+pad, math.MaxFloat64)
	}
	step := roundUp(high/maxIntervals - low/maxIntervals)
	if log {
		step = math.Ceil((math.Ceil(high) - math.Floor(low)) / maxIntervals)
	}
	return scale{log, max(math.Floor(low/step)*step, -math.MaxFloat64), min(math.Ceil(high/step)*step, math.MaxFloat64), step}
}

// roundUp returns the least of 1, 2 and 5 times a power of ten that is at least x.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, digit := range []float64{1, 2, 5} {
		if digit*power >= x {
			return digit * power
		}
	}
	return 10 * power
}

// fraction is how far along the axis a coordinate lies. Halving avoids overflow.
func (s scale) fraction(coordinate float64) float64 {
	return (coordinate/2 - s.low/2) / (s.high/2 - s.low/2)
}

type tick struct {
	fraction float64
	label    string
}

func (s scale) ticks() (ticks []tick) {
	for i := math.Round(s.low / s.step); i <= math.Round(s.high/s.step); i++ {
		at := i * s.step
		if !finite(at) {
			continue
		}
		label := Number(at, 8)
		if s.log {
			label = powerOfTen(at)
		}
		ticks = append(ticks, tick{s.fraction(at), label})
	}
	return ticks
}

func powerOfTen(exponent float64) string {
	if math.Abs(exponent) <= 2 {
		return Number(math.Pow(10, exponent), 3)
	}
	return "1e" + Number(exponent, 4)
}
