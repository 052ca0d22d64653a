package graph

import (
	"reflect"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file is the only one that writes to a user's graph.

var (
	nodeOpField  = nodeField[G.Op]("op")
	typeField    = nodeField[hm.Type]("t")
	shapeField   = nodeField[tensor.Shape]("shape")
	graphField   = nodeField[*G.ExprGraph]("g")
	idField      = nodeField[int64]("id")
	groupField   = nodeField[string]("group")
	derivField   = nodeField[*G.Node]("deriv")
	derivOfField = nodeField[G.Nodes]("derivOf")
	isStmtField  = nodeField[bool]("isStmt")

	allField       = exprGraphField[G.Nodes]("all")
	byIDField      = exprGraphField[map[int64]int]("byID")
	byHashField    = exprGraphField[map[uint32]*G.Node]("byHash")
	collidedField  = exprGraphField[map[uint32]G.Nodes]("evac")
	readersField   = exprGraphField[map[*G.Node]G.Nodes]("to")
	leavesField    = exprGraphField[G.Nodes]("leaves")
	constantsField = exprGraphField[G.Nodes]("constants")
	rootsField     = exprGraphField[G.Nodes]("roots")
	counterField   = exprGraphField[uint]("counter")
)

func exprGraphField[T any](name string) func(*G.ExprGraph) *T {
	f, ok := reflect.TypeFor[G.ExprGraph]().FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[T]() {
		panic("gradcheck: this version of Gorgonia has no ExprGraph." + name + "; require gorgonia.org/gorgonia v0.9.18")
	}
	return func(g *G.ExprGraph) *T {
		return unlock(reflect.ValueOf(g).Elem().FieldByIndex(f.Index)).Addr().Interface().(*T)
	}
}

// IsPart reports whether g is a subgraph, whose nodes belong to another graph.
func IsPart(g *G.ExprGraph) bool {
	return slices.ContainsFunc(g.AllNodes(), func(n *G.Node) bool { return n.Graph() != nil && n.Graph() != g })
}

// Commit makes the graph what the draft is. Nodes keep their addresses, ids and names. It
// goes round the graph's own methods, each of which takes time in proportion to its size.
func (d *Draft) Commit() {
	order := d.Order()
	for i := range d.Held {
		if d.edited[i] || d.removed[i] {
			d.unhash(d.real[i])
		}
	}
	for _, i := range order {
		if i >= d.Held {
			d.create(i)
		}
		if d.Edited(i) {
			d.write(i)
		}
	}
	d.writeDerivs()
	d.zeroGradients()
	d.writeLists(order)
	*counterField(d.graph) += uint(len(d.Nodes) - d.Held)
}

func (d *Draft) create(i int) {
	n := &d.Nodes[i]
	if d.real[i] == nil {
		d.real[i] = new(G.Node)
		G.WithName(n.Name)(d.real[i])
	}
	*graphField(d.real[i]), *idField(d.real[i]) = d.graph, n.id
	switch {
	case n.Kind == Apply:
	case n.Kind == Constant && n.Value != nil:
		*constantsField(d.graph) = append(*constantsField(d.graph), d.real[i])
	default:
		*leavesField(d.graph) = append(*leavesField(d.graph), d.real[i])
	}
}

func (d *Draft) write(i int) {
	n, real := &d.Nodes[i], d.real[i]
	if n.Kind == Apply {
		*nodeOpField(real), *childrenField(real) = n.Op, Pick(d.real, n.Operands)
		*typeField(real), *shapeField(real) = n.typ, slices.Clone(n.Form.Shape)
		*isStmtField(real) = false // Gorgonia takes At for a statement
		*boundField(real) = nil    // a faulty DoDiff may have left it sharing another's gradient
	}
	if d.Terms[i] {
		*groupField(real) = gradientGroup
	}
	// The TapeMachine takes two nodes with one hash for one node. Any free hash will do.
	byHash := *byHashField(d.graph)
	for try := 0; ; try++ {
		hash := uint32(draw.Seed(n.id).Sub(try))
		if _, taken := byHash[hash]; !taken {
			withHash(hash)(real)
			byHash[hash] = real
			return
		}
	}
}

func (d *Draft) unhash(n *G.Node) {
	byHash, collided, hash := *byHashField(d.graph), *collidedField(d.graph), n.Hashcode()
	if byHash[hash] == n {
		delete(byHash, hash)
	}
	if list, ok := collided[hash]; ok {
		collided[hash] = slices.DeleteFunc(list, func(m *G.Node) bool { return m == n })
	}
}

func (d *Draft) writeDerivs() {
	for i, now := range d.Derivs {
		was := None
		if i < d.Held {
			was = d.given[i]
		}
		if now == was {
			continue
		}
		n := d.real[i]
		if was != None {
			old := d.real[was]
			*derivOfField(old) = slices.DeleteFunc(old.DerivOf(), func(m *G.Node) bool { return m == n })
			if n.Deriv() == old {
				*derivField(n) = nil
			}
		}
		if now != None {
			*derivOfField(d.real[now]) = append(d.real[now].DerivOf(), n)
			if n.Deriv() == nil { // else the user has set a gradient of their own
				*derivField(n) = d.real[now]
			}
		}
	}
}

// zeroGradients clears what the old ops left in the variables, which the next run would add to.
func (d *Draft) zeroGradients() {
	for i, n := range d.real[:d.Held] {
		if d.Nodes[i].Kind != Variable || !hasDual(n) {
			continue
		}
		if gradient, _ := n.Grad(); values.Validate(gradient) == nil {
			G.ZeroValue(gradient)
		}
	}
}

func (d *Draft) writeLists(order []int) {
	g, all := d.graph, Pick(d.real, order)
	byID, readers := make(map[int64]int, len(d.Nodes)), *readersField(g)
	clear(readers)
	for k, n := range all {
		byID[n.ID()], readers[n] = k, nil
		for _, operand := range Operands(n) {
			readers[operand] = append(readers[operand], n)
		}
	}
	// A TapeMachine that was made earlier still looks up the removed nodes, to bind their
	// values, and would kill the process if it found none. They get a node that it can spoil.
	spare := 0
	for k, i := range order {
		if d.Nodes[i].Kind == Apply && len(all[k].DerivOf()) == 0 && (i >= d.Held || order[spare] < d.Held) {
			spare = k
		}
	}
	for id := range int64(*counterField(g)) {
		if _, live := byID[id]; !live {
			byID[id] = spare
		}
	}
	gone := func(n *G.Node) bool { _, live := readers[n]; return !live }
	*leavesField(g) = slices.DeleteFunc(slices.Clone(*leavesField(g)), gone)
	*constantsField(g) = slices.DeleteFunc(slices.Clone(*constantsField(g)), gone)
	*allField(g), *byIDField(g), *rootsField(g) = all, byID, nil
}
