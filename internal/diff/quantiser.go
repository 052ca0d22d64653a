package diff

import (
	"math"
	"slices"
)

// A quantiser such as round(1000x)/1000 is a staircase too, and its slope is that of the stair it is on.
// Its stairs are told from rounding by two things: they cost more digits than cancellation usually does,
// and the function is as flat on them far away from the point, where a cancellation has ended.
//
// Some staircases are both: (x + 1e9) − 1e9 is a quantiser. Their error bounds cover both slopes.

// origin is what makes a stair.
type origin int

const (
	fromRounding origin = iota
	fromEither
	fromFunction
)

// stairHeights are the two heights by which a stair is judged.
type stairHeights struct {
	fine   float64 // a stair up to this height is rounding, whatever its shape
	coarse float64 // a taller one is never taken for rounding without doubt
}

// The heights in each precision, as shares of the larger of the result and 1.
var (
	float64Heights = stairHeights{fine: 0x1p-26, coarse: 0x1p-19}
	float32Heights = stairHeights{fine: 0x1p-17, coarse: 0x1p-12}
)

const (
	// float32StairShare is the height of the stairs that a conversion to float32 makes, as a share of the number.
	// It allows for several between two rungs.
	float32StairShare = 0x1p-21
	// magnifiedUlps is the height to which an op may magnify the rounding of a term, as (1 + x/64)⁶⁴ does, in
	// units in the last place of the result.
	magnifiedUlps = 256
	// farStepShare is the step that is taken far from the point, as a share of one that stays on the stair there.
	farStepShare = 1.0 / 32
)

// farPlace is a distance from the point, in shares of the operand scale and of the wide scale.
type farPlace struct{ ofOperand, ofWide float64 }

// farPlaces are where a staircase is looked at again, on both sides. A function that saturates both ways has its
// slopes in a short range only, so one place would not do. None is near an operand of 0, where the stairs of
// a floating-point format are narrow.
var farPlaces = []farPlace{{ofOperand: 0.4}, {ofOperand: 0.75}, {ofWide: 2}, {ofWide: 5}}

// origins tells what makes each of some stairs, which are all jumps.
func (l *ladder) origins(stairs []stair) []origin {
	var flat []int // the stairs for which a look elsewhere matters
	for rank, st := range stairs {
		if l.mayBeQuantiser(st) {
			flat = append(flat, rank)
		}
	}
	isStaircase := make([]bool, len(stairs))
	for k, isFlat := range l.areFlatElsewhere(stairs, flat) {
		isStaircase[flat[k]] = isFlat
	}

	origins := make([]origin, len(stairs))
	for rank, st := range stairs {
		isCoarse := st.rise > l.heightsFor(st).coarse
		switch {
		case isStaircase[rank] && isCoarse:
			origins[rank] = fromFunction
		case isStaircase[rank] || isCoarse:
			origins[rank] = fromEither
		default:
			origins[rank] = fromRounding
		}
	}
	return origins
}

func (l *ladder) mayBeQuantiser(st stair) bool {
	return (st.isFlat() || st.needsTread) && st.rise > 0 && st.rise > l.heightsFor(st).fine
}

func (p *Problem) stairShares() stairHeights {
	if p.isFloat64() {
		return float64Heights
	}
	return float32Heights
}

// heightsFor returns the two heights that apply to a stair, in the units of its function.
func (l *ladder) heightsFor(st stair) stairHeights {
	p := l.problem
	fn := l.functions[st.position]
	y := p.Y[fn]
	shares := p.stairShares()
	if isFloat32(y) && isFloat32(y+st.sign*st.height) { // a float64 op may compute in float32
		shares.fine = float32Heights.fine
	}
	size := max(math.Abs(y), 1)
	fromConversion := float32StairShare * max(math.Abs(y), p.operandScale(fn)*math.Abs(st.trend))
	fromCancellation := wideStairUlps * p.Eps * p.LargestOperand
	fine := max(shares.fine*size, magnifiedUlps*p.resultRounding(fn), fromConversion, fromCancellation)
	return stairHeights{fine: fine, coarse: max(shares.coarse*size, fine)}
}

func isFloat32(x float64) bool { return float64(float32(x)) == x }

// areFlatElsewhere reports, for the chosen stairs, whether their functions keep the stairs' slopes on both sides of
// the point, far from it. At least one such place must be in the domain.
func (l *ladder) areFlatElsewhere(stairs []stair, chosen []int) []bool {
	if len(chosen) == 0 {
		return nil
	}
	p := l.problem
	functions := make([]int, len(chosen))
	smallSteps := make([]float64, len(chosen))
	shortest := math.Inf(1)
	for k, rank := range chosen {
		functions[k] = l.functions[stairs[rank].position]
		smallSteps[k] = max(farStepShare*stairs[rank].from, 2*firstStepUlps*p.Eps*p.operandScale(functions[k]))
		shortest = min(shortest, smallSteps[k])
	}

	if !p.Separate {
		smallSteps = slices.Repeat([]float64{shortest}, len(chosen))
	}

	sampler := p.newSampler(functions)
	starts := make([]float64, len(chosen))
	areFlat := slices.Repeat([]bool{true}, len(chosen))
	wereSeen := make([]bool, len(chosen))
	for _, place := range farPlaces {
		for k, fn := range functions {
			starts[k] = place.ofOperand*p.operandScale(fn) + place.ofWide*p.wideScale(fn)
		}
		for _, sign := range []float64{-1, 1} {
			changes := sampler.probe(starts, smallSteps, sign)
			for k, rank := range chosen {
				areFlat[k] = areFlat[k] && stairs[rank].isParallel(changes, k, sign*smallSteps[k])
				wereSeen[k] = wereSeen[k] || !math.IsNaN(changes[0][k])
			}
		}
	}
	for k, wasSeen := range wereSeen {
		areFlat[k] = areFlat[k] && wasSeen
	}
	return areFlat
}
