package verify

import (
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
	found []Comparison

	// worst is the wrong direction with the largest excess, or else one in doubt. It is nil if
	// all are right.
	worst     *Comparison
	worstSeed draw.Seed // gives that direction again

	gapNorm   float64 // of all directions
	shownNorm float64 // the same of the rounding that was taken out of the gaps
	// margin is the largest error that the bounds of some direction may have hidden. Each bound
	// counts twice: it can work against an error, and is then allowed for as well.
	margin float64
}

// add records the comparison along the direction of some seed.
func (s *survey) add(c Comparison, seed draw.Seed) {
	s.found = append(s.found, c)
	s.gapNorm = math.Hypot(s.gapNorm, c.Gap())
	s.shownNorm = math.Hypot(s.shownNorm, c.Shown)
	s.margin = max(s.margin, 2*c.Uncertainty, 2*(c.Error+c.Rounding))

	if !c.Wrong && c.Doubt == NoDoubt {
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
func (s *survey) resolution() float64 { return s.resolutionAfter(len(s.found)) }

// resolutionAfter returns the resolution that n directions would have, with gaps like those so far.
func (s *survey) resolutionAfter(n int) float64 {
	typicalGap := s.gapNorm / math.Sqrt(float64(len(s.found)))
	return max(confidenceFactor(n)*typicalGap, s.margin)
}

// rounded returns the norm of the error that is shown to be rounding, in units of the goal.
func (s *survey) rounded() float64 { return s.shownNorm / math.Sqrt(float64(len(s.found))) }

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
		case s.foundDoubt(), s.foundWrong() && mode == stopAtWrong:
			return s
		case len(group) > 1 && s.resolutionAfter(maxDirections) > 1:
			return s // more directions would not reach the goal, but splitting the group may
		}
	}
	return s
}
