// Package parallel spreads independent pieces of work over the cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// For calls a function once for each i in [0, n). Each goroutine gets its
// function from newWorker, so that it can keep buffers of its own. If spread is
// false, all runs on the caller's goroutine. A panic reaches the caller.
func For(n int, spread bool, newWorker func() func(i int)) {
	var next atomic.Int64
	work := func() {
		do := newWorker()
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	workers := min(n, runtime.GOMAXPROCS(0))
	if !spread || workers <= 1 {
		work()
		return
	}
	var wg sync.WaitGroup
	panics := make(chan any, workers)
	for range workers {
		wg.Add(1)
		go func() {
			defer wg.Done()
			defer func() {
				if v := recover(); v != nil {
					panics <- v
				}
			}()
			work()
		}()
	}
	wg.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}

// Both calls first and second: in that order, or if spread is true side by side, with
// second on the caller's goroutine. A panic reaches the caller.
func Both(spread bool, first, second func()) {
	if !spread {
		first()
		second()
		return
	}
	panicked := make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()
		first()
	}()
	second()
	if v := <-panicked; v != nil {
		panic(v)
	}
}

// Chunks calls do once for each i in [0, n), giving the goroutines size of them at a time.
func Chunks(n, size int, do func(i int)) {
	For((n+size-1)/size, true, func() func(int) {
		return func(chunk int) {
			for i := chunk * size; i < min(n, (chunk+1)*size); i++ {
				do(i)
			}
		}
	})
}
