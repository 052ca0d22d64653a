package verify

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// TieFault is a direction along which a gradient on a tie has a slope that no point nearby has.
// [1 1 1] for the largest of [2 2 2] is within the slopes of each element, but gives 3 along
// (1, 1, 1).
type TieFault struct {
	Node                      int // graph.None for a gradient model
	Analytic, Least, Greatest float64
	operands                  []int
}

// An op's ties are tested along tieDirections that keep them, and at up to tieElements elements
// with the highest gradients, as many with the lowest, and as many others.
const tieDirections, tieElements = 4, 100

// tiesKept returns a direction along which equal elements stay equal.
func tiesKept(x []float64, seed draw.Seed, positive bool) []float64 {
	d := make([]float64, len(x))
	for i, v := range x {
		if d[i] = seed.WeightOf(v); positive {
			d[i] = math.Abs(d[i])
		}
	}
	return d
}

// testTies checks one op alone, with weight only on its tied results. The weights have one sign,
// so that faults add up. It returns nil if the gradient is a subgradient.
func (v *verifier) testTies(node int) *TieFault {
	weights := make([]float64, v.Program.Nodes[node].Form.Size())
	for _, j := range v.replay.Ties(node) {
		weights[j] = math.Abs(v.Seed.Sub(draw.ForWeights).Weight(j))
	}
	alone, operands, err := v.Alone(v.ctx, node, weights, false)
	if err != nil {
		return nil // the point nearby remains
	}
	t := newVerifier(v.ctx, alone, &progress{})
	all := make([]int, len(operands))
	for k := range all {
		all[k] = k
	}
	if t.describe(all); slices.ContainsFunc(t.Inputs, func(in Input) bool { return in.Analytic.Len() == 0 }) {
		return nil
	}
	w := alone.replay.NewWalker()
	for _, moves := range t.tieMoves() {
		if fault := t.outsideHull(w, moves, weights); fault != nil && v.ctx.Err() == nil {
			fault.Node = node
			for position, operand := range v.Program.Nodes[node].Operands {
				if slices.Contains(operands, operand) {
					fault.operands = append(fault.operands, position)
				}
			}
			return fault
		}
	}
	return nil
}

func (v *verifier) tieMoves() (directions [][]replay.Move) {
	for n := range tieDirections {
		var moves []replay.Move
		for _, in := range v.Inputs {
			d := tiesKept(v.replay.Floats(in.node), v.Seed.Sub(draw.ForProbes).Sub(n), n == 0)
			moves = append(moves, replay.Move{Node: in.node, Change: replay.Change{V: d}})
		}
		directions = append(directions, moves)
	}
	for k := range v.Inputs {
		in := &v.Inputs[k]
		positions, n := v.Seed.Rand().Perm(in.size), max(1, v.affordable(in, tieElements, spare))
		if in.size > 3*n {
			random := slices.Clone(positions[:n])
			slices.SortFunc(positions, func(a, b int) int { return cmp.Compare(in.Analytic.At(a), in.Analytic.At(b)) })
			positions = slices.Concat(positions[:n], positions[in.size-n:], random)
		}
		for _, position := range positions {
			directions = append(directions, v.element(in, position).moves)
		}
	}
	return directions
}

// outsideHull returns the slopes along a direction if the analytic one is not among them.
func (v *verifier) outsideHull(w *replay.Walker, moves []replay.Move, weights []float64) (fault *TieFault) {
	var t Terms
	for _, m := range moves {
		in := &v.Inputs[slices.Index(v.Program.Inputs, m.Node)]
		t.Floor += in.rtol() * in.Norm / math.Sqrt(float64(in.size))
		for e, d := range m.V {
			term := in.Analytic.At(m.Lo+e) * d
			t.Analytic, t.Floor = t.Analytic+term, t.Floor+in.rtol()*math.Abs(term)
		}
	}
	w.Walk(moves, replay.Options{Visit: func(s *replay.Step) {
		_, _, t.Error = products(weights[s.Out.Lo:], s.Errs)
		for _, thorough := range []bool{false, true} {
			least, greatest := s.Hull(thorough)
			fault = &TieFault{Analytic: t.Analytic, Least: floats.Dot(weights[s.Out.Lo:s.Out.Hi()], least), Greatest: floats.Dot(weights[s.Out.Lo:s.Out.Hi()], greatest)}
			if t.Numeric = min(max(t.Analytic, fault.Least), fault.Greatest); t.Holds() {
				fault = nil
				return
			}
		}
	}})
	return fault
}

// keepTies tests a gradient model, which has no ops to test alone, along a direction that keeps an
// input's own ties.
func (v *verifier) keepTies(in *Input) {
	d := tiesKept(v.replay.Floats(in.node), v.Seed.Sub(draw.ForProbes), false)
	v.replay.HoldMasked(in.node, d)
	q := question{
		Terms: Terms{Analytic: in.Analytic.Dot(0, d), Floor: v.limitsOf(in).spread}, Scale: Scale{in.Norm, v.flat}, position: -1, precision: in.precision,
		moves: []replay.Move{{Node: in.node, Change: replay.Change{V: d}}},
	}
	if c := v.compare(v.replay.NewWalker(), q); c.Wrong && vec.Finite(c.Analytic) {
		in.Wrong, in.Tie = true, &TieFault{Node: graph.None, Analytic: c.Analytic, Least: c.Numeric, Greatest: c.Numeric}
	}
}
