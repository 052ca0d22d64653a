package gradcheck_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// wantStopped checks what a check returns when its context ends.
func wantStopped(t *testing.T, r *gradcheck.Report, err, cause error) {
	t.Helper()
	if !errors.Is(err, cause) || r == nil || r.Verdict == pass {
		t.Fatalf("want %q and a report that is no Pass, got %v and\n%v", cause, err, r)
	}
	wantWords(t, r.String(), "stopped early")
}

func TestContextThatHasEnded(t *testing.T) {
	cancelled, cancel := context.WithCancel(scoped.Context(t))
	cancel()
	expired, release := context.WithDeadline(scoped.Context(t), time.Unix(0, 0))
	defer release()
	onBothMachines(t, func(t *testing.T, s setting) {
		leavesNoTrace(t)
		for _, ctx := range []context.Context{cancelled, expired} {
			opts, n := s.with(gradcheck.WithContext(ctx)), newNet(s)
			r, err := gradcheck.Check(unary(G.Exp), []G.Value{s.wave(0, 3), gradcheck.NewTensor(1)}, opts...)
			wantStopped(t, r, err, ctx.Err())
			wantVerdicts(t, r, gradcheck.Inconclusive, gradcheck.Skipped)

			r, err = gradcheck.CheckGraph(n.cost, n.learnables, opts...)
			wantStopped(t, r, err, ctx.Err())
			r, err = gradcheck.CheckOp(sine.Bound(1), s.waves(1, 3), opts...)
			wantStopped(t, r, err, ctx.Err())
			for _, name := range []string{"NumericalGrad", "RunModel"} {
				if err := entryPoints[name](unary(G.Exp), s.waves(1, 3), opts...); !errors.Is(err, ctx.Err()) {
					t.Errorf("%s returned %v, want %v", name, err, ctx.Err())
				}
			}
		}
	})
}

// Promptness is counted in runs of the op, which does not depend on the computer.
func TestCancelledAtAnyRunOfAnOp(t *testing.T) {
	checks := map[string]func(testop.Op, []G.Value, ...gradcheck.Option) (*gradcheck.Report, error){
		"Check": func(op testop.Op, in []G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.Check(unary(apply(op), G.Exp), in, opts...)
		},
		"a Check that fails": func(op testop.Op, in []G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.Check(unary(apply(op), doubled), in, opts...)
		},
		"CheckOp": func(op testop.Op, in []G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.CheckOp(op.Bound(1), in, opts...)
		},
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				leavesNoTrace(t)
				for at := int64(1); ; at += 1 + at/4 {
					ctx, cancel := context.WithCancel(scoped.Context(t))
					var runs atomic.Int64
					r, err := check(watched(func() {
						if runs.Add(1) == at {
							cancel()
						}
					}), s.waves(1, 12), s.with(gradcheck.WithContext(ctx))...)
					if cancel(); runs.Load() < at {
						must(t, err)
						return
					}
					wantStopped(t, r, err, context.Canceled)
					if late := runs.Load() - at; late > 4 {
						t.Errorf("cancelled in run %d, the op ran %d more times", at, late)
					}
					if name != "a Check that fails" && r.Verdict == fail || slices.ContainsFunc(r.Culprits, func(c gradcheck.Culprit) bool { return c.Op == "sine" }) {
						t.Errorf("cancelled in run %d, a right op was blamed:\n%v", at, r)
					}
				}
			})
		})
	}
}

func TestCancelledCheckKeepsWhatItFound(t *testing.T) {
	ctx, cancel := context.WithCancel(scoped.Context(t))
	defer cancel()
	model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{G.Must(doubled(in[0])), G.Must(G.Exp(in[1]))}, nil }
	r, err := gradcheck.Check(model, []G.Value{tape64.wave(0, 2), tape64.wave(0, 50)}, gradcheck.WithContext(ctx),
		gradcheck.WithProgress(func(done, total int) {
			if done > total/2 {
				cancel()
			}
		}))
	wantStopped(t, r, err, context.Canceled)
	wantVerdicts(t, r, fail, gradcheck.Inconclusive)
	wantWords(t, r.Inputs[1].Reason, "cancelled")
}

// stuck returns an op that calls entered and then hangs until the test ends.
func stuck(t *testing.T, entered func()) testop.Op {
	ctx := scoped.Context(t)
	return watched(func() { entered(); <-ctx.Done() })
}

