package gradcheck

import (
	"context"
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Machine selects one of Gorgonia's two ways to run a graph.
type Machine int

const (
	// Tape is the TapeMachine with the gradients of G.Grad, which come from each
	// op's SymDiff. It is the default, and TensorFlow's graph mode.
	Tape Machine = iota
	// Lisp is the LispMachine, whose gradients come from each op's DoDiff. It is
	// TensorFlow's eager mode.
	Lisp
)

// String returns the machine's name in Gorgonia.
func (m Machine) String() string {
	switch m {
	case Tape:
		return "TapeMachine"
	case Lisp:
		return "LispMachine"
	}
	return fmt.Sprintf("Machine(%d)", int(m))
}

// Option changes how a check runs. A function ignores the options that mean nothing
// to it, and of two options of one kind the later counts.
type Option func(*config) error

type config struct {
	ctx        context.Context
	machine    Machine
	seed       uint64
	exhaustive bool
	tolerance  *verify.Tolerance
	upstreams  []G.Value
	registry   *GradientRegistry
	training   *bool
	progress   func(done, total int)
	names      []string
	points     int // for Explore
	// verdictOnly lets a check skip all that only explains its verdict.
	verdictOnly bool
	limits      limits
	watch       watchOptions
}

func configure(opts []Option) (*config, error) {
	cfg := &config{ctx: context.Background(), seed: 1}
	for i, opt := range opts {
		if opt == nil {
			return nil, failure.BadInput("option %d is nil; leave it out", i)
		}
		if err := opt(cfg); err != nil {
			return nil, err
		}
	}
	return cfg, nil
}

// WithMachine chooses the machine whose gradient is checked. The default is Tape.
func WithMachine(m Machine) Option {
	return func(cfg *config) error {
		if m != Tape && m != Lisp {
			return failure.BadInput("WithMachine(%d) names no machine; use Tape or Lisp", int(m))
		}
		cfg.machine = m
		return nil
	}
}

// WithAbsError sets an absolute tolerance on each element, in place of the default
// that comes from the error estimate. With [WithRelError] too, an element may be off
// by their sum. A tolerance of 0 asks for equality, as far as differences can tell.
func WithAbsError(tolerance float64) Option {
	return withTolerance("WithAbsError", tolerance, func(t *verify.Tolerance) { t.Abs = tolerance })
}

// WithRelError sets a tolerance on each element relative to its true value, in place
// of the default that comes from the error estimate. See [WithAbsError].
func WithRelError(tolerance float64) Option {
	return withTolerance("WithRelError", tolerance, func(t *verify.Tolerance) { t.Rel = tolerance })
}

func withTolerance(name string, tolerance float64, set func(*verify.Tolerance)) Option {
	return func(cfg *config) error {
		if !(tolerance >= 0) || math.IsInf(tolerance, 0) {
			return failure.BadInput("%s(%v) is out of range; give a finite tolerance of 0 or more", name, tolerance)
		}
		if cfg.tolerance == nil {
			cfg.tolerance = &verify.Tolerance{}
		}
		set(cfg.tolerance)
		return nil
	}
}

// WithSeed seeds the output weights, the directions and the frozen random draws. The
// default is 1, so a check repeats exactly.
func WithSeed(seed uint64) Option {
	return func(cfg *config) error { cfg.seed = seed; return nil }
}

// Exhaustive checks every element singly. By default a large input is checked along
// random directions, which finds the same faults far sooner but lists only some of
// the wrong elements.
func Exhaustive() Option {
	return func(cfg *config) error { cfg.exhaustive = true; return nil }
}

// WithUpstreams supplies the gradient that flows into each output, in place of the
// default: random weights for [Check], and ones for TensorFlow's pieces. It takes one
// value for each output, of that output's shape; a nil one keeps the default.
func WithUpstreams(upstreams ...G.Value) Option {
	return func(cfg *config) error { cfg.upstreams = append([]G.Value{}, upstreams...); return nil }
}

// WithRegistry makes a check use the registry's gradients in place of the ops' own.
// [CheckGraph] then sets aside any gradient nodes that the graph holds.
func WithRegistry(registry *GradientRegistry) Option {
	return func(cfg *config) error { cfg.registry = registry; return nil }
}

// WithTraining runs ops such as Dropout and BatchNorm in train mode, or in eval mode
// for false. By default the ops of a graph keep the mode that they have, and those of a
// model train. A graph is left in its own mode either way.
func WithTraining(training bool) Option {
	return func(cfg *config) error { cfg.training = &training; return nil }
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option {
	return func(cfg *config) error {
		if ctx == nil {
			return failure.BadInput("WithContext was given nil; use context.Background()")
		}
		cfg.ctx = ctx
		return nil
	}
}

// WithProgress calls report after each step of the work, from one goroutine at a time.
// The total grows if a kink calls for a second point. See [ProgressBar].
func WithProgress(report func(done, total int)) Option {
	return func(cfg *config) error {
		if report == nil {
			return failure.BadInput("WithProgress was given nil; pass a function, such as ProgressBar(os.Stderr)")
		}
		cfg.progress = report
		return nil
	}
}

// WithNames names the inputs of a [Model], or the operands in [CheckOp], in place of input0,
// input1 and so on. It takes one name for each. The nodes of a graph keep their own names.
func WithNames(names ...string) Option {
	return func(cfg *config) error {
		for k, name := range names {
			if name == "" {
				return failure.BadInput("WithNames has an empty name for input %d; give each input a name", k)
			}
			if slices.Index(names, name) < k {
				return failure.BadInput("WithNames has %q twice; give each input a name of its own", name)
			}
		}
		cfg.names = append([]string{}, names...)
		return nil
	}
}
