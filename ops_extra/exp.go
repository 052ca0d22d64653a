package ops_extra

import "math"

const (
	expBits  = 8
	expSteps = 1 << expBits
	// ln2High has trailing zero bits, so that its small multiples are exact.
	ln2High = 0x1.62e42feep-1
	ln2Low  = math.Ln2 - ln2High
)

// expTable holds 2^(i/expSteps).
var expTable = func() (table [expSteps]float64) {
	for i := range table {
		table[i] = math.Exp2(float64(i) / expSteps)
	}
	return table
}()

// exps sets each out[i] to exp(x[i]-shift), to within a few units in the last
// place. out may be x. Exponentials are most of the cost of the softmax family,
// and this loop has no calls to wait for, as one over math.Exp has.
func exps(out, x []float64, shift float64) {
	out = out[:len(x)]
	for i, v := range x {
		v -= shift
		if !(v > -700 && v < 700) { // NaN, or near the ends of the range
			out[i] = math.Exp(v)
			continue
		}
		// Split v into n·ln2/expSteps + r. Adding 1.5·2⁵² rounds to a whole
		// number, and leaves it in the low bits.
		const round = 0x1.8p52
		rounded := v*(expSteps/math.Ln2) + round
		bits, n := math.Float64bits(rounded), rounded-round
		r := v - n*(ln2High/expSteps) - n*(ln2Low/expSteps)
		power := math.Float64frombits(math.Float64bits(expTable[bits%expSteps]) + bits>>expBits<<52)
		// |r| < 0.0014, so the next term of the series is below 4e-17.
		r2 := r * r
		out[i] = power + power*(r+r2*(0.5+r*(1.0/6)+r2*(1.0/24)))
	}
}
