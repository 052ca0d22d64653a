package verify

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// checkByDirections checks the large inputs. If they agree closely enough along directions that
// move them all, all pass. If not, the group is split, and at last one input is searched.
func (v *verifier) checkByDirections(large []int) {
	// An input with a zero gradient has no norm to size its move by, so it cannot share a
	// direction with those that have one.
	var nonzero, zero []int
	for _, k := range large {
		in := v.input(k)
		switch {
		case in.NonFinite:
			v.checkNonFinite(in)
		case in.Norm == 0:
			zero = append(zero, k)
		default:
			nonzero = append(nonzero, k)
		}
	}
	v.checkGroup(nonzero, true)
	v.checkGroup(zero, true)

	foundWrongInput := slices.ContainsFunc(v.result.Inputs, func(in Input) bool { return in.Wrong })
	if foundWrongInput || !v.cancelled() {
		v.result.WrongDirection = nil
	}
}

// checkGroup reaches a verdict on each input of a group. If followSuspects is set and the group is
// wrong, it looks first at the inputs that the suspects point to, which saves most of the splitting.
func (v *verifier) checkGroup(group []int, followSuspects bool) {
	if len(group) == 0 || v.cancelled() {
		return
	}
	s := v.surveyGroup(group, stopAtWrong)
	if v.isClearlyWrong(group, s.worst) {
		// This much is known even if the check is cancelled during the search.
		v.result.WrongDirection = s.worst
		v.result.addSuspects(s.worst.suspects...)
	}

	goal := 1.0
	if v.input(group[0]).Norm == 0 {
		goal = 0 // any error in a zero gradient is large
	}
	// Rounding that shows in a group may be all in one input, and only a split can tell in which.
	isRounded := slices.ContainsFunc(group, func(k int) bool {
		in := v.input(k)
		return len(group) > 1 && s.rounded()/v.moveSize(in) > visibleRounding*in.Norm
	})
	switch {
	case s.worst == nil && !s.isUnconfirmed() && s.resolution() <= goal && !isRounded:
		v.recordSurvey(group, s)
	case len(group) == 1:
		v.checkSingleInput(group[0], s)
	case followSuspects && s.foundWrong():
		affected, others := v.splitBySuspects(group, s.worst.suspects)
		undecided := v.tryLargestElements(affected)
		v.checkGroup(undecided, false)
		v.checkGroup(others, len(affected) > 0) // the same group again would never end
	default:
		half := len(group) / 2
		v.checkGroup(group[half:], followSuspects)
		v.checkGroup(group[:half], followSuspects)
	}
}

// splitBySuspects returns the inputs that get their gradient through a suspect's wrong operand,
// and the others. If there is no suspect, any input may be affected.
func (v *verifier) splitBySuspects(group []int, suspects []Suspect) (affected, others []int) {
	if len(suspects) == 0 {
		return group, nil
	}
	program := v.point.Program
	var wrongOperands []int
	for _, suspect := range suspects {
		for _, position := range suspect.Operands {
			wrongOperands = append(wrongOperands, program.Nodes[suspect.Node].Operands[position])
		}
	}
	feedsSuspect := program.Upstream(wrongOperands...)
	for _, k := range group {
		if feedsSuspect[v.input(k).node] {
			affected = append(affected, k)
		} else {
			others = append(others, k)
		}
	}
	return affected, others
}

// tryLargestElements compares the largest element of each input, and fails the input if that is
// wrong. A fault that reaches many inputs mostly shows there. It returns the other inputs.
func (v *verifier) tryLargestElements(group []int) (undecided []int) {
	// The last inputs are nearest to the outputs and so the cheapest. They go first.
	order := slices.Clone(group)
	slices.Reverse(order)

	found := make([]Comparison, len(order))
	v.forEach(len(order), v.replay.FullWork(), func(w *replay.Walker, i int) {
		if v.cancelled() {
			return
		}
		in := v.input(order[i])
		q := v.elementQuery(in, in.Analytic.Largest())
		q.balanceAtOnce = true
		found[i] = v.compare(w, q)
	})
	for i, k := range order {
		if !found[i].Wrong {
			undecided = append(undecided, k)
			continue
		}
		in := v.input(k)
		in.Doubt = NoDoubt
		in.Directions = 1
		v.recordElement(in, &found[i])
		v.stepDone()
	}
	slices.Reverse(undecided)
	return undecided
}

// lastResortNanoseconds is the time that it is worth spending to save an input from being in doubt.
const lastResortNanoseconds = 3e8

// checkSingleInput reaches a verdict on an input whose own survey disagrees or has a low resolution.
func (v *verifier) checkSingleInput(k int, s *survey) {
	in := v.input(k)
	group := []int{k}
	in.Doubt = NoDoubt
	if v.isClearlyWrong(group, s.worst) {
		in.Wrong = true
		in.Along = v.perUnitMove(in, *s.worst)
	}
	v.locateWrongElements(k, s)
	hasUnlocatedError := s.foundWrong() && !in.Wrong
	if hasUnlocatedError {
		// Mostly, many elements are a little off, each within its tolerance.
		s = v.surveyGroup(group, continuePastWrong)
	}
	v.recordSurvey(group, s)
	if !in.Wrong && in.Norm >= minDivisor && s.resolution() > 1 {
		v.checkAligned(in)
	}

	isUnsettled := in.Doubt == TooUncertain || hasUnlocatedError && s.resolution() > 1
	if !in.Wrong && isUnsettled && v.costOfAllElements(in) <= lastResortNanoseconds {
		// One element crosses far fewer kinks than a direction does, so its estimate is more precise.
		v.checkByElements(k, uncounted)
	}
}

// recordSurvey gives each input of a group what the survey showed.
func (v *verifier) recordSurvey(group []int, s *survey) {
	for _, k := range group {
		in := v.input(k)
		wasSearched := len(group) == 1 && len(in.Elements) > 0
		if !wasSearched { // a doubt about one of its elements stands
			in.Doubt = NoDoubt
		}
		in.Directions = len(s.found)
		in.Rounded = s.rounded() / v.moveSize(in)
		in.Resolution = max(s.resolution()/v.moveSize(in), bestResolution*v.limitsOf(in).goal)
		for _, c := range s.counted() {
			if c.Cause != graph.None && in.Doubt == NoDoubt {
				in.Cause = c.Cause
			}
			v.noteDirection(in, c)
		}
	}
	v.progress.advance(v.ctx, len(group))
}
