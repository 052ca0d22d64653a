package diff

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/parallel"
)

// Coarse rounding makes a function a staircase. Small steps stay on one stair and see no noise at all,
// so this file looks for the edge of that stair, whose height is the noise.

const (
	// maxStairHeight is the height above which a stair is the function's own, as floor's is, however large
	// the result, unless it is in the result's last places.
	maxStairHeight = 0.25
	// wideStairUlps limits a stair that lies beyond wideStairShare of the wide scale, in units in the last place
	// of the operand or the result. A taller one needs a tread.
	wideStairUlps  = 8
	wideStairShare = 0x1p-7
	// A tread is looked for over treadShare of the step to its stair. Its slope is within parallelShare of the
	// way from the stair's line to the mean slope.
	treadShare    = 1.0 / 64
	parallelShare = 0.25
	// suddenFactor is how many times taller a stair must be than every departure from the line before it.
	suddenFactor = 16
	// lastingShare is the share of a stair's height that the roughness beyond it must keep, since rounding recurs.
	lastingShare = 1.0 / 256
	// treadRungs is within how many rungs a change must repeat to show a level stair.
	treadRungs = 4
	// trendRungs is how many rungs beyond a stair its trend is read.
	trendRungs = 6
	// bisections of the interval around a stair leave a kink in it a thousandth of its height. A stair that is low
	// beside its slope takes up to mostBisections.
	bisections     = 10
	mostBisections = 24
	// jumpShare is the share of its height that a stair must keep through the bisections to be a jump.
	jumpShare = 1.0 / 16
)

// stair is a sudden departure from the line that smaller steps followed.
type stair struct {
	position int     // of its function, in the ladder
	sign     float64 // −1 on the left of 0, and 1 on the right
	from, to float64 // the steps between which it lies
	start    float64 // the change at from
	slope    float64 // of the line
	height   float64 // the departure at to
	rise     float64 // that of its one tallest jump, as far as it is known
	trend    float64 // the slope across this stair and the next ones

	needsTread bool // it is above plainLimit
}

// departure returns how far a change at the step h lies from the stair's line.
func (st *stair) departure(h, change float64) float64 {
	return change - st.start - st.slope*(h-st.from)
}

// isFlat reports whether the function is constant up to the stair.
func (st *stair) isFlat() bool { return st.slope == 0 && st.start == 0 }

// probeSteps is the number of steps in a row over which a slope is compared with a stair's. One of them may
// cross a jump.
const probeSteps = 3

// probe holds some functions' changes at the ends of those steps, by point and then by function.
type probe [probeSteps + 1][]float64

// probe samples the i-th function at sign·(start[i] + n·step[i]).
func (s sampler) probe(start, step []float64, sign float64) (changes probe) {
	h := make([]float64, len(start))
	for n := range changes {
		floats.AddScaledTo(h, start, float64(n), step)
		changes[n] = make([]float64, len(start))
		s.changes(changes[n], h, sign)
	}
	return changes
}

// isParallel reports whether the i-th function of a probe has the slope of the stair's line. A sloped line may bend, so
// the slope need only be much nearer to the line's than to the mean slope up to the stair's top. It is true outside
// the domain.
func (st *stair) isParallel(changes probe, i int, step float64) bool {
	var allowed float64
	if !st.isFlat() {
		allowed = parallelShare * math.Abs(st.height) / st.to
	}
	departures := 0
	for n := range probeSteps {
		slope := (changes[n+1][i] - changes[n][i]) / step
		if math.Abs(slope-st.slope) > allowed {
			departures++
		}
	}
	return departures <= 1
}

// findStairs returns the stairs on one side of 0 that are taller than the noise which is known so far,
// or that may be a quantiser's.
func (l *ladder) findStairs(sign float64, noise *measuredNoise) []stair {
	stairs := make([]stair, len(l.functions))
	parallel.Chunks(len(l.functions), functionsPerChunk, func(i int) {
		if !noise.isWave(i) {
			stairs[i] = l.tallestStair(i, sign, l.side(i, sign), noise.bounds[i])
		}
	})
	return slices.DeleteFunc(stairs, func(st stair) bool {
		return math.Abs(st.height) <= aboveNoise*noise.bounds[st.position] && !l.mayBeQuantiser(st)
	})
}

