package replay

import (
	"cmp"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// maximum is the largest element of each of some groups.
type maximum struct {
	winner []int // for each result, the first largest element
	ties   []tie // the other largest elements, in the order of the results
}

type tie struct{ result, element int32 }

// grouping calls visit for each element of each result's group.
type grouping func(visit func(result, element int))

func (r *Replay) newMaximum(i int, info graph.Info) kernel {
	n := &r.program.Nodes[i]
	x, y, shape := r.numbers(n.Operands[0]), r.numbers(i), []int(r.base[n.Operands[0]].Shape())
	groups := alongAxes(shape, info.Axes)
	if info.Class == graph.MaxPool {
		groups = inWindows(shape, n.Form.Shape, info.Window)
	}
	k, restated := &maximum{winner: slices.Repeat([]int{-1}, y.Len())}, true
	groups(func(j, e int) {
		switch v := x.At(e); {
		case j >= len(k.winner) || v > y.At(j):
			restated = false
		case v != y.At(j):
		case k.winner[j] < 0:
			k.winner[j] = e
		default:
			k.ties = append(k.ties, tie{int32(j), int32(e)})
		}
	})
	if !restated || slices.Contains(k.winner, -1) {
		return nil
	}
	slices.SortStableFunc(k.ties, func(a, b tie) int { return cmp.Compare(a.result, b.result) })
	return k
}

func alongAxes(shape, axes []int) grouping {
	return func(visit func(result, element int)) {
		var descend func(axis, j, e int)
		descend = func(axis, j, e int) {
			if axis == len(shape) {
				visit(j, e)
				return
			}
			reduced := slices.Contains(axes, axis)
			for at := range shape[axis] {
				if reduced {
					descend(axis+1, j, e*shape[axis]+at)
				} else {
					descend(axis+1, j*shape[axis]+at, e*shape[axis]+at)
				}
			}
		}
		descend(0, 0, 0)
	}
}

func inWindows(in, out []int, w graph.Window) grouping {
	return func(visit func(result, element int)) {
		for line := range out[0] * out[1] * out[2] {
			plane, top := line/out[2], line%out[2]*w.Stride[0]-w.Pad[0]
			for at := range out[3] {
				left := at*w.Stride[1] - w.Pad[1]
				for row := max(top, 0); row < min(top+w.Size[0], in[2]); row++ {
					for col := max(left, 0); col < min(left+w.Size[1], in[3]); col++ {
						visit(line*out[3]+at, (plane*in[2]+row)*in[3]+col)
					}
				}
			}
		}
	}
}

func (k *maximum) apply(s *Step) {
	in, out := s.In[0], s.buffer(forResult, len(k.winner))
	for j, e := range k.winner {
		out[j] = in.At(e)
	}
	for t := 0; t < len(k.ties); {
		j := int(k.ties[t].result)
		ahead, behind := out[j], out[j]
		for ; t < len(k.ties) && int(k.ties[t].result) == j; t++ {
			d := in.At(int(k.ties[t].element))
			ahead, behind = max(ahead, d), min(behind, d)
		}
		s.kink(j, ahead, behind)
	}
	s.Out = Change{V: out}
}

func (k *maximum) tied() (results []int) {
	for _, t := range k.ties {
		results = append(results, int(t.result))
	}
	return slices.Compact(results)
}

func (k *maximum) depth(*Step) float64 { return 1 }
func (k *maximum) cost() float64       { return perStage + perElement*float64(len(k.winner)+len(k.ties)) }
