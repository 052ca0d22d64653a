package verify

import (
	"cmp"
	"slices"
)

// Comparing every element gives the clearest report, but takes one walk for each. So it is done for
// the smallest inputs first, for as long as a budget for the whole graph lasts. Times are the
// replay's estimates in nanoseconds, never the clock's, so that a check can be repeated.
const (
	// fewElements, in all inputs together, cost no more than directions would.
	fewElements = 4

	// An input of up to tinySize elements is taken while the time spent stays within tinyBudget.
	tinySize   = 64
	tinyBudget = 2e7
	// The same for inputs of up to smallSize elements.
	smallSize   = 1024
	smallBudget = 1.5e6

	// A graph is large if one direction takes smallBudget or more. Even a tiny input may then
	// cost only largeGraphShare of a direction.
	largeGraphShare = 1.0 / 8
)

// plan divides some inputs into the small ones, which are checked element by element, and the
// large ones, which are checked along directions. Both lists are sorted.
func (v *verifier) plan(inputs []int) (small, large []int) {
	takeAll := v.point.Exhaustive || v.totalSize(inputs) <= fewElements
	bySize := slices.Clone(inputs)
	slices.SortStableFunc(bySize, func(a, b int) int { return cmp.Compare(v.input(a).size, v.input(b).size) })

	var spent float64
	for _, k := range bySize {
		in := v.input(k)
		cost := v.costOfAllElements(in)
		isAffordable := fitsBudget(in.size, cost, spent, v.replay.FullWork()) && !v.replay.FeedsLargeMixingOp(in.node)
		if takeAll || in.Unreached || isAffordable {
			small = append(small, k)
			spent += cost
		} else {
			large = append(large, k)
		}
	}
	slices.Sort(small)
	slices.Sort(large)
	return small, large
}

// fitsBudget reports whether an input of some size and cost can be checked element by element.
func fitsBudget(size int, cost, spent, directionCost float64) bool {
	isLargeGraph := directionCost >= smallBudget
	if isLargeGraph && cost >= largeGraphShare*directionCost {
		return false
	}
	if size <= tinySize {
		return spent+cost <= tinyBudget
	}
	return size <= smallSize && spent+cost <= smallBudget
}

func (v *verifier) totalSize(inputs []int) int {
	total := 0
	for _, k := range inputs {
		total += v.input(k).size
	}
	return total
}

// costOfAllElements returns about the nanoseconds of comparing every element of an input.
func (v *verifier) costOfAllElements(in *Input) float64 {
	return float64(in.size) * v.replay.Work(in.node)
}

// affordableElements returns how many elements of an input, up to limit, can be compared in some time.
func (v *verifier) affordableElements(in *Input, limit int, nanoseconds float64) int {
	perElement := max(v.replay.Work(in.node), 1)
	return int(min(float64(in.size), float64(limit), nanoseconds/perElement))
}

// extraNanoseconds is the time that optional work may take in a small graph: finding more than one
// wrong element, drawing a picture, or trying the elements of a tie.
const extraNanoseconds = 4e6

// extraBudget returns the same for a graph of any size, by adding the time of one direction.
func (v *verifier) extraBudget() float64 { return extraNanoseconds + v.replay.FullWork() }
