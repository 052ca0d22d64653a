package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// allowance says what an op's backward may round, beyond roundingUlps of its own values.
type allowance struct {
	precision precision
	// depth is the number of terms that the backward adds up for one element.
	depth float64
	// innerTerms is the step's Terms; nil for none.
	innerTerms []float64
	// noise is the measured rounding of each operand's gradient; nil for none.
	noise [][]float64
	// weighted is a second estimate of the change in the op's result; nil for none.
	weighted *replay.Weighted
	// hiddenKinks bounds the error of the estimate from kinks that its steps have passed.
	hiddenKinks float64
}

// noiseAt returns the measured rounding of one element of an operand's gradient.
func (a *allowance) noiseAt(operand, position int) float64 {
	if a.noise == nil || position >= len(a.noise[operand]) {
		return 0
	}
	return a.noise[operand][position]
}

func (a allowance) account(step *replay.Step, op *backprop.OpTrace) account {
	if step.Elementwise() {
		return elementwiseAccount(a, step, op)
	}
	return wholeAccount(a, step, op)
}

// accountOf returns the account of one op's step.
func (b *balance) accountOf(step *replay.Step) account {
	if b.point.replay.Custom(step.Node) {
		return b.customAccount(step)
	}
	return b.formulaAccount(step)
}

// formulaAccount is for an op with an exact kernel. How it computes its gradient is known, and so is
// the bound on its rounding.
func (b *balance) formulaAccount(step *replay.Step) account {
	node := &b.point.Program.Nodes[step.Node]
	op := &b.trace.Ops[step.Node]
	allowed := allowance{precision: precisionOf(node.Form.Dtype), depth: step.Depth()}
	a := allowed.account(step, op)
	if b.point.strategy.needsFullerBound(a, 0) {
		allowed.innerTerms = step.Terms() // they are costly
		a = allowed.account(step, op)
	}
	if !b.point.hasUsersGradient(node) {
		a.shownRounding = a.explained
	}
	return a
}

// significantShare is the share of a comparison's tolerance from which one op's part in the gap is
// worth running the op for. A smaller part stays in the gap.
const significantShare = 1.0 / 16

// customAccount is for an op whose code is not known. It gets the rounding of its own values at this
// point, and beyond that only what is measured. The costly measurements come last.
func (b *balance) customAccount(step *replay.Step) account {
	tolerance := b.query.terms.Rtol*b.query.analyticSize() + b.query.terms.Floor
	significant := significantShare * tolerance / math.Abs(b.point.scale)
	backward := b.point.backward(step.Node)

	allowed := allowance{precision: backward.precision, depth: 1}
	a := allowed.account(step, backward.trace)
	if b.isLoose(a) {
		allowed.weighted = step.Weigh(backward.trace.Upstream)
		a = allowed.account(step, backward.trace)
	}
	if b.isLoose(a) && allowed.weighted != nil && a.excess() == 0 {
		allowed.weighted = allowed.weighted.Polished()
		a = allowed.account(step, backward.trace)
	}
	if slices.Contains(b.point.wrongAlone, step.Node) {
		return a // the scatter of a wrong backward does not show what a right one would round
	}
	if b.point.strategy.needsFullerBound(a, significant) || b.isUnconfirmed(a) {
		allowed.depth = step.Depth()
		allowed.innerTerms = step.Terms()
		a = allowed.account(step, backward.trace)
	}
	if b.point.strategy.needsFullerBound(a, significant) || b.isUnconfirmed(a) {
		allowed.noise = backward.noise()
		a = allowed.account(step, backward.trace)
	}
	if step.NoisyStep > 0 && b.point.strategy.needsFullerBound(a, significant) {
		allowed.hiddenKinks = backward.hiddenKinkError(step.In, allowed.longerStep(step), a.uncertainty)
		a = allowed.account(step, backward.trace)
	}

	hasExcess := math.Abs(a.excess()) > significant
	if hasExcess && backward.inFloat64() == nil {
		a.explained += backward.unprovenExcess(step, a)
		return a
	}
	isInsignificant := math.Abs(a.explained) <= significant && !hasExcess
	if isInsignificant || backward.inFloat64() == nil {
		return a
	}
	wide := backward.inFloat64().accountInFloat64(step, allowed, significant)
	if hasExcess && math.Abs(wide.excess()) <= significant {
		allowed.noise = backward.noiseAgainstFloat64()
		a = allowed.account(step, backward.trace)
	}
	return a.sharpenedBy(wide)
}

// longerStep returns the longer of the steps behind an op's two estimates.
func (a allowance) longerStep(step *replay.Step) float64 {
	if a.weighted == nil {
		return step.NoisyStep
	}
	return max(step.NoisyStep, a.weighted.Step)
}

// isLoose reports whether an op's error bounds may hide a good part of the promised error.
func (b *balance) isLoose(a account) bool {
	hidden := max(math.Abs(a.explained), a.uncertainty) * math.Abs(b.point.scale)
	return hidden > b.query.precision.rtol()*b.query.slopeSize()
}

// isUnconfirmed reports whether an op's residual is within its bounds, but too far out in them to confirm its gradient.
func (b *balance) isUnconfirmed(a account) bool {
	scale := math.Abs(b.point.scale)
	estimateError := min(a.uncertainty*scale, maxUncertainty*b.query.slopeSize())
	rounding := likelyRoundingShare * a.roundingBound * scale
	return math.Abs(a.explained)*scale > estimateError+rounding+b.query.harmlessGap()/2
}

// accountInFloat64 returns the account of a float32 op whose backward was run in float64. Of the allowance
// in float32 it keeps only what belongs to the estimate.
func (b *backward) accountInFloat64(step *replay.Step, inFloat32 allowance, significant float64) account {
	allowed := allowance{precision: b.precision, depth: 1, weighted: inFloat32.weighted, hiddenKinks: inFloat32.hiddenKinks}
	a := allowed.account(step, b.trace)
	if math.Abs(a.excess()) > significant {
		noise := b.noise
		if step.Elementwise() {
			noise = b.elementwiseNoise
		}
		allowed.noise = noise()
		a = allowed.account(step, b.trace)
	}
	return a
}

// sharpenedBy returns the account of a float32 op, given that of the same op in float64. Rounding
// goes away there, and a mistake in the formula stays. So what float32's bounds have explained is an
// excess after all, as far as it is one in float64. What went away is shown to be rounding.
func (a account) sharpenedBy(wide account) account {
	if math.IsNaN(wide.residual) {
		return a
	}
	stays := wide.excess() - a.excess()
	mistake := clamp(stays, min(a.explained, 0), max(a.explained, 0))
	if math.Abs(wide.excess()) > math.Abs(a.excess()) {
		a.explained -= mistake
		a.roundingBound = min(a.roundingBound, math.Abs(a.residual-wide.residual)+wide.roundingBound)
	}
	if math.Abs(wide.excess()) <= wide.ownRounding() {
		a.shownRounding = a.explained - wide.explained
	}
	return a
}
