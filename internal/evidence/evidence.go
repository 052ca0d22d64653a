// Package evidence holds what a failing check keeps for its pictures. It is
// plain data: the checker fills it in and the renderers read it.
package evidence

// Input is the evidence on one failing input.
type Input struct {
	Patch Patch
	// Curve is the central difference of the worst element at each step that
	// stays in the domain, smallest step first. It may be empty.
	Curve []Rung
}

// Patch is a rectangle of a gradient, seen as a matrix whose columns are the
// last axis. It holds the worst element, and all elements if there are few.
type Patch struct {
	Row, Col   int // the top left corner
	Rows, Cols int // at most MaxSide each
	// Row-major, Rows×Cols. Values may be NaN or infinite.
	Analytic, Numeric []float64
	Wrong             []bool
}

// MaxSide is the largest height and width of a Patch.
const MaxSide = 24

// Rung is one central difference.
type Rung struct{ Step, Slope float64 }

// Node is a node of a Sketch.
type Node struct {
	Label    string // an input's name or an op's String: the user's text, unescaped
	Shape    []int
	Operands []int // positions of earlier nodes in the Sketch
	Culprit  bool
	// Skipped, if positive, makes this a stand-in for that many nodes left out.
	Skipped int
}

// Sketch is a small part of a graph, operands before their readers.
type Sketch []Node
