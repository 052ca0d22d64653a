package gradcheck

import (
	"context"
	"flag"
	"slices"
	"time"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// TB is the part of testing.TB that the assertions need. If it also has Logf, the warnings
// of a passing check are logged, and under go test -v so is a test that reproduces a failure with
// the faulty op alone. If it has Deadline, a check stops in time to report.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
}

// Assert runs [Check], and fails the test on an error, on Fail and on Inconclusive.
func Assert(t TB, model Model, inputs []G.Value, opts ...Option) {
	t.Helper()
	assert(t, opts, func(opts ...Option) (*Report, error) { return Check(model, inputs, opts...) })
}

// AssertGraph runs [CheckGraph], and fails the test on an error, on Fail and on Inconclusive.
func AssertGraph(t TB, cost *G.Node, wrt G.Nodes, opts ...Option) {
	t.Helper()
	assert(t, opts, func(opts ...Option) (*Report, error) { return CheckGraph(cost, wrt, opts...) })
}

// AssertOp runs [CheckOp], and fails the test on an error, on Fail and on Inconclusive.
func AssertOp(t TB, op G.Op, inputs []G.Value, opts ...Option) {
	t.Helper()
	assert(t, opts, func(opts ...Option) (*Report, error) { return CheckOp(op, inputs, opts...) })
}

// CompareNumericalAndAutodiffGradients fails the test unless gradModel's outputs are the
// gradients of the sum of model's outputs, one for each input. gradModel may come from
// [BuildGradModel] or be written by hand; a nil output is a claim of zero. If it was built
// [WithUpstreams], pass the same option here.
func CompareNumericalAndAutodiffGradients(t TB, model, gradModel Model, inputs []G.Value, opts ...Option) {
	t.Helper()
	assert(t, opts, func(opts ...Option) (*Report, error) {
		cfg, err := configure(verbCompare, opts)
		if err != nil {
			return nil, err
		}
		outcome, err := check.GradientModel(cfg.ctx, cfg.check, model, gradModel, inputs)
		return cfg.newReport(outcome), err
	})
}

// CheckTensorValue fails the test unless got has the shape dims and, row-major, the values
// want. No dims means a scalar. want is rounded to got's dtype. The default tolerance is
// TensorFlow's, an absolute 1e-2; [WithAbsError] and [WithRelError] replace it, and a
// tolerance of 0 asks for equality. NaN equals nothing.
func CheckTensorValue(t TB, got G.Value, want []float64, dims []int, opts ...Option) {
	t.Helper()
	cfg, err := configureAndLog(verbTensorValue, opts)
	if err != nil {
		t.Errorf("%v", err)
		return
	}
	abs := 1e-2
	rel := 0.0
	if tolerance := cfg.check.Tolerance; tolerance != nil {
		abs = tolerance.Abs
		rel = tolerance.Rel
	}
	if err := values.Expect(got, want, dims, abs, rel); err != nil {
		t.Errorf("%v", err)
	}
}

func assert(t TB, opts []Option, run func(...Option) (*Report, error)) {
	t.Helper()
	cancel := func() {}
	defer func() { cancel() }()
	if deadline, ok := deadlineOf(t); ok {
		opts = append(slices.Clone(opts), func(cfg *config) error {
			cfg.ctx, cancel = context.WithDeadline(cfg.ctx, stoppingTime(deadline))
			return nil
		})
	}

	r, err := run(opts...)
	logger, canLog := t.(testLogger)
	switch {
	case r == nil:
		t.Errorf("%v", err)
	case err != nil, r.Verdict != Pass: // a check that was stopped says so in its report
		failWith(t, r)
	case len(r.Warnings) > 0 && canLog:
		logger.Logf("%v", r)
	}
}

// stoppingTime returns when a check must stop, so that it can report before go test panics at its deadline.
func stoppingTime(deadline time.Time) time.Time {
	const longestMargin = 5 * time.Second
	left := time.Until(deadline)
	margin := max(left/10, 2*check.Grace)
	margin = min(margin, longestMargin, left/2)
	return deadline.Add(-margin)
}

// testLogger is a TB that has a log.
type testLogger interface {
	Logf(format string, args ...any)
}

// failWith fails the test with a report. The caller of an assertion has no Report to ask for a
// reproducer, so it logs the reproducers or says how to get them.
func failWith(t TB, r *Report) {
	t.Helper()
	page := r.describe()
	reproducers := page.Reproducers()
	logger, canLog := t.(testLogger)
	switch {
	case len(reproducers) == 0:
		t.Errorf("%v", r)
	case !canLog:
		t.Errorf("%s", page.TextEndingWith("For a test that reproduces this with the op alone, "+
			"call Check, CheckGraph or CheckOp, and print Report.BugReport()."))
	case !isVerboseTest():
		t.Errorf("%s", page.TextEndingWith("For a test that reproduces this with the op alone, run go test -v."))
	default:
		t.Errorf("%s", page.TextEndingWith(""))
		for _, source := range reproducers {
			logger.Logf("This test reproduces the failure with the op alone:\n\n%s", source)
		}
	}
}

// isVerboseTest reports what testing.Verbose does. Importing testing would link it into users' programs.
func isVerboseTest() bool {
	verbose := flag.Lookup("test.v")
	return verbose != nil && verbose.Value.String() != "false"
}

func deadlineOf(t TB) (deadline time.Time, ok bool) {
	if timed, has := t.(interface{ Deadline() (time.Time, bool) }); has {
		// Deadline panics inside a synctest bubble.
		_ = failure.Catch(func() error { deadline, ok = timed.Deadline(); return nil })
	}
	return deadline, ok
}
