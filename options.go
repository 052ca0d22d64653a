package gradcheck

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/finding"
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

// Option changes how a check runs. If an option is given twice, the later one is used.
//
// A function that does not use an option gives a warning that names it. The warning is in the
// Report or, where there is none, goes to the log; see [WithLogger].
type Option func(*config) error

// WithMachine chooses the machine whose gradient is checked. The default is Tape.
func WithMachine(m Machine) Option {
	usedBy := []verb{verbCheck, verbCheckGraph, verbCompare, verbWatch, verbRunModel, verbScan, verbRepair}
	return option("WithMachine", usedBy, func(cfg *config) error {
		if m != Tape && m != Lisp {
			return failure.BadInput("WithMachine(%d) names no machine; use Tape or Lisp", int(m))
		}
		cfg.check.Lisp = m == Lisp
		return nil
	})
}

// WithAbsError sets an absolute tolerance on each element, in place of the default
// that comes from the error estimate. With [WithRelError] too, an element may be off
// by their sum. A tolerance of 0 asks for equality, within the accuracy of the finite
// differences.
func WithAbsError(tolerance float64) Option {
	return withTolerance("WithAbsError", tolerance, func(t *verify.Tolerance) { t.Abs = tolerance })
}

// WithRelError sets a tolerance on each element relative to its true value, in place
// of the default that comes from the error estimate. See [WithAbsError].
func WithRelError(tolerance float64) Option {
	return withTolerance("WithRelError", tolerance, func(t *verify.Tolerance) { t.Rel = tolerance })
}

func withTolerance(name string, tolerance float64, set func(*verify.Tolerance)) Option {
	return option(name, slices.Concat(checkers, []verb{verbTensorValue}), func(cfg *config) error {
		if tolerance < 0 || math.IsNaN(tolerance) || math.IsInf(tolerance, 0) {
			return failure.BadInput("%s(%v) is out of range; give a finite tolerance of 0 or more", name, tolerance)
		}
		if cfg.check.Tolerance == nil {
			cfg.check.Tolerance = &verify.Tolerance{}
		}
		set(cfg.check.Tolerance)
		return nil
	})
}

// WithSeed seeds the output weights, the directions and the frozen random draws. The
// default is 1, so a check repeats exactly. For [Repair] it seeds the Dropout masks, which
// are otherwise new for each call.
func WithSeed(seed uint64) Option {
	return option("WithSeed", slices.Concat(checkers, evaluators, repairers), func(cfg *config) error {
		cfg.check.Seed = draw.Seed(seed)
		cfg.seeded = true
		return nil
	})
}

// Exhaustive checks every element one by one. By default a large input is checked along
// random directions, which finds the same faults far sooner but lists only some of
// the wrong elements.
func Exhaustive() Option {
	return option("Exhaustive", checkers, func(cfg *config) error {
		cfg.check.Exhaustive = true
		return nil
	})
}

// Explore makes [Check], [CheckOp] and their assertions try that many more points, made from
// the inputs: other signs, very small and very large numbers, exact zeros, ties, equal operands
// and the other float dtype. CheckOp also tries other shapes, and transposed and sliced views.
// A model is called again for each point.
//
// A point is skipped if the result there is NaN, infinite, an error or a panic, or if its check
// is inconclusive. The report's Notes count those points, and the verdict is Inconclusive if less
// than a tenth are left. The first point that fails is simplified, and the report uses the
// simplified inputs. The points depend only on the inputs and on [WithSeed].
func Explore(points int) Option {
	return option("Explore", []verb{verbCheck, verbCheckOp}, func(cfg *config) error {
		if points < 1 {
			return failure.BadInput("Explore(%d) would try no point; give 1 or more, such as 100", points)
		}
		cfg.points = points
		return nil
	})
}

// WithUpstreams supplies the gradient that flows into each output, in place of the
// default: random weights for [Check], and ones for the functions that come from TensorFlow.
// It takes one value for each output, of that output's shape; a nil one keeps the default.
func WithUpstreams(upstreams ...G.Value) Option {
	usedBy := []verb{verbCheck, verbCheckOp, verbCompare, verbNumericalGrad, verbBuildGradModel}
	supply := option("WithUpstreams", usedBy, func(cfg *config) error {
		cfg.check.Upstreams = append([]G.Value{}, upstreams...)
		return nil
	})
	return func(cfg *config) error {
		if cfg.verb == verbCheckGraph {
			return failure.BadInput("WithUpstreams does not apply to a graph, whose cost is already a scalar; leave it out")
		}
		return supply(cfg)
	}
}

