package known

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Leftover is the fault of a node that one of Gorgonia's rewrites has left with no reader. It is
// no fault of the node's op, so [Graph.Leftovers] looks for it and Find does not.
var Leftover = &Fault{
	Funcs: []string{"Sigmoid", "Exp", "Neg", "HadamardProd"}, On: Lisp,
	Cause: "Gorgonia rewrites Log(Sigmoid(x)), Log1p(Exp(x)), Neg(Neg(x)) and similar calls, and leaves the inner " +
		"node unused in the graph. The LispMachine treats that node as a second cost, or gives an error if it is a tensor.",
	Needs:     "a machine of the whole graph",
	Instead:   "a machine of SubgraphRoots(cost)",
	amendment: func(Site) amend.Amendment { return amend.Amendment{OftenUnused: true} },
	witnesses: []witness{{inputs: shaped(scalar), build: chain(G.Sigmoid, G.Log)}},
}

// Absorb gives a leftover a scalar reader that passes it no gradient. The leftover keeps its value
// and its own gradient, for a user who reads it or makes it the root of a subgraph.
func Absorb(in G.Nodes) (*G.Node, error) {
	stopped, err := ops_extra.StopGradient(in[0])
	if err != nil || stopped.IsScalar() {
		return stopped, err
	}
	return ops_extra.Sum(stopped)
}

// Leftovers returns the nodes that have the fault [Leftover].
func (g *Graph) Leftovers() []int {
	if !g.Lisp {
		return nil
	}
	readers := make(opReaders, len(g.Nodes))
	for _, i := range g.Counted {
		if g.Nodes[i].Kind != graph.Apply {
			continue // a node that only a G.Read reads is still a cost to the LispMachine
		}
		for _, operand := range g.Nodes[i].Operands {
			readers[operand] = append(readers[operand], g.At(i))
		}
	}
	var leftovers []int
	for _, i := range g.Counted {
		isRoot := g.Nodes[i].Kind == graph.Apply && len(readers[i]) == 0
		if isRoot && readers.wasRewritten(g.At(i)) && Leftover.IsPresent(true) {
			leftovers = append(leftovers, i)
		}
	}
	return leftovers
}

// opReaders holds, for each node, the ops that read it.
type opReaders [][]Site

// wasRewritten reports whether the graph holds what a rewrite makes of a function of s.
func (r opReaders) wasRewritten(s Site) bool {
	switch s.caller() {
	case "Exp": // Log1p(Exp(x)) becomes Softplus(x), and Exp(x) − 1 becomes Expm1(x)
		return r.leadsTo(s.in(0), "Softplus") || r.leadsTo(s.in(0), "Expm1")
	case "Sigmoid":
		return r.sigmoidWasRewritten(s)
	case "Neg":
		return r.negationWasRewritten(s)
	case "HadamardProd": // Log(a ⊙ SoftMax(x)) becomes Log(a) + LogSoftMax(x)
		return s.anyOperand(func(in Site) bool { return in.caller() == "LogSoftMax" && r.hasLater(in, "Add", s) })
	}
	return false
}

// sigmoidWasRewritten looks for −Softplus(−x) in place of Log(Sigmoid(x)), and for Sigmoid(−x) in
// place of 1 − Sigmoid(x).
func (r opReaders) sigmoidWasRewritten(s Site) bool {
	x := s.in(0)
	negations := r.calling(x, "Neg")
	if x.caller() == "Neg" {
		negations = append(negations, x.in(0))
	}
	return slices.ContainsFunc(negations, func(negated Site) bool {
		return r.leadsTo(negated, "Softplus", "Neg") || r.hasLater(negated, "Sigmoid", s)
	})
}

// negationWasRewritten looks for −Softplus(x) in place of Log1p(−Sigmoid(x)), and for a reader of x
// in place of a reader of −(−x).
func (r opReaders) negationWasRewritten(s Site) bool {
	x := s.in(0)
	if x.caller() == "Sigmoid" && r.leadsTo(x.in(0), "Softplus", "Neg") {
		return true
	}
	if !r.hasLater(x, "", s) {
		return false
	}
	if !s.isScalar() || x.caller() == "Softplus" {
		return true
	}
	// The negation of a scalar may be the user's cost. It is taken for a leftover only if they have
	// shown no interest in it, and x leads to another cost through a later reader.
	leadsToCost := func(reader int) bool {
		later := s.At(reader)
		return later.node().ID > s.node().ID && !isDeadEnd(later)
	}
	return !isWatched(s) && slices.ContainsFunc(x.gradientReaders(), leadsToCost)
}

// isWatched reports whether the user has named the node, or given it to G.Read.
func isWatched(s Site) bool {
	readsIt := func(n graph.Node) bool { return n.Kind == graph.Read && slices.Contains(n.Operands, s.at) }
	return s.node().Name != "" || slices.ContainsFunc(s.Nodes, readsIt)
}

// calling returns the readers of s that apply a function.
func (r opReaders) calling(s Site, function string) []Site {
	return slices.DeleteFunc(slices.Clone(r[s.at]), func(reader Site) bool { return reader.caller() != function })
}

// leadsTo reports whether the graph applies some functions to s, one after the other.
func (r opReaders) leadsTo(s Site, functions ...string) bool {
	if len(functions) == 0 {
		return true
	}
	return slices.ContainsFunc(r.calling(s, functions[0]), func(next Site) bool { return r.leadsTo(next, functions[1:]...) })
}

// hasLater reports whether s has a reader that was made after another node, and that applies a
// function, or any for "". The size of s does not count, since it does not depend on the elements.
func (r opReaders) hasLater(s Site, function string, after Site) bool {
	return slices.ContainsFunc(r[s.at], func(reader Site) bool {
		isLater := reader.node().ID > after.node().ID && reader.args().Kind != adapter.OpSize
		return isLater && (function == "" || reader.caller() == function)
	})
}
