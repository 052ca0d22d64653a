package adapter

import (
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// This file holds every write to an unexported field of a node or a graph.

// WithHash gives a new node a hash. The TapeMachine takes two nodes with one hash for one node,
// and among thousands of 32-bit hashes that is not rare.
func WithHash(hash uint32) G.NodeConsOpt {
	return func(n *G.Node) {
		*hashField(n) = hash
		*hashedField(n) = true
	}
}

// Bind gives a leaf a value, with none of G.Let's checks and conversions.
func Bind(n *G.Node, v G.Value) { *boundField(n) = v }

// SetGradient replaces the gradient that is bound to n. It reports whether there was one.
func SetGradient(n *G.Node, gradient G.Value) bool {
	pair, ok := (*boundField(n)).(dual)
	return ok && pair.SetDeriv(gradient) == nil
}

// Editor changes a graph in place, which Gorgonia's API cannot do. It avoids the graph's own
// methods, each of which takes time in proportion to the graph's size. The graph is consistent
// again only after [Editor.Finish].
type Editor struct {
	graph *G.ExprGraph
}

// Edit returns an Editor of g.
func Edit(g *G.ExprGraph) Editor { return Editor{g} }

// Adopt makes a node that was built elsewhere one of the graph's.
func (e Editor) Adopt(n *G.Node, id int64) {
	*graphField(n) = e.graph
	*idField(n) = id
}

// ListLeaf adds an adopted node to the graph's inputs.
func (e Editor) ListLeaf(n *G.Node) {
	*leavesField(e.graph) = append(*leavesField(e.graph), n)
}

// ListConstant adds an adopted node to the graph's constants.
func (e Editor) ListConstant(n *G.Node) {
	*constantsField(e.graph) = append(*constantsField(e.graph), n)
}

// SetOp makes n the result of op on some operands.
func (e Editor) SetOp(n *G.Node, op G.Op, operands G.Nodes, result hm.Type, shape []int) {
	*opField(n) = op
	*childrenField(n) = operands
	*typeField(n) = result
	*shapeField(n) = slices.Clone(shape)
	*isStmtField(n) = false // Gorgonia takes At for a statement
	*boundField(n) = nil    // a faulty DoDiff may have left it sharing another node's gradient
}

// MarkGradientTerm makes [IsGradientTerm] true of n.
func (e Editor) MarkGradientTerm(n *G.Node) { *groupField(n) = gradientGroup }

// Unhash takes n out of the graph's index of hashes.
func (e Editor) Unhash(n *G.Node) {
	hash := n.Hashcode()
	byHash := *byHashField(e.graph)
	if byHash[hash] == n {
		delete(byHash, hash)
	}
	collided := *collidedField(e.graph)
	if list, ok := collided[hash]; ok {
		collided[hash] = without(list, n)
	}
}

// Rehash gives n a hash that no other node has, and adds it to the index. Any free hash will do.
func (e Editor) Rehash(n *G.Node) {
	byHash := *byHashField(e.graph)
	for attempt := 0; ; attempt++ {
		hash := uint32(draw.Seed(n.ID()).Sub(attempt))
		if _, taken := byHash[hash]; !taken {
			WithHash(hash)(n)
			byHash[hash] = n
			return
		}
	}
}

// UnlinkGradient stops gradient being the gradient node of n.
func (e Editor) UnlinkGradient(n, gradient *G.Node) {
	*derivOfField(gradient) = without(gradient.DerivOf(), n)
	if n.Deriv() == gradient {
		*derivField(n) = nil
	}
}

// LinkGradient makes gradient the gradient node of n, unless the user has set one of their own.
func (e Editor) LinkGradient(n, gradient *G.Node) {
	*derivOfField(gradient) = append(gradient.DerivOf(), n)
	if n.Deriv() == nil {
		*derivField(n) = gradient
	}
}

// Finish makes all the graph's nodes, in the order in which the machines are to run them. added is
// how many ids the edit has used.
//
// A TapeMachine that was made earlier still looks up the removed nodes to bind their values, and
// would kill the process if it found none. Their ids lead to all[spare], which it may overwrite.
func (e Editor) Finish(all G.Nodes, spare, added int) {
	g := e.graph
	readers := *readersField(g)
	clear(readers)
	byID := make(map[int64]int, len(all))
	for position, n := range all {
		byID[n.ID()] = position
		readers[n] = nil
		for _, operand := range Operands(n) {
			readers[operand] = append(readers[operand], n)
		}
	}
	for id := range NextID(g) {
		if _, kept := byID[id]; !kept {
			byID[id] = spare
		}
	}

	removed := func(n *G.Node) bool {
		_, kept := readers[n]
		return !kept
	}
	*leavesField(g) = slices.DeleteFunc(slices.Clone(*leavesField(g)), removed)
	*constantsField(g) = slices.DeleteFunc(slices.Clone(*constantsField(g)), removed)
	*allField(g) = all
	*byIDField(g) = byID
	*rootsField(g) = nil // a cache
	*counterField(g) += uint(added)
}

func without(list G.Nodes, n *G.Node) G.Nodes {
	return slices.DeleteFunc(list, func(other *G.Node) bool { return other == n })
}