// WithRegistry makes a check use the registry's gradients in place of the ops' own.
// [CheckGraph] then ignores any gradient nodes that the graph holds.
func WithRegistry(registry *GradientRegistry) Option {
	usedBy := []verb{verbCheck, verbCheckGraph, verbCheckOp, verbBuildGradModel, verbScan, verbRepair}
	return option("WithRegistry", usedBy, func(cfg *config) error {
		cfg.check.Overrides = registry.overrides()
		return nil
	})
}

// WithTraining runs ops such as Dropout and BatchNorm in train mode, or in eval mode
// for false. By default the ops of a graph keep the mode that they have, and those of a
// model train. The graph keeps its own mode afterwards.
func WithTraining(training bool) Option {
	usedBy := slices.Concat([]verb{verbCheck, verbCheckGraph, verbCheckOp, verbCompare}, evaluators, repairers)
	return option("WithTraining", usedBy, func(cfg *config) error {
		cfg.check.Training = &training
		return nil
	})
}

// WithContext stops the work when ctx ends.
func WithContext(ctx context.Context) Option {
	return option("WithContext", slices.Concat(checkers, evaluators, repairers), func(cfg *config) error {
		if ctx == nil {
			return failure.BadInput("WithContext was given nil; use context.Background()")
		}
		cfg.ctx = ctx
		return nil
	})
}

// WithProgress calls report after each step of the work, from one goroutine at a time.
// The total grows if the check has to try a second point, as it may at a kink (a point where
// the slope jumps, such as 0 for ReLU). See [ProgressBar].
func WithProgress(report func(done, total int)) Option {
	return option("WithProgress", slices.Concat(checkers, []verb{verbNumericalGrad}), func(cfg *config) error {
		if report == nil {
			return failure.BadInput("WithProgress was given nil; pass a function, such as ProgressBar(os.Stderr)")
		}
		cfg.check.Progress = report
		return nil
	})
}

// WithNames names the inputs of a [Model], or the operands in [CheckOp], in place of input0,
// input1 and so on. It takes one name for each. The nodes of a graph keep their own names.
func WithNames(names ...string) Option {
	usedBy := slices.Concat([]verb{verbCheck, verbCheckOp, verbCompare}, evaluators)
	return option("WithNames", usedBy, func(cfg *config) error {
		for k, name := range names {
			if name == "" {
				return failure.BadInput("WithNames has an empty name for input %d; give each input a name", k)
			}
			if slices.Index(names, name) < k {
				return failure.BadInput("WithNames has %q twice; give each input a name of its own", name)
			}
		}
		cfg.check.Names = append([]string{}, names...)
		return nil
	})
}

// WithLimits sets the most nodes that a graph may have, and the most elements in all of their
// values together. A larger graph is an [ErrBadInput] at once, before its values take any memory.
// A limit of 0 keeps the default, which is 50,000 nodes and a billion elements.
func WithLimits(nodes, elements int) Option {
	return option("WithLimits", slices.Concat(checkers, evaluators), func(cfg *config) error {
		if nodes < 0 || elements < 0 {
			return failure.BadInput("WithLimits(%d, %d) is out of range; give positive limits, or 0 for a default", nodes, elements)
		}
		cfg.check.Limits.Nodes = cmp.Or(nodes, defaultLimits.Nodes)
		cfg.check.Limits.Elements = cmp.Or(elements, defaultLimits.Elements)
		return nil
	})
}

// Ignore drops the warnings and notes of some kinds, which are the names in [Finding].Kind. It
// never drops a failure, and so changes no verdict. An unknown kind is an [ErrBadInput]. Unlike
// other options, several of these add up.
func Ignore(kinds ...string) Option {
	return option("Ignore", everyVerb, func(cfg *config) error {
		for _, name := range kinds {
			kind, ok := finding.Named(name)
			if !ok {
				return failure.BadInput("Ignore was given %q, which is no kind of finding; "+
					"use the Kind of one of a report's Findings, as listed in docs/findings.md", name)
			}
			cfg.ignored = append(cfg.ignored, kind)
		}
		return nil
	})
}

// WithLogger sets the logger for the findings of a [Watcher], and for the warnings of a function
// that returns no Report. The default is slog.Default(), and nil logs nothing.
func WithLogger(logger *slog.Logger) Option {
	usedBy := slices.Concat(evaluators, repairers, []verb{verbBuildGradModel, verbTensorValue, verbWatch})
	return option("WithLogger", usedBy, func(cfg *config) error {
		cfg.logger = logger
		return nil
	})
}
