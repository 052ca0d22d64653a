package hooks

import (
	"hash/maphash"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// family is the graphs that the same lines of the program have built from the same ops. A program may
// make a new graph, machine or solver for each step, and checking every one would take many times as
// long as the training.
type family struct {
	scans, runs, solvers atomic.Int64 // how many of each there have been
	stepped              atomic.Bool  // a solver has been given the learnables of one
}

// signature is the same for the graphs of a family, however often each line was run.
type signature struct {
	calls uint64
	lisp  bool
}

var nameSeed = maphash.MakeSeed()

func (h *Hooks) familyOf(g *G.ExprGraph, lisp bool) *family {
	key := signature{lisp: lisp}
	seen := map[uint64]bool{}
	for _, n := range g.AllNodes() {
		c := callOf(n)
		if c == nil {
			continue
		}
		id := c.id
		if n.Op() != nil && !adapter.IsGorgonias(n.Op()) { // one line may apply many ops of the user's
			id ^= maphash.String(nameSeed, adapter.OpName(n.Op()))
		}
		if !seen[id] {
			seen[id] = true
			key.calls += id
		}
	}
	f, _ := h.families.LoadOrStore(key, new(family))
	return f.(*family)
}

// alwaysDue is how many members of a family are all checked, as are the folds of a cross-validation.
const alwaysDue = 8

// isDue counts one more member of a family, and reports whether to check it.
func (h *Hooks) isDue(count *atomic.Int64) bool {
	n := count.Add(1)
	switch every := int64(h.settings.Every); {
	case n <= alwaysDue:
		return true
	case every > 0:
		return (n-1)%every == 0
	}
	return n&(n-1) == 0 // a power of two
}
