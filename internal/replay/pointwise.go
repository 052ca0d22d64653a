package replay

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// pointwise is an op each of whose results depends only on the element at the same position in each operand,
// so that its slopes can be found once for all directions:
//
//	out[i] = Σ slopes[operand][i] · in[operand][i]
//
// An operand of one element is paired with all results.
type pointwise struct {
	size      int  // of the result
	isProduct bool // the result is the product of two operands

	// These are indexed by operand.
	isBroadcast []bool           // it varies, and is one element for many results
	slopes      []values.Numbers // one for each result, or one for all, or none for a slope of 0
	slopeBounds [][]float64      // on the errors of slopes; nil unless they come from differences

	// termSize returns the size of the terms from which the op's backward forms a slope. It is nil
	// if that is the slope's own.
	termSize func(operand, position int) float64

	irregular        []int // the results that are not smooth, in order
	sides            sidesFunc
	irregularAreTies bool // they are ties between two operands

	op *custom // nil for an exact kernel
}

// sidesFunc describes a result that is not smooth, given the change in each of its operands. It returns
// the two slopes of a diff.Kink, and otherwise the heights of a jump.
type sidesFunc func(position int, in []float64) (ahead, behind float64, kind diff.Kind)

// newPointwise returns a node's kernel, with no slopes yet.
func (r *Replay) newPointwise(node int) *pointwise {
	operands := r.operandsOf(node)
	k := &pointwise{
		size:        r.sizeOf(node),
		isBroadcast: make([]bool, len(operands)),
		slopes:      make([]values.Numbers, len(operands)),
	}
	for operand, source := range operands {
		k.isBroadcast[operand] = r.varies[source] && r.sizeOf(source) < k.size
	}
	if len(operands) == 2 && operands[0] == operands[1] { // in x − x the two gradients cancel
		k.termSize = func(operand, position int) float64 {
			slopes := k.slopes[operand]
			return math.Abs(slopes.At(min(position, slopes.Len()-1)))
		}
	}
	return k
}

func (k *pointwise) apply(s *Step) {
	start, end := k.window(s)
	if k.hasSlope(s) {
		s.Out = Change{Start: start, Values: s.resultBuffer(end - start)}
		k.multiply(s)
		if k.slopeBounds != nil {
			s.ErrorBounds = resize(&s.buffers.bounds, end-start)
			k.sumAbsolute(s, s.ErrorBounds, func(operand, position int) float64 { return k.slopeBounds[operand][position] })
		}
	}
	if len(k.irregular) > 0 {
		k.recordIrregular(s, start, end)
	}
}

// window returns the smallest range of results that covers the changes in all operands.
func (k *pointwise) window(s *Step) (start, end int) {
	start = k.size
	for operand, c := range s.In {
		if !c.moves() {
			continue
		}
		if k.isBroadcast[operand] {
			return 0, k.size
		}
		start = min(start, c.Start)
		end = max(end, c.End())
	}
	return start, end
}

// contributes reports whether an operand moves and has slopes.
func (k *pointwise) contributes(s *Step, operand int) bool {
	return s.In[operand].moves() && k.slopes[operand].Len() > 0
}

// hasSlope reports whether any operand contributes. None does in a comparison, which can only jump.
func (k *pointwise) hasSlope(s *Step) bool {
	for operand := range s.In {
		if k.contributes(s, operand) {
			return true
		}
	}
	return false
}

// changeAt returns the change in an operand that bears on one result.
func (k *pointwise) changeAt(s *Step, operand, position int) float64 {
	if k.isBroadcast[operand] {
		position = 0
	}
	return s.In[operand].At(position)
}

// multiply sets Out to the sum of each operand's change times its slopes.
func (k *pointwise) multiply(s *Step) {
	out := s.Out.Values
	clear(out)
	for operand, c := range s.In {
		if !k.contributes(s, operand) {
			continue
		}
		slopes := k.slopes[operand]
		if k.isBroadcast[operand] {
			for position := range out {
				out[position] += slopes.At(position) * c.Values[0]
			}
			continue
		}
		target := out[c.Start-s.Out.Start:]
		switch {
		case slopes.Len() == 1:
			addScaled(target, slopes.At(0), c.Values)
		case slopes.Single != nil:
			addProducts(target, slopes.Single[c.Start:], c.Values)
		default:
			addProducts(target, slopes.Double[c.Start:], c.Values)
		}
	}
}

