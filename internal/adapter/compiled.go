package adapter

import (
	"hash/fnv"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// A TapeMachine keeps the ops that it was compiled with, so one that was made before an edit runs
// the old graph. This file lets a graph show that. A node caches its hash, and compiling a graph
// asks every node for it. So a variable whose cache is still empty has met no compiler since.

// MarkUncompiled makes [IsUncompiled] true of the graph's variables. It only empties caches, which
// Gorgonia fills again with the same hashes.
func (e Editor) MarkUncompiled() {
	for _, n := range e.graph.AllNodes() {
		if !n.IsVar() {
			continue
		}
		recomputed := fnv.New32a()
		n.WriteHash(recomputed)
		if recomputed.Sum32() == *hashField(n) { // it is not, for a node that was renamed
			*hashedField(n) = false
		}
	}
}

// IsUncompiled reports whether n is a variable that no TapeMachine has been compiled with since its
// graph was edited. If it is false, the machine that trains may still be older than the edit.
func IsUncompiled(n *G.Node) bool { return !*hashedField(n) }

// WasEdited reports whether n has the hash that [Editor.Rehash] gives a node.
func WasEdited(n *G.Node) bool { return *hashField(n) == uint32(draw.Seed(n.ID()).Sub(0)) }
