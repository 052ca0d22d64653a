package gradcheck

import "github.com/gradcheck/gradcheck/internal/failure"

// watchOptions holds the options that only a Watcher reads.
type watchOptions struct {
	every           int // 0 for the powers of two
	summed, clipped bool
}

// due reports whether a step, counted from 1, is to be checked.
func (o watchOptions) due(step int) bool {
	if o.every == 0 {
		return step&(step-1) == 0
	}
	return (step-1)%o.every == 0
}

// WithEvery makes a [Watcher] check steps 1, 1+steps, 1+2·steps and so on. By default it
// checks steps 1, 2, 4, 8 and so on. It looks for NaN and Inf on every step either way.
func WithEvery(steps int) Option {
	return func(cfg *config) error {
		if steps < 1 {
			return failure.BadInput("WithEvery(%d) is out of range; give 1 or more steps", steps)
		}
		cfg.watch.every = steps
		return nil
	}
}

// WithSummedGradients tells a [Watcher] that the loop sums or averages gradients over several
// batches, or edits them in some other way. The graph holds only the last batch, so the Watcher
// checks a copy's gradient on that batch, and that the solver gets a gradient at all.
func WithSummedGradients() Option {
	return func(cfg *config) error { cfg.watch.summed = true; return nil }
}

// WithClippedGradients tells a [Watcher] that the loop clips gradients before the step. Each may
// then be the right one scaled down, or with its elements cut to a range about 0; any other still
// fails. A solver's own G.WithClip needs no option.
func WithClippedGradients() Option {
	return func(cfg *config) error { cfg.watch.clipped = true; return nil }
}
