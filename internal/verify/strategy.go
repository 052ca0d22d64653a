package verify

import "github.com/gradcheck/gradcheck/internal/replay"

// strategy holds all that depends on what the analytic side is made of: the ops' own gradients
// (opStrategy), or a gradient model (modelStrategy). The methods are in the order of a check.
type strategy interface {
	// canRunConcurrently reports whether the two sides may be run at the same time.
	canRunConcurrently(c Check) bool

	// shapeFits reports whether a gradient's shape is acceptable for its input.
	shapeFits(gradient, input []int) bool

	// tiedOps returns those of the nodes on a kink that checkTies must test, however well the
	// two sides agree.
	tiedOps(r *replay.Replay, kinks []int) []int

	// needsFullerBound reports whether an op's account must be made again, with a costlier bound on
	// its rounding. An excess of up to harmless can stay in the gap.
	needsFullerBound(a account, harmless float64) bool

	// defersToTieTest reports whether an op's account is left for checkTies to judge.
	defersToTieTest(pt *Point, node int, a account) bool

	// explainGap completes a balance after its walk, which gave slope. It moves c.Numeric to the
	// valid slope that is nearest to c.Analytic, and settles how much of the gap is explained.
	explainGap(b *balance, w *replay.Walker, slope replay.Slope, c *Comparison)

	// checkTies fails those of some inputs whose gradient on a tie is no subgradient.
	checkTies(v *verifier, inputs []int)
}

func (c Check) chooseStrategy() strategy {
	if c.UsesOpGradients() {
		return opStrategy{}
	}
	return modelStrategy{}
}

// UsesOpGradients reports whether the analytic side is made of the ops' own gradients, so that
// an op can be blamed for an error in it.
func (c Check) UsesOpGradients() bool {
	_, isModel := c.Source.(GradientModel)
	return !isModel
}
