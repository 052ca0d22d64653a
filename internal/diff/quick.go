package diff

import (
	"math"
	"slices"
)

const (
	// An operand above maxQuickOperand is left to the survey. Even the tiny step could pass over
	// features of ordinary width there, such as the waves of x + sin x.
	maxQuickOperand = 0x1p20
	// So is one below minQuickOperand, if the survey is cheap. Features at its own scale are narrower than the tiny step.
	minQuickOperand = 0x1p-16
	// A survey is cheap for up to fewFunctions functions, of as many terms.
	fewFunctions = 1 << 10
	// float32 has so few digits that the survey is always the more precise stage. So the first stage is
	// taken only for more than fewFunctions, and stops at the relative error float32Goal.
	float32Goal = 3e-5

	// maxSlides is how far a stencil slides down at the wide scale. So far down it can lie on one stair of rounding,
	// so it stops at safeSlides if the survey is cheap.
	maxSlides  = 6
	safeSlides = 2
	// slidGoalFactor relaxes the goal for a stencil that has slid. Its bound is then mostly a sign of an error
	// that the fit removes, or of noise that no other step would avoid.
	slidGoalFactor = 4
	// fewGoalFactor relaxes it for functions that noise limits, if they are at most one in fewGoalFactor². The norm
	// of their errors is then within the goal, so they are not worth a survey.
	fewGoalFactor = 16
	// nearlySettledShare is the relative error below which steps are taken to follow a function.
	nearlySettledShare = 1e-2
	// noisyMisfit is how many times its rounding a misfit can be by noise alone.
	noisyMisfit = 8
	// smallOperandShare is the share of the wide scale below which an operand's own scale is worth a second try.
	smallOperandShare = 0x1p-6

	// tinyStepGoals is how many times the goal the slope at the tiny step may be off, besides its rounding.
	tinyStepGoals = 4
	// tinyStepUlps is the rounding allowed in the change at the tiny step, in units in the last place.
	tinyStepUlps = 16

	// The typical slope is the one that typicalRank of the precise ones lie below, in a sample of about
	// typicalSample. A slope is precise if its relative error is below preciseShare.
	typicalRank   = 0.9
	typicalSample = 256
	preciseShare  = 1e-3
	// Below these shares of the typical slope, the goal stops shrinking with the slope. A slope near 0
	// could never reach a relative goal.
	float64SmallSlope = 1.0 / 32
	float32SmallSlope = 1.0 / 2
)

// quickStage is the state of the first stage.
type quickStage struct {
	problem *Problem
	result  *Derivatives
	goal    float64

	// hasFlatSide marks the functions that the first large step leaves unchanged on one side.
	hasFlatSide []bool
	// flat lists the functions that were settled with no slope.
	flat []int
	// rough lists those that only the survey can settle, since small steps may show their rounding.
	rough []int
	// smallSlope is the slope below which the goal stops shrinking.
	smallSlope float64
	// termSize is the size of the terms that any result may be formed from.
	termSize float64
}

// quick settles the functions that are smooth at the wide scale or somewhat below it, and then those that are
// smooth at their operand's own scale, as beside a kink or a pole at 0. It returns, in order, the functions that
// it did not settle, and also those that it found flat.
func (p *Problem) quick(result *Derivatives, functions []int) (unsettled, flat []int) {
	if !p.isFloat64() && len(functions) <= fewFunctions {
		return functions, nil
	}
	q := p.newQuickStage(result)
	ordinary, extreme := partition(functions, p.suitsStencil)
	if len(ordinary) == 0 {
		return extreme, nil
	}

	wide := p.sampleStencils(ordinary, p.wideScale)
	for i := range wide.all {
		s := &wide.all[i]
		result.ErrorBounds[s.fn] = math.MaxFloat64
		q.hasFlatSide[s.fn] = s.pairs[largeStep].left == 0 || s.pairs[largeStep].right == 0
	}
	slides := maxSlides
	if p.surveyIsCheap() {
		slides = safeSlides
	}
	small, others := partition(q.search(wide, slides), func(fn int) bool {
		return p.operandScale(fn) > 0 && p.operandScale(fn) < smallOperandShare*p.wideScale(fn)
	})
	if len(small) > 0 {
		small = q.search(p.sampleStencils(small, p.operandScale), 1)
	}

	if p.surveyIsCheap() && len(q.flat) > 0 {
		q.findWideStairs()
	}

	unsettled = slices.Concat(extreme, small, others, q.rough)
	if len(unsettled) > 0 && !p.isFloat64() { // the survey runs the op anyway
		return functions, nil
	}
	slices.Sort(unsettled)
	return unsettled, q.flat
}

