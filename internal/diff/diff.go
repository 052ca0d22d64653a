// Package diff estimates the derivatives at 0 of functions of one variable, each with a
// bound on its error. It takes many at once, since one run of an op gives all its results,
// and it knows only float64.
//
// A few central differences settle most (quick.go). The others are surveyed on a ladder of
// steps that spans all scales (ladder.go), from which their rounding is read (noise.go), and
// then their slopes from the left and from the right, by Richardson extrapolation
// (extrapolate.go).
package diff

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/vec"
)

// Problem is a list of functions of a step. Either each has a step of its own, as the results
// of an elementwise op have, or they all share one.
type Problem struct {
	// Y holds the values at a step of 0.
	Y []float64
	// At returns the values after the steps, of which there are as many as Wide has. It returns
	// nil, or NaN for single functions, outside the domain.
	At func(steps []float64) []float64
	// Own is the step that doubles an operand, and Wide the one that does so or moves it by 1,
	// whichever is larger. An Own of 0 stands for an operand of 0. Each has one element for
	// each function, or one for all.
	Own, Wide []float64
	// Separate says that each function has its own operand, of the size Own. Its steps are then
	// rounded so that the operand can take them exactly.
	Separate bool
	// Eps is the spacing at 1 of the numbers that the functions compute in.
	Eps float64
	// Goal is a relative error that is small enough to stop at.
	Goal float64
}

// Kind is the behaviour of a function at 0.
type Kind int

// The kinds.
const (
	Smooth    Kind = iota // one slope, perhaps seen from one side only
	Kink                  // two finite slopes
	Jump                  // a jump, or an infinite slope
	Undefined             // no step on either side stays in the domain
)

// Irregular is a function that is not Smooth.
type Irregular struct {
	Index       int
	Kind        Kind
	Left, Right float64 // the slopes of a Kink
}

// Derivatives holds the slope of each function, and a bound on its error. On a Kink the slope
// is the middle of the two, and where there is none it is 0.
type Derivatives struct {
	Slopes, Errs []float64
	Irregular    []Irregular // in order
	Surveyed     []int       // the functions that a few steps did not settle, in order
}

func (p *Problem) isDouble() bool { return p.Eps == ulp }

// Solve estimates the derivatives.
func Solve(p Problem) Derivatives {
	d := Derivatives{Slopes: make([]float64, len(p.Y)), Errs: make([]float64, len(p.Y))}
	open := make([]int, 0, len(p.Y))
	for j, y := range p.Y {
		if vec.Finite(y) { // an infinite result, as under a mask, is held still
			open = append(open, j)
		}
	}
	var flat []int
	if p.isDouble() { // float32 has too few digits for a short cut
		open, flat = p.quick(&d, open)
	}
	if d.Surveyed = open; len(open) > 0 {
		noise := p.survey(&d, open)
		for _, j := range flat { // they may be on one stair of the rounding that the others showed
			d.Errs[j] += noise / (quickSteps[top] * p.wide(j))
		}
	}
	return d
}

// slot returns the position of the j-th function's step.
func (p *Problem) slot(j int) int {
	if p.Separate {
		return j
	}
	return 0
}

func (p *Problem) wide(j int) float64 { return p.Wide[p.slot(j)] }
func (p *Problem) own(j int) float64  { return p.Own[p.slot(j)] }

// snap returns the step near h that the j-th function's operand can take both ways.
func (p *Problem) snap(j int, h float64) float64 {
	switch {
	case !p.Separate:
		return h
	case !p.isDouble():
		return float64(float32(p.Own[j]+h)) - p.Own[j]
	}
	return (p.Own[j] + h) - p.Own[j]
}

// changes takes the steps h, times sign, for the functions in open. It writes their changes to
// out, NaN where a step leaves the domain. steps is room for At's argument, and is left zero.
func (p *Problem) changes(out []float64, open []int, h []float64, sign float64, steps []float64) {
	for i, j := range open {
		steps[p.slot(j)] = sign * h[i]
	}
	y := p.At(steps)
	clear(steps)
	for i, j := range open {
		if out[i] = math.NaN(); y != nil && vec.Finite(y[j]) {
			out[i] = y[j] - p.Y[j]
		}
	}
}

// rounding is the least noise that the j-th function has: that of its result.
func (p *Problem) rounding(j int) float64 {
	smallest := 0x1p-1022
	if !p.isDouble() {
		smallest = 0x1p-126
	}
	if y := math.Abs(p.Y[j]); y > 0 {
		return p.Eps * max(y, smallest)
	}
	return 0
}
