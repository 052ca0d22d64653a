package verify

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A difference assumes that the op is smooth over its step. Where the op's rounding hides a narrow bend, or swallows
// a term, the difference is wrong although its error bound is small. This file has a test that needs no such
// assumption. For the op's results F, summed with the upstream gradient, and a right backward g along a direction,
//
//	F(t) − F(0) = ∫ g from 0 to t
//
// holds at every step t. If no step breaks that by more than F's rounding, the op's values say nothing against its
// backward. The test can only withdraw a failure. It never confirms a gradient.

// mostIntegratedElements is the size up to which an elementwise op is tested. Its elements are compared
// without running it, while the test runs all of it for each.
const mostIntegratedElements = 1 << 8

// unprovenExcess returns as much of the excess in a custom op's account as the op's values do not bear out.
func (b *backward) unprovenExcess(step *replay.Step, a account) (unproven float64) {
	if b.isRandom() {
		return 0
	}
	if !step.Elementwise() {
		if b.newLine(step).contradicts(a.excess()) {
			return 0
		}
		return a.excess()
	}
	if len(b.trace.Upstream) > mostIntegratedElements {
		return 0
	}
	for _, element := range a.firstExcesses {
		if b.newLine(step.OnlyAt(element.position)).contradicts(element.excess) {
			break
		}
		unproven += element.excess
	}
	return unproven
}

// line is an op along a direction.
type line struct {
	backward *backward
	step     *replay.Step // gives the direction, and the results that it can change
	noise    float64      // bounds the rounding of F; 0 if that cannot be measured
}

// linePoint is a line at one step t.
type linePoint struct {
	t     float64
	value float64 // F(t)
	slope float64 // g(t)
}

func (b *backward) newLine(step *replay.Step) line {
	l := line{backward: b, step: step}
	l.noise = l.measureNoise()
	return l
}

const (
	// firstStepNoises is the change that an excess makes over the first step, as a multiple of the noise.
	firstStepNoises = 4
	// leastSteps are always taken, each twice the last. Longer ones are taken while the integral stays precise.
	leastSteps = 4
	// nearStepShare is the share of the first step over which a backward must keep its value on one side.
	nearStepShare = 0x1p-10
)

// contradicts reports whether the op's values show that its backward is wrong, where a difference has left some excess.
func (l line) contradicts(excess float64) bool {
	start, ok := l.at(0)
	if !ok {
		return true // the test does not apply, so the difference stands
	}
	differsFrom := func(slope float64) bool { return math.Abs(slope-start.slope) > math.Abs(excess)/2 }
	if differsFrom(sumOperands(l.step, l.backward.trace).terms.sum) {
		return true // the op alone lacks the fault, as one does that overwrites another op's gradient
	}
	if start.value == 0 && math.Abs(excess) <= l.cancelledSlope() {
		return false
	}
	if l.noise == 0 || !vec.Finite(l.noise) {
		return true // there is no step to start from
	}
	firstStep := min(firstStepNoises*l.noise/math.Abs(excess), l.step.LongestStep())
	if l.departsFromIntegral(start, firstStep) || l.departsFromIntegral(start, -firstStep) {
		return true
	}

	// No integral can show a backward that is wrong only at the point, as after a test for an exact 0.
	jumpsAtOnce := func(side float64) bool {
		near, ok := l.at(side * nearStepShare * firstStep)
		return !ok || differsFrom(near.slope)
	}
	return jumpsAtOnce(1) && jumpsAtOnce(-1)
}

// cancelledSlope returns the slope that results can hide whose terms have cancelled to 0, as those of log(1 + eˣ) do far down.
func (l line) cancelledSlope() float64 {
	var move float64
	for _, change := range l.step.In {
		move = max(move, vec.Largest(change.Values))
	}
	upstream := l.backward.trace.Upstream[l.step.Out.Start:l.step.Out.End()]
	return roundingUlps * l.backward.precision.eps * vec.Norm(upstream) * move
}

