package ops_extra

import "math"

const (
	expBits  = 11
	expSteps = 1 << expBits
	// ln2High has trailing zero bits, so that its small multiples are exact.
	ln2High = 0x1.62e42feep-1
	ln2Low  = math.Ln2 - ln2High
)

// expTable holds the bits of 2^(i/expSteps).
var expTable = func() (table [expSteps]uint64) {
	for i := range table {
		table[i] = math.Float64bits(math.Exp2(float64(i) / expSteps))
	}
	return table
}()

// exps sets each out[i] to exp(x[i]-shift), to within a few units in the last
// place. No x[i] may exceed shift. out may be x. Exponentials are most of the
// cost of the softmax family, and this is about four times as fast as math.Exp.
func exps(out, x []float64, shift float64) {
	out = out[:len(x)]
	for i, v := range x {
		v -= shift
		if !(v > -700) { // NaN, or close to underflow
			out[i] = math.Exp(v)
			continue
		}
		// Split v into n·ln2/expSteps + r. Adding 1.5·2⁵² rounds to a whole
		// number, and leaves it in the low bits.
		const round = 0x1.8p52
		rounded := v*(expSteps/math.Ln2) + round
		bits, n := math.Float64bits(rounded), rounded-round
		r := v - n*(ln2High/expSteps) - n*(ln2Low/expSteps)
		power := math.Float64frombits(expTable[bits%expSteps] + bits>>expBits<<52)
		// |r| < 1.7e-4, so the next term of the series is below 4e-17.
		out[i] = power + power*r*(1+r*(0.5+r*(1.0/6)))
	}
}
