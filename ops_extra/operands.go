package ops_extra

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// invalid returns the error for a call that cannot build the named op.
func invalid(name, format string, args ...any) error {
	return fmt.Errorf("ops_extra: %s: %w", name, fmt.Errorf(format, args...))
}

// checkNode makes sure that n has a dtype, a known shape and some elements.
func checkNode(name string, n *G.Node) error {
	switch {
	case n == nil:
		return invalid(name, "an operand is nil; check the error of the call that made it")
	case n.Type() == nil:
		return invalid(name, "%s is a statement, which has no value; pass the node that it reads", n.Name())
	case slices.ContainsFunc(n.Shape(), func(length int) bool { return length < 1 }):
		return invalid(name, "%s has shape %v; give every axis a length of at least 1", n.Name(), n.Shape())
	}
	if t, ok := n.Type().(G.TensorType); ok && n.IsVar() && t.Dims > 0 && len(n.Shape()) == 0 {
		return invalid(name, "%s has no shape; make it with G.WithShape", n.Name())
	}
	return nil
}

func isFloat(dt tensor.Dtype) bool { return dt == tensor.Float64 || dt == tensor.Float32 }

func isInteger(dt tensor.Dtype) bool {
	return dt == tensor.Int || dt == tensor.Int32 || dt == tensor.Int64 || dt == tensor.Uint8
}

// checkFloats makes sure that the nodes are all float32 or all float64.
func checkFloats(name string, nodes ...*G.Node) error {
	for _, n := range nodes {
		if err := checkNode(name, n); err != nil {
			return err
		}
		if !isFloat(n.Dtype()) {
			return invalid(name, "%s has dtype %v; use float32 or float64", n.Name(), n.Dtype())
		}
		if first := nodes[0]; n.Dtype() != first.Dtype() {
			return invalid(name, "%s is %v but %s is %v; give them one dtype", first.Name(), first.Dtype(), n.Name(), n.Dtype())
		}
	}
	return nil
}

func checkIntegers(name string, n *G.Node) error {
	if err := checkNode(name, n); err != nil {
		return err
	}
	if !isInteger(n.Dtype()) {
		return invalid(name, "%s has dtype %v; use int, int32, int64 or uint8", n.Name(), n.Dtype())
	}
	return nil
}

// checkSameShape is stricter than Shape.Eq, which takes (n), (n, 1) and (1, n) for one shape.
func checkSameShape(name string, a, b *G.Node) error {
	if !slices.Equal(a.Shape(), b.Shape()) {
		return invalid(name, "%s has shape %v but %s has shape %v; give them one shape", a.Name(), a.Shape(), b.Name(), b.Shape())
	}
	return nil
}

// checkAxis makes sure that x is a float with the axis, and returns the axis
// counted from the first.
func checkAxis(name string, x *G.Node, axis int) (int, error) {
	if err := checkFloats(name, x); err != nil {
		return 0, err
	}
	rank := len(x.Shape())
	if rank == 0 {
		return 0, invalid(name, "%s is a scalar, which has no axis; reshape it to (1)", x.Name())
	}
	if axis < -rank || axis >= rank {
		return 0, invalid(name, "shape %v has no axis %d; choose one from %d to %d", x.Shape(), axis, -rank, rank-1)
	}
	return (axis + rank) % rank, nil
}

// checkIndices makes sure, as the graph runs, that every index is in [0, n).
func checkIndices(what string, indices []float64, n int) error {
	for i, index := range indices {
		if !(index >= 0 && index < float64(n)) {
			return fmt.Errorf("%s %.0f at position %d is out of range; it must be from 0 to %d", what, index, i, n-1)
		}
	}
	return nil
}

func shapes(s ...tensor.Shape) []tensor.Shape { return s }
