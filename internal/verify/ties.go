package verify

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// TieFault is a direction along which a gradient on a tie has a slope that no point nearby has.
// [1 1 1] for the largest of [2 2 2] is within the slopes of each element, but gives 3 along
// (1, 1, 1).
type TieFault struct {
	Node     int     // graph.None for a gradient model
	Analytic float64 // the gradient's slope along the direction
	Least    float64 // the least valid slope
	Greatest float64 // the greatest

	operands []int // the positions of the op's operands that move
}

const (
	// tieDirections is the number of directions that keep the ties along which an op is tested.
	tieDirections = 4
	// tieElements is the most elements of each kind at which it is tested; see tiePositions.
	tieElements = 100
	// hullElements is the most wrong elements of each operand that are tested, beside the ties.
	hullElements = 8
)

// tieKeepingDirection returns a random direction along which equal elements of x stay equal.
func tieKeepingDirection(x []float64, seed draw.Seed) []float64 {
	direction := make([]float64, len(x))
	for i, element := range x {
		direction[i] = seed.WeightOf(element)
	}
	return direction
}

// testTiedOp checks one op alone. It returns nil if its gradient is a subgradient, or if the op
// cannot be run alone, which leaves it to the point nearby.
func (v *verifier) testTiedOp(node int) *TieFault {
	tied, untied := v.tieWeights(node)
	fault := v.testAlone(node, tied, (*verifier).tieMoves)
	if fault != nil || !v.replay.Custom(node) || vec.Largest(untied) == 0 {
		return fault
	}
	// The balance of a custom op does not tell its results apart, so what it allowed for the ties
	// may have come from the others.
	return v.testAlone(node, untied, (*verifier).wrongElementMoves)
}

// testAlone tests one node's op, under some upstream weights, along the directions that choose gives.
func (v *verifier) testAlone(node int, weights []float64, choose func(alone *verifier) [][]replay.Move) *TieFault {
	point, inputNodes, err := v.point.Alone(v.ctx, node, weights, false)
	if err != nil {
		return nil
	}
	point.VerdictOnly = true
	point.Tolerance = v.point.Tolerance
	alone := newVerifier(v.ctx, point, &progress{})
	alone.describe(indices(len(inputNodes)))
	for k := range inputNodes {
		if alone.input(k).isMisshapen() {
			return nil
		}
	}

	w := alone.takeWalker()
	for _, moves := range choose(alone) {
		fault := alone.outsideHull(w, moves, weights)
		if fault == nil || v.cancelled() {
			continue
		}
		fault.Node = node
		for position, operand := range v.point.Program.Nodes[node].Operands {
			if slices.Contains(inputNodes, operand) {
				fault.operands = append(fault.operands, position)
			}
		}
		return fault
	}
	return nil
}

// tieWeights returns two upstream gradients for a node: one that is 0 except on its tied results, and
// one that is 0 on those. The weights are positive, so that faults add up and the hull keeps its order.
func (v *verifier) tieWeights(node int) (tied, untied []float64) {
	size := v.point.Program.Nodes[node].Form.Size()
	tied = make([]float64, size)
	untied = make([]float64, size)
	seed := v.point.Seed.Sub(draw.ForWeights)
	for position := range untied {
		untied[position] = math.Abs(seed.Weight(position))
	}
	for _, position := range v.replay.Ties(node) {
		tied[position] = untied[position]
		untied[position] = 0
	}
	return tied, untied
}

// wrongElementMoves checks an op alone as any program is checked, and returns the moves of the worst
// elements. They are left for the hull to judge, since the search for ties can miss one.
func (v *verifier) wrongElementMoves() (directions [][]replay.Move) {
	inputs := v.floatInputs()
	v.check(inputs)
	for _, k := range inputs {
		in := v.input(k)
		worst := in.Worst()
		for _, element := range worst[:min(len(worst), hullElements)] {
			directions = append(directions, v.elementQuery(in, element.Position).moves)
		}
	}
	return directions
}

// tieMoves returns the directions along which an op alone is tested: some that keep its ties, and
// then single elements.
func (v *verifier) tieMoves() [][]replay.Move {
	var directions [][]replay.Move
	for n := range tieDirections {
		seed := v.point.Seed.Sub(draw.ForProbes).Sub(n)
		var moves []replay.Move
		for k := range v.result.Inputs {
			in := v.input(k)
			change := tieKeepingDirection(v.replay.Floats(in.node), seed)
			if n == 0 { // along the first, the faults of separate ties cannot cancel
				for i := range change {
					change[i] = math.Abs(change[i])
				}
			}
			moves = append(moves, in.move(0, change))
		}
		directions = append(directions, moves)
	}
	for k := range v.result.Inputs {
		in := v.input(k)
		for _, position := range v.tiePositions(in) {
			directions = append(directions, v.elementQuery(in, position).moves)
		}
	}
	return directions
}

// tiePositions returns the elements of an input at which an op is tested. If it cannot afford
// all, it takes three kinds: those with the lowest gradients, those with the highest, and random ones.
func (v *verifier) tiePositions(in *Input) []int {
	positions := v.point.Seed.Rand().Perm(in.size)
	perKind := max(1, v.affordableElements(in, tieElements, extraNanoseconds))
	if in.size <= 3*perKind {
		return positions
	}
	random := slices.Clone(positions[:perKind])
	slices.SortFunc(positions, func(a, b int) int { return cmp.Compare(in.Analytic.At(a), in.Analytic.At(b)) })
	lowest := positions[:perKind]
	highest := positions[in.size-perKind:]
	return slices.Concat(lowest, highest, random)
}
