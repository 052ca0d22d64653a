package replay

import (
	"slices"
	"sync"

	"github.com/gradcheck/gradcheck/internal/diff"
)

// recentCount is how many directions are remembered: as many as a check takes at once.
const recentCount = 2

// recentDirections remembers an op's derivatives along the last few directions. A check walks a direction
// a second time if it has to weigh the error bounds, and the op need not run again for that.
type recentDirections struct {
	lock    sync.Mutex
	entries []recentEntry // the newest first
}

type recentEntry struct {
	direction   []Change
	derivatives diff.Derivatives
}

// find returns the derivatives along a direction, and forgets them, so that the caller may change them.
func (r *recentDirections) find(direction []Change) (d diff.Derivatives, found bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for i, entry := range r.entries {
		if slices.EqualFunc(entry.direction, direction, Change.equals) {
			r.entries = slices.Delete(r.entries, i, i+1)
			return entry.derivatives, true
		}
	}
	return d, false
}

// add remembers copies of a direction and of its derivatives.
func (r *recentDirections) add(direction []Change, d diff.Derivatives) {
	entry := recentEntry{direction: slices.Clone(direction), derivatives: d}
	for operand, c := range direction {
		entry.direction[operand].Values = slices.Clone(c.Values)
	}
	entry.derivatives.Slopes = slices.Clone(d.Slopes)

	r.lock.Lock()
	defer r.lock.Unlock()
	r.entries = slices.Insert(r.entries[:min(len(r.entries), recentCount-1)], 0, entry)
}

func (c Change) equals(other Change) bool {
	return c.Start == other.Start && slices.Equal(c.Values, other.Values)
}
