package repair

import (
	"fmt"
	"maps"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Draft is a copy of a whole graph that can be edited. The graph is only read until Commit, which
// cannot fail. Nodes keep their positions, which are in the order of their ids, so an edited node
// may come before its operands. The ops are the graph's own, not copies.
type Draft struct {
	nodes []graph.Node
	// derivs holds the gradient node that backprop gave each node, or None.
	derivs []int
	// isTerm marks the nodes that backprop made as an op's share of a gradient.
	isTerm  []bool
	edited  []bool
	removed []bool

	graph *G.ExprGraph
	// actual holds the Gorgonia node of each position. It is nil for a new op until Commit.
	actual G.Nodes
	// originals is how many of the nodes are the graph's. The rest are new.
	originals      int
	originalDerivs []int

	index map[nodeKey]int // made at the first build
}

// newDraft copies g, which needs no values.
func newDraft(g *G.ExprGraph) (*Draft, error) {
	adapter.WarmUp()
	all, err := graph.Ancestors(g.AllNodes())
	if err != nil {
		return nil, err
	}
	graph.SortByID(all)
	d := &Draft{graph: g, originals: len(all)}
	at := make(graph.Positions, len(all))
	for i, n := range all {
		node, err := draftNode(n)
		if err != nil {
			return nil, err
		}
		at[n] = d.add(node, n)
		d.isTerm[i] = adapter.IsGradientTerm(n)
	}
	for i, n := range all {
		d.nodes[i].Operands = at.Of(adapter.Operands(n))
		// Of several nodes that claim to be one gradient, the first is backprop's.
		for _, of := range at.Of(n.DerivOf()) {
			if of != graph.None && d.derivs[of] == graph.None {
				d.derivs[of] = i
			}
		}
	}
	d.originalDerivs = slices.Clone(d.derivs)
	return d, nil
}

func draftNode(n *G.Node) (graph.Node, error) {
	if n.Type() == nil { // a G.Read or a G.Set
		return graph.Node{Kind: graph.Read, Name: adapter.GivenName(n), ID: n.ID()}, nil
	}
	return graph.NodeOf(n)
}

// add appends a node, and returns its position. A new node gets the id that it will have in the
// graph.
func (d *Draft) add(n graph.Node, actual *G.Node) int {
	i := len(d.nodes)
	if d.isNew(i) {
		n.ID = adapter.NextID(d.graph) + int64(i-d.originals)
	}
	d.nodes = append(d.nodes, n)
	d.actual = append(d.actual, actual)
	d.derivs = append(d.derivs, graph.None)
	d.isTerm = append(d.isTerm, false)
	d.edited = append(d.edited, false)
	d.removed = append(d.removed, false)
	return i
}

// clone returns a draft that is edited apart from d.
func (d *Draft) clone() *Draft {
	c := *d
	c.nodes = slices.Clone(d.nodes)
	c.actual = slices.Clone(d.actual)
	c.derivs = slices.Clone(d.derivs)
	c.isTerm = slices.Clone(d.isTerm)
	c.edited = slices.Clone(d.edited)
	c.removed = slices.Clone(d.removed)
	c.index = maps.Clone(d.index)
	return &c
}

func (d *Draft) isNew(i int) bool { return i >= d.originals }

// isOp reports whether node i applies an op.
func (d *Draft) isOp(i int) bool { return d.nodes[i].Kind == graph.Apply }

// order returns the nodes in the order in which both machines run them.
func (d *Draft) order() []int {
	order := make([]int, 0, len(d.nodes))
	placed := slices.Clone(d.removed)
	var place func(i int)
	place = func(i int) {
		if placed[i] {
			return
		}
		placed[i] = true
		operands := d.nodes[i].Operands
		if !slices.IsSorted(operands) {
			operands = slices.Sorted(slices.Values(operands))
		}
		for _, operand := range operands {
			place(operand)
		}
		order = append(order, i)
	}
	for i := range d.nodes {
		place(i)
	}
	return order
}

// addVariable adds a variable with the form of node i.
func (d *Draft) addVariable(i int) int {
	return d.add(graph.Node{Kind: graph.Variable, Form: d.nodes[i].Form, Type: d.nodes[i].Type}, nil)
}

// duplicate adds a second node that does what node i does.
func (d *Draft) duplicate(i int) int {
	n := d.nodes[i]
	n.Name = ""
	return d.add(n, nil)
}

// set gives node i an op and operands. It keeps its name, its form and its readers.
func (d *Draft) set(i int, op G.Op, operands []int) {
	d.unindex(i)
	n := &d.nodes[i]
	n.Op = op
	n.Operands = operands
	d.edited[i] = true
	if d.index != nil {
		d.index[keyOf(n)] = i
	}
}

// remove drops a node that nothing reads.
func (d *Draft) remove(i int) {
	d.unindex(i)
	d.removed[i] = true
}

// become makes node i compute what node j does, which must not depend on i.
func (d *Draft) become(i, j int) error {
	want := d.nodes[i].Form
	got := d.nodes[j].Form
	if want.Size() != got.Size() || want.Dtype != got.Dtype {
		return fmt.Errorf("the graph is built on a result of %v %s, and the right one is %v %s",
			want.Dtype, values.ShapeString(want.Shape), got.Dtype, values.ShapeString(got.Shape))
	}
	if !d.isOp(j) || !slices.Equal(want.Shape, got.Shape) {
		reshape := func(in G.Nodes) (*G.Node, error) { return ops_extra.Reshape(in[0], want.Shape) }
		reshaped, err := d.buildOne([]int{j}, reshape)
		if err != nil {
			return err
		}
		j = reshaped
	}
	d.set(i, d.nodes[j].Op, d.nodes[j].Operands)
	return nil
}

// takeForm gives node i the form of node j, for a gradient that backprop made in a wrong shape.
func (d *Draft) takeForm(i, j int) {
	d.unindex(i)
	d.nodes[i].Form = d.nodes[j].Form
	d.nodes[i].Type = d.nodes[j].Type
}

// amend puts node i's op under an Amendment, over any that it has. It is an error if the
// gradient cannot then be built.
func (d *Draft) amend(i int, change amend.Amendment) error {
	n := d.nodes[i]
	change = change.Over(amend.Of(n.Op))
	inner := adapter.Unwrap(n.Op)
	ownWRT := adapter.DiffWRT(inner, len(n.Operands))
	wrt := make([]bool, len(n.Operands))
	for k, operand := range n.Operands {
		if values.IsFloat(d.nodes[operand].Form.Dtype) {
			wrt[k] = ownWRT[k] || change.Registered
		}
	}
	op := change.Wrap(inner, wrt)

	s := newScratch(d.nodes)
	inputs := s.standIns(n.Operands)
	output := s.standIn(i)
	upstream := n.StandIn(s.graph, graph.None, nil)
	if _, err := op.SymDiff(inputs, output, upstream); err != nil {
		return err
	}
	d.set(i, op, n.Operands)
	return nil
}
