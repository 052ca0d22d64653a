package check

import (
	"context"
	"errors"
	"time"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// Grace is how long a cancelled check waits for its work to stop by itself. Work
// that does not is inside an op or Gorgonia's compiler, and stops on coming out.
const Grace = 200 * time.Millisecond

// Await runs work, and returns when it is done or soon after ctx ends. The error is ctx's if that
// has ended, and the result is then work's only if work stopped in time. A panic is an ErrCrash.
func Await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var done attempt[T]
	if ctx.Done() == nil {
		done.run(work)
	} else {
		done = race(ctx, work)
	}
	switch {
	case ctx.Err() != nil:
		return done.result, ctx.Err()
	case done.err != nil && !failure.HasKind(done.err):
		return done.result, failure.Crash("%w", done.err)
	}
	return done.result, done.err
}

// attempt is what some work returned.
type attempt[T any] struct {
	result T
	err    error
}

func (a *attempt[T]) run(work func() (T, error)) {
	a.err = failure.Catch(func() (err error) {
		a.result, err = work()
		return err
	})
}

// race runs work in a goroutine, and waits for it until ctx has ended and the grace is over.
func race[T any](ctx context.Context, work func() (T, error)) attempt[T] {
	finished := make(chan attempt[T], 1)
	go func() {
		done := attempt[T]{err: errors.New("an op or a callback ended its goroutine, as t.Fatal does")}
		defer func() { finished <- done }()
		done.run(work)
	}()
	select {
	case done := <-finished:
		return done
	case <-ctx.Done():
	}
	select {
	case done := <-finished:
		return done
	case <-time.After(Grace):
		return attempt[T]{}
	}
}
