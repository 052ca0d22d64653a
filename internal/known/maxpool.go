package known

import (
	"cmp"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Gorgonia's MaxPool2D starts each window at the lowest finite number and the index -1. If no
// element is greater than that number, it is the result, and the gradient panics on the index.

func padsUnevenly(s Site) bool {
	pad := s.args().Pad
	return pad.North != pad.South || pad.West != pad.East
}

// poolsOnlyPadding reports whether the first or the last window along an axis lies outside the image.
func poolsOnlyPadding(s Site) bool {
	pool := s.args()
	for k, padBefore := range []int{pool.Pad.North, pool.Pad.West} {
		length := s.in(0).shape()[2+k]
		windows := s.shape()[2+k]
		lastStart := (windows-1)*pool.Stride[k] - padBefore
		if padBefore >= pool.Kernel[k] || lastStart >= length {
			return true
		}
	}
	return false
}

// dependsOnMask reports whether the node is computed from a leaf that now holds a mask. A leaf with
// no value does not count, or every pool would be listed.
func dependsOnMask(s Site) bool {
	return s.masked.of(s, func() bool {
		n := s.node()
		if n.Kind == graph.Apply {
			return s.anyOperand(dependsOnMask)
		}
		return values.IsFloat(n.Form.Dtype) && values.Validate(n.Value) == nil && holdsMask(n.Value)
	})
}

// holdsMask reports whether an element of v is an infinity or the largest finite number, of either
// sign, since a mask may be added or subtracted.
func holdsMask(v G.Value) bool {
	numbers := values.NumbersOf(v)
	return slices.ContainsFunc(numbers.Single, func(x float32) bool { return max(x, -x) >= math.MaxFloat32 }) ||
		slices.ContainsFunc(numbers.Double, func(x float64) bool { return max(x, -x) >= math.MaxFloat64 })
}

// rightMaxPool swaps the pads, so that Gorgonia swaps them back. The Amendment also marks the op,
// which a second Repair would otherwise swap again.
func rightMaxPool(s Site, in G.Nodes) (*G.Node, error) {
	pool := s.args()
	swapped := []int{pool.Pad.South, pool.Pad.North, pool.Pad.East, pool.Pad.West}
	pooled, err := G.MaxPool2D(apart(in[0]), pool.Kernel, swapped, pool.Stride)
	if err != nil {
		return nil, err
	}
	return maskedMaxPool(s).Apply(pooled.Op(), in[0])
}

// maskedMaxPool keeps the op, whose gradient op reads the indices that it records.
func maskedMaxPool(Site) amend.Amendment {
	return amend.Amendment{Forward: poolMaskedWindows, FixesValue: true}
}

// poolMaskedWindows runs a MaxPool2D. If a window had no element that the op can choose, it runs
// the op again with a stand-in for each such element, so that the op records an index for its gradient.
func poolMaskedWindows(op G.Op, in []G.Value) (G.Value, error) {
	y, err := op.Do(in...)
	if err != nil {
		return nil, err
	}
	maxima := values.NumbersOf(y)
	if !slices.Contains(maxima.Single, -math.MaxFloat32) && !slices.Contains(maxima.Double, -math.MaxFloat64) {
		return y, nil
	}
	lowest := lowestNumbers(y)
	unchosen := []float64{math.NaN(), math.Inf(-1), lowest[0]}
	standIns := lowest[1:]
	y, err = op.Do(substitute(in[0], unchosen, standIns))
	if err != nil {
		return nil, err
	}
	y = substitute(y, lowest[:1], []float64{math.Inf(-1)}) // what is left is a window of padding
	return substitute(y, standIns, unchosen), nil
}

// lowestNumbers returns the four lowest finite numbers of v's dtype, in ascending order.
func lowestNumbers(v G.Value) []float64 {
	x := -math.MaxFloat64
	next := func() float64 { return math.Nextafter(x, 0) }
	if v.Dtype() == G.Float32 {
		x = -math.MaxFloat32
		next = func() float64 { return float64(math.Nextafter32(float32(x), 0)) }
	}
	lowest := make([]float64, 4)
	for k := range lowest {
		lowest[k] = x
		x = next()
	}
	return lowest
}

// substitute returns a copy of v with to[k] in place of each from[k], which may be NaN.
func substitute(v G.Value, from, to []float64) G.Value {
	data := slices.Clone(values.Floats(v))
	for i, x := range data {
		if k := slices.IndexFunc(from, func(old float64) bool { return cmp.Compare(old, x) == 0 }); k >= 0 {
			data[i] = to[k]
		}
	}
	return values.FormOf(v).New(data)
}