func TestCancelledWhileAnOpHangs(t *testing.T) {
	for name, check := range map[string]func(testop.Op, gradcheck.Option) (*gradcheck.Report, error){
		"Check": func(op testop.Op, opt gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.Check(unary(apply(op)), tape64.waves(1, 3), opt)
		},
		"CheckOp": func(op testop.Op, opt gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.CheckOp(op.Bound(1), tape64.waves(1, 3), opt)
		},
	} {
		t.Run(name, func(t *testing.T) {
			leavesNoTrace(t)
			ctx, cancel := context.WithCancel(scoped.Context(t))
			defer cancel()
			var r *gradcheck.Report
			var err error
			returns(t, func() { r, err = check(stuck(t, cancel), gradcheck.WithContext(ctx)) })
			wantStopped(t, r, err, context.Canceled)
		})
	}
}

// returns runs f, and ends the test rather than hang with it.
func returns(t *testing.T, f func()) {
	t.Helper()
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	select {
	case <-done:
	case <-time.After(10 * time.Second):
		t.Fatal("the call hangs")
	}
}

// timed is a TB that also has Deadline.
type timed struct {
	recorder
	deadline time.Time
}

func (t *timed) Deadline() (time.Time, bool) { return t.deadline, !t.deadline.IsZero() }

func TestAssertionsStopForTheTestsDeadline(t *testing.T) {
	for name, assertion := range assertions {
		t.Run(name, func(t *testing.T) {
			for _, deadline := range []time.Time{{}, time.Now().Add(time.Hour)} {
				tb := timed{deadline: deadline}
				if assertion(&tb, G.Exp, tape64.wave(0, 3)); len(tb.errors) > 0 {
					t.Errorf("with time to spare: %q", tb.errors)
				}
			}
			tb := timed{deadline: time.Now().Add(20 * time.Millisecond)}
			returns(t, func() { assertion(&tb, apply(stuck(t, func() {})), tape64.wave(0, 3)) })
			wantWords(t, strings.Join(tb.errors, "\n"), "Inconclusive", "deadline")
		})
	}
}

func TestAssertKeepsTheCallersContext(t *testing.T) {
	ctx, cancel := context.WithCancel(scoped.Context(t))
	cancel()
	tb := timed{deadline: time.Now().Add(time.Hour)}
	gradcheck.Assert(&tb, unary(G.Exp), tape64.waves(1, 3), gradcheck.WithContext(ctx))
	wantWords(t, strings.Join(tb.errors, "\n"), "canceled")
}

func TestProgressRisesToItsTotal(t *testing.T) {
	for _, c := range []struct {
		name, entry string
		model       gradcheck.Model
		inputs      []G.Value
	}{
		{"element by element", "Check", binary(G.Mul), tape64.waves(2, 3, 3)},
		{"along directions", "Check", binary(G.Mul), tape64.waves(2, 120, 120)},
		{"a failure", "Check", unary(doubled), tape64.waves(1, 3000)},
		{"an unused input", "Check", unary(G.Exp), tape64.waves(2, 3)},
		{"kinks", "Check", unary(ops_extra.Relu), []G.Value{tape64.value(numbers{0, 0, 1}, 3)}},
		{"a jump", "Check", unary(apply(floor)), []G.Value{tape64.value(numbers{1, 0.5, 2}, 3)}},
		{"NumericalGrad", "NumericalGrad", unary(G.Exp), tape64.waves(1, 5)},
	} {
		t.Run(c.name, func(t *testing.T) {
			var calls [][2]int // unguarded, so that the race detector sees calls that overlap
			progress := gradcheck.WithProgress(func(done, total int) { calls = append(calls, [2]int{done, total}) })
			var err error
			if c.entry == "Check" {
				_, err = gradcheck.Check(c.model, c.inputs, progress)
			} else {
				_, err = gradcheck.NumericalGrad(c.model, c.inputs, 0, progress)
			}
			must(t, err)
			var last [2]int
			for _, call := range calls {
				if call[0] <= last[0] || call[1] < last[1] || call[0] > call[1] {
					t.Fatalf("%v follows %v", call, last)
				}
				last = call
			}
			if last[0] == 0 || last[0] != last[1] {
				t.Errorf("the last call was with %v", last)
			}
		})
	}
}

func TestProgressThatPanics(t *testing.T) {
	leavesNoTrace(t)
	for _, n := range []int{2, 120} {
		err := entryPoints["Check"](binary(G.Mul), tape64.waves(2, n, n), gradcheck.WithProgress(func(int, int) { panic("boom") }))
		wantError(t, err, gradcheck.ErrCrash, "boom")
	}
}

func TestProgressBar(t *testing.T) {
	var b strings.Builder
	bar := gradcheck.ProgressBar(&b)
	for _, call := range [][2]int{{0, 0}, {500, 1000}, {501, 1000}, {1000, 1000}} {
		bar(call[0], call[1])
	}
	want := "\rgradcheck [###############...............]  50%\rgradcheck [##############################] 100%\n"
	if b.String() != want {
		t.Errorf("got %q, want %q", b.String(), want)
	}
}
