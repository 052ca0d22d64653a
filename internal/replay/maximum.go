package replay

import (
	"cmp"
	"slices"
)

// noWinner marks a result that no element of its group equals.
const noWinner = -1

// maximum is the largest element of each of some groups.
type maximum struct {
	winners []int // for each result, the first largest element
	ties    []tie // the other largest elements, in the order of the results
}

// tie is an element that equals a result's winner.
type tie struct{ result, element int32 }

// grouping calls visit for each element of each result's group.
type grouping func(visit func(result, element int))

// newMaximum returns the kernel of a node, or nil if its results are not the maxima of the groups.
func (r *Replay) newMaximum(node int, groups grouping) kernel {
	x := r.numbers(r.operandsOf(node)[0])
	y := r.numbers(node)
	k := &maximum{winners: slices.Repeat([]int{noWinner}, y.Len())}
	matches := true
	groups(func(result, element int) {
		value := x.At(element)
		switch {
		case result >= len(k.winners) || value > y.At(result):
			matches = false
		case value != y.At(result): // it lost
		case k.winners[result] == noWinner:
			k.winners[result] = element
		default:
			k.ties = append(k.ties, tie{result: int32(result), element: int32(element)})
		}
	})
	if !matches || slices.Contains(k.winners, noWinner) {
		return nil
	}
	slices.SortStableFunc(k.ties, func(a, b tie) int { return cmp.Compare(a.result, b.result) })
	return k
}

// alongAxes groups the elements of a tensor that differ only along some axes.
func alongAxes(shape, axes []int) grouping {
	return func(visit func(result, element int)) {
		// result and element are row-major positions over the axes before axis.
		var descend func(axis, result, element int)
		descend = func(axis, result, element int) {
			if axis == len(shape) {
				visit(result, element)
				return
			}
			length := shape[axis]
			isReduced := slices.Contains(axes, axis)
			for index := range length {
				if isReduced {
					descend(axis+1, result, element*length+index)
				} else {
					descend(axis+1, result*length+index, element*length+index)
				}
			}
		}
		descend(0, 0, 0)
	}
}

// poolWindow is the window of a pooling. Each pair holds the vertical and then the horizontal number.
type poolWindow struct{ size, stride, pad [2]int }

// span returns the rows (axis 0) or the columns (axis 1) that the index-th window covers, in an image of some length.
func (w poolWindow) span(axis, index, length int) (start, end int) {
	start = index*w.stride[axis] - w.pad[axis]
	return max(start, 0), min(start+w.size[axis], length)
}

// inWindows groups the elements under each window. Both shapes are (batch, channel, height, width).
func inWindows(inShape, outShape []int, w poolWindow) grouping {
	return func(visit func(result, element int)) {
		height, width := inShape[2], inShape[3]
		outHeight, outWidth := outShape[2], outShape[3]
		result := 0
		for image := range outShape[0] * outShape[1] {
			for outRow := range outHeight {
				top, bottom := w.span(0, outRow, height)
				for outCol := range outWidth {
					left, right := w.span(1, outCol, width)
					for row := top; row < bottom; row++ {
						for col := left; col < right; col++ {
							visit(result, (image*height+row)*width+col)
						}
					}
					result++
				}
			}
		}
	}
}

// apply passes on each winner's change. Among tied elements, the one that rises most wins a step ahead,
// and the one that rises least wins a step back.
func (k *maximum) apply(s *Step) {
	in := s.In[0]
	out := s.resultBuffer(len(k.winners))
	for result, element := range k.winners {
		out[result] = in.At(element)
	}
	s.Out = Change{Values: out}

	ties := k.ties
	for len(ties) > 0 {
		result := ties[0].result
		ahead := out[result]
		behind := out[result]
		for len(ties) > 0 && ties[0].result == result {
			change := in.At(int(ties[0].element))
			ahead = max(ahead, change)
			behind = min(behind, change)
			ties = ties[1:]
		}
		s.addKink(int(result), ahead, behind)
	}
}

func (k *maximum) tiedResults() (results []int) {
	for _, t := range k.ties {
		results = append(results, int(t.result))
	}
	return slices.Compact(results)
}

func (k *maximum) depth(*Step) float64 { return 1 }

func (k *maximum) cost() float64 {
	return costPerStage + costPerElement*float64(len(k.winners)+len(k.ties))
}