// suitsStencil reports whether a function's operand is of a size that the first stage can be trusted with.
func (p *Problem) suitsStencil(fn int) bool {
	isHuge := p.wideScale(fn) > maxQuickOperand*p.UnitStep
	isTiny := p.operandScale(fn) < minQuickOperand*p.wideScale(fn)
	return !isHuge && (!isTiny || !p.surveyIsCheap())
}

func (p *Problem) surveyIsCheap() bool { return max(len(p.Y), p.Terms) <= fewFunctions }

func (p *Problem) newQuickStage(result *Derivatives) *quickStage {
	q := &quickStage{problem: p, result: result, goal: p.Goal, hasFlatSide: make([]bool, len(p.Y)), termSize: 1}
	if !p.isFloat64() {
		q.goal = max(q.goal, float32Goal)
	}
	if !p.Separate {
		q.termSize = max(q.termSize, typicalSize(len(p.Y), func(fn int) float64 { return p.Y[fn] }))
	}
	return q
}

// partition divides some functions into those that pass a test, and the others.
func partition(functions []int, test func(fn int) bool) (passed, others []int) {
	for _, fn := range functions {
		if test(fn) {
			passed = append(passed, fn)
		} else {
			others = append(others, fn)
		}
	}
	return passed, others
}

// search slides each stencil until it settles its function: up once if noise is all that limits it, and
// otherwise down. It returns the functions that are left.
func (q *quickStage) search(s stencils, slides int) (unsettled []int) {
	q.settle(&s, q.goal)

	noisy := s.remove(func(st *stencil) bool {
		return st.fit.misfit <= noisyMisfit*st.fit.rounding && !st.isUnchanged()
	})
	if len(noisy.all) > 0 {
		noisy.slideUp()
		q.settle(&noisy, slidGoalFactor*q.goal)
	}
	if len(noisy.all)*fewGoalFactor*fewGoalFactor <= len(q.problem.Y) {
		q.settle(&noisy, fewGoalFactor*q.goal)
	}
	for ; slides > 0 && len(s.all) > 0; slides-- {
		s.slideDown()
		rough := s.remove(q.meetsRoughness)
		q.rough = append(q.rough, rough.functions()...)
		q.settle(&s, slidGoalFactor*q.goal)
	}
	return append(noisy.functions(), s.functions()...)
}

// meetsRoughness reports whether smaller steps do worse than larger ones that had nearly settled a function,
// or contradict them. Steps that are smaller still could lie on one stair of rounding, and show its slope.
func (q *quickStage) meetsRoughness(s *stencil) bool {
	slope := q.result.Slopes[s.fn]
	bound := q.result.ErrorBounds[s.fn]
	size := max(math.Abs(slope), q.smallSlope)
	if bound > nearlySettledShare*size || s.isUnchanged() {
		return false
	}
	contradicts := math.Abs(s.fit.slope-slope) > s.fit.bound()+aboveNoise*bound
	isWorse := s.fit.bound() > aboveNoise*bound && bound > slidGoalFactor*q.goal*size
	return contradicts || isWorse
}

// settle stores what some stencils show, and drops those whose functions have reached a goal.
func (q *quickStage) settle(s *stencils, goal float64) {
	for i := range s.all {
		q.store(&s.all[i], s.level < 0)
	}
	q.updateSmallSlope()
	s.all = slices.DeleteFunc(s.all, func(st stencil) bool {
		if st.isUnchanged() {
			return q.settleFlat(&st)
		}
		return q.reaches(&st, goal)
	})
}

// store keeps a stencil's slope if it is more precise than the one before. Where the two contradict each
// other, the smaller steps have the last word.
func (q *quickStage) store(s *stencil, hasLargerSteps bool) {
	if s.isUnchanged() {
		return
	}
	f := s.fit
	bound := q.result.ErrorBounds[s.fn]
	isBetter := f.bound() <= bound
	if math.Abs(f.slope-q.result.Slopes[s.fn]) > f.bound()+bound {
		isBetter = !hasLargerSteps
	}
	if isBetter {
		q.result.Slopes[s.fn] = f.slope
		q.result.ErrorBounds[s.fn] = f.bound()
	}
}

func (q *quickStage) updateSmallSlope() {
	share := float64SmallSlope
	if !q.problem.isFloat64() {
		share = float32SmallSlope
	}
	q.smallSlope = share * typicalSize(len(q.result.Slopes), func(fn int) float64 {
		slope := q.result.Slopes[fn]
		if q.result.ErrorBounds[fn] < preciseShare*math.Abs(slope) {
			return slope
		}
		return 0
	})
}

