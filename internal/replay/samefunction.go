package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// This file compares the results of a float32 op with those that it gives in float64. Their difference is
// called the gap. If the two are one function, the gap is rounding: it is as rough at small distances as it is
// large. The gap between two functions is smooth, and grows with the distance.

const (
	// gapUlps is the gap that needs no measurement, in units in the last place of the result and of a typical one.
	gapUlps = 4
	// roughnessFactor is how many times its roughness a gap of rounding can be. It is large because the
	// samples are few.
	roughnessFactor = 16
	// negligibleShare is a relative difference, in a value or a slope, that is far too small to fail a float32 check.
	negligibleShare = 0x1p-15
	// zeroMove is how far an element of 0 moves to show a dead zone around it.
	zeroMove = 0x1p-40
	// medianSample is about how many numbers a median is taken from.
	medianSample = 256
)

var (
	// farShares are how far the elements move for a small difference in slope to show, as shares of the larger
	// of their size and 1. The second is for an op whose domain the first leaves.
	farShares = []float64{0x1p-5, 0x1p-9}
	// roughnessShares are the relative moves over which roughness is measured. The second is for a large op, where
	// the terms of a very long sum still round the same way after the first. It may take a fast wave for roughness.
	roughnessShares = []float64{0x1p-15, 0x1p-11}
)

// bothDtypes is an op in float32 and in float64, at one point.
type bothDtypes struct{ op32, op64 *custom }

func (b bothDtypes) gap(position int) float64 { return b.op32.y[position] - b.op64.y[position] }

// movedBy returns both ops with each element x replaced by f of it. ok is false outside the domain of either.
func (b bothDtypes) movedBy(f func(x float64) float64) (moved bothDtypes, ok bool) {
	moved.op32 = b.op32.movedTo(b.op32.mapOperands(func(_, _ int, x float64) float64 { return f(x) }))
	if moved.op32 == nil {
		return moved, false
	}
	moved.op64 = b.op64.movedTo(moved.op32.x)
	return moved, moved.op64 != nil
}

// gapKind is what a few runs show of the gap, both at the operands and around them.
type gapKind int

const (
	// An unexplainedGap may still be rounding, as where a move crosses a clip whose limit float32 cannot hold exactly.
	unexplainedGap gapKind = iota
	// A smallGap is within its measured roughness and negligibleShare, under which a small difference in slope can hide.
	smallGap
	// A negligibleGap is within a few last places.
	negligibleGap
)

func (b bothDtypes) judgeGap() gapKind {
	far, ok := b.farPoint()
	if !ok || b.hasDeadZone() {
		return unexplainedGap
	}
	roughness := make([]float64, len(b.op32.y))
	if b.gapIsWithin(far, roughness, 0) {
		return negligibleGap
	}
	if b.gapIsWithin(far, roughness, negligibleShare) {
		return smallGap
	}
	shares := roughnessShares
	if b.op32.operandElements() <= smallOpElements {
		shares = shares[:1]
	}
	for _, share := range shares {
		b.measureRoughness(roughness, share)
		if b.gapIsWithin(far, roughness, negligibleShare) {
			return smallGap
		}
	}
	return unexplainedGap
}

// farPoint moves each element towards ±0.5, so that it stays clear of the usual edges at 0 and ±1. Moves of one
// sign add up in a sum, where random ones would cancel.
func (b bothDtypes) farPoint() (far bothDtypes, ok bool) {
	for _, share := range farShares {
		far, ok = b.movedBy(func(x float64) float64 {
			weight := b.op32.seed.WeightOf(x)
			distance := share * max(math.Abs(x), 1) * math.Abs(weight)
			if math.Abs(x) > 0.5 {
				return x - math.Copysign(distance, x)
			}
			return x + math.Copysign(distance, x)
		})
		if ok {
			return far, true
		}
	}
	return far, false
}

