package verify

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Point is a check's two sides at one set of values.
type Point struct {
	Check
	Base   []G.Value        // every node's value, op by op
	Run    *backprop.Result // the analytic side
	Nearby bool             // it is not the user's point, but one close to it

	// Trace returns what each op gave back, or nil if that cannot be had. It costs a backward
	// pass, so it waits until a comparison needs it.
	Trace func() *backprop.Trace

	strategy strategy
	side     replay.Side // the one that a comparison takes on a kink
	// backward returns the backward of a custom op, with what has been measured of it.
	backward func(node int) *backward
	// wrongAlone lists the ops that have failed a check of their own. They are allowed no measured rounding.
	wrongAlone []int
	// nondeterministic is the first node that gives two results for the same operands, or
	// graph.None. If there is one, replay is nil.
	nondeterministic int
	replay           *replay.Replay
	// scale turns derivatives of the weighted outputs into those that are compared. For a lone
	// scalar output it undoes the random weight, so that they are plain derivatives.
	scale float64
}

// checkGoals are the relative errors to which a check differences an op: small enough to need no
// balance. In float32 the goal is ten times smaller still, which is cheap, since most float32 ops
// are differenced in float64.
var checkGoals = replay.Goals{
	Double: negligibleShare * float64Precision.promised,
	Single: negligibleShare * float32Precision.promised / 10,
}

// newPoint returns a point at which nothing has been run yet.
func (c Check) newPoint(ctx context.Context) *Point {
	pt := &Point{
		Check:            c,
		strategy:         c.chooseStrategy(),
		nondeterministic: graph.None,
		scale:            1,
	}
	if c.IsScalar() && c.RandomWeights {
		weight := slices.Concat(c.Job.Weights...)[0]
		pt.scale = 1 / weight
	}
	pt.Trace = sync.OnceValue(func() (trace *backprop.Trace) {
		pt.replay.Exclusively(func() {
			// A check can do without a trace, so the error is of no use.
			trace, _ = backprop.TraceOps(ctx, c.Program, c.Job, pt.Base)
		})
		return trace
	})
	var backwards sync.Map // by node
	pt.backward = func(node int) *backward {
		b, known := backwards.Load(node)
		if !known {
			b, _ = backwards.LoadOrStore(node, pt.newBackward(ctx, node))
		}
		return b.(*backward)
	}
	return pt
}

// hasUsersGradient reports whether a registered gradient takes the place of an op's own.
func (pt *Point) hasUsersGradient(n *graph.Node) bool {
	amendment := amend.Of(n.Op)
	return pt.Job.Overrides.Has(n.Op) || amendment != nil && amendment.Registered
}

// largestWeight returns the largest slope that f(x) = x would have.
func (pt *Point) largestWeight() float64 {
	var largest float64
	for _, weights := range pt.Job.Weights {
		largest = max(largest, vec.Largest(weights))
	}
	return largest * math.Abs(pt.scale)
}

// runInTurn runs both sides. The analytic side comes before the replay, so that an op which holds
// state has seen only its true operands by then.
func (pt *Point) runInTurn(ctx context.Context) error {
	if err := pt.evaluate(ctx); err != nil {
		return err
	}
	if err := pt.runAnalytic(ctx); err != nil {
		return err
	}
	return pt.prepareReplay(ctx, checkGoals)
}

// runConcurrently runs both sides at once. If both fail it returns the numeric side's error, as
// runInTurn does.
func (pt *Point) runConcurrently(ctx context.Context) error {
	var numericErr, analyticErr error
	parallel.Both(true,
		func() { numericErr = pt.runNumeric(ctx, checkGoals) },
		func() { analyticErr = pt.runAnalytic(ctx) },
	)
	return cmp.Or(numericErr, analyticErr)
}

// runAnalytic sets Run.
func (pt *Point) runAnalytic(ctx context.Context) (err error) {
	pt.Run, err = pt.source().Gradients(ctx, pt.Program)
	return err
}

// runNumeric evaluates the program and prepares its replay.
func (pt *Point) runNumeric(ctx context.Context, goals replay.Goals) error {
	if err := pt.evaluate(ctx); err != nil {
		return err
	}
	return pt.prepareReplay(ctx, goals)
}

// evaluate sets Base.
func (pt *Point) evaluate(ctx context.Context) (err error) {
	pt.Base, err = pt.Program.Evaluate(ctx)
	if err != nil {
		return err
	}
	return nonfinite.CheckOutputs(pt.Program, pt.Base)
}

// prepareReplay sets replay, or else nondeterministic.
func (pt *Point) prepareReplay(ctx context.Context, goals replay.Goals) (err error) {
	pt.nondeterministic, err = replay.Unsteady(ctx, pt.Program, pt.Base)
	if err != nil || pt.nondeterministic != graph.None {
		return err
	}
	pt.replay = replay.New(ctx, pt.Program, pt.Base, pt.Weights(), pt.Seed, goals)
	return ctx.Err()
}

// Weights returns those of the outputs in the sum whose derivatives are compared.
func (pt *Point) Weights() [][]float64 {
	weights := slices.Clone(pt.Job.Weights)
	for output := range weights {
		weights[output] = pt.scaled(weights[output])
	}
	return weights
}

// scaled returns scale·x. It may return x itself.
func (pt *Point) scaled(x []float64) []float64 {
	if pt.scale == 1 || x == nil {
		return x
	}
	return floats.ScaleTo(make([]float64, len(x)), pt.scale, x)
}

// gradient returns the k-th input's analytic gradient, which is empty if its shape does not fit.
func (pt *Point) gradient(k int) values.Numbers {
	shape := pt.Base[pt.Program.Inputs[k]].Shape()
	grad := pt.Run.Grads[k]
	switch {
	case grad == nil:
		return values.Numbers{Double: make([]float64, values.Size(shape))}
	case !pt.strategy.shapeFits(grad.Shape(), shape):
		return values.Numbers{}
	case pt.scale != 1:
		return values.Numbers{Double: pt.scaled(values.Floats(grad))}
	}
	return values.NumbersOf(grad)
}

// Float32Ops returns the nodes that had to be differenced in float32.
func (pt *Point) Float32Ops() []int {
	if pt.replay == nil {
		return nil
	}
	return pt.replay.Float32Nodes()
}

// Alone returns the point of one node's op alone, at the values that it saw; see Local. operands
// gives the node behind each of its inputs.
func (pt *Point) Alone(
	ctx context.Context, node int, upstream []float64, shared bool,
) (alone *Point, operands []int, err error) {
	program, operands := pt.Program.Alone(node, pt.Base, pt.replay.Varies())
	alone = pt.Local(program, upstream, shared).newPoint(ctx)

	// The op's result and its differences are known, so only the analytic side has to run.
	for i := range program.Nodes {
		alone.Base = append(alone.Base, program.Nodes[i].Value)
	}
	alone.Base[program.Outputs[0]] = pt.Base[node]
	alone.replay = pt.replay.Alone(node, program, alone.Base, alone.Job.Weights)
	pt.replay.Exclusively(func() { err = alone.runAnalytic(ctx) })
	return alone, operands, err
}
