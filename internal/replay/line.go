package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Line is the weighted sum of a plan's outputs along a line through its leaves'
// values. It is a judge.Function, for one goroutine.
type Line struct {
	*Plan
	direction  delta
	unit, live pass // the linear stages for a step of 1; and the pass in hand
	cached     bool // unit is that of the direction
	unitOK     bool
}

// pass holds each stage's change, and its buffers.
type pass struct {
	deltas []delta
	steps  []step
}

// NewLine returns a line with buffers of its own.
func (p *Plan) NewLine() *Line {
	l := &Line{Plan: p}
	for _, to := range []*pass{&l.unit, &l.live} {
		*to = pass{make([]delta, len(p.stages)), make([]step, len(p.stages))}
		for i := range p.stages {
			to.steps[i].in = make([]delta, len(p.stages[i].operands))
		}
	}
	return l
}

// Aim chooses the direction, which must not change while it is in use.
func (l *Line) Aim(lo int, v []float64) { l.direction, l.cached = delta{lo, v}, false }

// settings are those of one pass.
type settings struct {
	mode    mode
	seed    draw.Seed
	frozen  bool
	touched []map[int]bool // by stage
	smooth  bool           // give up on meeting a kink
}

// leaf returns a leaf's part of the direction.
func (l *Line) leaf(s *stage) delta {
	d := l.direction
	lo, hi := max(d.lo, s.offset), min(d.hi(), s.offset+s.size)
	if lo >= hi {
		return delta{}
	}
	return delta{lo - s.offset, d.v[lo-d.lo : hi-d.lo]}
}

func scale(s *step, d delta, t float64) delta {
	if d.v == nil || t == 0 {
		return delta{}
	}
	return delta{d.lo, floats.ScaleTo(s.buffer(0, len(d.v)), t, d.v)}
}

// compute runs stage i within a pass, and reports whether it stayed in its domain.
func (l *Line) compute(p *pass, i int, set *settings) bool {
	st, s := &l.stages[i], &p.steps[i]
	moved := false
	for k, from := range st.operands {
		if s.in[k] = (delta{}); from != graph.None {
			s.in[k] = p.deltas[from]
			moved = moved || s.in[k].v != nil
		}
		if _, copies := st.kernel.(identity); set.mode == terms && !copies {
			s.in[k] = shaken(s.in[k], set.seed.Sub(i).Sub(k))
		}
	}
	if _, isOpaque := st.kernel.(*opaque); !moved && (!isOpaque || set.mode != rough) {
		p.deltas[i] = delta{}
		return true
	}
	s.mode, s.frozen, s.touched = set.mode, set.frozen || l.r.Generic, nil
	s.failed, s.onKink = false, false
	if set.mode != plain {
		s.seed = set.seed.Sub(i).Sub(-1)
	}
	if set.touched != nil {
		s.touched = set.touched[i]
	}
	p.deltas[i] = st.kernel.change(s)
	return !s.failed && (!set.smooth || !s.onKink) && (st.size < 1<<12 || l.r.ctx.Err() == nil)
}

// shaken returns a copy of d with each element off by a random share of itself.
func shaken(d delta, seed draw.Seed) delta {
	if d.v == nil {
		return d
	}
	v := make([]float64, len(d.v))
	for j, x := range d.v {
		if x != 0 {
			v[j] = x + share*seed.Weight(j)*x
		}
	}
	return delta{d.lo, v}
}

func (l *Line) cache() bool {
	if !l.cached {
		l.cached, l.unitOK = true, true
		for i := range l.stages {
			switch st := &l.stages[i]; {
			case st.kernel == nil:
				l.unit.deltas[i] = l.leaf(st)
			case st.linear:
				l.unitOK = l.unitOK && l.compute(&l.unit, i, &settings{})
			}
		}
	}
	return l.unitOK
}