// hasDeadZone reports whether some result stays exactly 0 in only one dtype when the elements of 0 move a little.
func (b bothDtypes) hasDeadZone() bool {
	hasZeros := func(elements []float64) bool { return slices.Contains(elements, 0) }
	if !hasZeros(b.op64.y) || !slices.ContainsFunc(b.op32.x, hasZeros) {
		return false
	}
	near, ok := b.movedBy(func(x float64) float64 {
		if x == 0 {
			return zeroMove
		}
		return x
	})
	if !ok {
		return false
	}
	for position, y := range b.op64.y {
		isZeroInOne := near.op32.y[position] == 0 || near.op64.y[position] == 0
		if y == 0 && isZeroInOne && math.Abs(near.gap(position)) > float32MinNormal {
			return true
		}
	}
	return false
}

// measureRoughness raises each result's roughness to the second difference of its gap over a small relative move.
// A difference in value or in slope leaves no trace in that.
func (b bothDtypes) measureRoughness(roughness []float64, share float64) {
	seed := b.op32.seed.Sub(1)
	ahead, aheadOK := b.movedBy(func(x float64) float64 { return x + x*share*seed.WeightOf(x) })
	behind, behindOK := b.movedBy(func(x float64) float64 { return x - x*share*seed.WeightOf(x) })
	if !aheadOK || !behindOK {
		return
	}
	for position := range roughness {
		difference := math.Abs(ahead.gap(position) - 2*b.gap(position) + behind.gap(position))
		if vec.Finite(difference) {
			roughness[position] = max(roughness[position], difference)
		}
	}
}

// gapIsWithin reports whether some roughness explains every result's gap, and its change on the way to a far point.
// A result's own roughness can be small by chance, so that of a typical result is added.
//
// A constant that float32 rounds, such as an angle, gives a smooth gap. That is accepted up to some share of the
// result and of its change, but not in a result of exactly 0, which may be in a dead zone.
func (b bothDtypes) gapIsWithin(far bothDtypes, roughness []float64, share float64) bool {
	changes := floats.SubTo(make([]float64, len(b.op64.y)), far.op64.y, b.op64.y)
	typicalSize := medianSize(b.op64.y)
	typicalChange := medianSize(changes)
	typicalRoughness := medianSize(roughness)
	for position, y := range b.op64.y {
		size := math.Abs(y) + typicalSize
		rounding := gapUlps*float32Eps*size + float32MinNormal
		rounding += roughnessFactor * (roughness[position] + typicalRoughness)

		allowedGap := rounding
		if b.op32.y[position] != 0 {
			allowedGap += share * size
		}
		allowedChange := 2*rounding + share*(math.Abs(changes[position])+typicalChange)
		if exceeds(b.gap(position), allowedGap) || exceeds(far.gap(position)-b.gap(position), allowedChange) {
			return false
		}
	}
	return true
}

// exceeds reports whether a gap is finite and above a limit. One dtype may overflow where the other does not.
func exceeds(gap, limit float64) bool { return vec.Finite(gap) && math.Abs(gap) > limit }

// medianSize returns about the median of |x| over the finite elements, or 0 if there are none.
func medianSize(elements []float64) float64 {
	var sizes []float64
	stride := len(elements)/medianSample | 1 // an even one could stay in one column of a matrix
	for position := 0; position < len(elements); position += stride {
		if vec.Finite(elements[position]) {
			sizes = append(sizes, math.Abs(elements[position]))
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}

const (
	// Results are alike if no gap is above alikeShare of the largest, or above alikeUlps units in the last
	// place of 1, which terms that cancel can leave in a result of any size.
	alikeShare = 0x1p-7
	alikeUlps  = 16
)

// resultsAreAlike reports whether the gap at the operands is small enough for the two to be one function.
func (b bothDtypes) resultsAreAlike() bool {
	limit := max(alikeShare*vec.Largest(b.op64.y), alikeUlps*float32Eps)
	return allWithin(b.op32.y, b.op64.y, limit)
}
