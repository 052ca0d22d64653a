package hooks

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
)

// family is the graphs that the same lines of the program have built from the same ops. A program may
// make a new graph, machine or solver for each step, and checking every one would take many times as
// long as the training.
type family struct {
	scans, runs, byHand, solvers atomic.Int64 // how many of each there have been
	stepped                      atomic.Bool  // a solver has been given the learnables of one

	// shared watches the first step of each solver after the first few, as if they were all one solver.
	shared   *watch
	sharedMu sync.Mutex
}

// signature is the same for the graphs of a family, however often each line was run.
type signature struct {
	calls uint64
	lisp  bool
}

var nameSeed = maphash.MakeSeed()

// applying returns the call as it counts in a signature, where one line may apply many ops of the user's.
func (c *call) applying(op G.Op) *call {
	if op == nil || c.byChecker || adapter.IsGorgonias(op) {
		return c
	}
	return &call{id: c.id ^ maphash.String(nameSeed, adapter.OpName(op)), site: c.site}
}

func (h *Hooks) familyOf(g *G.ExprGraph, lisp bool) *family {
	ids := make([]uint64, 0, 64) // which stays on the stack
	var previous *call
	for _, n := range g.AllNodes() {
		if c := callOf(n); c != nil && c != previous { // the nodes of one call are together
			ids = append(ids, c.id)
			previous = c
		}
	}
	slices.Sort(ids)
	key := signature{lisp: lisp}
	for _, id := range slices.Compact(ids) {
		key.calls += id
	}
	h.familiesMu.Lock()
	defer h.familiesMu.Unlock()
	if h.families[key] == nil {
		h.families[key] = new(family)
	}
	return h.families[key]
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
