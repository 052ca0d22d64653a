package replay

import (
	"fmt"
	"math"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// gather is an op that only copies elements, as a transposition, a slice, a broadcast, a
// concatenation and Im2Col do. Running it once on the elements' own numbers shows where each goes.
type gather struct {
	from   []int32 // for each result: its element, among the sources end to end; -1 for padding
	starts []int   // of each source among those elements, and the end
}

// newGather returns the kernel of an op whose first operands, the sources, are copied from.
func (r *Replay) newGather(i, sources int) kernel {
	n, k := &r.program.Nodes[i], &gather{starts: []int{0}}
	key := fmt.Sprintf("%#v %v", graph.Unamended(n.Op), n.Form.Shape)
	for j, operand := range n.Operands {
		switch v := r.base[operand]; {
		case j < sources:
			k.starts, key = append(k.starts, k.starts[j]+values.Size(v.Shape())), fmt.Sprint(key, v.Shape())
		case r.varies[operand]:
			return nil
		default:
			key = fmt.Sprint(key, values.Floats(v))
		}
	}
	from, _ := r.indices.LoadOrStore(key, sync.OnceValue(func() []int32 { return r.traceElements(n, k.starts) }))
	if k.from = from.(func() []int32)(); len(k.from) != n.Form.Size() {
		return nil
	}
	x, y := make([]values.Numbers, sources), r.numbers(i)
	for j := range x {
		x[j] = r.numbers(n.Operands[j])
	}
	source := 0
	for j, e := range k.from {
		var want float64
		if e >= 0 {
			if int(e) < k.starts[source] || int(e) >= k.starts[source+1] {
				source = k.source(e)
			}
			want = x[source].At(int(e) - k.starts[source])
		}
		if got := y.At(j); got != want && !math.IsNaN(got) {
			return nil
		}
	}
	return k
}

// traceElements returns the map of n's op, or nil if it does more than copy.
func (r *Replay) traceElements(n *graph.Node, starts []int) []int32 {
	operands, count := make([]G.Value, len(n.Operands)), starts[len(starts)-1]
	for j, operand := range n.Operands {
		if operands[j] = r.base[operand]; j+1 < len(starts) {
			if form := values.FormOf(operands[j]); count < 1<<24 { // float32 holds those exactly
				operands[j] = form.As(tensor.Float32).Wrap(counting[float32](starts[j], starts[j+1]))
			} else {
				operands[j] = form.As(tensor.Float64).Wrap(counting[float64](starts[j], starts[j+1]))
			}
		}
	}
	v, err := n.Func()(operands)
	if err != nil || count > math.MaxInt32 {
		return nil
	}
	numbered := values.NumbersOf(v)
	from := make([]int32, numbered.Len())
	for j := range from {
		e := numbered.At(j)
		if from[j] = int32(e) - 1; float64(from[j]+1) != e || e < 0 || e > float64(count) {
			return nil
		}
	}
	return from
}

// counting returns the numbers after lo, up to hi.
func counting[T float32 | float64](lo, hi int) []T {
	numbers := make([]T, hi-lo)
	for e := range numbers {
		numbers[e] = T(lo + e + 1)
	}
	return numbers
}

func (k *gather) source(e int32) (source int) {
	for k.starts[source+1] <= int(e) {
		source++
	}
	return source
}

func (k *gather) apply(s *Step) {
	in, out := s.In[0], s.buffer(forResult, len(k.from))
	if sources := len(k.starts) - 1; sources > 1 {
		in = Change{V: s.buffer(forScratch, k.starts[sources])}
		clear(in.V)
		for j, c := range s.In[:sources] {
			copy(in.V[k.starts[j]+c.Lo:], c.V)
		}
	}
	for j, e := range k.from {
		out[j] = in.At(int(e))
	}
	s.Out = Change{V: out}
}

func (k *gather) depth(*Step) float64 {
	return max(1, float64(len(k.from))/float64(k.starts[len(k.starts)-1]))
}

func (k *gather) cost() float64 { return perStage + perElement*float64(len(k.from)) }
