package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// A composite is a group of ops whose kinks lie in one argument, as those of max(z, 0) and |z| do. At
// each position it is a function of one number, so its valid slopes are exactly those between its two
// one-sided ones, whatever other kinks the graph has.
//
// The residuals (see balance.go) of its ops on a walk along one side add up to the distance from that
// side's slope to backprop's. If the two distances have one sign, backprop's slope is outside. If they
// are equal, the kinks cancel, and the composite has a derivative.

// composites are those of a program, at one point.
type composites struct {
	groups [][]int // the nodes of each
	trace  *backprop.Trace
	rtol   float64 // the share of its terms by which a residual may be off
}

// distance is how far backprop's slope is from a composite's, at one position and on one side.
type distance struct {
	value float64
	bound float64 // on its error
}

// misfit is how far backprop's slope along a direction is outside those of some composites.
type misfit struct {
	sum   float64
	nodes []int // of the composites that add to sum
}

// compareComposites looks for elements of some inputs at which a composite puts the gradient outside
// the one-sided slopes of the whole function.
func (v *verifier) compareComposites(w *replay.Walker, inputs []int, probe probe) {
	c := composites{groups: v.replay.GroupByArgument(probe.kinks())}
	if len(c.groups) == 0 || v.point.Trace() == nil {
		return
	}
	c.trace = v.point.Trace()
	for _, k := range inputs {
		c.rtol = max(c.rtol, v.input(k).precision.rtol())
	}

	for _, cancelling := range []bool{true, false} {
		inputs = v.stillRight(inputs)
		if len(inputs) == 0 {
			return
		}
		found, _ := c.misfitAlong(w, probe.moves, cancelling)
		if len(found.nodes) == 0 {
			continue
		}
		compared := v.compareWithSides(inputs, c.validSlope(cancelling))
		for _, k := range inputs {
			if compared[k].worstOnKink() != nil {
				v.recordMeeting(w, k, &compared[k], found.nodes, cancelling)
			}
		}
	}
}

// validSlope returns the rule that takes from the analytic slope what the composites put into it.
//
// At an element it takes no more than puts the slope outside those of the whole function, since other
// kinks may make up for the rest. Along a direction those of the whole function are too far apart to
// show anything, and the misfit serves only to find the elements.
func (c composites) validSlope(cancelling bool) validSlope {
	return func(w *replay.Walker, q query, _ replay.Slope) float64 {
		analytic := q.terms.Analytic
		found, sides := c.misfitAlong(w, q.moves, cancelling)
		if !q.isElement() {
			return analytic - found.sum
		}
		outside := commonPart(analytic-sides.ahead.Value, analytic-sides.behind.Value)
		return analytic - commonPart(outside, found.sum)
	}
}

// commonPart returns the one of two numbers that is nearer to 0 if they have one sign, and otherwise 0.
func commonPart(a, b float64) float64 { return clamp(0, min(a, b), max(a, b)) }

// misfitAlong returns the misfit along some moves, and the slopes of the whole function. If cancelling
// is set, only the positions at which a composite has a derivative count.
func (c composites) misfitAlong(w *replay.Walker, moves []replay.Move, cancelling bool) (misfit, bothSides) {
	var sides bothSides
	var ahead, behind [][]distance
	ahead, sides.ahead = c.distances(w, moves, replay.Ahead)
	behind, sides.behind = c.distances(w, moves, replay.Behind)

	var found misfit
	for group, nodes := range c.groups {
		isOutside := false
		for position := range min(len(ahead[group]), len(behind[group])) {
			a := ahead[group][position]
			b := behind[group][position]
			bound := a.bound + b.bound
			outside := commonPart(a.value, b.value)
			cancels := math.Abs(a.value-b.value) <= bound
			if math.Abs(outside) > bound && (cancels || !cancelling) {
				found.sum += outside
				isOutside = true
			}
		}
		if isOutside {
			found.nodes = union(found.nodes, nodes)
		}
	}
	return found, sides
}

// distances walks along one side. It returns the distances by composite and position, with none for
// a composite whose kinks it did not meet, and the slope of the whole function.
func (c composites) distances(w *replay.Walker, moves []replay.Move, side replay.Side) ([][]distance, replay.Slope) {
	distances := make([][]distance, len(c.groups))
	visit := func(step *replay.Step) {
		op := &c.trace.Ops[step.Node]
		if len(step.Kinks) == 0 || op.Upstream == nil {
			return
		}
		group := slices.IndexFunc(c.groups, func(nodes []int) bool { return slices.Contains(nodes, step.Node) })
		if group < 0 {
			return
		}
		if distances[group] == nil {
			distances[group] = make([]distance, len(op.Upstream))
		}
		for _, kink := range step.Kinks {
			c.addResidual(&distances[group][kink.Position], step, op, kink)
		}
	}
	slope := w.Walk(moves, replay.Options{Side: side, Visit: visit})
	return distances, slope
}

// addResidual adds to a distance the residual of an elementwise op at one kink.
func (c composites) addResidual(d *distance, step *replay.Step, op *backprop.OpTrace, kink replay.Sides) {
	position := kink.Position
	upstream := op.Upstream[position]
	d.value -= upstream * step.Out.At(position)
	for operand, in := range step.In {
		change := in.At(position)
		if change != 0 && op.Given[operand] != nil {
			d.value += op.Given[operand][position] * change
		}
	}

	d.bound += c.rtol * math.Abs(upstream) * max(math.Abs(kink.Ahead), math.Abs(kink.Behind))
	if step.ErrorBounds != nil {
		d.bound += customErrorFactor * math.Abs(upstream) * step.ErrorBounds[position-step.Out.Start]
	}
}