// departsFromIntegral reports whether F departs from the integral of g on one side. The integral
// is Simpson's. Its error bound is the most that one jump of g could do, which is far more than a smooth g does.
func (l line) departsFromIntegral(start linePoint, firstStep float64) bool {
	var integral, errorBound float64
	longestStep := l.step.LongestStep()
	from := start
	for t := firstStep; t != 0 && math.Abs(t) <= longestStep; t *= 2 {
		middle, hasMiddle := l.at((from.t + t) / 2)
		to, hasEnd := l.at(t)
		if !hasMiddle || !hasEnd {
			return false
		}
		width := to.t - from.t
		integral += width * (from.slope + 4*middle.slope + to.slope) / 6
		errorBound += math.Abs(width * (from.slope - 2*middle.slope + to.slope) / 3)

		change := to.value - start.value
		rounding := l.noise + roundingUlps*l.backward.precision.eps*math.Abs(change)
		if math.Abs(change-integral) > rounding+errorBound {
			return true
		}
		if errorBound > rounding && t/firstStep >= 1<<(leastSteps-1) {
			return false // a wave could fit between the samples
		}
		from = to
	}
	return false
}

// at runs the op after a step t. ok is false outside its domain.
func (l line) at(t float64) (p linePoint, ok bool) {
	b := l.backward
	result, trace := b.runBothPasses(b.movedAlong(l.step.In, t), b.trace.Upstream)
	if trace == nil {
		return p, false
	}
	p = linePoint{t: t, value: l.weigh(values.Floats(result)).sum, slope: sumOperands(l.step, trace).terms.sum}
	return p, vec.Finite(p.value + p.slope)
}

// weigh sums the products of the upstream gradient and those of the op's results that the direction can change.
func (l line) weigh(result []float64) productSums {
	out := l.step.Out
	return sumProducts(result[out.Start:], l.backward.trace.Upstream[out.Start:out.End()])
}

// forwardUlps is the least rounding of a forward pass, in units in the last place of its results and operands.
const forwardUlps = 4

// measureNoise returns the second differences of F while all operands move in their last places, plus what the last
// places of its results and its operands do to it. An op rounds its terms as if its operands were off by that much, even
// those that the direction leaves alone.
func (l line) measureNoise() float64 {
	b := l.backward
	results := b.nearResults()
	if results == nil {
		return 0
	}
	var roughest float64
	for first := range len(results) - 2 {
		differences := b.roundingBetween(results[first], results[first+1], results[first+2])
		roughest = max(roughest, math.Abs(l.weigh(differences).sum))
	}

	termSquares := l.weigh(results[0]).squares
	for operand, leaf := range b.program.Nodes[b.program.Outputs[0]].Operands {
		if !slices.Contains(b.program.Inputs, leaf) {
			continue
		}
		elements := values.Floats(b.program.Nodes[leaf].Value)
		gradient := b.trace.Given[operand]
		if len(gradient) != len(elements) {
			continue
		}
		if l.step.Elementwise() {
			elements = elements[l.step.Out.Start:]
			gradient = gradient[l.step.Out.Start:l.step.Out.End()]
		}
		termSquares += sumProducts(elements, gradient).squares
	}
	return roughest + forwardUlps*b.precision.eps*math.Sqrt(termSquares)
}

// tallestRoundingUlps is the tallest second difference that is taken for rounding, in units in the last place of its result.
const tallestRoundingUlps = 1 << 8

// roundingBetween returns the second differences of three results. It leaves out the tall ones, as of an element that
// has crossed a quantiser's stair.
func (b *backward) roundingBetween(first, middle, last []float64) []float64 {
	differences := make([]float64, len(middle))
	for position, y := range middle {
		difference := first[position] - 2*y + last[position]
		if math.Abs(difference) <= tallestRoundingUlps*b.precision.eps*math.Abs(y) {
			differences[position] = difference
		}
	}
	return differences
}

// An op's rounding is read from nearSamples points, which are nearMoveUlps units in the last place apart.
const (
	nearSamples  = 6
	nearMoveUlps = 11
)

// sampleNearResults returns the op's results at those points, of which the first is its own. It returns nil
// if they leave its domain.
func (b *backward) sampleNearResults() (results [][]float64) {
	for sample := range nearSamples {
		move := b.lastPlaces(float64(sample * nearMoveUlps))
		leaves := b.mapOperands(func(elements []float64) []float64 { return mapFinite(elements, move) })
		result, trace := b.runBothPasses(leaves, b.trace.Upstream)
		if trace == nil {
			return nil
		}
		results = append(results, values.Floats(result))
	}
	return results
}
