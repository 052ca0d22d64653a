package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// A gradient of 0 stays 0 under a wrong factor, and one that is only rounding stays so too. A layer that starts at zero
// hides every op before it in this way, until the first step of training. So the user's ops that no other gradient
// has tested are checked alone.

// findHiddenFaults finds the ops that are wrong alone, among those that only uninformative gradients have tested.
// It compares those gradients again, since what passed for rounding in them may be such an op's error.
func (v *verifier) findHiddenFaults(inputs []int) {
	var uninformative, informative []int
	for _, k := range inputs {
		if v.input(k).isUninformative() {
			uninformative = append(uninformative, k)
		} else {
			informative = append(informative, k)
		}
	}
	untested := v.withoutTested(v.usersOpsAfter(uninformative), informative)
	wrong := slices.DeleteFunc(untested, v.isRightAlone)
	if len(wrong) == 0 {
		return
	}

	v.point.wrongAlone = wrong
	v.failRounded(uninformative)
	for _, node := range wrong {
		if !v.result.isSuspect(node) {
			v.result.HiddenFaults = append(v.result.HiddenFaults, node)
		}
	}
}

// isUninformative reports whether an input has not failed, and would not fail with twice its gradient either.
func (in *Input) isUninformative() bool {
	wasCompared := in.Right() || !in.Wrong && in.Doubt == TooUncertain
	return wasCompared && (in.Cancels || in.IsZero() || in.IsRounded() || in.Resolution >= in.Norm)
}

// usersOpsAfter returns the nodes between some inputs and the outputs whose own gradient is under test, and does not
// come from a formula that is known. Those that are blamed already are left out.
func (v *verifier) usersOpsAfter(inputs []int) (nodes []int) {
	if len(inputs) == 0 || !v.point.UsesOpGradients() {
		return nil
	}
	var sources []int
	for _, k := range inputs {
		sources = append(sources, v.input(k).node)
	}
	for node, isOnPath := range v.point.Program.Between(sources...) {
		n := &v.point.Program.Nodes[node]
		if isOnPath && n.Op != nil && !v.result.isSuspect(node) && (v.replay.Custom(node) || v.point.hasUsersGradient(n)) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// testedShare is the share of an input's gradient that must pass through an op for that input to have tested it.
const testedShare = 1e-2

// withoutTested removes the nodes that a good share of some input's gradient has passed through. A path is not enough:
// in x + W·f(x) with W = 0, the gradient of x says nothing of f.
func (v *verifier) withoutTested(nodes, inputs []int) []int {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(k int) bool { return v.input(k).Norm < minDivisor })
	if len(nodes) == 0 || len(inputs) == 0 || v.point.Trace() == nil {
		return nodes
	}
	var moves []replay.Move // each has a slope of about 1
	for _, k := range inputs {
		in := v.input(k)
		move, _ := v.randomMove(in, 1/in.Norm, v.point.Seed.Sub(draw.ForProbes).Sub(k))
		moves = append(moves, move)
	}
	visit := func(step *replay.Step) {
		op := &v.point.Trace().Ops[step.Node]
		at := slices.Index(nodes, step.Node)
		if at < 0 || op.Upstream == nil {
			return
		}
		passed := sumOperands(step, op).terms.sum
		if math.Abs(passed*v.point.scale) > testedShare {
			nodes = slices.Delete(nodes, at, at+1)
		}
	}
	w := v.takeWalker()
	defer v.releaseWalkers(w)
	w.Walk(moves, replay.Options{Visit: visit})
	return nodes
}

// isRightAlone checks a node's op at the operands that it has, under a random upstream gradient.
func (v *verifier) isRightAlone(node int) bool {
	alone, _, err := v.point.Alone(v.ctx, node, nil, false)
	if err != nil {
		return true // the check of the whole has run the op, so only the end of the context stops this one
	}
	alone.VerdictOnly = true
	alone.Tolerance = v.point.Tolerance
	return !slices.ContainsFunc(Verify(v.ctx, alone).Inputs, func(in Input) bool { return in.Wrong })
}

// failRounded checks some inputs that have not failed once more, and keeps the outcome of those that now fail.
func (v *verifier) failRounded(inputs []int) {
	again := newVerifier(v.ctx, v.point, &progress{})
	again.check(inputs)
	v.result.addSuspects(again.result.Suspects...)
	for _, k := range inputs {
		if again.input(k).Wrong {
			*v.input(k) = *again.input(k)
		}
	}
}
