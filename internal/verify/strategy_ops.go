package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
)

// opStrategy judges gradients that are made of the ops' own, by backprop on a copy or by the
// user's machine. The trace shows what each op did, so each op answers for its own residual.
type opStrategy struct{}

// canRunConcurrently holds unless some of the user's code, which may keep state, would run on both sides.
func (opStrategy) canRunConcurrently(c Check) bool {
	return c.Job.Overrides == nil && c.Program.Trusted()
}

// shapeFits ignores axes of length 1. Gorgonia's gradients drop and add those, which does no harm.
func (opStrategy) shapeFits(gradient, input []int) bool {
	return values.SameLayout(gradient, input)
}

// tiedOps returns the custom ops on a tie. The replay's own slope there need not be a subgradient,
// so to agree with it proves nothing.
func (opStrategy) tiedOps(r *replay.Replay, kinks []int) []int {
	var tied []int
	for _, node := range kinks {
		if r.Custom(node) && len(r.Ties(node)) > 0 {
			tied = append(tied, node)
		}
	}
	return tied
}

// needsFullerBound holds only if the bound so far does not explain the residual.
func (opStrategy) needsFullerBound(a account, harmless float64) bool {
	return math.Abs(a.excess()) > max(a.ownRounding(), harmless)
}

// defersToTieTest holds for an op on a tie that chose another slope than the replay did. One
// direction cannot show that the choice is a subgradient. Of a custom op it does not even show
// all the valid slopes, so an excess may be such a choice too. A tie that no gradient reaches explains nothing.
func (opStrategy) defersToTieTest(pt *Point, node int, a account) bool {
	choseOtherSlope := math.Abs(a.kinkShift) > a.roundingBound
	mayHaveChosen := math.Abs(a.excess()) > a.ownRounding() && pt.replay.Custom(node)
	if !choseOtherSlope && !mayHaveChosen {
		return false
	}
	upstream := pt.Trace().Ops[node].Upstream
	return slices.ContainsFunc(pt.replay.Ties(node), func(position int) bool { return upstream[position] != 0 })
}

// explainGap takes the ops' accounts as they are. What no op accounts for comes from adding up
// gradients, or from a machine that computes in another order than the trace.
func (opStrategy) explainGap(b *balance, _ *replay.Walker, _ replay.Slope, c *Comparison) {
	unaccounted := c.Analytic - c.Numeric - b.residual
	c.shiftNumeric(b.kinkShift)
	b.explainAsRounding(unaccounted)
}

// checkTies tests each op on a tie alone, once for all the inputs that move it.
func (opStrategy) checkTies(v *verifier, inputs []int) {
	faults := map[int]*TieFault{} // by node; nil for an op that passed
	for _, k := range inputs {
		in := v.input(k)
		for _, node := range in.followUp.tiedOps {
			fault, tested := faults[node]
			if !tested && in.Wrong && v.result.isSuspect(node) && v.replay.FeedsLargeMixingOp(in.node) {
				continue // the test would run the op thousands of times, and could change neither verdict nor blame
			}
			if !tested {
				fault = v.testTiedOp(node)
				faults[node] = fault
			}
			if fault == nil || in.Tie != nil {
				continue
			}
			in.Wrong = true
			in.Tie = fault
			v.result.addSuspects(Suspect{At: v.point, Node: node, Operands: fault.operands})
		}
	}
}
