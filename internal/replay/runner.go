package replay

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// runner holds what all runs of ops on moved operands share.
type runner struct {
	ctx       context.Context
	goals     Goals
	untrusted sync.Mutex            // held while an op runs that is not known to be stateless
	crash     atomic.Pointer[error] // the first panic
}

// recordCrash keeps an op's error if it is the first panic. Any other error only marks the end of the op's domain.
func (r *runner) recordCrash(n *graph.Node, err error) {
	if !failure.IsPanic(err) {
		return
	}
	crash := n.Crashed("forward", err)
	r.crash.CompareAndSwap(nil, &crash)
}
