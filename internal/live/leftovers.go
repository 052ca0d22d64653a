package live

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// A machine binds each op's result to its node. This file compares those leftovers of the last run
// with what the graph's present values give.

// IsZero reports whether a gradient is missing or all zeros.
func IsZero(grad G.Value) bool { return grad == nil || values.IsZero(grad) }

// Overwritten returns the nodes whose leftover a later op may have written over.
func Overwritten(g *G.ExprGraph) graph.NodeSet {
	overwritten := graph.NodeSet{}
	writtenLater := map[uintptr]bool{}
	for _, n := range slices.Backward(g.AllNodes()) {
		if adapter.IsLeaf(n) || valid(n.Value()) == nil {
			continue
		}
		address := n.Value().Uintptr()
		overwritten[n] = writtenLater[address]
		if !mayShare(n) || !adapter.IsGorgonias(n.Op()) {
			writtenLater[address] = true
		}
	}
	return overwritten
}

// Leftovers compares what the last run left in a graph with what the present values give.
type Leftovers struct {
	program     *graph.Program
	present     []G.Value // of the program's nodes
	overwritten graph.NodeSet
}

// ReadLeftovers evaluates p, which is from [ReadLastRun].
func ReadLeftovers(ctx context.Context, p *graph.Program) (*Leftovers, error) {
	present, err := p.Evaluate(ctx)
	if err != nil {
		return nil, err
	}
	return &Leftovers{program: p, present: present, overwritten: Overwritten(p.Source.Graph)}, nil
}

// ForwardDiffers reports whether the last forward pass saw other values than the present ones, or
// left no cost to tell by.
func (l *Leftovers) ForwardDiffers() bool {
	cost := l.program.Outputs[0]
	if !values.Same(l.program.Source.Nodes[cost].Value(), l.present[cost]) {
		return true
	}
	// Near a minimum, a small change of the weights changes the gradient and may leave the cost as it
	// is. A large difference that leaves the cost alone is not that: some DoDiff wrote over a value.
	for i, n := range l.program.Source.Nodes {
		if l.isIntact(n) && differsSlightly(n.Value(), l.present[i]) {
			return true
		}
	}
	return false
}

func differsSlightly(left, present G.Value) bool {
	const slight = 0.01
	if values.Size(left.Shape()) != values.Size(present.Shape()) || values.Identical(left, present) {
		return false
	}
	return floats.Distance(values.Floats(left), values.Floats(present), 2) <= slight*values.Norm(present)
}

// BackwardDiffers reports whether the gradient nodes of a TapeMachine hold other results than the
// present values give. It passes over the memory of given, which the user may have edited.
func (l *Leftovers) BackwardDiffers(ctx context.Context, given []G.Value) bool {
	present := l.presentOnTape(ctx)
	return slices.ContainsFunc(l.apartFrom(given), func(n *G.Node) bool {
		want := present[n.ID()]
		return want != nil && !l.program.Source.At.Has(n) && l.isIntact(n) && !values.Close(n.Value(), want)
	})
}

// MayExplainZeros reports whether a TapeMachine's last run can have computed gradients that are all
// zeros, though the present values give others. Such zeros start somewhere, as at a hinge that is
// satisfied, and leave a result that is all zeros and that the present values do not give.
func (l *Leftovers) MayExplainZeros(ctx context.Context, given []G.Value) bool {
	present := l.presentOnTape(ctx)
	return present == nil || slices.ContainsFunc(l.apartFrom(given), func(n *G.Node) bool {
		want := present[n.ID()]
		return want != nil && !l.overwritten[n] && values.IsZero(n.Value()) && !values.IsZero(want)
	})
}

// presentOnTape returns what the present values give for the graph's nodes and gradient nodes, by
// their ids. It is nil if those cannot be evaluated.
func (l *Leftovers) presentOnTape(ctx context.Context) map[int64]G.Value {
	tape := l.program.Held
	if tape == nil {
		return nil
	}
	present, err := tape.Evaluate(ctx, l.present)
	if err != nil {
		return nil
	}
	byID := map[int64]G.Value{}
	for j, v := range present {
		byID[tape.Nodes[j].ID] = v
	}
	return byID
}

// apartFrom returns the nodes that hold an op's result in other memory than some gradients.
func (l *Leftovers) apartFrom(grads []G.Value) G.Nodes {
	isGradient := map[uintptr]bool{}
	for _, grad := range grads {
		if grad != nil {
			isGradient[grad.Uintptr()] = true
		}
	}
	return filter(l.program.Source.Graph.AllNodes(), func(n *G.Node) bool {
		return !adapter.IsLeaf(n) && valid(n.Value()) != nil && !isGradient[n.Value().Uintptr()]
	})
}

// isIntact reports whether n still holds the float result of its op. A view may have changed with
// what it views.
func (l *Leftovers) isIntact(n *G.Node) bool {
	if adapter.IsLeaf(n) || valid(n.Value()) == nil {
		return false
	}
	return values.IsFloat(n.Value().Dtype()) && !l.overwritten[n] && !mayShare(n)
}

// RanForwardOnly reports whether a LispMachine's last run of cost had no backward pass. Its forward
// pass clears the gradient of each op's result, and its backward pass starts by filling those that
// the cost reads.
func RanForwardOnly(cost *G.Node) bool {
	results := filter(adapter.Operands(cost), func(n *G.Node) bool { return !adapter.IsLeaf(n) })
	return adapter.HoldsGradient(cost) && len(results) > 0 && !slices.ContainsFunc(results, holdsNonZeroGradient)
}

// WasRepaired reports whether Repair has changed g.
func WasRepaired(g *G.ExprGraph) bool { return slices.ContainsFunc(g.AllNodes(), adapter.WasEdited) }

// MachineIsOld reports whether the TapeMachine that ran a graph was made before Repair changed it.
// Either no machine has been made since, or the run left out a node that Repair added.
func MachineIsOld(cost *G.Node, learnables G.Nodes) bool {
	withNodes := filter(learnables, hasGradientNode)
	if len(withNodes) == 0 || !WasRepaired(cost.Graph()) {
		return false
	}
	hasResult := func(n *G.Node) bool { return !adapter.IsLeaf(n) && adapter.IsBound(n) }
	if slices.ContainsFunc(withNodes, adapter.IsUncompiled) {
		return slices.ContainsFunc(cost.Graph().AllNodes(), hasResult)
	}
	roots := G.Nodes{cost}
	for _, n := range withNodes {
		roots = append(roots, n.Deriv())
	}
	needed, _ := graph.Ancestors(roots) // a check reports a broken graph
	ranBackward := slices.ContainsFunc(needed, func(n *G.Node) bool { return adapter.IsGradientTerm(n) && hasResult(n) })
	leftOut := func(n *G.Node) bool { return adapter.WasEdited(n) && !adapter.IsLeaf(n) && !adapter.IsBound(n) }
	return ranBackward && slices.ContainsFunc(needed, leftOut)
}
