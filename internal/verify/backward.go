package verify

import (
	"context"
	"math"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// backward is a custom op's backward pass by itself, in one dtype, at the operands and the upstream
// gradient that it had in the trace. Its code cannot be read, so its rounding is measured by running it.
type backward struct {
	ctx       context.Context
	point     *Point
	program   *graph.Program // of the op alone
	precision precision
	seed      draw.Seed

	isElementwise bool

	// trace is what the op was given and gave back.
	trace *backprop.OpTrace
	// isRandom reports whether the backward gives other gradients for the same numbers. Their scatter is
	// then no rounding.
	isRandom func() bool
	// noise returns a bound on the rounding of each element of trace.Given.
	noise func() [][]float64
	// elementwiseNoise is a tighter bound for an elementwise op. Only a backward from inFloat64 has it.
	elementwiseNoise func() [][]float64
	// nearResults returns the op's results at a few even moves of its operands in their last places.
	nearResults func() [][]float64
	// inFloat64 returns the same backward in float64, or nil if the op is not the same function there.
	inFloat64 func() *backward
	// noiseAgainstFloat64 is a fuller bound than noise, for a backward that has a float64 version.
	noiseAgainstFloat64 func() [][]float64
}

// newBackward returns the backward of a custom op. The point must have a trace.
func (pt *Point) newBackward(ctx context.Context, node int) *backward {
	program, _ := pt.Program.Alone(node, pt.Base, pt.replay.Varies())
	b := &backward{
		ctx:       ctx,
		point:     pt,
		program:   program,
		precision: precisionOf(pt.Program.Nodes[node].Form.Dtype),
		seed:      pt.Seed.Sub(draw.ForRounding).Sub(node),
		trace:     &pt.Trace().Ops[node],

		isElementwise: pt.replay.Elementwise(node),
	}
	b.isRandom = sync.OnceValue(b.differsBetweenRuns)
	b.noise = sync.OnceValue(b.measureNoise)
	b.nearResults = sync.OnceValue(b.sampleNearResults)
	b.inFloat64 = sync.OnceValue(func() *backward {
		if !pt.replay.Widened(node) {
			return nil
		}
		return b.widen()
	})
	b.noiseAgainstFloat64 = sync.OnceValue(b.measureNoiseAgainstFloat64)
	return b
}

func unmoved(x float64) float64 { return x }

// run returns what the backward gives with each element of the varying operands, and of the upstream
// gradient, replaced by a function of it. It returns nil outside the op's domain.
func (b *backward) run(operand, upstream func(float64) float64) *backprop.OpTrace {
	leaves := b.mapOperands(func(elements []float64) []float64 { return mapFinite(elements, operand) })
	return b.runAt(leaves, mapFinite(b.trace.Upstream, upstream))
}

// mapOperands returns the leaves of the varying operands, with the elements of each replaced by a function of them.
func (b *backward) mapOperands(f func(elements []float64) []float64) map[int]G.Value {
	leaves := map[int]G.Value{}
	for _, input := range b.program.Inputs {
		value := b.program.Nodes[input].Value
		leaves[input] = values.FormOf(value).New(f(values.Floats(value)))
	}
	return leaves
}

// runAt returns what the backward gives for other values of some leaves and of the upstream gradient.
func (b *backward) runAt(leaves map[int]G.Value, upstream []float64) *backprop.OpTrace {
	_, trace := b.runBothPasses(leaves, upstream)
	return trace
}

// runBothPasses is like runAt, and also returns the op's result.
func (b *backward) runBothPasses(leaves map[int]G.Value, upstream []float64) (G.Value, *backprop.OpTrace) {
	program := b.program.WithValues(leaves)
	output := program.Outputs[0]
	job := backprop.Job{
		Lisp:      b.point.Job.Lisp,
		Overrides: b.point.Job.Overrides,
		Weights:   [][]float64{upstream},
	}
	var result G.Value
	var trace *backprop.Trace
	b.point.replay.Exclusively(func() {
		if base, err := program.Evaluate(b.ctx); err == nil {
			result = base[output]
			trace, _ = backprop.TraceOps(b.ctx, program, job, base) // any failure only ends the domain
		}
	})
	if trace == nil || len(trace.Ops[output].Upstream) != values.FormOf(result).Size() {
		return nil, nil
	}
	return result, &trace.Ops[output]
}

func mapFinite(elements []float64, f func(float64) float64) []float64 {
	mapped := make([]float64, len(elements))
	for position, x := range elements {
		mapped[position] = x
		if vec.Finite(x) {
			mapped[position] = f(x)
		}
	}
	return mapped
}

// measureNoise bounds the rounding of each element of the gradients, by operand.
func (b *backward) measureNoise() [][]float64 {
	noise := b.newBounds()
	if b.isRandom() {
		return noise
	}
	b.measureScatter(noise)
	b.measureBend(noise)
	b.measureStairs(noise)
	return noise
}

// repeatUlps is how far two runs on the same numbers may differ, in units in the last place of the
// largest element. An op that sums in several goroutines does not repeat to the bit.
const repeatUlps = 64

// differsBetweenRuns runs the backward twice on the same numbers.
func (b *backward) differsBetweenRuns() bool {
	var largest, difference float64
	forEachElement(b.run(unmoved, unmoved), b.run(unmoved, unmoved), func(_, _ int, first, second float64) {
		if vec.Finite(first - second) {
			largest = max(largest, math.Abs(first))
			difference = max(difference, math.Abs(first-second))
		}
	})
	return difference > repeatUlps*b.precision.eps*largest
}

// newBounds returns a zero for each element of the gradients.
func (b *backward) newBounds() [][]float64 {
	bounds := make([][]float64, len(b.trace.Given))
	for operand, gradient := range b.trace.Given {
		bounds[operand] = make([]float64, len(gradient))
	}
	return bounds
}

// lastPlaces returns a move of each number by about so many units in its last place. Which way it
// goes depends on the number alone, so that ties stay, and a zero stays too.
func (b *backward) lastPlaces(ulps float64) func(float64) float64 {
	return func(x float64) float64 { return x + x*ulps*b.precision.eps*b.seed.WeightOf(x) }
}

// scatterMoves are the moves, in units in the last place, on each side of the point. They are
// uneven, so that no period of the rounding fits them all.
var scatterMoves = []float64{2, 5, 9, 11, 15, 18, 23, 25, 29, 32}

// Among many elements, the bounds that are too small by chance are made up for by the others. So a gradient of
// more than manyElements takes only the first fewMoves.
const (
	manyElements = 1 << 10
	fewMoves     = 3
)

func hasManyElements(gradients [][]float64) bool {
	return slices.ContainsFunc(gradients, func(gradient []float64) bool { return len(gradient) > manyElements })
}

// scatterFactor turns the largest difference between a few samples into a bound. That among all the moves is
// about twice as large by itself.
const (
	scatterFactor         = 4
	allMovesScatterFactor = 2
	// loneJumpFactor is how many times the second largest difference the largest can be by rounding.
	loneJumpFactor = 16
)

// measureScatter raises noise to how far the gradients scatter when the operands and the upstream
// gradient move in their last places. Rounding comes out differently each time, and a mistake does not.
//
// Only samples on the same side of the point are compared. Otherwise a kink at the point, or a
// mistake that is made only there, would be taken for rounding. A kink among the samples makes one large
// difference, where rounding makes many. So the largest counts only as far as the next one bears it out.
func (b *backward) measureScatter(noise [][]float64) {
	moves := scatterMoves
	factor := float64(allMovesScatterFactor)
	if hasManyElements(noise) {
		moves = moves[:fewMoves]
		factor = scatterFactor
	}
	largest, second := b.newBounds(), b.newBounds()
	for _, side := range []float64{-1, 1} {
		var previous *backprop.OpTrace
		for _, ulps := range moves {
			move := b.lastPlaces(side * ulps)
			sample := b.run(move, move)
			forEachElement(previous, sample, func(operand, position int, before, after float64) {
				if position < len(largest[operand]) {
					difference := math.Abs(after - before)
					raise(second[operand], position, min(difference, largest[operand][position]))
					raise(largest[operand], position, difference)
				}
			})
			previous = sample
		}
	}
	for operand := range noise {
		for position, difference := range largest[operand] {
			raise(noise[operand], position, factor*min(difference, loneJumpFactor*second[operand][position]))
		}
	}
}

const (
	// upstreamMove is a relative move of the upstream gradient that changes every rounding which it takes part in.
	upstreamMove = 0x1.3p-12
	// bendSamples is the number of second differences for a gradient of few elements.
	bendSamples = 8
)

// measureBend raises noise to the second differences of the gradients, over even moves of the upstream gradient alone.
// A backward is linear in that, so they are nothing but rounding. They show it where the last places do not, as in
// u − u·y with y = 1 − 1e-9, whose product rounds alike until u has moved by a million of them.
func (b *backward) measureBend(noise [][]float64) {
	samples := bendSamples
	if hasManyElements(noise) {
		samples = 1
	}
	runAfter := func(moves int) *backprop.OpTrace {
		return b.run(unmoved, b.lastPlaces(float64(moves)*upstreamMove/b.precision.eps))
	}
	first, middle := runAfter(0), runAfter(1)
	for sample := range samples {
		last := runAfter(sample + 2)
		if middle == nil {
			return
		}
		forEachElement(first, last, func(operand, position int, inFirst, inLast float64) {
			raise(noise[operand], position, math.Abs(inFirst-2*middle.Given[operand][position]+inLast))
		})
		first, middle = middle, last
	}
}

// forEachElement visits the elements that two results of one backward both have. Either may be nil.
func forEachElement(a, b *backprop.OpTrace, visit func(operand, position int, inA, inB float64)) {
	if a == nil || b == nil {
		return
	}
	for operand, gradient := range a.Given {
		for position := range min(len(gradient), len(b.Given[operand])) {
			visit(operand, position, gradient[position], b.Given[operand][position])
		}
	}
}

// raise lifts one of some bounds to a measurement, unless that is not finite.
func raise(bounds []float64, position int, measured float64) {
	if position < len(bounds) && vec.Finite(measured) {
		bounds[position] = max(bounds[position], measured)
	}
}

func precisionOf(dtype tensor.Dtype) precision {
	if dtype == tensor.Float32 {
		return float32Precision
	}
	return float64Precision
}
