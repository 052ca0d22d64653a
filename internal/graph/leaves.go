package graph

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// floatVariables returns the float leaves that some roots read and that a user can bind a
// value to, in the order in which they were made.
func floatVariables(roots ...*G.Node) G.Nodes {
	all, _ := ancestors(roots) // a check reports a broken graph
	variables := slices.DeleteFunc(all, func(n *G.Node) bool {
		isFloat := false
		_ = failure.Catch(func() error { isFloat = n.Op() == nil && values.IsFloat(n.Dtype()); return nil })
		return !isFloat
	})
	slices.SortFunc(variables, func(a, b *G.Node) int { return int(a.ID() - b.ID()) })
	return variables
}

// Learnables returns the float variables of cost that have a gradient node, or else those
// that hold a gradient value, or else all.
func Learnables(cost *G.Node) G.Nodes {
	variables := floatVariables(cost)
	for _, hasGradient := range []func(*G.Node) bool{func(n *G.Node) bool { return n.Deriv() != nil }, hasDual} {
		if slices.ContainsFunc(variables, hasGradient) {
			return slices.DeleteFunc(variables, func(n *G.Node) bool { return !hasGradient(n) })
		}
	}
	return variables
}

// OwnVariables names the float variables that a model made for itself on the way from its
// inputs to its outputs. The upstream gradients of a gradient model are not among them.
func OwnVariables(inputs, outputs G.Nodes) (names []string) {
	for _, n := range floatVariables(outputs...) {
		if !slices.Contains(inputs, n) && !strings.HasPrefix(givenName(n), "upstream#") {
			node := Node{Name: givenName(n), id: n.ID()}
			names = append(names, node.Label()+" "+values.ShapeString(n.Shape()))
		}
	}
	return names
}
