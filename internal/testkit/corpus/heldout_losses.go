package corpus

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"
)

var heldOutLosses = []Op{
	{
		Name: "CTCLoss", code: whole(ctcLoss, ctcLoss), large: extent{16, 20}, padded: true,
		operands: []operand{frameLogits, data(perRow(letters))}, mistakes: []Mistake{droppedTerm, overwritten, offByOne},
	},
	{
		Name: "CoxLoss", code: byRow(coxLoss, coxLoss), large: extent{4, 400}, Kinked: true,
		operands: []operand{batch(standard), data(batch(uniform(1, 2000))), data(batch(coinFlips))},
		mistakes: []Mistake{truncated, droppedFactor, offByOne},
	},
	{
		Name: "ChamferDistance", code: whole(chamferDistance, chamferDistance), large: extent{100, 3}, Kinked: true,
		operands: []operand{inSpace(1, uniform(-1, 1)), inSpace(3, uniform(-1, 1))},
		mistakes: []Mistake{overwritten, droppedTerm, wrongConstant},
	},
}

// perRow is a vector with an element for each row of a batch.
func perRow(d distribution) operand {
	return operand{draw: d, shape: func(e extent) tensor.Shape { return tensor.Shape{e.rows} }}
}

// frameLogits has three frames for each letter, so that any transcript fits.
var frameLogits = operand{draw: standard, shape: func(e extent) tensor.Shape { return tensor.Shape{3 * e.rows, e.cols} }}

// blankClass is the class of a frame that adds no letter.
const blankClass = 0

func letters(rng *rand.Rand, _, _ int, e extent) float64 { return float64(1 + rng.IntN(e.cols-1)) }

// withBlanks returns the class of each state of an alignment: a blank before, between and after the letters.
func withBlanks[T float](transcript []T, classCount int) []int {
	classes := []int{blankClass}
	for _, letter := range transcript {
		class := int(math.Round(float64(letter)))
		classes = append(classes, min(max(class, 1), classCount-1), blankClass)
	}
	return classes
}

// firstSource is the earliest state that leads to a state. A blank may be skipped only between unlike letters.
func firstSource(classes []int, state int) int {
	if state >= 2 && classes[state] != classes[state-2] {
		return state - 2
	}
	return max(state-1, 0)
}

// ctcLoss is the connectionist temporal classification loss of a transcript, from the logits of each frame.
// Its droppedTerm forgets the softmax's normaliser, and its offByOne leaves out the first frame.
func ctcLoss[T float](in []matrix[T]) (matrix[T], backward[T]) {
	const logOfZero = -1e30 // finite, so that the difference of two is no NaN
	logits := in[0]
	classes := withBlanks(in[1][0], logits.cols())
	// scores[t] holds the log probability of each state after t frames.
	scores := zeros[T](len(logits)+1, len(classes))
	scores[0] = slices.Repeat([]T{logOfZero}, len(classes))
	scores[0][0] = 0
	for t, frame := range logits {
		logChances := shifted(frame, -logSumExp(frame))
		for state, class := range classes {
			sources := scores[t][firstSource(classes, state) : state+1]
			scores[t+1][state] = logSumExp(sources) + logChances[class]
		}
	}
	lastLetter := len(classes) - 2
	endings := scores[len(logits)][lastLetter:]
	return matrix[T]{{-logSumExp(endings)}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		dScores := make([]T, len(classes))
		addTo(dScores[lastLetter:], -dy[0][0], softmax(endings))
		firstFrame := either(0, 1, m == offByOne)
		for t := len(logits) - 1; t >= firstFrame; t-- {
			dFrame := grads[0][t]
			dEarlier := make([]T, len(classes))
			for state, class := range classes {
				dFrame[class] = term(dFrame[class], m == overwritten) + dScores[state]
				first := firstSource(classes, state)
				addTo(dEarlier[first:], dScores[state], softmax(scores[t][first:state+1]))
			}
			addTo(dFrame, -term(sum(dScores), m == droppedTerm), softmax(logits[t]))
			dScores = dEarlier
		}
	}
}

// coxLoss is the negative log partial likelihood of a cohort, per event. It takes the log hazards, the
// durations and whether each ended in an event. Its truncated backward counts a subject only in its own
// risk set, and its offByOne only in the others.
func coxLoss[T float](in [][]T) ([]T, rowBackward[T]) {
	const epsilon = 1e-7
	logHazards, durations, events := in[0], in[1], in[2]
	longestFirst := tabulate(len(durations), func(i int) int { return i })
	slices.SortStableFunc(longestFirst, func(a, b int) int { return cmp.Compare(durations[b], durations[a]) })
	top := slices.Max(logHazards)
	hazards := apply(shifted(logHazards, -top), exp)
	eventCount := max(sum(events), 1)
	atRisk := make([]T, len(hazards))
	var cumulative, total T
	for _, i := range longestFirst {
		cumulative += hazards[i]
		atRisk[i] = cumulative + epsilon
		total += events[i] * (log(atRisk[i]) + top - logHazards[i])
	}
	return []T{total / eventCount}, func(dy []T, grads [][]T, m Mistake) {
		dTotal := dy[0] / factor(eventCount, m == droppedFactor)
		var dCumulative T
		for _, i := range slices.Backward(longestFirst) {
			byOthers := term(dCumulative, m == truncated)
			dCumulative = byOthers + dTotal*events[i]/atRisk[i]
			dHazard := either(dCumulative, byOthers, m == offByOne)
			grads[0][i] = dHazard*hazards[i] - dTotal*events[i]
		}
		// The ε keeps the shift by the maximum from cancelling.
		if highest := slices.Index(logHazards, top); highest >= 0 {
			grads[0][highest] += epsilon * dCumulative
		}
	}
}

// nearestPoint returns the row of a cloud that is closest to a point, and its squared distance.
func nearestPoint[T float](cloud matrix[T], point []T) (nearest int, squaredDistance T) {
	for row, other := range cloud {
		var candidate T
		for axis, coordinate := range point {
			offset := coordinate - other[axis]
			candidate += offset * offset
		}
		if row == 0 || candidate < squaredDistance {
			nearest = row
			squaredDistance = candidate
		}
	}
	return nearest, squaredDistance
}

// chamferDistance adds up, for both of two clouds, the mean squared distance to the other's nearest point.
// Its droppedTerm passes no gradient to the point that was found.
func chamferDistance[T float](in []matrix[T]) (matrix[T], backward[T]) {
	var matches [2][]int
	var distance T
	for side, cloud := range in {
		squaredDistances := make([]T, len(cloud))
		matches[side] = make([]int, len(cloud))
		for i, point := range cloud {
			matches[side][i], squaredDistances[i] = nearestPoint(in[1-side], point)
		}
		distance += mean(squaredDistances)
	}
	return matrix[T]{{distance}}, func(dy matrix[T], grads []matrix[T], m Mistake) {
		for side, cloud := range in {
			weight := factor[T](2, m == wrongConstant) * dy[0][0] / T(len(cloud))
			for i, match := range matches[side] {
				offset := minus(cloud[i], in[1-side][match])
				addTo(grads[side][i], weight, offset)
				dMatch := grads[1-side][match]
				if m == overwritten {
					clear(dMatch)
				}
				addTo(dMatch, -term(weight, m == droppedTerm), offset)
			}
		}
	}
}
