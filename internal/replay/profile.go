package replay

import (
	"math"
	"slices"
)

// profile is what probing shows of an opaque op, for each element of its result.
// It is taken only when a quick comparison has not settled the matter.
type profile struct {
	elementwise bool      // result j depends only on element j of each operand
	noise       []float64 // the rounding error of the result
	terms       []float64 // the likely size of the terms of its slope
	saturated   []float64 // the same if it is formed from terms near 1, as 1 - p is
}

func (k *opaque) measure() *profile {
	p := &profile{elementwise: k.isElementwise(), noise: k.measureNoise()}
	p.terms, p.saturated = make([]float64, len(k.y)), make([]float64, len(k.y))
	var scale float64
	for _, x := range k.x {
		scale = max(scale, largest(x))
	}
	scale = orOne(scale)
	// The steepest slope that the op has on the way to 0 bounds the terms of its slope here.
	steepest, from, previous := make([]float64, len(k.y)), 1.0, k.y
	for _, to := range []float64{0.5, 0.25, 0.125, 0.0625, 0} {
		y := k.moveEach(func(_, _ int, x float64) float64 { return to * x })
		for j := range y {
			length := scale
			if p.elementwise && len(k.x) == 1 {
				length = orOne(k.x[0][j])
			}
			if s := math.Abs(y[j]-previous[j]) / ((from - to) * length); s <= math.MaxFloat64 {
				steepest[j] = max(steepest[j], s)
			}
		}
		if y != nil {
			from, previous = to, y
		}
	}
	for j, y := range k.y {
		// Rounding beyond that of the result betrays larger terms inside.
		size := max(p.noise[j]/k.eps, math.Abs(y-k.seen[j])/epsOf(k.node.Form.Dtype))
		if size <= math.MaxFloat64 {
			p.terms[j], p.saturated[j] = min(size*max(1, 8/scale), steepest[j]), min(1, 8*steepest[j])
		}
	}
	return p
}

// isElementwise moves half of the elements at a time, and sees if only their results move.
func (k *opaque) isElementwise() bool {
	if slices.ContainsFunc(k.x, func(x []float64) bool { return x != nil && len(x) != len(k.y) }) {
		return false
	}
	first, several := -1, len(k.y) == 1 // one result that responds could be a saturated sum
	for round := range 8 {
		seed, far, alternate := k.seed.Sub(round/2), round&4 != 0, round&2 != 0
		moves := func(e int) bool { return (alternate && e%2 == 0 || !alternate && seed.Weight(e) > 0) == (round%2 == 0) }
		y := k.moveEach(func(_, e int, x float64) float64 {
			switch w := seed.Weight(e); {
			case !moves(e):
				return x
			case !far:
				return x + 0x1p-10*w*orOne(x)
			// A tiny or saturated element may reach no other result at its own scale.
			case math.Abs(x) < 0.5:
				return x + math.Copysign(w/4, x)
			default:
				return x - x*math.Abs(w)/4
			}
		})
		if y == nil && !far {
			return false
		}
		for j := range y {
			switch {
			case y[j] == k.y[j]:
			case !moves(j):
				return false
			case first < 0:
				first = j
			case first != j:
				several = true
			}
		}
	}
	return several
}

// findKinks returns the results that sit on a kink. The changes along three directions
// that add up to nothing cancel where the op is smooth. On a kink what is left grows in
// proportion to the step from the moment that it rises above the noise; curvature grows
// faster, and a kink nearby appears suddenly.
func (k *opaque) findKinks() (elements []int) {
	const decided = -1
	noise := k.profile().noise
	last, runs := make([]float64, len(k.y)), make([]int8, len(k.y)) // runs: the levels that fit so far
	for level, step := 0, 16*k.eps; step <= 0x1p-12 || level < 5; level, step = level+1, 16*step {
		var sides [3][]float64
		for i, mix := range [3][2]float64{{1, 0}, {0, 1}, {-1, -1}} {
			sides[i] = k.moveEach(func(j, e int, x float64) float64 {
				size, seed := step*orOne(x), k.seed.Sub(j)
				u, v := k.round(x+size*seed.Weight(2*e))-x, k.round(x+size*seed.Weight(2*e+1))-x
				return x + (mix[0]*u + mix[1]*v)
			})
			if sides[i] == nil {
				slices.Sort(elements)
				return elements
			}
		}
		for j, y := range k.y {
			a, b, c := sides[0][j], sides[1][j], sides[2][j]
			bend, floor := math.Abs((a-y)+(b-y)+(c-y)), 32*max(noise[j], k.eps*max(math.Abs(a), math.Abs(b), math.Abs(c)))
			switch growth := bend / last[j]; {
			case runs[j] == decided || runs[j] == 0 && !(bend > floor):
			case runs[j] == 0 && (level == 0 || bend <= 40*floor), runs[j] == 1 && growth > 6 && growth < 40:
				runs[j]++
			case runs[j] == 2 && growth > 10 && growth < 24:
				elements, runs[j] = append(elements, j), decided
			default:
				runs[j] = decided
			}
			last[j] = bend
		}
	}
	slices.Sort(elements)
	return elements
}
