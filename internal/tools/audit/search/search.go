// Package search looks for faults of Gorgonia that Repair leaves and nothing lists.
//
// A case is a few calls with random arguments and values, made from a seed. It is repaired before
// G.Grad and after, run twice on each machine, and compared with formulas in plain Go, which share
// no code with the checker, with Gorgonia or with the ops that Repair puts in.
package search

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
	"time"
)

// workerVariable makes this program a worker. It holds the first job and the one after the last.
const workerVariable = "GRADCHECK_SEARCH_WORKER"

// job is one case in one setting. Jobs are numbered through all settings of each seed in turn.
type job uint64

func firstJob(seed uint64) job { return job(seed) * job(len(settings)) }

func (j job) seed() uint64 { return uint64(j) / uint64(len(settings)) }

func (j job) setting() setting { return settings[j%job(len(settings))] }

// message is what a worker prints. The last one about a job holds.
type message struct {
	Job     job
	Outcome outcome
}

// work does jobs and exits, if this process is a worker.
func work() {
	jobs, isWorker := os.LookupEnv(workerVariable)
	if !isWorker {
		return
	}
	var first, end job
	_, err := fmt.Sscan(jobs, &first, &end)
	if err != nil {
		log.Fatalf("%s=%q: %v", workerVariable, jobs, err)
	}
	out := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // some ops print
	log.SetOutput(io.Discard)
	doJobs(first, end, func(m message) {
		err := out.Encode(m)
		if err != nil {
			os.Exit(1) // nobody is listening
		}
	})
	os.Exit(0)
}

// doJobs stops after a job that leaves the process unfit for the next.
func doJobs(first, end job, send func(message)) {
	var n *network
	var want *expectation
	for j := first; j < end; j++ {
		tell := func(o outcome) { send(message{j, o}) }
		if n == nil || j == firstJob(j.seed()) {
			tell(outcome{Ending: faulty, Detail: "drawing the case killed the process"})
			n = newCase(j.seed())
			want = n.expect(nil)
		}
		o := n.try(j.setting(), want, tell)
		tell(o)
		if o.isUnclean {
			return
		}
	}
}

// result is the outcome of a case in each setting.
type result struct {
	seed     uint64
	outcomes []outcome
}

// search tries count cases from the first seed on. The workers run in dir, where the LispMachine may write.
func search(first uint64, count int, dir string) ([]result, error) {
	const mostJobs = 2000 // of one worker
	results := make([]result, count)
	for i := range results {
		results[i] = result{seed: first + uint64(i), outcomes: make([]outcome, len(settings))}
	}
	end := firstJob(first + uint64(count))
	for next := firstJob(first); next < end; {
		messages, err := spawn(next, min(end, next+mostJobs), dir)
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			seed := m.Job.seed()
			results[seed-first].outcomes[m.Job-firstJob(seed)] = m.Outcome
			next = m.Job + 1
		}
	}
	return results, nil
}

// spawn returns what a worker printed before it ended, which is at least one message.
func spawn(first, end job, dir string) (messages []message, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d", workerVariable, first, end), "GOMAXPROCS=1", "GOGC=400")
	printed, exit := cmd.Output()
	for in := json.NewDecoder(bytes.NewReader(printed)); in.More(); {
		var m message
		err := in.Decode(&m)
		if err != nil {
			return nil, fmt.Errorf("reading a worker's output: %w", err)
		}
		messages = append(messages, m)
	}
	if len(messages) == 0 {
		return nil, errors.Join(fmt.Errorf("a worker did not start: %s", &stderr), exit)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("the case of seed %d hung", messages[len(messages)-1].Job.seed())
	}
	return messages, nil
}

// worst returns the worst of the outcomes.
func (r result) worst() (worst outcome) {
	for _, o := range r.outcomes {
		if o.Ending > worst.Ending {
			worst = o
		}
	}
	return worst
}

// String gives the case, and how it ended in each setting.
func (r result) String() string {
	text := fmt.Sprintf("seed %d:\n%v", r.seed, newCase(r.seed))
	for i, o := range r.outcomes {
		text += fmt.Sprintf("\n%v: %v %s", settings[i], o.Ending, o.Detail)
	}
	return text
}
