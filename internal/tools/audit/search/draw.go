package search

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	highestRank  = 5
	mostElements = 600 // of an input or a result
)

// drawer makes the random choices of one case.
type drawer struct {
	random    *rand.Rand
	isFloat32 bool
	isEval    bool
}

func newDrawer(seed uint64) *drawer {
	d := &drawer{random: rand.New(rand.NewPCG(seed, 20))}
	d.isFloat32 = d.oneIn(2)
	d.isEval = d.oneIn(4)
	return d
}

// from returns a whole number from low to high, both included.
func (d *drawer) from(low, high int) int { return low + d.random.IntN(high-low+1) }

func (d *drawer) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func oneOf[T any](d *drawer, choices ...T) T { return choices[d.random.IntN(len(choices))] }

// length draws the length of an axis. Many faults need a 1, or two equal lengths.
func (d *drawer) length() int { return oneOf(d, 1, 1, 2, 2, 2, 3, 3, 4, 5) }

// shape draws a shape. A few have a long axis, for code that works in chunks or hashes one byte.
func (d *drawer) shape(rank int) shape {
	for {
		s := make(shape, rank)
		for axis := range s {
			s[axis] = d.length()
		}
		most := mostElements / 5
		if rank > 0 && d.oneIn(20) {
			s[d.random.IntN(rank)] = oneOf(d, 8, 9, 17, 33, 70, 264, 512)
			most = mostElements
		}
		if s.size() <= most {
			return s
		}
	}
}

// axes draws count different axes of s, which are sorted more often than not.
func (d *drawer) axes(s shape, count int) []int {
	axes := d.random.Perm(len(s))[:count]
	if !d.oneIn(3) {
		slices.Sort(axes)
	}
	return axes
}

// divisor draws a divisor of n.
func (d *drawer) divisor(n int) int {
	return oneOf(d, slices.DeleteFunc(span(1, n+1, 1), func(k int) bool { return n%k != 0 })...)
}

// ordinary draws a number between -2 and 2. It is short to print, and exact in float32.
func (d *drawer) ordinary() float64 { return float64(2*d.from(-128, 127)+1) / 128 }

// values draws the elements of an input, in one of several styles. Masked elements get the mask.
func (d *drawer) values(s shape, mask float64) []float64 {
	data := make([]float64, s.size())
	for i := range data {
		data[i] = d.ordinary()
	}
	const styles = 6
	switch d.random.IntN(2 * styles) { // the other half stay ordinary
	case 0: // large, up to where an exponential overflows
		scale := oneOf(d, 16.0, 64, 512)
		for i := range data {
			data[i] *= scale
		}
	case 1: // masked
		d.replaceSome(data, mask)
	case 2: // tied
		for i := range data {
			data[i] = math.Round(data[i])
		}
	case 3: // partly zero
		d.replaceSome(data, 0)
	case 4: // all equal
		data = slices.Repeat([]float64{oneOf(d, 0, 1, data[0])}, len(data))
	case 5:
		d.moveRowsApart(data, s)
	}
	return data
}

func (d *drawer) replaceSome(data []float64, value float64) {
	for i := range data {
		if d.oneIn(3) {
			data[i] = value
		}
	}
}

// moveRowsApart adds one offset for each position along some axis.
func (d *drawer) moveRowsApart(data []float64, s shape) {
	if len(s) == 0 {
		return
	}
	axis := d.random.IntN(len(s))
	offsets := make([]float64, s[axis])
	for i := range offsets {
		offsets[i] = oneOf(d, 0.0, 0, 100, -100, 1000, -1000)
	}
	for at := range s.indices() {
		data[s.offset(at)] += offsets[at[axis]]
	}
}

// domain moves a drawn value to where a function is defined. Nil leaves it.
type domain func(float64) float64

func probability(x float64) float64 { return min(max((x+2)/4, 1.0/512), 511.0/512) }
