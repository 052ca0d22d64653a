package graph

import (
	"maps"
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Whole is a user's graph as their own machine meets it. A Program tidies away what it keeps: the
// results that the cost does not need, the statements, the hashes, and how each value is stored.
type Whole struct {
	Nodes  []Node // a statement is of the kind Read; with two operands it is a G.Set
	Cost   int
	Inputs []int // None for one that the machine does not run
	Grads  []int // for each input, its gradient node on the TapeMachine, or None

	sources G.Nodes
}

// Whole reads what a machine would run to train cost. For the TapeMachine that is the whole graph,
// to which G.Grad's nodes are added if it has none. For the LispMachine it is what the cost needs,
// since any other result spoils the gradient in a way that the graph shows without a run.
func (r *Reader) Whole(cost *G.Node, wrt G.Nodes, lisp bool) (*Whole, error) {
	grads := make(G.Nodes, len(wrt))
	if !lisp && sharesFrozenState(slices.Collect(maps.Keys(reach(cost)))) == nil {
		grads = ownGradients(cost, wrt)
	}
	held := slices.ContainsFunc(grads, func(n *G.Node) bool { return n != nil })
	order, err := ancestors(append(G.Nodes{cost}, grads...))
	if err == nil && !lisp {
		others := bystanders(cost.Graph(), order, true)
		if !held {
			others = withoutGradients(cost.Graph(), others)
		}
		order, err = ancestors(append(order, others...))
	}
	if err != nil {
		return nil, err
	}
	w, err := newWhole(order, cost, wrt, grads, r.node)
	if err != nil || held || lisp {
		return w, err
	}
	return w.differentiated()
}

func withoutGradients(g *G.ExprGraph, nodes G.Nodes) G.Nodes {
	_, made := backpropNodes(g)
	return slices.DeleteFunc(nodes, func(n *G.Node) bool { return made[n] })
}

func newWhole(order G.Nodes, cost *G.Node, wrt, grads G.Nodes, convert func(*G.Node) (Node, error)) (*Whole, error) {
	nodes, at, err := flatten(order, func(n *G.Node) (Node, error) {
		if isSet(n) {
			return Node{Kind: Read, id: n.ID()}, nil
		}
		return convert(n)
	})
	return &Whole{Nodes: nodes, Cost: at[cost], Inputs: positions(at, wrt), Grads: positions(at, grads), sources: order}, err
}

func isSet(n *G.Node) bool { return typeName(n.Op()) == "letOp" }

// differentiated returns w as it will be after G.Grad.
func (w *Whole) differentiated() (*Whole, error) {
	g, copies, known := G.NewGraph(), make(G.Nodes, len(w.Nodes)), map[*G.Node]int{}
	var ops copier
	for i := range w.Nodes {
		op := w.Nodes[i].constant
		if w.Nodes[i].Kind == Apply {
			op = ops.op(w.Nodes[i].Op)
		}
		copies[i] = w.Build(g, i, op, copies, true)
		known[copies[i]] = i
	}
	inputs, active := make(G.Nodes, len(w.Inputs)), flowing(w.Nodes, present(w.Inputs), w.Cost)
	var wrt G.Nodes
	for k, i := range w.Inputs {
		if i != None && active[i] {
			inputs[k], wrt = copies[i], append(wrt, copies[i])
		}
	}
	if err := failure.Catch(func() error { _, err := G.Grad(copies[w.Cost], wrt...); return err }); err != nil {
		return nil, err
	}
	order, err := ancestors(g.AllNodes())
	if err != nil {
		return nil, err
	}
	var fresh Reader
	next, err := newWhole(order, copies[w.Cost], inputs, ownGradients(copies[w.Cost], inputs), func(n *G.Node) (Node, error) {
		i, ok := known[n]
		switch {
		case !ok && len(Operands(n)) == 0:
			return fresh.node(n)
		case !ok:
			return outline(n)
		}
		node := w.Nodes[i]
		if node.Kind == Apply {
			node.Op = n.Op() // which its gradient ops share
		}
		return node, nil
	})
	if err != nil {
		return nil, err
	}
	for j, n := range order {
		if i, ok := known[n]; ok {
			next.sources[j] = w.sources[i]
		}
	}
	return next, nil
}

func present(list []int) []int {
	return slices.DeleteFunc(slices.Clone(list), func(i int) bool { return i == None })
}

// flowing marks the nodes through which a gradient flows from the cost to some inputs.
func flowing(nodes []Node, inputs []int, cost int) []bool {
	return Between(nodes, inputs, []int{cost}, func(n *Node, k int) bool {
		return n.Kind == Apply && values.IsFloat(nodes[n.Operands[k]].Form.Dtype) && DiffWRT(n.Op, len(n.Operands))[k]
	})
}

// Build adds a copy of node i to g, with op in place of its own. built holds the copies of the
// earlier nodes. The copy has the hash of the user's node if sameHash is set, and otherwise one of
// its own.
func (w *Whole) Build(g *G.ExprGraph, i int, op G.Op, built G.Nodes, sameHash bool) *G.Node {
	n, operands := &w.Nodes[i], Pick(built, w.Nodes[i].Operands)
	switch {
	case w.IsSet(i):
		return G.Set(operands[0], operands[1])
	case n.Kind == Read:
		return G.Read(operands[0], new(G.Value))
	case n.constant != nil && op != nil:
		return construct(g, n, givenName(w.sources[i]), op, nil)
	case sameHash:
		return construct(g, n, strconv.Itoa(i), op, operands, withHash(hashOf(w.sources[i])))
	}
	return n.Build(g, i, op, operands)
}

// IsSet reports whether node i is a G.Set.
func (w *Whole) IsSet(i int) bool { return w.Nodes[i].Kind == Read && len(w.Nodes[i].Operands) == 2 }

// IsTarget reports whether some G.Set sets node i.
func (w *Whole) IsTarget(i int) bool {
	return slices.ContainsFunc(w.Nodes, func(n Node) bool { return n.Kind == Read && len(n.Operands) == 2 && n.Operands[0] == i })
}

// Stored returns a copy of leaf i's value that is laid out as the user's is.
func (w *Whole) Stored(i int) G.Value {
	if !storedOddly(w.sources[i]) {
		return values.CloneAs(w.Nodes[i].Value, w.Nodes[i].Form)
	}
	return cloneStorage(w.sources[i].Value().(*tensor.Dense))
}

// OddlyStored returns the leaves that hold something else than a plain row-major value of their
// own shape, and what each holds.
func (w *Whole) OddlyStored() (leaves []int, kinds []string) {
	for i, n := range w.sources {
		if storedOddly(n) {
			leaves, kinds = append(leaves, i), append(kinds, oddity(n))
		}
	}
	return leaves, kinds
}

func storedOddly(n *G.Node) bool { return oddity(n) != "" }

func oddity(n *G.Node) string {
	t, ok := n.Value().(*tensor.Dense)
	switch {
	case !ok || len(Operands(n)) > 0 || values.Validate(t) != nil || t.Dims() == 0:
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
	seen := make(map[uint32]int, len(nodes))
	for i, n := range nodes {
		if j, ok := seen[hashOf(n)]; ok && nodes[j] != n {
			return j, i
		}
		seen[hashOf(n)] = i
	}
	return None, None
}

// PoolsGradient reports whether node i's DoDiff may give the node's gradient back to the pool that
// all tensors share, as it does when a scalar is added to a tensor.
func (w *Whole) PoolsGradient(i int) bool {
	n := &w.Nodes[i]
	return Describe(n).Class == Binary && !n.Form.Scalar && slices.ContainsFunc(n.Operands, func(j int) bool { return w.Nodes[j].Form.Scalar })
}
