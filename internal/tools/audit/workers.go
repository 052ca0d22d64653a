package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"
)

// workerVariable makes this program a worker. It holds a function's name, the size
// of the sample of its trials, and the number of the first run to do.
const workerVariable = "GRADCHECK_AUDIT_WORKER"

// outcome is all that is known of a run. A worker prints it after each stage, so
// the last one that it printed tells where it died.
type outcome struct {
	Run       int
	Stage     stage
	Checked   checked
	Witnessed witnessed
}

type stage int

const (
	checking stage = iota
	witnessing
	rerunning
	finished
)

// work does a function's runs, if this process is a worker, and then exits.
func work() {
	job, isWorker := os.LookupEnv(workerVariable)
	if !isWorker {
		return
	}
	var name string
	var sample, first int
	if _, err := fmt.Sscan(job, &name, &sample, &first); err != nil {
		log.Fatalf("%s=%q: %v", workerVariable, job, err)
	}
	all := functions()
	runs := all[slices.IndexFunc(all, func(f function) bool { return f.name == name })].sample(sample).runs()
	out := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // some ops print
	log.SetOutput(io.Discard)
	for i := first; i < len(runs); i++ {
		o := outcome{Run: i}
		tell := func(s stage) {
			o.Stage = s
			if err := out.Encode(o); err != nil {
				os.Exit(1) // nobody is listening
			}
		}
		tell(checking)
		o.Checked = check(runs[i])
		tell(witnessing)
		o.Witnessed = witness(runs[i], func(s stage, w witnessed) {
			o.Witnessed = w
			tell(s)
		})
		tell(finished)
	}
	os.Exit(0)
}

// result is a run and how it went.
type result struct {
	run
	outcome
}

// audited is a function and all of its results.
type audited struct {
	function
	results []result
}

// audit runs each function in processes of its own, since an op that panics in a
// machine's goroutine kills the process. It tries a sample of each one's trials, or all for 0.
func audit(functions []function, sample int) ([]audited, error) {
	dir, err := os.MkdirTemp("", "audit") // the LispMachine writes err.dot where it runs
	if err != nil {
		return nil, err
	}
	all, errs := make([]audited, len(functions)), make([]error, len(functions))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for i, f := range functions {
		wg.Add(1)
		slots <- struct{}{}
		go func() {
			defer func() { <-slots; wg.Done() }()
			all[i], errs[i] = supervise(f.sample(sample), sample, dir)
		}()
	}
	wg.Wait()
	return all, errors.Join(append(errs, os.RemoveAll(dir))...)
}

// supervise starts a worker, and another after each run that kills one.
func supervise(f function, sample int, dir string) (audited, error) {
	a, runs := audited{function: f}, f.runs()
	for len(a.results) < len(runs) {
		outcomes, err := spawn(f.name, sample, len(a.results), dir)
		if err != nil {
			return a, fmt.Errorf("%s: %w", f.name, err)
		}
		for _, o := range outcomes {
			a.results = append(a.results[:o.Run], result{runs[o.Run], o})
		}
	}
	return a, nil
}

// spawn returns what a worker printed before it ended, which is at least one outcome.
func spawn(name string, sample, first int, dir string) (outcomes []outcome, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d %d", workerVariable, name, sample, first), "GOMAXPROCS=1", "GOGC=800")
	printed, exit := cmd.Output()
	if ctx.Err() != nil {
		return nil, errors.New("a worker hung")
	}
	for in := json.NewDecoder(bytes.NewReader(printed)); in.More(); {
		var o outcome
		if err := in.Decode(&o); err != nil {
			return nil, fmt.Errorf("reading a worker's output: %w", err)
		}
		outcomes = append(outcomes, o)
	}
	if len(outcomes) == 0 {
		return nil, fmt.Errorf("a worker did not start (%v): %s", exit, &stderr)
	}
	return outcomes, nil
}
