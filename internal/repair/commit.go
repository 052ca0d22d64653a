package repair

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// IsSubgraph reports whether g's nodes belong to another graph, so that it cannot be repaired.
func IsSubgraph(g *G.ExprGraph) bool {
	return slices.ContainsFunc(g.AllNodes(), func(n *G.Node) bool { return n.Graph() != nil && n.Graph() != g })
}

// Commit makes the graph what the draft is. Nodes keep their addresses, ids and names. Nothing else
// in the checker changes the nodes of a user's graph.
func (d *Draft) Commit() {
	editor := adapter.Edit(d.graph)
	for i := range d.originals {
		if d.edited[i] || d.removed[i] {
			editor.Unhash(d.actual[i])
		}
	}
	order := d.order()
	for _, i := range order {
		if d.isNew(i) {
			d.create(editor, i)
		}
		if d.isNew(i) || d.edited[i] {
			d.write(editor, i)
		}
	}
	d.writeDerivs(editor)
	d.zeroGradients()
	editor.Finish(graph.Pick(d.actual, order), d.spare(order), len(d.nodes)-d.originals)
	editor.MarkUncompiled()
}

// create adds the new node i to the graph.
func (d *Draft) create(editor adapter.Editor, i int) {
	n := &d.nodes[i]
	if d.actual[i] == nil {
		d.actual[i] = new(G.Node)
		G.WithName(n.Name)(d.actual[i])
	}
	editor.Adopt(d.actual[i], n.ID)
	switch {
	case n.Kind == graph.Constant && n.Value != nil:
		editor.ListConstant(d.actual[i])
	case n.Kind != graph.Apply:
		editor.ListLeaf(d.actual[i])
	}
}

func (d *Draft) write(editor adapter.Editor, i int) {
	n := &d.nodes[i]
	if n.Kind == graph.Apply {
		editor.SetOp(d.actual[i], n.Op, graph.Pick(d.actual, n.Operands), n.Type, n.Form.Shape)
	}
	if d.isTerm[i] {
		editor.MarkGradientTerm(d.actual[i])
	}
	editor.Rehash(d.actual[i])
}

func (d *Draft) writeDerivs(editor adapter.Editor) {
	for i, after := range d.derivs {
		before := graph.None
		if !d.isNew(i) {
			before = d.originalDerivs[i]
		}
		if before == after {
			continue
		}
		if before != graph.None {
			editor.UnlinkGradient(d.actual[i], d.actual[before])
		}
		if after != graph.None {
			editor.LinkGradient(d.actual[i], d.actual[after])
		}
	}
}

// zeroGradients clears what the old ops left in the variables, which the next run would add to.
func (d *Draft) zeroGradients() {
	for i, n := range d.actual[:d.originals] {
		if d.nodes[i].Kind != graph.Variable || !adapter.HoldsGradient(n) {
			continue
		}
		gradient, _ := n.Grad() // nil on an error
		if values.Validate(gradient) == nil {
			G.ZeroValue(gradient)
		}
	}
}

// spare returns the place in order of a node whose value an old TapeMachine may overwrite. It is
// the last op that is no gradient, and a new one if there is one.
func (d *Draft) spare(order []int) int {
	spare := 0
	for place, i := range order {
		if !d.isOp(i) || len(d.actual[i].DerivOf()) > 0 {
			continue
		}
		if d.isNew(i) || !d.isNew(order[spare]) {
			spare = place
		}
	}
	return spare
}
