// Package randgraph makes random graphs whose true gradients are known, for the checker's
// property tests. It does not import the checker.
//
// A graph has branches and shared nodes, up to five inputs of 1 to 20,000 elements, and ops
// from Gorgonia, from ops_extra and of its own. Its values include exact zeros, ties, edges of
// domains, converged residuals and odd scales. One graph in six has a trait of real models: a
// steep region far from its values, rows of padding, or a layer that starts at zero. Package
// oracle gives the truth.
//
// A graph is right if a plain Gorgonia machine agrees with the oracle to within rounding. One
// that does not, as when it meets a fault of Gorgonia's, is drawn again. So is one in which
// kinks cancel, as in relu(x) − relu(−x) at 0, if backprop then misses the derivative.
//
// A wrong graph is a right one with a mistake in one backward formula. The mistake counts for
// an input if a plain machine's gradient is then off by the promised size, 1e-6 of its norm in
// float64 and 1e-3 in float32, and by ten times its rounding. That rounding is the larger of
// the right graph's distance from the oracle, and of what the oracle finds by disturbing each
// operation by a unit in the last place. Any valid slope on a kink is taken as right, unless
// the error is also of that size on both sides of the kink.
package randgraph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/testkit/plaindiff"
)

// Case is a graph to check. Its cost is the sum of its outputs, each times its upstream.
type Case struct {
	Lisp  bool    // it is for the LispMachine
	Truth []Truth // for each input
	// OnKink says that some node sits exactly on a kink which an input moves.
	OnKink bool
	// Redrawn says why each earlier graph of this seed was set aside.
	Redrawn []error

	// These are set only for a wrong graph.
	Culprit   string // the String of the faulty op
	FaultKind string
	Wrong     []int // the inputs for which the fault counts
	Untouched []int // the inputs that the faulty op does not read

	trait trait
	graph *graph
	fault fault
	base  *baseline
	wrong [][]float64
}

// Right returns the right graph of a seed.
func Right(seed uint64) *Case { return draw(seed, false) }

// Wrong returns the wrong graph of a seed, which is not related to its right one.
func Wrong(seed uint64) *Case { return draw(seed, true) }

func draw(seed uint64, faulty bool) *Case {
	stream := uint64(1)
	if faulty {
		stream = 2
	}
	rng := rand.New(rand.NewPCG(seed, stream))
	c := &Case{trait: traitOf(seed)}
	for {
		// Each attempt has a generator of its own, so that a change to one leaves the next alone.
		err := c.attempt(rand.New(rand.NewPCG(rng.Uint64(), rng.Uint64())), faulty)
		if err == nil {
			return c
		}
		c.Redrawn = append(c.Redrawn, err)
	}
}

func (c *Case) attempt(rng *rand.Rand, faulty bool) (err error) {
	g := grow(rng, faulty, c.trait)
	if slices.ContainsFunc(g.nodes, func(n *node) bool { return !finite(n.values) }) {
		return errNotFinite
	}
	if c.base, err = g.measure(g.point()); err != nil {
		return err
	}
	c.graph, c.Lisp, c.Truth = g, g.lisp, c.base.truth
	c.OnKink = slices.ContainsFunc(c.Truth, func(t Truth) bool { return largest(t.Slack) > 0 })
	if c.OnKink && g.kinksMislead(c.base) {
		return errKinksMeet
	}
	if !faulty {
		return nil
	}
	if c.fault, c.wrong, c.Wrong, err = g.plant(rng, c.base); err != nil {
		return err
	}
	if c.Culprit, c.FaultKind = c.fault.node.op.name, string(c.fault.kind); c.fault.kind == wrongTwin {
		c.Culprit = c.fault.node.op.twin
	}
	for k, n := range g.inputs {
		if !reads(c.fault.node, n) {
			c.Untouched = append(c.Untouched, k)
		}
	}
	return nil
}

// reads reports whether n depends on an input.
func reads(n, input *node) bool {
	return n == input || slices.ContainsFunc(n.operands, func(o *node) bool { return reads(o, input) })
}