// run takes a step of t and calls visit with each output's change, which is to be
// multiplied by factor. It reports whether the step stayed in the domain.
func (l *Line) run(t float64, set *settings, visit func(o *output, d delta, factor float64)) bool {
	whole := set.mode == terms // the linear stages are shaken too
	if l.r.ctx.Err() != nil || t != 0 && !whole && !l.cache() {
		return false
	}
	for i := range l.stages {
		switch st := &l.stages[i]; {
		case whole && st.kernel == nil:
			l.live.deltas[i] = scale(&l.live.steps[i], l.leaf(st), t)
		case whole || !st.linear:
			if !l.compute(&l.live, i, set) {
				return false
			}
		case st.scaled:
			l.live.deltas[i] = scale(&l.live.steps[i], l.unit.deltas[i], t)
		}
	}
	for k := range l.outputs {
		switch o := &l.outputs[k]; {
		case whole:
			visit(o, shaken(l.live.deltas[o.stage], set.seed.Sub(-1).Sub(k)), 1)
		case l.stages[o.stage].linear:
			visit(o, l.unit.deltas[o.stage], t)
		default:
			visit(o, l.live.deltas[o.stage], 1)
		}
	}
	return true
}

func (l *Line) sum(t float64, set *settings) (sum float64) {
	if !l.run(t, set, func(o *output, d delta, factor float64) {
		sum += factor * floats.Dot(o.weights[d.lo:d.hi()], d.v)
	}) {
		return math.NaN()
	}
	return sum
}

// At returns the change in the sum after a step of t, or NaN outside the domain.
func (l *Line) At(t float64) float64 { return l.sum(t, &settings{}) }

// Smoothly is At for an exact plan, but NaN if the step moves anything on a kink.
func (l *Line) Smoothly(t float64) float64 { return l.sum(t, &settings{smooth: true}) }

// Changes returns the weighted change in each output element, or nil outside the domain.
func (l *Line) Changes(t float64) (changes []float64) {
	if !l.run(t, &settings{}, func(o *output, d delta, factor float64) {
		changes = slices.Grow(changes, len(o.weights))
		for j, w := range o.weights {
			changes = append(changes, times(w, factor*d.at(j)))
		}
	}) {
		return nil
	}
	return changes
}

// scatter returns the root mean square of what a mode adds to the sum at t.
func (l *Line) scatter(t float64, mode mode, seed draw.Seed, samples int) float64 {
	var undisturbed, norm float64
	if t != 0 {
		undisturbed = l.sum(t, &settings{frozen: true})
	}
	for i := range samples {
		norm = math.Hypot(norm, l.sum(t, &settings{mode: mode, seed: seed.Sub(int(mode)).Sub(i), frozen: true})-undisturbed)
	}
	return norm / math.Sqrt(float64(samples))
}

// RoughNoise returns the rounding of At if each opaque op rounds only its result.
func (l *Line) RoughNoise(seed draw.Seed) float64 { return l.scatter(0, rough, seed, 3) }

// Noise returns the rounding of At near ±t, whichever is larger and defined.
func (l *Line) Noise(t float64, seed draw.Seed) (noise float64) {
	var sides []float64
	for i, t := range []float64{t, -t} {
		if s := l.scatter(t, noisy, seed.Sub(i), 3); s <= math.MaxFloat64 {
			sides = append(sides, s)
		}
	}
	if len(sides) > 0 {
		return floats.Max(sides)
	}
	if noise = l.RoughNoise(seed); noise <= math.MaxFloat64 {
		return noise
	}
	return 0
}

// Terms returns the size of the terms of the slope, their size if the opaque ops
// were not saturated, and the largest slope of any stage.
func (l *Line) Terms(t float64, seed draw.Seed) (size, unsaturated, steepest float64) {
	if size = l.scatter(t, terms, seed, 5); math.IsNaN(size) {
		t = -t
		size = l.scatter(t, terms, seed, 5)
	}
	for _, d := range l.live.deltas {
		steepest = max(steepest, largest(d.v))
	}
	if !l.Exact {
		unsaturated = l.scatter(t, saturated, seed, 2)
	}
	t = math.Abs(t)
	return size / share / t, unsaturated / share / t, min(steepest/t, math.MaxFloat64)
}

// RoughSaturated bounds the unsaturated size that Terms gives, with no measurements on the ops.
func (l *Line) RoughSaturated(t float64, seed draw.Seed) float64 {
	return l.scatter(t, unitSlope, seed, 1) / share / t
}

// Kinks returns a node for each result on a kink that a step of t or -t moves.
func (l *Line) Kinks(t float64) (nodes []int) {
	set := &settings{touched: make([]map[int]bool, len(l.stages))}
	for i := range set.touched {
		set.touched[i] = map[int]bool{}
	}
	l.sum(t, set)
	l.sum(-t, set)
	for i, touched := range set.touched {
		for range min(len(touched), 2) { // it matters only whether there are several
			nodes = append(nodes, l.stages[i].node)
		}
	}
	return nodes
}
