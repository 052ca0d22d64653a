package ops_extra

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Sum adds up x along the given axes, or along all if none is given. The result
// lacks those axes. A negative axis counts from the last.
//
// G.Sum gives wrong values along axis 2 of a tensor with four axes.
func Sum(x *G.Node, axes ...int) (*G.Node, error) {
	return reduce("Sum", x, axes, func(name string, r reduction) *op {
		sum, _ := r.sumAndSpread(name, "gradient of "+name, 1)
		return sum
	})
}

// Mean is [Sum] divided by the number of elements in each sum. G.Mean shares
// G.Sum's fault.
func Mean(x *G.Node, axes ...int) (*G.Node, error) {
	return reduce("Mean", x, axes, func(name string, r reduction) *op {
		mean, _ := r.sumAndSpread(name, "gradient of "+name, float64(r.reduced.TotalSize())/float64(r.full.TotalSize()))
		return mean
	})
}

// Max returns the largest element of x along the given axes, which are as in
// [Sum]. Tied elements share the gradient equally.
//
// G.Max gives each of them all of it, gives none on the LispMachine, and shares
// G.Sum's fault.
func Max(x *G.Node, axes ...int) (*G.Node, error) { return reduce("Max", x, axes, maxOp) }

// BroadcastTo repeats x to fill the given shape, by NumPy's rule: the axes are
// matched from the last, and each axis of x has the same length or 1.
//
// The gradient of Gorgonia's broadcasts is a G.Sum, and shares its fault.
func BroadcastTo(x *G.Node, shape tensor.Shape) (*G.Node, error) {
	name := fmt.Sprintf("BroadcastTo(%v)", []int(shape))
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	from := x.Shape()
	lead := len(shape) - len(from)
	if lead < 0 {
		return nil, invalid(name, "%s has shape %v; ask for at least as many axes", x.Name(), from)
	}
	var axes []int
	for axis, length := range shape {
		switch {
		case length < 1:
			return nil, invalid(name, "give every axis a length of at least 1")
		case axis < lead || from[axis-lead] == 1:
			axes = append(axes, axis)
		case from[axis-lead] != length:
			return nil, invalid(name, "%s has shape %v; give its axis %d a length of 1 or %d", x.Name(), from, axis-lead, length)
		}
	}
	r := newReduction(slices.Clone(shape), axes)
	r.reduced = from
	_, o := r.sumAndSpread("gradient of "+name, name, 1)
	o.goFormat = "ops_extra.BroadcastTo(%[1]s, " + goShape(shape) + ")"
	return apply(o, x)
}

// reduce checks the arguments of the exported function, and applies the op made for them.
func reduce(function string, x *G.Node, given []int, makeOp func(name string, r reduction) *op) (*G.Node, error) {
	if err := checkFloats(function, x); err != nil {
		return nil, err
	}
	var axes []int
	for _, axis := range given {
		axis, err := checkAxis(function, x, axis)
		if err != nil {
			return nil, err
		}
		if slices.Contains(axes, axis) {
			return nil, invalid(function, "the axes %v name axis %d twice; give it once", given, axis)
		}
		axes = append(axes, axis)
	}
	if len(given) == 0 {
		for axis := range x.Shape() {
			axes = append(axes, axis)
		}
	}
	slices.Sort(axes)
	o := makeOp(fmt.Sprintf("%s(axes=%v)", function, axes), newReduction(x.Shape(), axes))
	o.goFormat = "ops_extra." + function + "(%[1]s"
	for _, axis := range axes {
		o.goFormat += fmt.Sprint(", ", axis)
	}
	o.goFormat += ")"
	o.again = func(in G.Nodes) (*G.Node, error) { return reduce(function, in[0], axes, makeOp) }
	return apply(o, x)
}