// addScaled adds slope·changes[i] to target[i].
func addScaled(target []float64, slope float64, changes []float64) {
	target = target[:len(changes)] // so that the loop needs no bounds checks
	for i, change := range changes {
		target[i] += slope * change
	}
}

// addProducts adds slopes[i]·changes[i] to target[i].
func addProducts[T float32 | float64](target []float64, slopes []T, changes []float64) {
	target = target[:len(changes)] // so that the loop needs no bounds checks
	slopes = slopes[:len(changes)]
	for i, change := range changes {
		target[i] += float64(slopes[i]) * change
	}
}

// recordIrregular records the kinks and the jumps that the step meets among the results from start to end.
func (k *pointwise) recordIrregular(s *Step, start, end int) {
	first, _ := slices.BinarySearch(k.irregular, start)
	var in []float64
	for _, position := range k.irregular[first:] {
		if position >= end {
			break
		}
		in = in[:0]
		for operand := range s.In {
			in = append(in, k.changeAt(s, operand, position))
		}
		if vec.Largest(in) == 0 {
			continue
		}
		ahead, behind, kind := k.sides(position, in)
		switch {
		case kind == diff.Kink:
			s.addKink(position, ahead, behind)
		case ahead != 0 || behind != 0:
			s.addJump(position, ahead, behind, kind)
		}
	}
}

// sumAbsolute sets each element of out, which has the window of s.Out, to Σ factor·|change| over the operands.
func (k *pointwise) sumAbsolute(s *Step, out []float64, factor func(operand, position int) float64) {
	clear(out)
	for operand := range s.In {
		if !k.contributes(s, operand) {
			continue
		}
		for offset := range out {
			position := s.Out.Start + offset
			change := k.changeAt(s, operand, position)
			if change != 0 { // the factor may be infinite
				out[offset] += factor(operand, position) * math.Abs(change)
			}
		}
	}
}

func (k *pointwise) terms(s *Step) []float64 {
	if k.termSize == nil {
		return nil
	}
	terms := s.scratch(len(s.Out.Values))
	k.sumAbsolute(s, terms, k.termSize)
	return terms
}

// depth is 1, unless a broadcast operand moves. Its gradient is a sum over all results.
func (k *pointwise) depth(s *Step) float64 {
	for operand, c := range s.In {
		if c.moves() && k.isBroadcast[operand] {
			return float64(k.size)
		}
	}
	return 1
}

func (k *pointwise) cost() float64 { return costPerStage + costPerElement*float64(k.size) }

func (k *pointwise) tiedResults() []int {
	if k.irregularAreTies {
		return k.irregular
	}
	return nil
}

// markInfiniteSlopes replaces each slope that is not finite by 0, and marks its result as having no derivative.
// A result y that is not finite itself, as under a mask, is only held still.
func (k *pointwise) markInfiniteSlopes(y values.Numbers) {
	steepOperands := map[int][]int{} // by result
	for operand, slopes := range k.slopes {
		if slopes.Finite() {
			continue
		}
		finite := make([]float64, k.size)
		for position := range finite {
			slope := slopes.At(position)
			switch {
			case vec.Finite(slope):
				finite[position] = slope
			case vec.Finite(y.At(position)):
				steepOperands[position] = append(steepOperands[position], operand)
				k.irregular = append(k.irregular, position)
			}
		}
		k.slopes[operand] = values.Numbers{Double: finite}
	}
	if len(steepOperands) == 0 {
		return
	}

	slices.Sort(k.irregular)
	k.irregular = slices.Compact(k.irregular)
	k.sides = func(position int, in []float64) (ahead, behind float64, kind diff.Kind) {
		for _, operand := range steepOperands[position] {
			if in[operand] != 0 {
				return unknownHeight, 0, diff.Jump
			}
		}
		return 0, 0, diff.Jump
	}
}
