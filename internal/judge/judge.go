// Package judge decides whether a claimed gradient is that of a function. It
// sees only float64 slices and a function to call.
package judge

import (
	"context"
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// Function is a scalar function of one input, seen along one line through that
// input's value. It need not be safe for concurrent use.
type Function interface {
	// Aim chooses the line's direction: v from position lo on, and 0 elsewhere.
	Aim(lo int, v []float64)
	// At returns f(x + t·direction) - f(x), or NaN outside the domain.
	At(t float64) float64
	// Smoothly is At for an Exact subject, but NaN if the step moves anything on a kink.
	Smoothly(t float64) float64
	// Changes returns the terms of which At is the sum, one an output element.
	Changes(t float64) []float64
	// RoughNoise returns the rounding error of At if each op rounds only its result.
	RoughNoise(seed draw.Seed) float64
	// Noise returns the rounding error of At near t, from measurements on each op.
	Noise(t float64, seed draw.Seed) float64
	// Terms returns the size of the terms of which the slope is the sum; their
	// size if saturated ops form their slope from terms of size 1; and the largest
	// slope of any intermediate value.
	Terms(t float64, seed draw.Seed) (size, saturated, largest float64)
	// RoughSaturated is a quick sample of a bound on the second of those.
	RoughSaturated(t float64, seed draw.Seed) float64
	// Kinks returns the places that sit on a kink and that steps of ±t move, as
	// one site number for each.
	Kinks(t float64) []int
}

// Subject is an input, a claim about its gradient, and the function.
type Subject struct {
	X, Claim []float64
	// New returns the function, for one goroutine. It is nil if the function
	// does not depend on X at all.
	New func() Function

	Float32 bool    // backprop worked in float32 somewhere
	Exact   bool    // At has a relative error only, however small the step
	Narrow  bool    // At works in float32 somewhere
	Buried  bool    // it does so behind other ops, where one element moves many
	Work    float64 // about the nanoseconds that At takes for one element
	Fan     float64 // about how many terms backprop adds up for one element
	Unit    float64 // the size of the output weights: the slope of f(x) = x
	// Rounding, if it was measured, is how far backprop's rounding moves an element.
	Rounding float64
}

// Tolerance replaces the default: an element is right within Abs + Rel·|slope|.
type Tolerance struct{ Abs, Rel float64 }

// Config holds the choices of a check.
type Config struct {
	Seed       draw.Seed
	Exhaustive bool
	Tolerance  *Tolerance
	// Generic says that the point is a random one, so that kinks which meet
	// there do so everywhere and excuse nothing.
	Generic bool
	// Tick, if not nil, is told of each of the Subject's Steps as it ends.
	Tick func()
}

// Verdict is the outcome for one input.
type Verdict int

// The verdicts.
const (
	Inconclusive Verdict = iota
	Pass
	Fail
)

// Doubt is the reason for Inconclusive.
type Doubt int

// The doubts.
const (
	NoDoubt   Doubt = iota
	Cancelled       // the context ended
	Jump            // a jump or an infinite slope
	Undefined       // no step stays in the domain
	Lost            // the signal is lost in rounding
	Overflow        // the slope is too large for the dtype
)

// Element is one element that was compared.
type Element struct {
	Position         int
	Claim            float64
	Numeric, Err     float64
	Wrong, OnKink    bool
	Tolerance, Width float64 // what was allowed; half the gap between the slopes of a kink
}

// Result is the outcome for one input.
type Result struct {
	Verdict Verdict
	Doubt   Doubt
	Where   int // the element in doubt; -1 for a direction

	Directions int       // 0 for a check element by element
	Elements   []Element // those compared singly
	// Along is, for a Fail that no single element shows, the direction's slopes.
	Along *Element

	Norm       float64 // of the claim
	Resolution float64 // for a Pass: the norm of an error that would have been caught
	Blunt      bool    // differences in float32 fell short of the error that must be caught
	// Kinks lists the sites of the kinks met, in order. A Pass with OnKink set
	// holds only if a nearby point passes, and each kinked op does.
	Kinks  []int
	OnKink bool

	Explorer Explorer
}

// The default tolerance is a quarter of the error that must always be caught,
// on each element's own size, plus a floor on the typical size.
const (
	rel64, floor64 = 2.5e-7, 1e-9
	rel32, floor32 = 2.5e-4, 3e-5
	eps64, eps32   = 0x1p-52, 0x1p-23
	// loose is the relative error beyond which an estimate confirms nothing.
	loose = 1e-2
)

// trial is the state of the check of one input.
type trial struct {
	Subject
	Config
	ctx context.Context

	rel, floor, eps float64
	norm, typical   float64 // of the claim's finite elements: Euclidean norm and root mean square
	broken          []int   // the positions of the others
	size            float64 // the root mean square of X, or 1 if that is 0
	rough           func() float64
	coarse          func() rounding // along a direction that moves every element
}

func newTrial(ctx context.Context, s Subject, c Config) *trial {
	t := &trial{Subject: s, Config: c, ctx: ctx, rel: rel64, floor: floor64, eps: eps64}
	if s.Float32 {
		t.rel, t.floor, t.eps = rel32, floor32, eps32
	}
	root := math.Sqrt(float64(len(s.X)))
	if t.norm = norm(s.Claim); !finite(t.norm) {
		sound := make([]float64, 0, len(s.Claim))
		for i, g := range s.Claim {
			if finite(g) {
				sound = append(sound, g)
			} else {
				t.broken = append(t.broken, i)
			}
		}
		t.norm = min(norm(sound), math.MaxFloat64)
	}
	t.typical = t.norm / root
	if t.size = min(norm(s.X), math.MaxFloat64) / root; t.size == 0 {
		t.size = 1
	}
	t.rough = sync.OnceValue(func() float64 {
		if s.Exact {
			return 0
		}
		return s.New().RoughNoise(c.Seed)
	})
	t.coarse = sync.OnceValue(func() rounding {
		f := s.New()
		return t.measure(f, t.direction(f, c.Seed.Sub(-1), make([]float64, len(s.X))))
	})
	return t
}

// Check judges the claim.
func Check(ctx context.Context, s Subject, c Config) Result {
	t := newTrial(ctx, s, c)
	var r Result
	switch {
	case s.New == nil:
		r = t.constant()
	case s.byElement(c):
		r = t.byElements()
	default:
		// Single elements cross far fewer kinks, and are worth a second or two.
		if r = t.byDirections(); s.Narrow && r.Verdict != Fail && r.Doubt == Lost && float64(len(s.X))*s.Work <= 5e7 {
			t.Tick = nil // its one step is done
			r = t.byElements()
		}
	}
	if r.Verdict == Pass && r.OnKink && !c.Generic {
		t.keepTies(&r)
	}
	if r.Verdict != Fail && ctx.Err() != nil {
		r.Verdict, r.Doubt = Inconclusive, Cancelled
	}
	r.Norm, r.Explorer = t.norm, Explorer{t}
	r.Blunt = s.Narrow && (r.Doubt == Lost || r.Verdict == Pass && r.Resolution > 3*t.rel*t.norm)
	return r
}

// Compare judges the claim about one element.
func Compare(ctx context.Context, s Subject, c Config, position int) Element {
	t, f := newTrial(ctx, s, c), s.New()
	return t.compare(f, t.element(f, position)).Element
}

// Steps returns how often a check of s calls Config.Tick.
func (s Subject) Steps(c Config) int {
	if s.New != nil && s.byElement(c) {
		return len(s.X)
	}
	return 1
}

// byElement reports whether the input is small enough to check each element in
// a few tens of milliseconds.
func (s Subject) byElement(c Config) bool {
	n := len(s.X)
	return c.Exhaustive || n <= 4 || n <= 1024 && float64(n)*s.Work <= 2e7
}

func (t *trial) tick() {
	if t.Tick != nil {
		t.Tick()
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// norm is the Euclidean norm. The plain sum of squares is several times faster
// than the scaled one, and right unless it overflows or underflows.
func norm(x []float64) float64 {
	if sum := floats.Dot(x, x); sum > 1e-280 && sum < math.MaxFloat64 || math.IsNaN(sum) {
		return math.Sqrt(sum)
	}
	return floats.Norm(x, 2)
}
