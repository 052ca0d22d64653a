package verify

import (
	"sync"

	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// parallelNanoseconds is the work above which starting goroutines pays.
const parallelNanoseconds = 1e5

// forEach calls visit for each i in [0, n), on all cores if that pays. nanoseconds is about the
// time of one call. Each goroutine gets a walker of its own.
func (v *verifier) forEach(n int, nanoseconds float64, visit func(w *replay.Walker, i int)) {
	var mu sync.Mutex
	var busy []*replay.Walker
	newWorker := func() func(int) {
		mu.Lock()
		defer mu.Unlock()
		w := v.takeWalker()
		busy = append(busy, w)
		return func(i int) { visit(w, i) }
	}
	parallel.For(n, float64(n)*nanoseconds > parallelNanoseconds, newWorker)
	v.releaseWalkers(busy...)
}

// takeWalker returns a walker that is not in use. Walkers are reused, since their buffers are as
// large as the program's values.
func (v *verifier) takeWalker() *replay.Walker {
	if len(v.idleWalkers) == 0 {
		return v.replay.NewWalker()
	}
	w := v.idleWalkers[0]
	v.idleWalkers = v.idleWalkers[1:]
	return w
}

// releaseWalkers makes some walkers the next to be taken.
func (v *verifier) releaseWalkers(walkers ...*replay.Walker) {
	v.idleWalkers = append(walkers, v.idleWalkers...)
}
