package replay

import (
	"maps"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// maximum is the largest element of each of some groups. It stays with the
// winner, so that no step crosses a kink that the point itself is not on.
type maximum struct {
	x      []float64
	winner []int         // for each result, the first largest element; -1 until one is offered
	ties   map[int][]int // the other largest elements, where there are any
}

func (r *Replay) newMaximum(i int, info graph.Info) kernel {
	n := &r.program.Nodes[i]
	y, shape := r.at(i), []int(r.base[n.Operands[0]].Shape())
	k := &maximum{r.at(n.Operands[0]), slices.Repeat([]int{-1}, len(y)), map[int][]int{}}
	if info.Class == graph.MaxPool {
		k.offerWindows(shape, n.Form.Shape, info.Window)
	} else {
		k.offerAxes(shape, info.Axes)
	}
	for j, e := range k.winner {
		if e < 0 || k.x[e] != y[j] {
			return nil
		}
	}
	return k
}

// offer adds element e to the group of result j.
func (k *maximum) offer(j, e int) {
	switch w := k.winner[j]; {
	case w < 0:
		k.winner[j] = e
	case k.x[e] > k.x[w]:
		k.winner[j] = e
		delete(k.ties, j)
	case k.x[e] == k.x[w]:
		k.ties[j] = append(k.ties[j], e)
	}
}

func (k *maximum) offerAxes(shape, axes []int) {
	for e := range k.x {
		j := 0
		for axis, at := range values.Index(shape, e) {
			if !slices.Contains(axes, axis) {
				j = j*shape[axis] + at
			}
		}
		if j < len(k.winner) {
			k.offer(j, e)
		}
	}
}

func (k *maximum) offerWindows(in, out []int, w graph.Window) {
	for j := range k.winner {
		plane := j / (out[2] * out[3])
		top, left := j/out[3]%out[2]*w.Stride[0]-w.Pad[0], j%out[3]*w.Stride[1]-w.Pad[1]
		for row := max(top, 0); row < min(top+w.Size[0], in[2]); row++ {
			for col := max(left, 0); col < min(left+w.Size[1], in[3]); col++ {
				k.offer(j, (plane*in[2]+row)*in[3]+col)
			}
		}
	}
}

func (k *maximum) change(s *step) delta {
	in, out := s.in[0], s.buffer(0, len(k.winner))
	for j, e := range k.winner {
		out[j] = in.at(e)
	}
	if s.frozen {
		return delta{0, out}
	}
	for j, others := range k.ties {
		for _, e := range others {
			if d := in.at(e); d != out[j] {
				s.touch(j)
				out[j] = max(out[j], d)
			}
		}
	}
	return delta{0, out}
}

func (k *maximum) onKink() []int { return slices.Sorted(maps.Keys(k.ties)) }
