package verify

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
)

// Large inputs are checked together, along random directions. Each input moves by the reciprocal
// of the error that must be caught in it, so that such an error changes the slope by about 1
// whichever input it is in. If the slopes agree closely enough, all pass. If not, the group is
// split, and at last one input's elements are searched (locate.go).

const (
	// missRate is the chance that directions pass an error of the resolution that they state.
	missRate      = 1e-4
	maxDirections = 8
	// rightSpread is how many times their tolerances' norm right elements can put a slope off.
	rightSpread = 4
)

// unlucky returns how many times an error's norm can exceed the root mean square of what k
// directions show of it, but for missRate: P(χ²ₖ ≤ kz) ≤ (kz/2)^(k/2) / Γ(k/2 + 1).
func unlucky(k int) float64 {
	half := float64(k) / 2
	return math.Sqrt(half / math.Pow(missRate*math.Gamma(half+1), 1/half))
}

// limits are an input's thresholds along a direction whose elements are of size 1.
type limits struct {
	floor  float64 // a smaller gap is not looked into
	spread float64 // a larger one cannot come from right elements
	goal   float64 // the resolution that is sought
}

func (v *verifier) limitsOf(in *Input) limits {
	root := math.Sqrt(float64(in.size))
	if t := v.Tolerance; t != nil {
		spread := rightSpread * (t.Abs*root + t.Rel*in.Norm)
		return limits{(t.Abs + confirming*t.Rel*in.Norm/root) / 2, spread, 2 * spread}
	}
	return limits{in.floor * in.Norm, rightSpread * in.rtol() * in.Norm, in.Promised}
}

// reach returns how far an input moves.
func (v *verifier) reach(in *Input) float64 {
	if goal := v.limitsOf(in).goal; goal > 0x1p-1000 {
		return 1 / goal
	}
	return 1
}

// randomMove returns a random change in an input, with elements of about the size reach, and the
// analytic slope along it. The part along the analytic gradient is not left to chance, so that a
// wrong factor always shows.
func (v *verifier) randomMove(in *Input, reach float64, seed draw.Seed) (move replay.Move, analytic float64) {
	if in.Norm < 0x1p-1000 || in.size <= fewElements || v.replay.Masked(in.node) {
		d := seed.Fill(make([]float64, in.size))
		floats.Scale(reach, d)
		v.replay.HoldMasked(in.node, d)
		return replay.Move{Node: in.node, Change: replay.Change{V: d}}, in.Analytic.Dot(0, d)
	}
	along := seed.Weight(-2)
	along += math.Copysign(0.5, along)
	return replay.Move{Node: in.node, Fill: func(d []float64) {
		share := (along - in.Analytic.Dot(0, seed.Direction(d))/in.Norm) / in.Norm
		in.Analytic.AddTo(d, reach, reach*share)
	}}, reach * in.Norm * along
}

// direction returns a random direction for some inputs.
func (v *verifier) direction(group []int, seed draw.Seed) question {
	q := question{position: -1, precision: double}
	for n, k := range group {
		in, seed := &v.Inputs[k], seed.Sub(k)
		reach := v.reach(in)
		move, analytic := v.randomMove(in, reach, seed)
		q.moves, q.Analytic = append(q.moves, move), q.Analytic+analytic
		floor := reach * v.limitsOf(in).floor
		if n == 0 || v.Tolerance == nil {
			q.Floor = math.Hypot(q.Floor, floor)
		}
		if n == 0 {
			q.Typical, q.Flat, q.precision = reach*in.Norm, reach*v.flat, in.precision
		}
		if v.Tolerance != nil { // each input's own tolerance must show
			q.Floor = min(q.Floor, floor)
		}
		if q.Typical, q.Flat = min(q.Typical, reach*in.Norm), min(q.Flat, reach*v.flat); in.precision == double {
			q.precision = double
		}
	}
	return q
}

// along compares the two sides along n directions at once.
func (v *verifier) along(group []int, seed draw.Seed, n int, recheck bool) []Comparison {
	found := make([]Comparison, n)
	v.each(n, v.replay.FullWork(), func(w *replay.Walker, i int) {
		q := v.direction(group, seed.Sub(i))
		q.recheck = recheck
		found[i] = v.compare(w, q)
	})
	return found
}

// survey is what some directions showed of a group.
type survey struct {
	found      []Comparison
	lead       *Comparison // the first that is wrong or in doubt
	leadSeed   draw.Seed
	resolution float64 // in units of the goal
}

