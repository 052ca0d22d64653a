package replay

import (
	"fmt"
	"math"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// float32Integers is where float32 stops holding every integer.
const float32Integers = 1 << 24

// gather is an op that only copies elements, as a transposition, a slice, a broadcast, a
// concatenation and Im2Col do. The operands that it copies from are its sources. Their elements are
// numbered from 0, end to end.
type gather struct {
	from   []int32 // for each result, the number of its element; −1 for padding
	starts []int   // the number of each source's first element, and lastly the count of all
}

// newGather returns the kernel of an op whose first operands are its sources, or nil.
func (r *Replay) newGather(node, sourceCount int) kernel {
	n := &r.program.Nodes[node]
	k := &gather{starts: []int{0}}
	key := fmt.Sprint(opKey(n), " ", n.Form.Shape) // all that the map depends on
	var sources []values.Numbers
	for operand, source := range n.Operands {
		v := r.base[source]
		switch {
		case operand < sourceCount:
			sources = append(sources, r.numbers(source))
			k.starts = append(k.starts, k.elementCount()+values.Size(v.Shape()))
			key = fmt.Sprint(key, v.Shape())
		case r.varies[source]: // the map itself would move
			return nil
		default:
			key = fmt.Sprint(key, values.Floats(v))
		}
	}

	trace := sync.OnceValue(func() []int32 { return r.traceElements(node, k) })
	shared, _ := r.gatherMaps.LoadOrStore(key, trace)
	k.from = shared.(func() []int32)()
	if len(k.from) != n.Form.Size() || !k.matches(sources, r.numbers(node)) {
		return nil
	}
	return k
}

func (k *gather) sourceCount() int  { return len(k.starts) - 1 }
func (k *gather) elementCount() int { return k.starts[k.sourceCount()] }

// traceElements runs a node's op on labels, to see where each element goes. A label is the element's number
// plus 1, since padding is 0. It returns the map for k.from, or nil if the op does more than copy.
func (r *Replay) traceElements(node int, k *gather) []int32 {
	n := &r.program.Nodes[node]
	count := k.elementCount()
	operands := make([]G.Value, len(n.Operands))
	for operand, source := range n.Operands {
		operands[operand] = r.base[source]
	}
	for source := range k.sourceCount() {
		form := values.FormOf(operands[source])
		start := k.starts[source]
		end := k.starts[source+1]
		if count < float32Integers { // half the memory
			operands[source] = form.As(tensor.Float32).Wrap(labels[float32](start, end))
		} else {
			operands[source] = form.As(tensor.Float64).Wrap(labels[float64](start, end))
		}
	}
	v, err := n.Func()(operands)
	if err != nil || count > math.MaxInt32 {
		return nil
	}

	result := values.NumbersOf(v)
	from := make([]int32, result.Len())
	for position := range from {
		label := result.At(position)
		isWhole := float64(int32(label)) == label
		if !isWhole || label < 0 || label > float64(count) {
			return nil
		}
		from[position] = int32(label) - 1
	}
	return from
}

// labels returns the labels of the elements from start to end.
func labels[T float32 | float64](start, end int) []T {
	out := make([]T, end-start)
	for offset := range out {
		out[offset] = T(start + offset + 1)
	}
	return out
}

// matches reports whether the map turns the op's real sources into its real result.
func (k *gather) matches(sources []values.Numbers, result values.Numbers) bool {
	source := 0 // of the element before, which most elements share
	for position, number := range k.from {
		element := int(number)
		var want float64
		if element >= 0 {
			if element < k.starts[source] || element >= k.starts[source+1] {
				source = k.sourceOf(element)
			}
			want = sources[source].At(element - k.starts[source])
		}
		got := result.At(position)
		if got != want && !math.IsNaN(got) {
			return false
		}
	}
	return true
}

func (k *gather) sourceOf(element int) (source int) {
	for k.starts[source+1] <= element {
		source++
	}
	return source
}

func (k *gather) apply(s *Step) {
	in := k.joinSources(s)
	out := s.resultBuffer(len(k.from))
	for position, element := range k.from {
		out[position] = in.At(int(element))
	}
	s.Out = Change{Values: out}
}

// joinSources returns the changes in the sources, end to end.
func (k *gather) joinSources(s *Step) Change {
	if k.sourceCount() <= 1 {
		return s.In[0]
	}
	joined := s.scratch(k.elementCount())
	clear(joined)
	for source, c := range s.In[:k.sourceCount()] {
		copy(joined[k.starts[source]+c.Start:], c.Values)
	}
	return Change{Values: joined}
}

// depth is the mean number of copies of an element.
func (k *gather) depth(*Step) float64 {
	return max(1, float64(len(k.from))/float64(k.elementCount()))
}

func (k *gather) cost() float64 { return costPerStage + costPerElement*float64(len(k.from)) }
