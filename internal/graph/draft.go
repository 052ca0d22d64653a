package graph

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// Draft is a copy of a whole graph that can be edited. The graph is only read until Commit,
// which cannot fail. Nodes keep their positions, which are in the order of their ids, so an
// edited node may come before its operands. The ops are the graph's own, not copies.
type Draft struct {
	Nodes []Node
	// Derivs holds the gradient node that backprop gave each node, or None.
	Derivs []int
	// Terms marks the nodes that backprop made as an op's share of a gradient.
	Terms []bool
	// Held is how many of the nodes are the graph's. The rest are new.
	Held int

	graph   *G.ExprGraph
	real    G.Nodes // nil for a new node, unless it is a leaf
	given   []int   // Derivs, as the graph has them
	edited  []bool
	removed []bool
	index   map[nodeKey]int // made at the first Build
}

// gradientGroup is the group in which backprop puts each term of a gradient.
const gradientGroup = "gradients"

// NewDraft copies g, which needs no values.
func NewDraft(g *G.ExprGraph) (*Draft, error) {
	warmUp()
	all, err := ancestors(g.AllNodes())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
	d := &Draft{graph: g, Held: len(all)}
	at := make(map[*G.Node]int, len(all))
	for i, n := range all {
		node := Node{Kind: Read, Name: givenName(n), id: n.ID()} // G.Set has no value either
		if n.Type() != nil {
			if node, err = outline(n); err != nil {
				return nil, err
			}
		}
		d.add(node, n)
		at[n], d.Terms[i] = i, *groupField(n) == gradientGroup
	}
	for i, n := range all {
		d.Nodes[i].Operands = positions(at, Operands(n))
		// Of several nodes that claim to be one gradient, the first is backprop's.
		for _, of := range positions(at, n.DerivOf()) {
			if of != None && d.Derivs[of] == None {
				d.Derivs[of] = i
			}
		}
	}
	d.given = slices.Clone(d.Derivs)
	return d, nil
}

func (d *Draft) add(n Node, real *G.Node) int {
	i := len(d.Nodes)
	if i >= d.Held {
		n.id = int64(*counterField(d.graph)) + int64(i-d.Held)
	}
	d.Nodes, d.real, d.Derivs = append(d.Nodes, n), append(d.real, real), append(d.Derivs, None)
	d.Terms, d.edited, d.removed = append(d.Terms, false), append(d.edited, false), append(d.removed, false)
	return i
}

// Clone returns a draft that is edited apart from d.
func (d *Draft) Clone() *Draft {
	c := *d
	c.Nodes, c.real, c.Derivs = slices.Clone(d.Nodes), slices.Clone(d.real), slices.Clone(d.Derivs)
	c.Terms, c.edited, c.removed = slices.Clone(d.Terms), slices.Clone(d.edited), slices.Clone(d.removed)
	c.index = maps.Clone(d.index)
	return &c
}

// ID returns the id that node i has in the graph, which is the same whenever that is built.
func (d *Draft) ID(i int) int64 { return d.Nodes[i].id }

// Edited reports whether node i is new, or has another op or other operands than it had.
func (d *Draft) Edited(i int) bool { return i >= d.Held || d.edited[i] }

// Order returns the nodes in the order in which both machines run them.
func (d *Draft) Order() []int {
	order, placed := make([]int, 0, len(d.Nodes)), slices.Clone(d.removed)
	var place func(i int)
	place = func(i int) {
		if placed[i] {
			return
		}
		placed[i] = true
		operands := d.Nodes[i].Operands
		if !slices.IsSorted(operands) {
			operands = slices.Sorted(slices.Values(operands))
		}
		for _, operand := range operands {
			place(operand)
		}
		order = append(order, i)
	}
	for i := range d.Nodes {
		place(i)
	}
	return order
}

// AddVariable adds a variable with the form of node i.
func (d *Draft) AddVariable(i int) int {
	return d.add(Node{Kind: Variable, Form: d.Nodes[i].Form, typ: d.Nodes[i].typ}, nil)
}

// Copy adds a second node that does what node i does.
func (d *Draft) Copy(i int) int {
	n := d.Nodes[i]
	n.Name = ""
	return d.add(n, nil)
}

// Set gives node i an op and operands. It keeps its name, its form and its readers.
func (d *Draft) Set(i int, op G.Op, operands []int) {
	n := &d.Nodes[i]
	d.forget(i)
	n.Op, n.Operands, d.edited[i] = op, operands, true
	if d.index != nil {
		d.index[keyOf(n)] = i
	}
}

// Remove drops a node that nothing reads.
func (d *Draft) Remove(i int) {
	d.forget(i)
	d.removed[i] = true
}

