package verify

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
)

const (
	// missRate is the chance that directions pass an error of the resolution that they state.
	missRate = 1e-4
	// maxDirections is the most that one survey takes.
	maxDirections = 8
	// float32Batch directions are taken at once in float32. It rounds too much for one to be
	// enough, and two take a core each.
	float32Batch = 2
)

// confidenceFactor returns how many times an error's norm can exceed the root mean square of the
// gaps that it makes along n random directions, except with the chance missRate.
//
// The sum of the squares of the gaps, over the square of the norm, is about χ² with n degrees of
// freedom. The factor is 1/√z for the z at which this bound equals missRate:
//
//	P(χ²ₙ ≤ nz) ≤ (nz/2)^(n/2) / Γ(n/2 + 1)
func confidenceFactor(n int) float64 {
	half := float64(n) / 2
	return math.Sqrt(half / math.Pow(missRate*math.Gamma(half+1), 1/half))
}

// survey is what some random directions showed of a group of inputs.
type survey struct {
	found []Comparison // from the most precise estimate to the least

	// worst is the wrong direction with the largest excess, or else one that has no slope. It is nil if
	// there is neither.
	worst     *Comparison
	worstSeed draw.Seed // gives that direction again
}

// add records the comparison along the direction of some seed.
func (s *survey) add(c Comparison, seed draw.Seed) {
	s.found = append(s.found, c)
	slices.SortStableFunc(s.found, func(a, b Comparison) int { return cmp.Compare(a.Uncertainty, b.Uncertainty) })

	if !c.Wrong && (c.Doubt == NoDoubt || c.Doubt == TooUncertain) {
		return
	}
	if !s.foundWrong() || math.Abs(c.excess) > math.Abs(s.worst.excess) {
		s.worst = &c
		s.worstSeed = seed
	}
}

func (s *survey) foundWrong() bool { return s.worst != nil && s.worst.Wrong }

func (s *survey) foundDoubt() bool { return s.worst != nil && s.worst.Doubt != NoDoubt }

// resolution returns the norm of an error that the directions rule out, in units of the goal.
func (s *survey) resolution() float64 {
	counted := s.counted()
	return resolutionOf(counted, len(counted))
}

// leastCounted directions always count. They are half of the most, so that there is little to choose from.
const leastCounted = maxDirections / 2

// counted returns the directions that give the best resolution. One that happens to run into a kink close by
// has a poor estimate, which takes nothing from what the others show. An estimate's uncertainty does not depend on the
// error that is sought, so leaving out the poorest does not favour a wrong gradient.
func (s *survey) counted() []Comparison {
	best := s.found
	for n := len(s.found) - 1; n >= leastCounted && s.worst == nil; n-- {
		isFarPoorer := s.found[n].Uncertainty > poorerFactor*s.found[n-1].Uncertainty
		if isFarPoorer && resolutionOf(s.found[:n], n) < resolutionOf(best, len(best)) {
			best = s.found[:n]
		}
	}
	return best
}

// poorerFactor is how many times as uncertain as the next better one a direction must be to be left out.
const poorerFactor = 2

// resolutionOf returns the resolution that n directions would have, if they were like some that were found.
// The bounds of a direction count twice: they can work against an error, and are then allowed for as well.
func resolutionOf(found []Comparison, n int) float64 {
	var gapNorm, margin float64
	for _, c := range found {
		gapNorm = math.Hypot(gapNorm, c.Gap())
		margin = max(margin, 2*c.Uncertainty, 2*(c.Error+c.Rounding))
	}
	typicalGap := gapNorm / math.Sqrt(float64(len(found)))
	return max(confidenceFactor(n)*typicalGap, margin)
}

// isUnconfirmed reports whether a direction that counts is too uncertain to confirm anything.
func (s *survey) isUnconfirmed() bool { return slices.ContainsFunc(s.counted(), isTooUncertain) }

func isTooUncertain(c Comparison) bool { return c.Doubt == TooUncertain }

// isHopeless reports whether even the best of several directions is too uncertain.
func (s *survey) isHopeless() bool { return len(s.found) >= leastCounted && isTooUncertain(s.found[0]) }

// rounded returns the norm of the error that is shown to be rounding, in units of the goal.
func (s *survey) rounded() float64 {
	var shownNorm float64
	for _, c := range s.found {
		shownNorm = math.Hypot(shownNorm, c.Shown)
	}
	return shownNorm / math.Sqrt(float64(len(s.found)))
}

// surveyMode says what a survey does at a direction that is wrong.
type surveyMode int

const (
	stopAtWrong       surveyMode = iota
	continuePastWrong            // the gaps are known to be harmless, and only the resolution is wanted
)

// surveyGroup takes directions until their gaps rule out an error of the size sought. So a close
// agreement needs one direction, and a loose one several.
func (v *verifier) surveyGroup(group []int, mode surveyMode) *survey {
	batch := 1
	if slices.ContainsFunc(group, func(k int) bool { return v.input(k).precision == float32Precision }) {
		batch = float32Batch
	}
	s := new(survey)
	for len(s.found) < maxDirections {
		seed := v.point.Seed.Sub(draw.ForInputs).Sub(len(group)).Sub(len(s.found))
		for i, c := range v.compareDirections(group, seed, batch, mode == continuePastWrong) {
			s.add(c, seed.Sub(i))
		}
		switch {
		case s.resolution() <= 1:
			return s
		case s.foundDoubt(), s.isHopeless(), s.foundWrong() && mode == stopAtWrong:
			return s
		case len(group) > 1 && (s.isUnconfirmed() || resolutionOf(s.found, maxDirections) > 1):
			return s // more directions would not reach the goal, but splitting the group may
		}
	}
	return s
}
