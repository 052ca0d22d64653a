package live

import (
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Whole is a user's graph as their own machine meets it. It keeps what a Program tidies away: the
// results that the cost does not need, the statements, the hashes, and how each value is stored.
type Whole struct {
	Nodes  []graph.Node
	Cost   int
	Inputs []int // None for one that the machine does not run
	Grads  []int // for each input, its gradient node on the TapeMachine, or None

	sources G.Nodes
}

// ReadWhole reads what a machine would run to train cost. For the TapeMachine that is the whole
// graph, to which G.Grad's nodes are added if it has none. For the LispMachine it is what the cost
// needs, since any other result corrupts the gradient in a way that [Wiring] shows without a run.
func ReadWhole(r *graph.Reader, cost *G.Node, wrt G.Nodes, lisp bool) (*Whole, error) {
	forward, err := graph.Ancestors(G.Nodes{cost})
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(wrt))
	if lisp {
		return newWhole(forward, cost, wrt, grads, r.Node)
	}
	if graph.DifferentiatedRandomOp(forward) == nil {
		grads = graph.GradientNodes(cost, wrt)
	}
	hasGradients := slices.ContainsFunc(grads, func(n *G.Node) bool { return n != nil })
	needed, err := graph.Ancestors(append(G.Nodes{cost}, grads...))
	if err != nil {
		return nil, err
	}
	others := graph.Bystanders(cost.Graph(), needed, true)
	if !hasGradients {
		made, _ := backpropNodes(cost.Graph())
		others = slices.DeleteFunc(others, func(n *G.Node) bool { return made[n] })
	}
	order, err := graph.Ancestors(append(needed, others...))
	if err != nil {
		return nil, err
	}
	w, err := newWhole(order, cost, wrt, grads, r.Node)
	if err != nil || hasGradients {
		return w, err
	}
	return w.differentiated()
}

func newWhole(order G.Nodes, cost *G.Node, wrt, grads G.Nodes, convert func(*G.Node) (graph.Node, error)) (*Whole, error) {
	nodes, at, err := graph.Flatten(order, func(n *G.Node) (graph.Node, error) {
		if adapter.IsSet(n) {
			return graph.Node{Kind: graph.Read, ID: n.ID()}, nil
		}
		return convert(n)
	})
	if err != nil {
		return nil, err
	}
	return &Whole{Nodes: nodes, Cost: at[cost], Inputs: at.Of(wrt), Grads: at.Of(grads), sources: order}, nil
}

// differentiated returns w as it will be after G.Grad.
func (w *Whole) differentiated() (*Whole, error) {
	c := graph.Rebuild(w.Nodes, func(c *graph.Copy, i int, op G.Op) *G.Node {
		return w.Build(c.Graph, i, op, c.Nodes, true)
	})
	cost := c.Nodes[w.Cost]
	flows := gradientPaths(w.Nodes, w.Inputs, w.Cost)
	inputs := make(G.Nodes, len(w.Inputs)) // nil for one that G.Grad would refuse
	var wrt G.Nodes
	for k, i := range w.Inputs {
		if i != graph.None && flows[i] {
			inputs[k] = c.Nodes[i]
			wrt = append(wrt, c.Nodes[i])
		}
	}
	err := failure.Catch(func() error {
		_, err := G.Grad(cost, wrt...)
		return err
	})
	if err != nil {
		return nil, err
	}

	order, err := graph.Ancestors(c.Graph.AllNodes())
	if err != nil {
		return nil, err
	}
	next, err := newWhole(order, cost, inputs, graph.GradientNodes(cost, inputs), c.ReadBack)
	if err != nil {
		return nil, err
	}
	// Hashes and storage are still to be those of the user's nodes.
	sourceOf := make(map[*G.Node]*G.Node, len(c.Nodes))
	for i, n := range c.Nodes {
		sourceOf[n] = w.sources[i]
	}
	for i, n := range order {
		if source, ok := sourceOf[n]; ok {
			next.sources[i] = source
		}
	}
	return next, nil
}

