// Package live inspects a user's own graph for what a Program leaves out: what the last run left
// in it, how its gradients are wired to a solver, and what the user's machine would do with it.
// It only reads that graph.
package live

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// valid returns v, or nil if it cannot be read.
func valid(v G.Value) G.Value {
	if values.Validate(v) != nil {
		return nil
	}
	return v
}

// LabelOf names a node of a user's graph in a sentence.
func LabelOf(n *G.Node) string {
	if name := adapter.GivenName(n); name != "" {
		return name
	}
	node, err := graph.NodeOf(n)
	if err != nil {
		return n.Name()
	}
	node.Operands = make([]int, len(adapter.Operands(n)))
	return node.Mention()
}

// GradientOf returns the gradient that a solver gets from n, or nil.
func GradientOf(n G.ValueGrad) G.Value {
	grad, err := n.Grad()
	if err != nil {
		return nil
	}
	return valid(grad)
}

// NodeGradientOf returns the value of n's gradient node, or nil. It is the last run's alone,
// whereas the gradient that BindDualValues keeps adds up the runs.
func NodeGradientOf(n *G.Node) G.Value {
	if n.Deriv() == nil {
		return nil
	}
	return valid(n.Deriv().Value())
}

// RanOnLisp reports whether a LispMachine has run cost, which has no gradient nodes.
func RanOnLisp(cost *G.Node) bool { return adapter.HoldsGradient(cost) && cost.Deriv() == nil }

// Learnables returns the float variables of cost that have a gradient node, or else those that
// hold a gradient value, or else all.
func Learnables(cost *G.Node) G.Nodes {
	variables := graph.FloatVariables(cost)
	if found := filter(variables, hasGradientNode); len(found) > 0 {
		return found
	}
	if found := filter(variables, adapter.HoldsGradient); len(found) > 0 {
		return found
	}
	return variables
}

// Trained returns the inputs that G.Grad gave a gradient of cost.
func Trained(cost *G.Node) (trained G.Nodes) {
	variables := graph.FloatVariables(cost)
	for k, grad := range graph.GradientNodes(cost, variables) {
		if grad != nil {
			trained = append(trained, variables[k])
		}
	}
	return trained
}

func hasGradientNode(n *G.Node) bool { return n.Deriv() != nil }

func filter(nodes G.Nodes, keep func(*G.Node) bool) (kept G.Nodes) {
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	return kept
}

// backpropNodes finds the gradient nodes of g. made holds those and the nodes that read them, and
// withOperands also holds all that they read.
func backpropNodes(g *G.ExprGraph) (made, withOperands graph.NodeSet) {
	made = graph.NodeSet{}
	var roots G.Nodes
	for _, n := range g.AllNodes() {
		if gradient := n.Deriv(); gradient != nil {
			made[gradient] = !adapter.IsLeaf(gradient) // the forward pass may use a constant upstream too
			roots = append(roots, gradient)
		}
	}
	for _, n := range g.AllNodes() {
		if made.HasOperandOf(n) {
			made[n] = true
			roots = append(roots, n)
		}
	}
	return made, graph.Reach(roots...)
}
