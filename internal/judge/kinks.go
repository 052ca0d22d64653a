package judge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// tiesKept returns a direction along which equal elements stay equal.
func tiesKept(x []float64, seed draw.Seed, positive bool) []float64 {
	v := make([]float64, len(x))
	for i := range v {
		if v[i] = seed.WeightOf(x[i]); positive {
			v[i] = math.Abs(v[i])
		}
	}
	return v
}

// keepTies fails a claim that is within the slopes of each element but wrong
// where tied elements move together, as [1 1 1] is for the largest of [2 2 2].
func (t *trial) keepTies(r *Result) {
	if len(slices.Compact(slices.Sorted(slices.Values(t.X)))) == len(t.X) {
		return
	}
	f, seed := t.New(), t.Seed.Sub(-4)
	l := t.along(f, seed, tiesKept(t.X, seed, false))
	found := t.compare(f, l)
	if found.Wrong && math.Abs(l.claim-found.Numeric) > found.Tolerance+found.Width+t.spread() && t.ctx.Err() == nil {
		r.Verdict, r.Along = Fail, &found.Element
	}
}

// Subgradient tests the claim of a single op whose weighted outputs all sit on
// kinks. Along any direction, each output must be given a slope between its two
// one-sided ones. It returns a direction along which no such slopes add up to
// the claim, or nil.
func Subgradient(ctx context.Context, s Subject, seed draw.Seed) *Element {
	t := newTrial(ctx, s, Config{Seed: seed})
	if len(t.broken) > 0 {
		return &Element{Position: t.broken[0], Claim: s.Claim[t.broken[0]], Wrong: true}
	}
	f := s.New()
	for k := range 4 {
		v := tiesKept(s.X, seed.Sub(k), k == 0)
		if e := t.outsideHull(f, 0, v); e != nil {
			return e
		}
	}
	for _, i := range t.suspects() {
		if e := t.outsideHull(f, i, []float64{1}); e != nil {
			e.Position = i
			return e
		}
	}
	return nil
}

// suspects returns all elements if that is affordable, and otherwise those with
// the highest and lowest claims and some others.
func (t *trial) suspects() []int {
	positions := t.Seed.Rand().Perm(len(t.X))
	third := max(4, min(200, int(4e6/max(t.Work, 1))))
	if len(positions) <= 3*third {
		return positions
	}
	random := slices.Clone(positions[:third])
	slices.SortFunc(positions, func(a, b int) int { return cmp.Compare(t.Claim[a], t.Claim[b]) })
	return slices.Concat(positions[:third], positions[len(positions)-third:], random)
}

// outsideHull returns the slopes along a direction if the claim is not among them. It
// may shorten v at zeros, which a step made for huge elements would carry past all features.
func (t *trial) outsideHull(f Function, from int, v []float64) *Element {
	if t.Exact {
		return t.outsideHullAt(f, from, v, tinyStep*t.size)
	}
	for j := range v {
		if t.X[from+j] == 0 {
			v[j] *= min(1, 64/t.size)
		}
	}
	h := 0x1p-26 * t.size
	if t.Narrow {
		h = 0x1p-12 * t.size
	}
	// A fault shows at a larger step too, where rounding would not.
	if t.outsideHullAt(f, from, v, h) == nil {
		return nil
	}
	return t.outsideHullAt(f, from, v, 32*h)
}

// oneSided returns each output's slopes over steps of -h and h, or nil outside the domain.
func oneSided(f Function, h float64) (left, right []float64) {
	if left, right = f.Changes(-h), f.Changes(h); left == nil || right == nil {
		return nil, nil
	}
	floats.Scale(-1/h, left)
	floats.Scale(1/h, right)
	return left, right
}

func (t *trial) outsideHullAt(f Function, from int, v []float64, h float64) *Element {
	f.Aim(from, v)
	left, right := oneSided(f, h)
	if left == nil {
		return nil
	}
	lo, hi := slices.Clone(left), slices.Clone(left)
	claim := floats.Dot(t.Claim[from:from+len(v)], v)
	var e Element
	outside := func(slopes []float64, noise float64) bool {
		e = Element{Position: -1, Claim: claim, Wrong: true, OnKink: true}
		size := t.typical
		for j, s := range slopes {
			lo[j], hi[j] = min(lo[j], s), max(hi[j], s)
			e.Numeric, e.Width = e.Numeric+(lo[j]+hi[j])/2, e.Width+(hi[j]-lo[j])/2
			size += max(-lo[j], hi[j])
		}
		e.Err = noise + size*max(t.rel, 1e-6)
		return math.Abs(claim-e.Numeric) > e.Width+e.Err
	}
	noise := 8 * t.rough() / h
	if !outside(right, noise) {
		return nil
	}
	// The two sides may be curved, and then the step's slopes are not those at the kink.
	farLeft, farRight := oneSided(f, 2*h)
	if farLeft == nil {
		farLeft, farRight = left, right
	}
	bend := floats.Distance(left, farLeft, 1) + floats.Distance(right, farRight, 1)
	if bend > noise+loose*(floats.Norm(left, 1)+floats.Norm(right, 1)) && h > eps64*t.size {
		return t.outsideHullAt(f, from, v, h/16)
	}
	if noise += 2 * bend; !outside(right, noise) {
		return nil
	}
	// An output that is neither convex nor concave here, such as a median, has
	// slopes at points nearby that neither side of this line shows.
	for k := range 24 {
		shift := t.Seed.Sub(-5).Sub(k).Fill(make([]float64, len(t.X)))
		floats.Scale(64, shift)
		f.Aim(0, shift)
		before := f.Changes(h)
		floats.Add(shift[from:from+len(v)], v)
		f.Aim(0, shift)
		after := f.Changes(h)
		if before == nil || after == nil {
			continue
		}
		floats.Sub(after, before)
		floats.Scale(1/h, after)
		if !outside(after, noise) {
			return nil
		}
	}
	if t.ctx.Err() != nil {
		return nil
	}
	return &e
}
