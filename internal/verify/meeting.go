package verify

import (
	"slices"
	"sync"

	"github.com/gradcheck/gradcheck/internal/replay"
)

// Where kinks meet, each op's slope can be valid while their sum or product is not the function's:
// relu(x) − relu(−x) is x, yet gets the slope 0 or 2 at 0. The balance allows each op its own choice
// and cannot see that. So the inputs that passed on kinks are compared once more, with the one-sided
// slopes of the whole function (strategy_sides.go).
//
// A slope outside those two proves nothing by itself. Along one element, a ReLU behind a ReLU can be
// flat on both sides, while backprop gives the slope of points close by. It counts only if
//
//   - the whole function has a derivative (differentiable.go), or
//   - it comes from ops that are together a function of one number (composite.go).

// Meeting is an element at which kinks meet, so that the gradient is not between the one-sided slopes.
type Meeting struct {
	Nodes []int // the ops on those kinks
	// Cancels says that the kinks cancel, so that together they have a derivative. The input is then
	// wrong. Otherwise it passes, with a warning.
	Cancels bool

	Position    int // of the element
	Analytic    float64
	Left, Right float64 // the one-sided slopes of the whole function
}

// checkMeetings looks for kinks that meet, behind those of some inputs that have passed so far.
// all lists every input that is checked.
func (v *verifier) checkMeetings(all []int) {
	inputs := slices.DeleteFunc(slices.Clone(all), func(k int) bool { return !v.mayHaveMeeting(v.input(k)) })
	if len(inputs) == 0 {
		return
	}
	w := v.takeWalker()
	defer v.releaseWalkers(w)

	probe := v.probe(w, all, 0)
	if probe.looksStraight(v.analyticAlong(probe.moves)) {
		v.compareWithDerivative(w, inputs, all, probe)
	}
	v.compareComposites(w, inputs, probe)

	if v.cancelled() { // a pass would rest on a search that did not end
		for _, k := range v.stillRight(inputs) {
			v.input(k).Doubt = Cancelled
		}
	}
}

// mayHaveMeeting reports whether an input is worth the search. A stray kink in a large network is not,
// unless another op has a kink in the same argument.
func (v *verifier) mayHaveMeeting(in *Input) bool {
	if !in.Right() || len(in.Kinks) == 0 {
		return false
	}
	return in.followUp.checkNearby || len(v.replay.Composites(in.Kinks)) > 0
}

// compareWithDerivative fails those of some inputs whose gradient is not the derivative, if the whole
// function has one.
func (v *verifier) compareWithDerivative(w *replay.Walker, inputs, all []int, probe probe) {
	compared := v.compareWithSides(inputs, betweenSides)
	nonlinearity := sync.OnceValue(func() float64 { return v.nonlinearity(w, all) })
	kinks := sync.OnceValue(func() []int { return v.weightedKinks(w, probe) })
	for _, k := range inputs {
		worst := compared[k].worstOnKink()
		if worst != nil && nonlinearity() <= straightShare*worst.Gap() {
			v.recordMeeting(w, k, &compared[k], kinks(), true)
		}
	}
}

// compareWithSides checks some inputs again, with another rule for the valid slopes on kinks. It
// returns the outcomes of all inputs.
func (v *verifier) compareWithSides(inputs []int, nearestValid validSlope) []Input {
	point := *v.point
	point.side = replay.Ahead
	point.strategy = sidesStrategy{strategy: v.point.strategy, nearestValid: nearestValid}
	other := newVerifier(v.ctx, &point, v.progress)
	other.check(inputs)
	return other.result.Inputs
}

// worstOnKink returns the worst of the wrong elements that move a kink, or nil.
func (in *Input) worstOnKink() *Comparison {
	for _, element := range in.Worst() {
		if len(element.Kinks) > 0 {
			return &element
		}
	}
	return nil
}

// recordMeeting gives the k-th input the meeting at its worst element. compared is its outcome against
// the one-sided slopes, and kinks lists the nodes that take part, in this input's meeting or another's.
func (v *verifier) recordMeeting(w *replay.Walker, k int, compared *Input, kinks []int, cancels bool) {
	in := v.input(k)
	worst := compared.worstOnKink()
	dependsOnInput := v.point.Program.Between(in.node)
	nodes := slices.DeleteFunc(slices.Clone(kinks), func(node int) bool { return !dependsOnInput[node] })
	if len(nodes) == 0 {
		nodes = in.Kinks
	}
	sides := walkBothSides(w, v.elementQuery(in, worst.Position).moves)

	if cancels {
		compared.At = v.point
		compared.Kinks = in.Kinks
		*in = *compared
	}
	in.Meeting = &Meeting{
		Nodes:    nodes,
		Cancels:  cancels,
		Position: worst.Position,
		Analytic: worst.Analytic,
		Left:     sides.behind.Value,
		Right:    sides.ahead.Value,
	}
}

// weightedKinks returns the nodes whose kinks a probe meets, without those that no gradient reaches, as
// none does behind a layer of zero weights.
func (v *verifier) weightedKinks(w *replay.Walker, p probe) (nodes []int) {
	trace := v.point.Trace()
	if trace == nil {
		return p.kinks()
	}
	visit := func(step *replay.Step) {
		upstream := trace.Ops[step.Node].Upstream
		isWeighted := func(kink replay.Sides) bool { return upstream[kink.Position] != 0 }
		if upstream != nil && slices.ContainsFunc(step.Kinks, isWeighted) {
			nodes = union(nodes, []int{step.Node})
		}
	}
	w.Walk(p.moves, replay.Options{Side: replay.Ahead, Visit: visit})
	w.Walk(p.moves, replay.Options{Side: replay.Behind, Visit: visit})
	return nodes
}
