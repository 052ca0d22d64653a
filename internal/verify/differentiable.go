package verify

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// A function has a derivative where its one-sided slope is linear in the direction: the two sides
// agree, and the slopes along some directions add up to the slope along their sum.

const (
	// straightShare is the departure from linearity, as a share of the gradient's error, up to which the
	// function counts as differentiable. A valid subgradient is off by about as much as the function
	// departs, so the share is far below 1. It is far above the rounding of kinks that cancel.
	straightShare = 1e-2

	// linearityProbes is the number of random directions along which linearity is tested.
	linearityProbes = 8
	// linearityElements is the most elements of each input along which it is tested too.
	linearityElements = 64
)

// bothSides are the one-sided slopes of the whole function along a direction.
type bothSides struct{ ahead, behind replay.Slope }

func walkBothSides(w *replay.Walker, moves []replay.Move) bothSides {
	return bothSides{
		ahead:  w.Walk(moves, replay.Options{Side: replay.Ahead}),
		behind: w.Walk(moves, replay.Options{Side: replay.Behind}),
	}
}

// asymmetry returns the distance between the two slopes, which is infinite if one does not exist.
func (s bothSides) asymmetry() float64 {
	if s.ahead.Break != diff.Smooth || s.behind.Break != diff.Smooth {
		return math.Inf(1)
	}
	return math.Abs(s.ahead.Value - s.behind.Value)
}

// probe is a random direction whose elements are of size 1, and the slopes along it.
type probe struct {
	moves []replay.Move
	sides bothSides
}

// probe walks the index-th of a series of random directions that move some inputs.
func (v *verifier) probe(w *replay.Walker, inputs []int, index int) probe {
	seed := v.point.Seed.Sub(draw.ForNearby).Sub(-1 - index) // the points nearby use the streams from 0 up
	var moves []replay.Move
	for _, k := range inputs {
		in := v.input(k)
		change := seed.Sub(k).Fill(make([]float64, in.size))
		v.replay.HoldMasked(in.node, change)
		moves = append(moves, in.move(0, change))
	}
	return probe{moves: moves, sides: walkBothSides(w, moves)}
}

// kinks returns the nodes that are on a kink on either side.
func (p probe) kinks() []int { return union(p.sides.ahead.Kinks, p.sides.behind.Kinks) }

// looksStraight reports whether the function may have a derivative, given the analytic slope along
// the probe. It spares most functions with kinks any further test.
func (p probe) looksStraight(analytic float64) bool {
	slope := p.sides.ahead.Value
	allowed := straightShare*math.Abs(analytic-slope) + ownRoundingShare*math.Abs(slope)
	return p.sides.asymmetry() <= allowed
}

// analyticAlong returns the analytic slope along some moves. It leaves out the gradients that cannot be used.
func (v *verifier) analyticAlong(moves []replay.Move) (slope float64) {
	for _, move := range moves {
		in := v.input(slices.Index(v.point.Program.Inputs, move.Node))
		if in.At == v.point && !in.isMisshapen() && !in.NonFinite {
			slope += in.Analytic.Dot(move.Start, move.Values)
		}
	}
	return slope
}

// nonlinearity returns the largest departure from linearity that it finds, along directions whose
// elements are of size 1. It is NaN if the context ends.
func (v *verifier) nonlinearity(w *replay.Walker, inputs []int) float64 {
	departure := v.nonadditivity(w, inputs)

	// Where all elements move, many small changes can always outweigh the one that has a kink.
	budget := v.extraBudget() / float64(len(inputs))
	for _, k := range inputs {
		in := v.input(k)
		departure = max(departure, v.probe(w, []int{k}, 0).sides.asymmetry())

		count := v.affordableElements(in, linearityElements, budget)
		for _, position := range v.point.Seed.Rand().Perm(in.size)[:count] {
			sides := walkBothSides(w, v.elementQuery(in, position).moves)
			departure = max(departure, sides.asymmetry())
		}
	}
	return departure
}

// nonadditivity returns the largest departure from linearity along some random directions and their
// sum. The sum shows a kink that looks straight along every line, as a median's does.
func (v *verifier) nonadditivity(w *replay.Walker, inputs []int) float64 {
	first := v.probe(w, inputs, 0)
	sum := first.moves
	sumOfSlopes := first.sides.ahead.Value
	departure := first.sides.asymmetry()
	for index := 1; index < linearityProbes; index++ {
		next := v.probe(w, inputs, index)
		for i, move := range next.moves {
			floats.Add(sum[i].Values, move.Values)
		}
		sumOfSlopes += next.sides.ahead.Value
		departure = max(departure, next.sides.asymmetry())
	}
	slopeOfSum := w.Walk(sum, replay.Options{Side: replay.Ahead}).Value
	return max(departure, math.Abs(sumOfSlopes-slopeOfSum))
}