// Build adds a copy of node i to g, with op in place of its own. built holds the copies of the
// earlier nodes. The copy has the hash of the user's node if sameHash is set, and otherwise one of
// its own.
func (w *Whole) Build(g *G.ExprGraph, i int, op G.Op, built G.Nodes, sameHash bool) *G.Node {
	n := &w.Nodes[i]
	operands := graph.Pick(built, n.Operands)
	switch {
	case n.IsSet():
		return G.Set(operands[0], operands[1])
	case n.Kind == graph.Read:
		return G.Read(operands[0], new(G.Value))
	case n.IsScalarConstant() && op != nil:
		return n.Construct(g, adapter.GivenName(w.sources[i]), op, nil)
	case sameHash:
		return n.Construct(g, strconv.Itoa(i), op, operands, adapter.WithHash(adapter.HashOf(w.sources[i])))
	}
	return n.Build(g, i, op, operands)
}

// IsSet reports whether node i is a G.Set.
func (w *Whole) IsSet(i int) bool { return w.Nodes[i].IsSet() }

// IsTarget reports whether some G.Set sets node i.
func (w *Whole) IsTarget(i int) bool {
	return slices.ContainsFunc(w.Nodes, func(n graph.Node) bool { return n.IsSet() && n.Operands[0] == i })
}

// Stored returns a copy of leaf i's value that is laid out as the user's is.
func (w *Whole) Stored(i int) G.Value {
	if !isStoredOddly(w.sources[i]) {
		return values.CloneAs(w.Nodes[i].Value, w.Nodes[i].Form)
	}
	return adapter.CloneStorage(w.sources[i].Value().(*tensor.Dense))
}

// OddlyStored returns the leaves that hold something other than a plain row-major value of their
// own shape, and what each holds.
func (w *Whole) OddlyStored() (leaves []int, kinds []string) {
	for i, n := range w.sources {
		if kind := oddStorage(n); kind != "" {
			leaves = append(leaves, i)
			kinds = append(kinds, kind)
		}
	}
	return leaves, kinds
}

func isStoredOddly(n *G.Node) bool { return oddStorage(n) != "" }

// oddStorage says what a leaf holds, or returns "" if that is a plain value.
func oddStorage(n *G.Node) string {
	t, isTensor := n.Value().(*tensor.Dense)
	switch {
	case !isTensor, !adapter.IsLeaf(n), values.Validate(t) != nil, t.Dims() == 0:
		return ""
	case t.IsMasked():
		return "a masked tensor"
	case t.IsMaterializable():
		return "a view of another tensor, sliced or transposed"
	case t.DataOrder().IsColMajor():
		return "a column-major tensor"
	case !slices.Equal(t.Shape(), n.Shape()):
		return "a tensor of shape " + values.ShapeString(t.Shape()) + " for " + values.ShapeString(n.Shape())
	}
	return ""
}

// Collision returns two nodes that have one hash, or None twice.
func (w *Whole) Collision() (a, b int) { return collision(w.sources) }

func collision(nodes G.Nodes) (a, b int) {
	byHash := make(map[uint32]int, len(nodes))
	for i, n := range nodes {
		hash := adapter.HashOf(n)
		if earlier, ok := byHash[hash]; ok && nodes[earlier] != n {
			return earlier, i
		}
		byHash[hash] = i
	}
	return graph.None, graph.None
}

// PoolsGradient reports whether node i's DoDiff may give the node's gradient back to the pool that
// all tensors share, as it does when a scalar is added to a tensor.
func (w *Whole) PoolsGradient(i int) bool {
	n := &w.Nodes[i]
	if n.Form.Scalar || n.Describe().Class != adapter.Binary {
		return false
	}
	return slices.ContainsFunc(n.Operands, func(operand int) bool { return w.Nodes[operand].Form.Scalar })
}
