// Package faulttest holds what the tests that show faults of Gorgonia have in common.
package faulttest

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Input adds an input to g: a scalar of one number, and otherwise a vector.
func Input(g *G.ExprGraph, name string, data ...float64) *G.Node {
	if len(data) == 1 {
		return G.NodeFromAny(g, data[0], G.WithName(name))
	}
	return Shaped(g, name, data, len(data))
}

// Shaped adds a tensor input to g.
func Shaped(g *G.ExprGraph, name string, data []float64, dims ...int) *G.Node {
	return G.NodeFromAny(g, tensor.New(tensor.WithShape(dims...), tensor.WithBacking(data)), G.WithName(name))
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run runs a machine once, and closes it.
func Run(t *testing.T, m G.VM) {
	t.Helper()
	Must(t, m.RunAll())
	Must(t, m.Close())
}

// GradOf returns the gradient that n holds.
func GradOf(t *testing.T, n *G.Node) G.Value {
	t.Helper()
	v, err := n.Grad()
	Must(t, err)
	return v
}

// Still fails the test unless the fault is there.
func Still(t *testing.T, faulty bool, workaround string) {
	t.Helper()
	if !faulty {
		t.Errorf("the fault is gone; see whether %s is still needed", workaround)
	}
}

// StillGives fails the test unless got has the faulty value.
func StillGives(t *testing.T, got G.Value, faulty []float64, workaround string) {
	t.Helper()
	if data := values.Floats(got); !slices.Equal(data, faulty) {
		t.Errorf("got %v, not the faulty %v; see whether %s is still needed", data, faulty, workaround)
	}
}
