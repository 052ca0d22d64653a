// Package draw makes the seeded random numbers of a check.
package draw

import (
	"math"
	"math/rand/v2"
)

// Seed names a stream of random numbers.
type Seed uint64

// The uses of a check's seed. Each gets a stream of its own through Sub.
const (
	ForWeights = iota
	ForMasks
	ForInputs
	ForNearby
	ForProbes
	ForRounding
)

// Sub returns the seed of the i-th stream derived from s. It is one step of
// SplitMix64, so its results also serve as random bits, in any order.
func (s Seed) Sub(i int) Seed {
	z := uint64(s) + uint64(i+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return Seed(z ^ z>>31)
}

// Rand returns a generator for the stream.
func (s Seed) Rand() *rand.Rand { return rand.New(rand.NewPCG(uint64(s), uint64(s.Sub(0)))) }

// Uniform returns the stream's i-th number in [0, 1).
func (s Seed) Uniform(i int) float64 { return float64(s.Sub(i)>>11) / (1 << 53) }

// Weight returns the stream's i-th weight: either sign, with a size in
// [0.5, 1.5). Unequal sizes keep swapped entries from cancelling, and no weight
// is small enough to hide an entry. Weights are exact in float32.
func (s Seed) Weight(i int) float64 {
	z := uint64(s.Sub(i))
	return (0.5 + float64(int64(z>>42))/(1<<22)) * float64(int64(z&1)*2-1)
}

// WeightOf returns a weight that depends on a value alone, so that ties get equal ones.
func (s Seed) WeightOf(x float64) float64 {
	return (s ^ Seed(math.Float64bits(x+0))).Weight(0) // +0 turns -0 into 0
}

// Fill sets w to the stream's first weights.
func (s Seed) Fill(w []float64) []float64 {
	for i := range w {
		w[i] = s.Weight(i)
	}
	return w
}

// Direction sets d to numbers that are like weights, with sizes in [0.7, 1.4), but are cheaper to
// make: each half of a stream's word is the sign and the digits of a float32.
func (s Seed) Direction(d []float64) []float64 {
	const signAndDigits, one = 0x807fffff, 0x3f800000
	number := func(bits Seed) float64 { return 0.7 * float64(math.Float32frombits(uint32(bits)&signAndDigits|one)) }
	for i := 0; i < len(d); i += 2 {
		z := s.Sub(i)
		if d[i] = number(z); i+1 < len(d) {
			d[i+1] = number(z >> 32)
		}
	}
	return d
}