// survey takes directions until their gaps rule out an error of the size sought, so a sharp
// agreement needs one and a blunt one several. It stops at a lead, unless it is to persist.
func (v *verifier) survey(group []int, persist bool) (s survey) {
	batch := 1
	if slices.ContainsFunc(group, func(k int) bool { return v.Inputs[k].precision == single }) {
		batch = 2 // float32 rounds too much for one, and two take a core each
	}
	var gaps, blur float64
	for len(s.found) < maxDirections {
		seed := v.Seed.Sub(draw.ForInputs).Sub(len(group)).Sub(len(s.found))
		for i, c := range v.along(group, seed, batch, persist) {
			s.found, gaps, blur = append(s.found, c), math.Hypot(gaps, c.Gap()), max(blur, 2*c.Uncertainty, 2*(c.Error+c.Rounding))
			if (c.Wrong || c.Doubt != NoDoubt) && (s.lead == nil || !s.lead.Wrong || math.Abs(c.excess) > math.Abs(s.lead.excess)) {
				s.lead, s.leadSeed = &c, seed.Sub(i)
			}
		}
		typical := gaps / math.Sqrt(float64(len(s.found)))
		s.resolution = max(unlucky(len(s.found))*typical, blur)
		hopeless := len(group) > 1 && max(unlucky(maxDirections)*typical, blur) > 1
		if s.resolution <= 1 || hopeless || s.lead != nil && (!persist || s.lead.Doubt != NoDoubt) {
			break
		}
	}
	return s
}

// isGross reports whether a direction is wrong by more than right elements could make it.
func (v *verifier) isGross(group []int, c *Comparison) bool {
	var spread float64
	for _, k := range group {
		spread = math.Hypot(spread, v.reach(&v.Inputs[k])*v.limitsOf(&v.Inputs[k]).spread)
	}
	return c != nil && c.Wrong && c.Gap() > c.Allowed()+spread
}

// byDirections checks the large inputs.
func (v *verifier) byDirections(large []int) {
	var sound, zero []int
	for _, k := range large {
		switch in := &v.Inputs[k]; {
		case in.Broken:
			v.nonFinite(k)
		case in.Norm == 0: // it has no size to be weighed by
			zero = append(zero, k)
		default:
			sound = append(sound, k)
		}
	}
	v.settle(sound, true)
	v.settle(zero, true)
	if v.ctx.Err() == nil || slices.ContainsFunc(v.Inputs, func(in Input) bool { return in.Wrong }) {
		v.Unplaced = nil
	}
}

// settle reaches a verdict on each input of a group. If it may guess, it takes a short cut where
// the group is wrong.
func (v *verifier) settle(group []int, mayGuess bool) {
	if len(group) == 0 || v.ctx.Err() != nil {
		return
	}
	s := v.survey(group, false)
	if v.isGross(group, s.lead) {
		v.Unplaced = s.lead
		v.suspect(s.lead.suspects...)
	}
	sharp := s.resolution <= 1 && (v.Inputs[group[0]].Norm > 0 || s.resolution == 0)
	switch {
	case s.lead == nil && sharp:
		v.conclude(group, s)
	case len(group) == 1:
		v.settleOne(group[0], s)
	case mayGuess && s.lead != nil && s.lead.Wrong:
		behind, others := v.guess(group, s.lead.suspects)
		v.settle(behind, false)
		v.settle(others, len(others) < len(group))
	default:
		v.settle(group[len(group)/2:], mayGuess)
		v.settle(group[:len(group)/2], mayGuess)
	}
}

// settleOne reaches a verdict on an input whose directions disagree or are blunt.
func (v *verifier) settleOne(k int, s survey) {
	in := &v.Inputs[k]
	in.Doubt = NoDoubt
	if v.isGross([]int{k}, s.lead) {
		in.Wrong, in.Along = true, v.unscaled(in, *s.lead)
	}
	v.locate(k, s)
	if !in.Wrong && s.lead != nil && s.lead.Wrong { // every element may be a little off, within its tolerance
		s = v.survey([]int{k}, true)
	}
	v.conclude([]int{k}, s)
	if !in.Wrong && in.Doubt == Lost && float64(in.size)*v.replay.Work(in.node) <= lastResort {
		v.byElements(k, false) // one element crosses far fewer kinks
	}
}

// lastResort is the nanoseconds that it is worth spending to save an input from being in doubt.
const lastResort = 3e8

// unscaled returns a comparison along an input's direction as if its elements were of size 1.
func (v *verifier) unscaled(in *Input, c Comparison) *Comparison {
	for _, term := range []*float64{&c.Analytic, &c.Numeric, &c.Floor, &c.Error, &c.Rounding, &c.Uncertainty, &c.Slack} {
		*term /= v.reach(in)
	}
	return &c
}

// conclude gives each input of a group what the survey showed.
func (v *verifier) conclude(group []int, s survey) {
	for _, k := range group {
		in := &v.Inputs[k]
		if len(group) > 1 || len(in.Elements) == 0 {
			in.Doubt = NoDoubt
		}
		in.Directions = len(s.found)
		// Errors within the tolerance of each element are never failed.
		in.Resolution = max(s.resolution/v.reach(in), v.limitsOf(in).goal/2)
		for _, c := range s.found {
			if c.Cause != graph.None && in.Doubt == NoDoubt {
				in.Cause = c.Cause
			}
			v.noteKinks(k, c)
		}
	}
	v.progress.advance(v.ctx, len(group), 0)
}
