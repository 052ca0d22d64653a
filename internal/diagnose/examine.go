package diagnose

import (
	"cmp"
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// circumstances are the parts of a graph that an op alone is given. With neither, it gets a random
// upstream gradient and is the only reader of its operands.
type circumstances struct {
	upstream []float64 // the one that it really got
	shared   bool      // its operands have another reader
}

// examination is what the check of a culprit alone showed.
type examination struct {
	isRight bool // it was checked to the end, and passed

	circumstances circumstances // the fewest in which it fails
	pattern       pattern
	worst         []int      // the index of a wrong element in its first wrong operand
	errorSize     float64    // see sizeOfError; 0 if the error is a plain mistake, or was not measured
	deliberate    deliberate // what it would be if it were meant
	ownError      *evidence.OwnError
}

// examine checks the op alone, in ever more of its circumstances until it fails.
func (f *Fault) examine(ctx context.Context) examination {
	trace := f.At.Trace()
	if trace == nil {
		return examination{}
	}
	op := trace.Ops[f.Node]
	tries := []circumstances{{}}
	if slices.ContainsFunc(op.Held, func(held []float64) bool { return held != nil }) {
		tries = append(tries, circumstances{shared: true})
	}
	if op.Upstream != nil && !isNonFinite(op.Upstream) {
		tries = append(tries, circumstances{upstream: op.Upstream})
	}

	var found examination
	failed := false
	for _, try := range tries {
		if failed || ctx.Err() != nil {
			break
		}
		found, failed = f.examineIn(ctx, try)
	}
	found.isRight = !failed && ctx.Err() == nil
	if slices.ContainsFunc(op.Given, isNonFinite) && !isNonFinite(op.Upstream) {
		found.pattern = mistake("is the first on the way back to be NaN or infinite").withRemedy(nonFiniteRemedy)
	}
	return found
}

// examineIn checks the op alone in some circumstances, and reports whether it fails.
func (f *Fault) examineIn(ctx context.Context, try circumstances) (examination, bool) {
	alone, operands, err := f.At.Alone(ctx, f.Node, try.upstream, try.shared)
	if err != nil {
		return examination{}, false
	}
	inputs := verify.Verify(ctx, alone).Inputs

	// The operand that was blamed is described if it fails here too.
	k := slices.Index(operands, f.node().Operands[f.Operands[0]])
	if k < 0 || !fails(inputs[k]) {
		k = slices.IndexFunc(inputs, fails)
	}
	if k < 0 {
		return examination{}, false
	}

	found := examination{circumstances: try}
	if worst := inputs[k].Worst(); len(worst) > 0 {
		found.worst = values.Index(f.At.Base[operands[k]].Shape(), worst[0].Position)
	}
	if try.shared {
		found.pattern = mistake("overwrites its input's gradient where it should add to it, " +
			"so the terms from other ops that read that input are lost").withRemedy("In DoDiff, add to the input's gradient: write += in place of =.")
		return found, true
	}
	found.pattern, found.ownError = describeError(ctx, alone, inputs, k)
	found.deliberate = deliberateOf(ctx, alone, inputs, k)
	isIdentity := found.deliberate.factor != 0 // which has nothing to approximate
	if !found.pattern.isMistake && !isIdentity {
		found.errorSize = sizeOfError(inputs)
	}
	return found, true
}

// describeError says how the gradient that an op alone gives its k-th input is wrong.
func describeError(ctx context.Context, alone *verify.Point, inputs []verify.Input, k int) (pattern, *evidence.OwnError) {
	if op := newLoneOp(ctx, inputs[k], k); op != nil {
		return op.describe(localPattern(ctx, alone, inputs, k))
	}
	// An op that is wrong everywhere is wrong on its kinks too, but those are then not the cause.
	if len(inputs[k].Kinks) > 0 && !inputs[k].NonFinite {
		moved, movedInputs := checkOffKinks(ctx, alone)
		for j, in := range movedInputs {
			if op := newLoneOp(ctx, in, j); op != nil {
				return op.describe(localPattern(ctx, moved, movedInputs, j))
			}
		}
	}
	return localPattern(ctx, alone, inputs, k), nil
}

// describe adds what experiments show to the pattern of the gradient alone.
func (o *loneOp) describe(plain pattern) (pattern, *evidence.OwnError) {
	own := o.ownError()
	return o.pattern(plain, own), own.shown
}

// checkOffKinks checks an op alone with its inputs moved a little at random. It returns nothing if that leaves
// the op's domain.
func checkOffKinks(ctx context.Context, alone *verify.Point) (*verify.Point, []verify.Input) {
	const largestMove = 0.05 // relative to the input's largest element, or to 1 if it is all zeros
	rng := alone.Seed.Sub(draw.ForNearby).Rand()
	leaves := map[int]G.Value{}
	for _, leaf := range alone.Program.Inputs {
		elements := slices.Clone(values.Floats(alone.Base[leaf]))
		size := cmp.Or(vec.Largest(elements), 1)
		for j := range elements {
			elements[j] += largestMove * size * (2*rng.Float64() - 1)
		}
		leaves[leaf] = values.FormOf(alone.Base[leaf]).New(elements)
	}
	check := alone.Check
	check.Program = alone.Program.WithValues(leaves)
	moved, err := check.Prepare(ctx)
	if err != nil {
		return nil, nil
	}
	return moved, verify.Verify(ctx, moved).Inputs
}

// fails reports whether an op alone is wrong, or gives a NaN where it has no derivative.
func fails(in verify.Input) bool { return in.Wrong || in.NonFinite }

// localPattern is patternOf for an op alone, of which more can be told.
func localPattern(ctx context.Context, alone *verify.Point, inputs []verify.Input, k int) pattern {
	p := alone.Program
	op := p.Nodes[p.Outputs[0]].Op
	_, hasDoDiff := op.(G.ADOp)
	if alone.Job.Lisp && !hasDoDiff && !alone.Job.Overrides.Has(op) {
		return mistake("is all zeros: the op has no DoDiff, which the LispMachine needs").
			withRemedy("Give the op a DoDiff method, or use the TapeMachine.")
	}
	in := inputs[k]
	isPlainFailure := in.Tie == nil && in.At == alone && in.Norm != 0
	if isPlainFailure && ignoresUpstream(ctx, alone, k) {
		return mistake("ignores its upstream gradient: the result is the same for any upstream gradient").
			withRemedy("Multiply the op's derivative by the upstream gradient.")
	}
	// An operand that is constant is not among the inputs of the op alone.
	operandNumber := func(k int) int { return slices.Index(p.Nodes[p.Outputs[0]].Operands, p.Inputs[k]) }
	return patternOf(p, inputs, k, operandNumber)
}

// ignoresUpstream reports whether another upstream gradient gives the k-th input the same gradient.
func ignoresUpstream(ctx context.Context, alone *verify.Point, k int) bool {
	job := alone.Job
	job.Weights = verify.RandomWeights(alone.Program.WeightForms(), alone.Seed.Sub(1))
	run, err := backprop.Run(ctx, alone.Program, job)
	return err == nil && run.Grads[k] != nil && values.Same(run.Grads[k], alone.Run.Grads[k])
}