// lowestTread returns the height of the i-th function's next stair on either side, if that is level and
// as low as the rounding of ordinary terms. Such a stair counts even if it begins at the smallest step.
func (l *ladder) lowestTread(i int) (height float64) {
	left, right := l.sides(i)
	for _, s := range []side{left, right} {
		first := slices.IndexFunc(s.change, func(change float64) bool { return change != 0 })
		if first < 0 {
			continue
		}
		tread := s.change[first]
		next := s.firstRungs(first + 1 + treadRungs).change[first+1:]
		isLevel := slices.Contains(next, tread) || slices.Contains(next, 0) // at its edge, a stair can flicker
		isLast := s.change[len(s.change)-1] == tread                        // as at a threshold or a clip
		if isLevel && !isLast && math.Abs(tread) <= l.problem.termRounding(l.functions[i]) {
			height = max(height, math.Abs(tread))
		}
	}
	return height
}

// termSize returns the size that a function's terms are taken to have: that of its operand, its result or 1.
func (p *Problem) termSize(fn int) float64 {
	return max(p.wideScale(fn)/p.UnitStep, math.Abs(p.Y[fn]))
}

// termRounding returns the rounding of such terms.
func (p *Problem) termRounding(fn int) float64 { return wideStairUlps * p.Eps * p.termSize(fn) }

// tallestStair returns the tallest stair that could be rounding, on one side of the ladder's i-th function.
// Its height is 0 if there is none.
func (l *ladder) tallestStair(i int, sign float64, s side, noise float64) stair {
	tallest := stair{position: i, sign: sign}
	var previousStep, previousChange float64
	var lastHeight, heightBeforeLast, greatestHeight float64 // of the departures so far
	for rung := 0; rung+1 < len(s.h); rung++ {
		st := stair{
			position: i,
			sign:     sign,
			from:     s.h[rung],
			to:       s.h[rung+1],
			start:    s.change[rung],
			slope:    (s.change[rung] - previousChange) / (s.h[rung] - previousStep),
		}
		st.height = st.departure(st.to, s.change[rung+1])
		height := math.Abs(st.height)

		// A smooth function departs from the line too. Extending the line magnifies the known noise, and
		// the earlier departures grow at most with the cube of the step. The ratio is limited for the
		// gap between two spans.
		ratio := min(st.to/st.from, 2*l.ratio)
		fromNoise := (ratio + 1) * (noise + changeUlps*l.problem.Eps*math.Abs(s.change[rung+1]))
		if st.isFlat() { // the known noise may be these very stairs
			fromNoise = (ratio + 1) * l.problem.resultRounding(l.functions[i])
		}
		fromCurvature := ratio * ratio * ratio * max(lastHeight, ratio*heightBeforeLast)

		isSudden := height > aboveNoise*max(fromNoise+fromCurvature, suddenFactor*greatestHeight)
		st.needsTread = height > l.problem.plainLimit(l.functions[i], &st)
		// Few of the departures that need a tread have one, so they do not displace a stair that counts.
		isCandidate := !st.needsTread || height <= maxStairHeight && tallest.rise <= aboveNoise*noise
		if isSudden && isCandidate && s.recurs(rung, height, l.problem.Eps) {
			tallest = st
			tallest.rise = height
			tallest.trend = s.quotient(min(rung+trendRungs, len(s.h)-1))
		}

		previousStep = s.h[rung]
		previousChange = s.change[rung]
		heightBeforeLast = lastHeight
		lastHeight = height
		greatestHeight = max(greatestHeight, height)
	}
	return tallest
}

// plainLimit returns the height up to which any jump of some place and shape can be a function's rounding. A taller
// one must have a tread: the function goes on beyond it with the slope that it had before.
func (p *Problem) plainLimit(fn int, st *stair) float64 {
	if st.from > wideStairShare*p.wideScale(fn) {
		return p.termRounding(fn)
	}
	limit := min(p.stairShares().coarse*max(1, math.Abs(p.Y[fn])), maxStairHeight)
	return max(limit, ordinaryNoiseUlps*p.resultRounding(fn))
}

