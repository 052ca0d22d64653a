package gradcheck

import (
	"context"
	"errors"
	"time"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// grace is how long a cancelled check waits for its work to stop by itself. Work
// that does not is inside an op or Gorgonia's compiler, and stops on coming out.
const grace = 200 * time.Millisecond

// await runs work, and returns when it is done or soon after the context ends. It
// reports whether work is done; if not, nothing that work writes may be read.
func (cfg *config) await(work func() error) (done bool, err error) {
	if cfg.ctx.Done() == nil {
		err = failure.Catch(work)
	} else if done, err = race(cfg.ctx, work); !done {
		return false, cfg.ctx.Err()
	}
	switch {
	case cfg.ctx.Err() != nil:
		return true, cfg.ctx.Err()
	case err != nil && !failure.HasKind(err):
		return true, failure.Crash("%w", err)
	}
	return true, err
}

// race runs work in a goroutine, and waits for it until ctx ends and the grace is over.
func race(ctx context.Context, work func() error) (done bool, err error) {
	result := make(chan error, 1)
	go func() {
		err := errors.New("an op or a callback ended its goroutine, as t.Fatal does")
		defer func() { result <- err }()
		err = failure.Catch(work)
	}()
	select {
	case err = <-result:
		return true, err
	case <-ctx.Done():
	}
	select {
	case err = <-result:
		return true, err
	case <-time.After(grace):
		return false, nil
	}
}
