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

// misfit is a composite to which backprop gives a slope that is not valid.
type misfit struct {
	nodes     []int
	positions []int // at which it does
}

// misfits are those of a program, and the trace that shows them.
type misfits struct {
	list  []misfit
	trace *backprop.Trace
}

// distance is how far backprop's slope is from a composite's, at one position and on one side.
type distance struct {
	value      float64
	termSize   float64 // of the slopes that it is made of
	errorBound float64 // of those that come from differences
}

// compareComposites looks for elements of some inputs at which a composite puts the gradient outside
// the one-sided slopes of the whole function.
func (v *verifier) compareComposites(w *replay.Walker, inputs []int, probe probe) {
	composites := v.replay.Composites(probe.kinks())
	if len(composites) == 0 || len(v.stillRight(inputs)) == 0 || v.point.Trace() == nil {
		return
	}
	cancelling := misfits{trace: v.point.Trace()}
	all := misfits{trace: v.point.Trace()}
	for _, composite := range composites {
		outside, cancels := v.examineComposite(w, composite)
		cancelling.add(composite, cancels)
		all.add(composite, outside)
	}
	v.compareWithMisfits(w, inputs, cancelling, true)
	v.compareWithMisfits(w, inputs, all, false)
}

// examineComposite returns the positions at which backprop's slope is outside a composite's two, and
// those among them at which the two are equal.
func (v *verifier) examineComposite(w *replay.Walker, c replay.Composite) (outside, cancels []int) {
	form := v.point.Program.Nodes[c.Nodes[0]].Form
	distances := func(side replay.Side) []distance {
		sums := make([]distance, form.Size())
		visit := func(step *replay.Step) {
			op := &v.point.Trace().Ops[step.Node]
			if op.Upstream == nil {
				return
			}
			for _, kink := range step.Kinks {
				sums[kink.Position].add(step, op, kink)
			}
		}
		w.WalkComposite(c, replay.Options{Side: side, Visit: visit})
		return sums
	}
	rights := distances(replay.Ahead)
	lefts := distances(replay.Behind)

	rtol := precisionOf(form.Dtype).rtol()
	for position, right := range rights {
		left := lefts[position]
		bound := rtol*(left.termSize+right.termSize) + customErrorFactor*(left.errorBound+right.errorBound)
		if math.Abs(commonPart(left.value, right.value)) > bound {
			outside = append(outside, position)
			if math.Abs(left.value-right.value) <= bound {
				cancels = append(cancels, position)
			}
		}
	}
	return outside, cancels
}

// add adds the residual of an elementwise op at one kink.
func (d *distance) add(step *replay.Step, op *backprop.OpTrace, kink replay.Sides) {
	weight := math.Abs(op.Upstream[kink.Position])
	d.value += residualAt(step, op, kink.Position)
	d.termSize += weight * max(math.Abs(kink.Ahead), math.Abs(kink.Behind))
	if step.ErrorBounds != nil {
		d.errorBound += weight * step.ErrorBounds[kink.Position-step.Out.Start]
	}
}

// residualAt returns the residual of one result of an elementwise op.
func residualAt(step *replay.Step, op *backprop.OpTrace, position int) float64 {
	residual := -op.Upstream[position] * step.Out.At(position)
	for operand, in := range step.In {
		change := in.At(position)
		if change != 0 && op.Given[operand] != nil {
			residual += op.Given[operand][position] * change
		}
	}
	return residual
}

// commonPart returns the one of two numbers that is nearer to 0 if they have one sign, and otherwise 0.
func commonPart(a, b float64) float64 { return clamp(0, min(a, b), max(a, b)) }

// add adds a composite, if it is wrong at some positions.
func (m *misfits) add(c replay.Composite, positions []int) {
	if len(positions) > 0 {
		m.list = append(m.list, misfit{nodes: c.Nodes, positions: positions})
	}
}

// compareWithMisfits records a meeting for each of some inputs that has passed so far, and that the
// misfits put outside the one-sided slopes of the whole function.
func (v *verifier) compareWithMisfits(w *replay.Walker, inputs []int, m misfits, cancels bool) {
	inputs = v.stillRight(inputs)
	if len(inputs) == 0 || len(m.list) == 0 {
		return
	}
	var nodes []int
	for _, composite := range m.list {
		nodes = union(nodes, composite.nodes)
	}
	compared := v.compareWithSides(inputs, m.nearestValid)
	for _, k := range inputs {
		if compared[k].worstOnKink() != nil {
			v.recordMeeting(w, k, &compared[k], nodes, cancels)
		}
	}
}

// nearestValid is the validSlope that takes from the analytic slope what the misfits put into it.
//
// At an element it takes no more than puts the slope outside those of the whole function, since other
// kinks may make up for the rest. Along a direction those of the whole function are too far apart to
// show anything, and the comparison serves only to find the elements.
func (m misfits) nearestValid(w *replay.Walker, q query, _ replay.Slope) float64 {
	residualsAhead, ahead := m.residuals(w, q.moves, replay.Ahead)
	residualsBehind, behind := m.residuals(w, q.moves, replay.Behind)
	var surplus float64
	for i := range residualsAhead {
		surplus += commonPart(residualsAhead[i], residualsBehind[i])
	}

	analytic := q.terms.Analytic
	if q.isElement() {
		outside := commonPart(analytic-ahead, analytic-behind)
		surplus = commonPart(surplus, outside)
	}
	return analytic - surplus
}

// residuals walks along one side. It returns the residual at each position of each misfit, and the slope
// of the whole function.
func (m misfits) residuals(w *replay.Walker, moves []replay.Move, side replay.Side) ([]float64, float64) {
	sums := make([][]float64, len(m.list))
	for i, composite := range m.list {
		sums[i] = make([]float64, len(composite.positions))
	}
	visit := func(step *replay.Step) {
		op := &m.trace.Ops[step.Node]
		at := slices.IndexFunc(m.list, func(c misfit) bool { return slices.Contains(c.nodes, step.Node) })
		if at < 0 || op.Upstream == nil {
			return
		}
		for _, kink := range step.Kinks {
			rank, found := slices.BinarySearch(m.list[at].positions, kink.Position)
			if found {
				sums[at][rank] += residualAt(step, op, kink.Position)
			}
		}
	}
	slope := w.Walk(moves, replay.Options{Side: side, Visit: visit})
	return slices.Concat(sums...), slope.Value
}