// typicalSize returns a size that most of n numbers do not exceed, so that a few huge ones do not count.
// It leaves out those that are 0 or not finite, and is 0 if all are.
func typicalSize(n int, number func(i int) float64) float64 {
	var sizes []float64
	stride := n/typicalSample | 1 // an even one could stay in one column of a matrix
	for i := 0; i < n; i += stride {
		size := math.Abs(number(i))
		if size > 0 && size <= math.MaxFloat64 {
			sizes = append(sizes, size)
		}
	}
	if len(sizes) == 0 {
		return 0
	}
	slices.Sort(sizes)
	return sizes[int(typicalRank*float64(len(sizes)-1))]
}

// reaches reports whether a function's stored slope meets a goal, and holds at the tiny step too.
func (q *quickStage) reaches(s *stencil, goal float64) bool {
	slope := q.result.Slopes[s.fn]
	size := max(math.Abs(slope), q.smallSlope)
	if q.result.ErrorBounds[s.fn] > goal*size {
		return false
	}
	// A change this small may be that along one stair of rounding, as of x·(1 + tanh x) far down, or of
	// eˣ − 1 − x at a minute x. Only the survey looks for the stair's edge.
	if size > 0 && size*s.pairs[largeStep].h <= q.problem.termRounding(s.fn) {
		return false
	}
	h := s.pairs[tinyStep].h
	miss := s.fit.tinyMiss + math.Abs(slope-s.fit.slope)*h
	return miss <= tinyStepGoals*goal*size*h+q.tinyStepRounding(s.fn)
}

// tinyStepRounding returns the rounding that is allowed at the tiny step: that of a sum of terms of ordinary size.
// Where the operand is so small that this would hide a dead zone around it, only the result's own is allowed.
func (q *quickStage) tinyStepRounding(fn int) float64 {
	p := q.problem
	if p.isMinute(fn) {
		return tinyStepUlps * p.resultRounding(fn)
	}
	return tinyStepUlps * math.Sqrt(float64(max(p.Terms, 1))) * max(p.resultRounding(fn), p.Eps*q.termSize)
}

// settleFlat gives the slope 0 to a function that no small step changes, unless it may only be rounded coarsely.
// It counts as flat if one side is also unchanged at the first large step, by which rounding would have moved.
//
// float32 can round away more than that, so there the other functions must show how much is negligible.
func (q *quickStage) settleFlat(s *stencil) bool {
	p := q.problem
	fn := s.fn
	// Beside a kink, the steps may have become too short for a slope to show.
	hiddenSlope := p.resultRounding(fn) / s.pairs[smallStep].h
	usualSlope := max(q.smallSlope, math.Abs(p.Y[fn])/p.wideScale(fn))
	if !q.hasFlatSide[fn] || hiddenSlope > q.goal*usualSlope {
		return false
	}
	bound := p.resultRounding(fn) / p.largestQuickStep(fn)
	if !p.isFloat64() {
		if q.smallSlope == 0 {
			return false
		}
		bound = max(bound, p.Eps*q.smallSlope/float32Stencil.large)
	}
	q.result.Slopes[fn] = 0
	q.result.ErrorBounds[fn] = bound
	q.flat = append(q.flat, fn)
	return true
}

// findWideStairs leaves those flat functions to the survey that a long step changes by no more than rounding can. They may
// lie on a stair that is wider than a stencil, as tanh does far out. A function that is flat up to a kink changes by more.
func (q *quickStage) findWideStairs() {
	p := q.problem
	h := make([]float64, len(q.flat))
	for i, fn := range q.flat {
		h[i] = p.exactStep(fn, p.wideScale(fn)/2)
	}
	sampler := p.newSampler(q.flat)
	changes := make([]float64, len(q.flat))
	isOnStair := map[int]bool{}
	for _, sign := range []float64{-1, 1} {
		sampler.changes(changes, h, sign)
		for i, fn := range q.flat {
			if changes[i] != 0 && math.Abs(changes[i]) <= p.stairShares().fine*max(math.Abs(p.Y[fn]), 1) {
				isOnStair[fn] = true
			}
		}
	}
	// They stay listed as flat, since the survey may find the height of their stairs only in the others.
	onStairs, _ := partition(q.flat, func(fn int) bool { return isOnStair[fn] })
	q.rough = append(q.rough, onStairs...)
}

// largestQuickStep returns about the first large step that the first stage takes for a function.
func (p *Problem) largestQuickStep(fn int) float64 { return p.stencilShape().large * p.wideScale(fn) }
