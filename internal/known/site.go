package known

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Graph is some nodes, and how they will be run. It needs no values.
type Graph struct {
	Nodes    []graph.Node
	Counted  []int // the nodes that pass gradients to their operands; nil for all
	Outputs  []int // nodes that get a gradient from outside too
	Lisp     bool
	Training *bool // nil if each op stays in its mode

	// These are made when they are first needed.
	readers                            [][]int // the sources of the terms of each node's gradient
	isRead                             []bool  // some op reads the node, with a gradient or without
	masked, deadEnds, singularDeadEnds answers
}

// answers remembers a property of each node that is defined through the node's neighbours.
type answers map[int]bool

// of returns the answer for a site, and calls compute only the first time.
func (a *answers) of(s Site, compute func() bool) bool {
	if *a == nil {
		*a = answers{}
	}
	answer, isKnown := (*a)[s.at]
	if !isKnown {
		answer = compute()
		(*a)[s.at] = answer
	}
	return answer
}

// Site is one node of a Graph.
type Site struct {
	*Graph
	at   int
	seed draw.Seed
}

// At returns the site of node i.
func (g *Graph) At(i int) Site { return Site{Graph: g, at: i} }

func (s Site) node() *graph.Node     { return &s.Nodes[s.at] }
func (s Site) caller() string        { return adapter.Decode(s.node().Op).Func }
func (s Site) args() adapter.Decoded { return adapter.Decode(s.node().Op) }
func (s Site) axis() int             { return s.args().Axes[0] }
func (s Site) form() values.Form     { return s.node().Form }
func (s Site) shape() []int          { return s.node().Form.Shape }

// in returns the site of the k-th operand.
func (s Site) in(k int) Site { return s.At(s.node().Operands[k]) }

func (s Site) anyOperand(holds func(Site) bool) bool {
	return slices.ContainsFunc(s.node().Operands, func(i int) bool { return holds(s.At(i)) })
}

// isOneElementTensor reports whether the node is a tensor of one element, which is not a scalar.
func (s Site) isOneElementTensor() bool { return !s.form().Scalar && s.form().Size() == 1 }

func (s Site) isScalar() bool { return s.form().Scalar }

// isFixed reports whether the node's gradient is of no use to anyone.
func (s Site) isFixed() bool { return s.node().Kind == graph.Constant || s.caller() == "SizeOf" }

// mayHoldZero reports whether an element of the node could be 0, which only a fixed node rules out.
func (s Site) mayHoldZero() bool {
	if s.caller() == "SizeOf" {
		return false
	}
	data, isKnown := s.constant()
	return !isKnown || slices.Contains(data, 0)
}

// constant returns the elements of a float constant. A random node is not one.
func (s Site) constant() (data []float64, isKnown bool) {
	n := s.node()
	if n.Kind != graph.Constant || n.IsRandom || !values.IsFloat(n.Form.Dtype) || values.Validate(n.Value) != nil {
		return nil, false
	}
	return values.Floats(n.Value), true
}

func (s Site) inEvalMode() bool {
	if s.Training != nil {
		return !*s.Training
	}
	return s.args().Eval
}

// isShared reports whether the node gets more than one term of a gradient.
func (s Site) isShared() bool { return len(s.gradientReaders()) > 1 }

// gradientReaders lists the source of each term of the node's gradient; None for outside.
func (s Site) gradientReaders() []int {
	s.findReaders()
	return s.readers[s.at]
}

func (g *Graph) findReaders() {
	if g.readers != nil {
		return
	}
	g.readers = make([][]int, len(g.Nodes))
	g.isRead = make([]bool, len(g.Nodes))
	count := func(i int) {
		n := &g.Nodes[i]
		if n.Kind != graph.Apply {
			return
		}
		wrt := adapter.DiffWRT(n.Op, len(n.Operands))
		for k, operand := range n.Operands {
			g.isRead[operand] = true
			if wrt[k] || adapter.KindOf(n.Op) == adapter.OpAt { // which passes one once it is repaired
				g.readers[operand] = append(g.readers[operand], i)
			}
		}
	}
	for _, i := range g.Counted {
		count(i)
	}
	if g.Counted == nil {
		for i := range g.Nodes {
			count(i)
		}
	}
	for _, i := range g.Outputs {
		if i != graph.None {
			g.readers[i] = append(g.readers[i], graph.None)
		}
	}
}