// Headroom returns the promised size of error in one input's gradient, over its rounding.
func (c *Case) Headroom(input int) float64 { return c.base.promised[input] / c.base.rounding[input] }

// Clearance returns the size of a wrong graph's error in one input's gradient, over its rounding.
func (c *Case) Clearance(input int) float64 {
	return c.base.shift(input, c.wrong) / c.base.rounding[input]
}

// RelativeError returns the size of a wrong graph's error in one input's gradient, over the norm
// of the right gradient.
func (c *Case) RelativeError(input int) float64 {
	return c.base.shift(input, c.wrong) / max(norm(c.Truth[input].Gradient), norm(c.base.right[input]))
}

// IsRounding reports whether the right gradient of one input is no larger than its rounding, as where its terms cancel.
func (c *Case) IsRounding(input int) bool {
	return norm(c.Truth[input].Gradient) <= c.base.rounding[input]
}

// FaultIsTiny reports whether a wrong graph's fault changes a factor of its op's backward by less
// than 1e-9. It can count only where the terms of the true gradient cancel.
func (c *Case) FaultIsTiny() bool { return c.fault.sized() && math.Abs(c.fault.size) < 1e-9 }

// PlainFinds reports whether package plaindiff finds the fault in one input of a wrong graph.
func (c *Case) PlainFinds(input int) bool {
	double := *c.graph
	double.dtype = tensor.Float64
	a := oracle.Float64()
	inputs := constants(a, c.base.at)
	cost := func(x []float64) float64 {
		inputs[input] = a.Constants(x)
		return double.formula(a, inputs).V
	}
	return plaindiff.Finds(cost, c.base.at[input], c.base.right[input], c.wrong[input])
}

// Model builds the outputs from nodes that hold [Case.Inputs].
func (c *Case) Model(inputs G.Nodes) (G.Nodes, error) { return c.graph.model(inputs, c.fault) }

// Inputs returns the values at which the truth holds.
func (c *Case) Inputs() []G.Value {
	g := c.graph
	return tabulate(len(g.inputs), func(k int) G.Value { return g.value(g.inputs[k].shape, g.inputs[k].values) })
}

// Upstreams returns the gradient that flows into each output.
func (c *Case) Upstreams() []G.Value {
	g := c.graph
	return tabulate(len(g.outputs), func(k int) G.Value { return g.value(g.outputs[k].shape, g.upstreams[k]) })
}

// Cost builds the whole in a new graph, and calls G.Grad unless it is for the LispMachine.
func (c *Case) Cost() (cost *G.Node, inputs G.Nodes, err error) {
	return c.graph.cost(c.base.at, c.fault)
}

// Summary describes the case in one line.
func (c *Case) Summary() string {
	machine, elements := "Tape", 0
	if c.Lisp {
		machine = "Lisp"
	}
	for _, x := range c.base.at {
		elements += len(x)
	}
	text := fmt.Sprintf("%v, %s, %d nodes, %d elements", c.graph.dtype, machine, len(c.graph.nodes), elements)
	if c.trait != noTrait {
		text += ", " + string(c.trait)
	}
	if c.Wrong != nil {
		text += fmt.Sprintf("; %v", c.fault)
	}
	return text
}

// String prints the graph, its values and its gradients.
func (c *Case) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "%s\n%v", c.Summary(), c.graph)
	for k, t := range c.Truth {
		fmt.Fprintf(&s, "input%d: norm %.3g, promised size %.3g, rounding %.3g, slack on kinks %.3g\n  truth %s\n  right %s\n",
			k, norm(t.Gradient), c.base.promised[k], c.base.rounding[k], norm(t.Slack), abridged(t.Gradient), abridged(c.base.right[k]))
		if c.Wrong != nil {
			fmt.Fprintf(&s, "  wrong %s\n  moved by %.3g, of which no kink explains %.3g; counts: %v\n",
				abridged(c.wrong[k]), c.base.shift(k, c.wrong), t.distance(c.wrong[k]), slices.Contains(c.Wrong, k))
		}
	}
	return s.String()
}
