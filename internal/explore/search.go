package explore

import (
	"context"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// Outcome is the result of a check at one point.
type Outcome int

// The outcomes.
const (
	Outside   Outcome = iota // the function has no value there
	Undecided                // differences cannot tell
	Passed
	Failed  // numbers are silently wrong
	Crashed // the function has a value there, but a run stops
)

// IsFault reports whether the outcome shows a fault.
func (o Outcome) IsFault() bool { return o == Failed || o == Crashed }

// Search looks for a point that fails.
type Search struct {
	Given  Point
	Points int
	Seed   draw.Seed
	// What may change besides the values.
	Dtypes, Shapes, Layouts bool

	Try      func(Point) Outcome
	Progress func(done, total int) // may be nil
}

// Result is what a search found. The counts leave out the point that failed.
type Result struct {
	Passed    int
	Outside   int
	Undecided int
	// Refused counts the points that did not run in another form, and did when drawn again.
	Refused int

	FirstFailure *Point // nil if there was none
	Failure      *Point // that point, shrunk
	FromGiven    bool   // it is the given point
	FirstPass    *Point
	Crash        *Point // the first that crashed in another form than the given one
}

// Tried returns the number of points that were counted.
func (r Result) Tried() int { return r.Passed + r.Outside + r.Undecided }

// Run tries points until one fails or ctx ends. atGiven is the outcome of the given point.
func (s Search) Run(ctx context.Context, atGiven Outcome) Result {
	if atGiven.IsFault() {
		return Result{FirstFailure: &s.Given, Failure: s.shrink(ctx, s.Given, atGiven), FromGiven: true}
	}
	var r Result
	g := generator{search: s, anchor: s.anchor(atGiven), seen: map[uint64]bool{s.Given.hash(): true}}
	for i := 0; i < s.Points && r.Failure == nil; i++ {
		p, outcome := s.tryPoint(g, i, &r)
		if ctx.Err() != nil {
			break
		}
		done := i + 1
		switch outcome {
		case Passed:
			r.Passed++
			if r.FirstPass == nil {
				r.FirstPass = &p
			}
		case Outside:
			r.Outside++
		case Undecided:
			r.Undecided++
		case Failed, Crashed:
			r.FirstFailure = &p
			r.Failure = s.shrink(ctx, p, outcome)
			done = s.Points
		}
		if s.Progress != nil {
			s.Progress(done, s.Points)
		}
	}
	return r
}

// tryPoint checks the i-th point. A function need not take another dtype, shape or layout,
// so a point that cannot run in one is made again in the given form, and is not wasted.
func (s Search) tryPoint(g generator, i int, r *Result) (Point, Outcome) {
	p := g.point(i, true)
	outcome := s.Try(p)
	ran := outcome != Outside && outcome != Crashed
	if ran || p.sameForm(s.Given) {
		return p, outcome
	}
	if outcome == Crashed && r.Crash == nil {
		r.Crash = &p
	}
	plain := g.point(i, false)
	outcome = s.Try(plain)
	if outcome != Outside {
		r.Refused++
	}
	return plain, outcome
}

// anchor returns the point that the others are made from: the given one or, if that is outside
// the domain, the first of its images in the commonest domains that is inside.
func (s Search) anchor(atGiven Outcome) Point {
	if atGiven != Outside {
		return s.Given
	}
	for _, into := range intoDomains {
		p := s.Given.mapFloats(into)
		if s.Try(p) != Outside {
			return p
		}
	}
	return s.Given
}
