package verify

import (
	"context"
	"sync"
)

// progress counts the steps of a check. It is safe for concurrent use.
type progress struct {
	report func(done, total int) // may be nil

	mu    sync.Mutex
	done  int
	total int
}

// expect adds to the steps to do.
func (p *progress) expect(steps int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total += steps
}

// advance adds to the steps done and reports them, unless the context has ended.
func (p *progress) advance(ctx context.Context, steps int) {
	if p.report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += steps
	if ctx.Err() == nil {
		p.report(p.done, p.total)
	}
}

// uncounted takes the place of verifier.stepDone for work that is not a step of its own.
func uncounted() {}
