package randgraph

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
)

const (
	// randomDirections is the number of directions, each with its opposite, in which pieces are sampled.
	randomDirections = 3
	// mostSuspects bounds the elements of one input that get two directions of their own.
	mostSuspects = 50
	// tieBreak is the size of a move that decides only the kinks which a larger move leaves alone.
	tieBreak = 1e-9
)

// kinksMislead reports whether some element has one slope in all the smooth pieces that meet at
// the baseline's point, while a plain machine gives another.
func (g *graph) kinksMislead(base *baseline) bool {
	a := oracle.Float64()
	inputs := variables(a, base.at)
	pieces := oracle.PiecesOf(g.formula(a, inputs), inputs...)
	rng := rand.New(rand.NewPCG(0, 0))
	var sampled [][][]oracle.Derivative
	for range randomDirections {
		direction := randomDirection(rng, base.at, 1)
		sampled = append(sampled, pieces.Gradient(direction))
		for _, move := range direction {
			floats.Scale(-1, move)
		}
		sampled = append(sampled, pieces.Gradient(direction))
	}
	for k, t := range base.truth {
		suspects := 0
		for i := 0; i < len(t.Slack) && suspects < mostSuspects; i++ {
			if t.Slack[i] == 0 || !g.missesCommonSlope(base, sampled, k, i) {
				continue
			}
			// Random directions seldom enter a small piece, as where this element wins a tie of many.
			suspects++
			gradients := slices.Clone(sampled)
			for _, sign := range []float64{-1, 1} {
				direction := randomDirection(rng, base.at, tieBreak)
				direction[k][i] = sign * inputSize(base.at[k])
				gradients = append(gradients, pieces.Gradient(direction))
			}
			if g.missesCommonSlope(base, gradients, k, i) {
				return true
			}
		}
	}
	return false
}

// missesCommonSlope reports whether some gradients agree on one element, and a plain machine does not.
func (g *graph) missesCommonSlope(base *baseline, gradients [][][]oracle.Derivative, input, element int) bool {
	terms := base.truth[input].terms[element]
	slopes := make([]float64, len(gradients))
	for n, gradient := range gradients {
		slopes[n] = gradient[input][element].Value
		terms = max(terms, gradient[input][element].Terms)
	}
	rounding := clearance * (base.truth[input].Spread[element] + g.ulp()*terms)
	// Another choice of slopes on kinks moves a gradient by a fair share of its slack.
	least := max(2*rounding, g.promised()*base.truth[input].Slack[element])
	miss := math.Abs(base.right[input][element] - slopes[0])
	// Slopes that differ by less than the promised share of the miss are one slope, for all that a check can tell.
	agree := slices.Max(slopes)-slices.Min(slopes) <= max(rounding, g.promised()*miss)
	return agree && miss > least
}

// randomDirection returns a move of some length, relative to the size of each input.
func randomDirection(rng *rand.Rand, at point, length float64) point {
	return tabulate(len(at), func(k int) []float64 {
		size := inputSize(at[k])
		return tabulate(len(at[k]), func(int) float64 { return length * size * rng.NormFloat64() })
	})
}

// inputSize is that of the largest element, or 1 if all are zeros.
func inputSize(x []float64) float64 { return cmp.Or(largest(x), 1) }
