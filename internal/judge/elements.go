package judge

import (
	"context"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/parallel"
)

// constant judges an input on which the function does not depend.
func (t *trial) constant() Result {
	defer t.tick()
	r := Result{Verdict: Pass, Elements: make([]Element, len(t.X))}
	for i, g := range t.Claim {
		e := Element{Position: i, Claim: g}
		if t.Tolerance != nil {
			e.Tolerance = t.Tolerance.Abs
		}
		if e.Wrong = !(math.Abs(g) <= e.Tolerance); e.Wrong {
			r.Verdict = Fail
		}
		r.Elements[i], r.Resolution = e, e.Tolerance
	}
	return r
}

// each calls visit for n pieces of work, on all cores if that pays.
func (t *trial) each(n int, visit func(f Function, i int)) {
	parallel.For(n, float64(n)*t.Work > 1e5, func() func(int) {
		f := t.New()
		return func(i int) {
			if t.ctx.Err() == nil {
				visit(f, i)
			}
		}
	})
}

// compareAll compares the elements at some positions, and adds to r those that
// were done before the context ended.
func (t *trial) compareAll(r *Result, positions []int, tick func()) {
	found, done := make([]finding, len(positions)), make([]bool, len(positions))
	t.each(len(positions), func(f Function, i int) {
		found[i] = t.compare(f, t.element(f, positions[i]))
		done[i] = t.ctx.Err() == nil
		tick()
	})
	r.Elements = slices.Grow(r.Elements, len(found))
	for i := range found {
		if done[i] {
			r.Elements = append(r.Elements, found[i].Element)
			r.note(&found[i])
			if found[i].Wrong {
				r.Verdict = Fail
			}
		}
	}
}

// note records a finding's doubt and kinks.
func (r *Result) note(found *finding) {
	if found.doubt != NoDoubt && r.Doubt == NoDoubt {
		r.Doubt, r.Where = found.doubt, found.Position
	}
	r.OnKink = r.OnKink || found.OnKink
	for _, site := range found.sites {
		if at, ok := slices.BinarySearch(r.Kinks, site); !ok && found.OnKink {
			r.Kinks = slices.Insert(r.Kinks, at, site)
		}
	}
}

// conclude turns the absence of faults and doubts into a Pass.
func (r *Result) conclude() {
	if r.Verdict != Fail && r.Doubt == NoDoubt {
		r.Verdict = Pass
	}
}

func (t *trial) byElements() (r Result) {
	positions := make([]int, len(t.X))
	for i := range positions {
		positions[i] = i
	}
	t.compareAll(&r, positions, t.tick)
	var residual float64
	for _, e := range r.Elements {
		r.Resolution, residual = math.Hypot(r.Resolution, e.Tolerance+e.Err), max(residual, math.Abs(e.Claim-e.Numeric))
	}
	// An element that agreed at once would have been allowed backprop's rounding too,
	// unless an exact agreement shows that there is next to none.
	negligible := t.Exact && residual > 0 && residual < 1e-5*r.Resolution
	if r.conclude(); r.Verdict == Pass && t.Tolerance == nil && !negligible {
		r.Resolution += t.allowance(line{position: -1, claim: t.norm}, t.norm, t.coarse())
	}
	return r
}

// Gradient returns the numerical gradient. On a kink it takes the middle of the
// two slopes. If an element has none, it returns why, and which element.
func Gradient(ctx context.Context, s Subject, c Config) (gradient []float64, doubt Doubt, where int) {
	gradient = make([]float64, len(s.X))
	s.Claim = make([]float64, len(s.X))
	t := newTrial(ctx, s, c)
	if t.New == nil {
		return gradient, NoDoubt, 0
	}
	estimates := make([]diff.Estimate, len(t.X))
	t.each(len(t.X), func(f Function, i int) {
		l := t.element(f, i)
		estimates[i] = diff.Derivative(t.problem(f, l, t.measure(f, l)))
		gradient[i] = estimates[i].Value
		t.tick()
	})
	if t.ctx.Err() != nil {
		return nil, Cancelled, 0
	}
	typical := norm(gradient) / math.Sqrt(float64(len(gradient)))
	for i, e := range estimates {
		switch {
		case e.Kind == diff.Jump:
			return nil, Jump, i
		case e.Kind == diff.Undefined:
			return nil, Undefined, i
		case e.Err > loose*max(math.Abs(e.Value), typical) && e.Err > t.flat():
			return nil, Lost, i
		}
	}
	return gradient, NoDoubt, 0
}
