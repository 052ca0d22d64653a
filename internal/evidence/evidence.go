// Package evidence holds what a check keeps for its pictures. It is plain data:
// the checker fills it in and the renderings read it.
package evidence

import "github.com/gradcheck/gradcheck/internal/values"

// Input is the evidence on one input. For one that passed, it is only Block and Analytic.
type Input struct {
	Block Block
	// One entry for each element of Block, in row-major order. Values may be NaN or infinite.
	Analytic, Numeric []float64
	Wrong             []bool
	// Curve is the central difference of the worst element at each step that
	// stays in the domain, smallest step first. It may be empty.
	Curve []Rung
}

// Passed returns the evidence on an input that passed: a copy of the block of its gradient
// that holds the largest element.
func Passed(shape []int, gradient values.Numbers) *Input {
	if gradient.Len() == 0 {
		return nil
	}
	in := &Input{Block: Around(shape, gradient.Largest(), MaxElements)}
	positions := in.Block.Positions(shape)
	in.Analytic = make([]float64, len(positions))
	for j, position := range positions {
		in.Analytic[j] = gradient.At(position)
	}
	return in
}

// Rung is one central difference.
type Rung struct{ Step, Slope float64 }

// Node is a node of a Sketch.
type Node struct {
	Label    string // an input's name or an op's: the user's text, unescaped
	Shape    []int
	Operands []int // positions of earlier nodes in the Sketch
	Culprit  bool
	// Skipped, if positive, makes this a stand-in for that many nodes left out.
	Skipped int
}

// Sketch is a small part of a graph, operands before their readers.
type Sketch []Node
