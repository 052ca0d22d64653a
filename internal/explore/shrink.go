package explore

import (
	"context"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// maxShrinks is the most checks that are spent on making a failure simple.
const maxShrinks = 250

// shrinker holds the simplest point so far that has some outcome.
type shrinker struct {
	search  Search
	ctx     context.Context
	best    Point
	outcome Outcome
	tried   map[uint64]bool
}

// shrink returns a simple point that fails as p does: in the given form if that is enough,
// with few elements, and those round.
func (s Search) shrink(ctx context.Context, p Point, outcome Outcome) *Point {
	k := shrinker{search: s, ctx: ctx, best: p, outcome: outcome, tried: map[uint64]bool{p.hash(): true}}
	k.try(func(d draft) draft {
		d.layout = RowMajor
		return d
	})
	if !k.best.SameDtypes(s.Given) {
		k.try(func(d draft) draft {
			d.otherDtype()
			return d
		})
	}
	// Only a wrong number is a fault in any shape; a crash in another may be a refusal.
	if s.Shapes && outcome == Failed {
		k.try(draft.flattened)
		for k.crop() {
		}
	}
	count := len(k.elements())
	k.fill(0, count, 1)
	k.fill(0, count, 0)
	k.round()
	return &k.best
}

func (k *shrinker) spent() bool { return len(k.tried) > maxShrinks || k.ctx.Err() != nil }

// elements returns the float elements of the best point, numbered through all inputs.
func (k *shrinker) elements() []*float64 { return k.best.draft().allFloats() }

// try keeps an edit of the best point if it changes that and still fails.
func (k *shrinker) try(edit func(draft) draft) bool {
	if k.spent() {
		return false
	}
	p := edit(k.best.draft()).point()
	if k.tried[p.hash()] {
		return false
	}
	k.tried[p.hash()] = true
	if k.search.Try(p) != k.outcome {
		return false
	}
	k.best = p
	return true
}

// crop cuts some axes by half, or else by less, and reports whether it could.
func (k *shrinker) crop() bool {
	for _, set := range k.best.draft().axisSets() {
		for cut := set.length / 2; cut > 0; cut /= 2 {
			for _, from := range []int{0, cut} {
				if k.try(func(d draft) draft { return d.cropped(set, from, from+set.length-cut) }) {
					return true
				}
			}
		}
	}
	return false
}

// replace tries a function on the float elements, numbered through all inputs, in a range.
func (k *shrinker) replace(from, to int, f func(float64) float64) bool {
	return k.try(func(d draft) draft {
		for _, x := range d.allFloats()[from:to] {
			*x = f(*x)
		}
		return d
	})
}

// fill sets as many elements in a range as it can to a filler, by halving the range. Ones are
// left alone: they lie on fewer kinks and poles than zeros do.
func (k *shrinker) fill(from, to int, filler float64) {
	if k.spent() {
		return
	}
	settled := func(x float64) bool { return x == 1 || x == filler }
	isOpen := func(x *float64) bool { return !settled(*x) }
	if !slices.ContainsFunc(k.elements()[from:to], isOpen) {
		return
	}
	filled := k.replace(from, to, func(x float64) float64 {
		if settled(x) {
			return x
		}
		return filler
	})
	if !filled && to-from > 1 {
		k.fill(from, (from+to)/2, filler)
		k.fill((from+to)/2, to, filler)
	}
}

// round makes each number simpler, in all the places where it stands, so that ties last.
func (k *shrinker) round() {
	count := len(k.elements())
	if !k.replace(0, count, func(x float64) float64 { return vec.RoundToDigits(x, 1) }) {
		k.replace(0, count, func(x float64) float64 { return vec.RoundToDigits(x, 2) })
	}
	for i := 0; i < count && !k.spent(); i++ {
		old := *k.elements()[i]
		for _, simple := range simpler(old) {
			if simple == old || k.replaceNumber(old, simple) {
				break
			}
		}
	}
}

// replaceNumber tries another number in all the places of an old one.
func (k *shrinker) replaceNumber(old, other float64) bool {
	return k.replace(0, len(k.elements()), func(x float64) float64 {
		if x == old {
			return other
		}
		return x
	})
}

// simpler lists the numbers to try in place of x, simplest first: small whole numbers, the
// powers of ten from 1 to just past x, and x to a few digits.
func simpler(x float64) []float64 {
	if x == 0 {
		return nil
	}
	sign := math.Copysign(1, x)
	list := []float64{1, sign, 2 * sign}

	exponent := math.Log10(math.Abs(x))
	direction := int(math.Copysign(1, exponent))
	for power := 1; power <= int(math.Abs(exponent))+1; power++ {
		list = append(list, sign*math.Pow10(direction*power))
	}
	for _, digits := range []int{1, 2, 3, 5} {
		list = append(list, vec.RoundToDigits(x, digits))
	}
	return list
}
