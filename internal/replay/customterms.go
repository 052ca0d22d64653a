package replay

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// A custom op's backward cannot be read, so the size of its terms (see Step.Terms) is estimated from its
// forward, in two parts.
//
// Saturation: a saturated op often forms its small slope from terms that are as large as the slope is on
// the way from 0, as in 1 − p, or on the other side of its knee, as in 1 + x/√(x² + ε).
//
// Conditioning: in float32 the backward rounds its operands, which moves the slope.

const (
	// saturationFactor is how many times its steepest secant towards 0 the terms of an op's slope are taken
	// to be. That makes them about 1 for a sigmoid at the end of its range.
	saturationFactor = 8
	// nearZeroShare is the share of the operands that the secants end at, besides 0: once with each sign.
	nearZeroShare = 1.0 / 8

	// lastPlacesShare is a relative move of a few units in float32's last place.
	lastPlacesShare = 0x1p-21
	// conditioningFactor turns what such a move does to a slope into the size of a term. An op's backward is
	// taken to round its operands by a quarter of what any other term is allowed.
	conditioningFactor = 1 / lastPlacesShare / 4
)

// perturbed returns the op with its operands moved in float32's last places, or nil outside its domain.
// Equal elements stay equal, so that ties stay.
func (op *custom) perturbed(seed draw.Seed) *custom {
	return op.movedTo(op.mapOperands(func(_, _ int, x float64) float64 {
		return x + x*lastPlacesShare*seed.WeightOf(x)
	}))
}

// perturbedTwice returns two independent results of perturbed, since one may move an element too little.
func (op *custom) perturbedTwice() []*custom {
	return []*custom{op.perturbed(op.seed), op.perturbed(op.seed.Sub(1))}
}

// risesTowardsZero returns, for each result, its largest change as the chosen operands shrink to 0 and a
// little past it.
func (op *custom) risesTowardsZero(isChosen func(operand int) bool) []float64 {
	rises := make([]float64, len(op.y))
	for _, share := range []float64{nearZeroShare, 0, -nearZeroShare} {
		v, err := op.run(op.mapOperands(func(operand, _ int, x float64) float64 {
			if isChosen(operand) {
				return share * x
			}
			return x
		}))
		if err != nil || values.FormOf(v).Size() != len(op.y) { // so far away, even a panic only ends the domain
			continue
		}
		for position, y := range values.Floats(v) {
			rise := math.Abs(y - op.y[position])
			if vec.Finite(rise) {
				rises[position] = max(rises[position], rise)
			}
		}
	}
	return rises
}

// pointwiseTerms returns the size of the terms in each slope of k, the op's kernel, by operand and position.
func (op *custom) pointwiseTerms(k *pointwise) [][]float64 {
	var perturbed *custom
	if op.userFloat32 {
		perturbed = op.perturbed(op.seed)
	}
	terms := make([][]float64, len(op.x))
	for operand, elements := range op.x {
		if elements == nil {
			continue
		}
		terms[operand] = op.risesTowardsZero(func(other int) bool { return other == operand })
		for position, x := range elements {
			terms[operand][position] *= saturationFactor / sizeOrOne(x) // a rise over |x| is a secant
		}
		if perturbed == nil {
			continue
		}
		for position, slope := range perturbed.slopesBy(operand).Slopes {
			_, isIrregular := slices.BinarySearch(k.irregular, position)
			if isIrregular { // its slope moves because it leaves a kink
				continue
			}
			shift := math.Abs(slope - k.slopes[operand].Double[position])
			terms[operand][position] += shift * conditioningFactor
		}
	}
	return terms
}

// slopeProfile describes each result of an op that mixes its elements.
type slopeProfile struct {
	slopes  []float64 // along a random direction
	secants []float64 // the steepest towards 0
}

func (op *custom) measureProfile() slopeProfile {
	slopes := op.along(op.randomDirection(0)).Slopes
	secants := op.risesTowardsZero(func(int) bool { return true })
	var largest float64
	for _, elements := range op.x {
		largest = max(largest, vec.Largest(elements))
	}
	for position := range secants {
		secants[position] /= sizeOrOne(largest)
	}
	return slopeProfile{slopes: slopes, secants: secants}
}

// terms gives each result the slope that a typical change of this size causes, saturated or not,
// and in float32 what the rounding of the operands does to its slope.
func (k *mixing) terms(s *Step) []float64 {
	var typicalChange float64 // the sum of the operands' root mean squares
	for operand, c := range s.In {
		if k.op.x[operand] != nil {
			typicalChange += vec.Norm(c.Values) / math.Sqrt(float64(len(k.op.x[operand])))
		}
	}
	profile := k.profile()
	terms := make([]float64, len(k.op.y))
	for position := range terms {
		typicalSlope := math.Abs(profile.slopes[position]) + saturationFactor*profile.secants[position]
		terms[position] = typicalChange * typicalSlope
	}
	if !k.op.userFloat32 {
		return terms
	}

	for _, perturbed := range k.perturbed() {
		if perturbed == nil {
			continue
		}
		d := perturbed.along(s.In)
		for position, slope := range d.Slopes {
			_, isTied := slices.BinarySearch(k.ties(), position)
			if isTied { // its slope moves because it leaves a kink
				continue
			}
			// Only what the errors of the two estimates cannot explain counts.
			shift := math.Abs(slope-s.Out.Values[position]) - d.ErrorBounds[position] - s.ErrorBounds[position]
			terms[position] += max(shift, 0) * conditioningFactor
		}
	}
	return terms
}