// recurs reports whether the function stays rough beyond a stair that follows a rung, or the ladder ends too soon
// to tell. A single threshold leaves it smooth there.
func (s side) recurs(rung int, height, eps float64) bool {
	var storage [maxRungs]float64
	roughness := s.roughness(storage[:0], eps)
	if rung+2 >= len(roughness) {
		return true
	}
	return max(roughness[rung+1], roughness[rung+2]) >= lastingShare*height
}

// confirmJumps returns the stairs that are jumps, and not kinks that lie close together, as those of
// a sort or a table do.
func (l *ladder) confirmJumps(stairs []stair) []stair {
	if len(stairs) == 0 {
		return nil
	}
	if l.problem.Separate {
		return l.bisect(stairs)
	}
	// Functions that share their step cannot be examined at once. So the tallest stair, or else the
	// median one, speaks for itself and for all that are lower.
	slices.SortFunc(stairs, func(a, b stair) int { return cmp.Compare(math.Abs(b.height), math.Abs(a.height)) })
	for _, rank := range slices.Compact([]int{0, len(stairs) / 2}) {
		if len(l.bisect(stairs[rank:rank+1])) > 0 {
			return stairs[rank:]
		}
	}
	return nil
}

// bisect halves the interval around each stair several times, and returns the stairs that keep a good part of
// their height. A jump keeps all of it, while the rise after a kink shrinks with the interval.
func (l *ladder) bisect(stairs []stair) (jumps []stair) {
	functions := make([]int, len(stairs))
	for i, st := range stairs {
		functions[i] = l.functions[st.position]
	}
	sampler := l.problem.newSampler(functions)
	steps := make([]float64, len(stairs))
	changes := make([]float64, len(stairs))

	halved := slices.Clone(stairs)
	for range bisectionsFor(stairs) {
		for i, st := range halved {
			steps[i] = st.sign * l.problem.exactStep(functions[i], st.from/2+st.to/2)
		}
		sampler.changes(changes, steps, 1)
		for i := range halved {
			st := &halved[i]
			st.keepSteeperHalf(st.sign*steps[i], st.sign*changes[i])
		}
	}

	var hasTread []bool
	if slices.ContainsFunc(stairs, func(st stair) bool { return st.needsTread }) {
		hasTread = haveTreads(sampler, halved)
	}
	for i, st := range stairs {
		st.rise = math.Abs(halved[i].height)
		if st.rise > jumpShare*math.Abs(st.height) && (!st.needsTread || hasTread[i]) {
			jumps = append(jumps, st)
		}
	}
	return jumps
}

// bisectionsFor returns the number of bisections after which the slope of each stair's line would rise by far less
// than its height. Until then a short flat piece, as a soft threshold has, looks like a jump.
func bisectionsFor(stairs []stair) int {
	needed := float64(bisections)
	for _, st := range stairs {
		lineRise := math.Abs(st.slope) * (st.to - st.from)
		needed = max(needed, math.Log2(aboveNoise*lineRise/(jumpShare*math.Abs(st.height))))
	}
	return int(math.Ceil(min(needed, mostBisections)))
}

// haveTreads reports whether the sampler's functions follow their stairs' lines again just beyond their jumps,
// which must have been narrowed down. After a threshold a function mostly has another slope.
func haveTreads(s sampler, stairs []stair) []bool {
	starts := make([]float64, len(stairs))
	steps := make([]float64, len(stairs))
	for i, st := range stairs {
		steps[i] = st.sign * treadShare * st.to
		starts[i] = st.sign*st.to + steps[i]
	}
	changes := s.probe(starts, steps, 1)
	hasTread := make([]bool, len(stairs))
	for i, st := range stairs {
		hasTread[i] = st.isParallel(changes, i, steps[i])
	}
	return hasTread
}

// keepSteeperHalf splits the stair's interval at a step, given the change there, and keeps the half that rises more.
func (st *stair) keepSteeperHalf(middle, change float64) {
	firstRise := st.departure(middle, change)
	secondRise := st.height - firstRise
	if math.Abs(firstRise) > math.Abs(secondRise) {
		st.to = middle
		st.height = firstRise
		return
	}
	st.from = middle
	st.start = change
	st.height = secondRise
}
