package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// bisection finds the element behind a direction that is wrong. The excess along a direction is
// linear in it, Σ direction[i]·error[i], so the excess of a part can be followed down to one element.
type bisection struct {
	verifier  *verifier
	input     *Input
	query     query     // about the whole direction
	direction []float64 // the change in each of the input's elements
}

// newBisection prepares the search of the k-th input's direction for some seed.
func (v *verifier) newBisection(k int, seed draw.Seed) *bisection {
	in := v.input(k)
	q := v.directionQuery([]int{k}, seed)
	move := q.moves[0]
	direction := move.Values
	if direction == nil {
		direction = make([]float64, in.size)
		move.Fill(direction)
	}
	return &bisection{verifier: v, input: in, query: q, direction: direction}
}

const (
	// zoomFactor is how many times smaller the range gets when the centroid is right.
	zoomFactor = 64
	// maxHalvedRange is the length up to which halving takes no more walks than a centroid does.
	maxHalvedRange = 4
)

// find follows the larger part of the direction's excess down to one element. It returns the element
// and its share of the excess.
//
// It first assumes that one element has most of the excess, and tries a short range around the
// centroid. Once that fails, it halves the range.
func (b *bisection) find(excess float64) (position int, share float64) {
	w := b.verifier.takeWalker()
	defer b.verifier.releaseWalkers(w)

	lo := 0
	hi := b.input.size
	useCentroid := true
	for hi-lo > 1 && !b.verifier.cancelled() {
		if hi-lo <= maxHalvedRange {
			useCentroid = false
		}
		from := lo
		to := (lo + hi) / 2
		if useCentroid {
			from, to = b.aroundCentroid(w, lo, hi, excess)
		}

		inside := b.excessAlong(w, from, b.direction[from:to])
		outside := excess - inside
		switch {
		case math.Abs(inside) > math.Abs(outside):
			lo, hi = from, to
			excess = inside
		case useCentroid:
			useCentroid = false
		default: // the second half
			lo = to
			excess = outside
		}
	}
	return lo, excess
}

// aroundCentroid returns a short range within [lo, hi), around the centroid of that range's excess:
//
//	centroid = Σ offset·direction[lo+offset]·error[lo+offset] / excess
//
// That takes one walk, and is the offset of the wrong element if there is only one.
func (b *bisection) aroundCentroid(w *replay.Walker, lo, hi int, excess float64) (from, to int) {
	ramp := slices.Clone(b.direction[lo:hi])
	for offset := range ramp {
		ramp[offset] *= float64(offset)
	}
	centroid := b.excessAlong(w, lo, ramp) / excess

	width := (hi-lo)/zoomFactor + 1
	start := centroid + 1 - float64(width)/2 // the 1 centres the range once start is rounded down
	if math.IsNaN(start) {
		start = 0
	}
	from = lo + int(clamp(start, 0, float64(hi-lo-width)))
	return from, from + width
}

// excessAlong returns the excess along a change in the input's elements from some position on.
func (b *bisection) excessAlong(w *replay.Walker, from int, change []float64) float64 {
	q := b.query
	q.moves = []replay.Move{b.input.move(from, change)}
	q.terms.Analytic = b.input.Analytic.Dot(from, change)
	return b.verifier.compareWithBalance(w, q).excess
}