// Become makes node i compute what node j does, which must not depend on i.
func (d *Draft) Become(i, j int) error {
	want, got := d.Nodes[i].Form, d.Nodes[j].Form
	if want.Size() != got.Size() || want.Dtype != got.Dtype {
		return fmt.Errorf("the graph is built on a result of %v %s, and the right one is %v %s",
			want.Dtype, values.ShapeString(want.Shape), got.Dtype, values.ShapeString(got.Shape))
	}
	if d.Nodes[j].Kind != Apply || !slices.Equal(want.Shape, got.Shape) {
		reshaped, err := d.BuildOne([]int{j}, func(in G.Nodes) (*G.Node, error) { return ops_extra.Reshape(in[0], want.Shape) })
		if err != nil {
			return err
		}
		j = reshaped
	}
	d.Set(i, d.Nodes[j].Op, d.Nodes[j].Operands)
	return nil
}

// Reform gives node i the form of node j, for a gradient that backprop made in a wrong shape.
func (d *Draft) Reform(i, j int) {
	d.forget(i)
	d.Nodes[i].Form, d.Nodes[i].typ = d.Nodes[j].Form, d.Nodes[j].typ
}

// Amend puts node i's op under an Amendment, in place of any that it has. It is an error if
// the gradient cannot then be built.
func (d *Draft) Amend(i int, amendment Amendment) error {
	n := d.Nodes[i]
	a := amended{Op: Unamended(n.Op), Amendment: amendment}
	if old := AmendmentOf(n.Op); old != nil && a.Forward == nil {
		a.Forward = old.Forward
	}
	a.wrt = slices.Clone(DiffWRT(a.Op, len(n.Operands))[:len(n.Operands)])
	for k, operand := range n.Operands {
		a.wrt[k] = values.IsFloat(d.Nodes[operand].Form.Dtype) && (a.wrt[k] || a.Registered)
	}
	s := newScratch(d.Nodes)
	if _, err := a.SymDiff(s.standIns(n.Operands), s.standIn(i), n.Build(s.graph, None, nil, nil)); err != nil {
		return err
	}
	d.Set(i, a.around(a.Op), n.Operands)
	return nil
}

// Build calls build on stand-ins for some nodes, adds the nodes that it makes, and returns
// the positions of its results, None for nil. As in Gorgonia, a node that does what another
// does is that node.
func (d *Draft) Build(operands []int, build func(in G.Nodes) (G.Nodes, error)) ([]int, error) {
	s := newScratch(d.Nodes)
	var results G.Nodes
	if err := failure.Catch(func() (err error) { results, err = build(s.standIns(operands)); return err }); err != nil {
		return nil, err
	}
	order, err := ancestors(results)
	if err != nil {
		return nil, err
	}
	for _, n := range order {
		if _, known := s.at[n]; known {
			continue
		}
		if n.Graph() != nil && n.Graph() != s.graph {
			return nil, fmt.Errorf("%s is not built from the nodes that were given", n.Name())
		}
		node, err := outline(n)
		if err != nil {
			return nil, err
		}
		node.Operands = positions(s.at, Operands(n))
		s.at[n] = d.intern(node, n)
	}
	return positions(s.at, results), nil
}

// BuildOne is Build for one result.
func (d *Draft) BuildOne(operands []int, build func(in G.Nodes) (*G.Node, error)) (int, error) {
	results, err := d.Build(operands, func(in G.Nodes) (G.Nodes, error) {
		result, err := build(in)
		return G.Nodes{result}, err
	})
	if err != nil {
		return None, err
	}
	return results[0], nil
}

// nodeKey is equal for two nodes that do the same.
type nodeKey struct {
	op   reflect.Type
	hash uint32
	rest string
}

// keyOf adds the op's name to its hash, which for Slice holds only the bounds' last bytes.
func keyOf(n *Node) nodeKey {
	if n.Kind != Apply {
		return nodeKey{rest: fmt.Sprint(n.Kind, n.Name, n.Form)}
	}
	return nodeKey{reflect.TypeOf(n.Op), n.Op.Hashcode(), fmt.Sprint(OpName(n.Op), n.Operands, n.Form.Shape)}
}

func (d *Draft) intern(n Node, made *G.Node) int {
	if d.index == nil {
		d.index = make(map[nodeKey]int, len(d.Nodes))
		for i := range d.Nodes {
			if !d.removed[i] {
				d.index[keyOf(&d.Nodes[i])] = i
			}
		}
	}
	key := keyOf(&n)
	if i, ok := d.index[key]; ok && (n.Kind != Constant || n.Value != nil && values.Same(d.Nodes[i].Value, n.Value)) {
		return i
	}
	switch {
	case n.Kind == Apply:
		made = nil
	case made.Graph() == nil: // a constant that others may share
		made = made.Clone().(*G.Node)
	}
	d.index[key] = d.add(n, made)
	return d.index[key]
}

func (d *Draft) forget(i int) {
	if d.index == nil {
		return
	}
	if key := keyOf(&d.Nodes[i]); d.index[key] == i {
		delete(d.index, key)
	}
}
