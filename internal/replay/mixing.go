package replay

import (
	"math"
	"sync"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/vec"
)

const (
	// runsPerDirection is how often diff.Solve runs an op that is smooth, in float64.
	runsPerDirection = 8
	// float32CostFactor is how many times that work it takes in float32, where it always tries all scales.
	float32CostFactor = 16
)

// mixing is a custom op whose results depend on several elements. It is differenced along each
// direction, with the steps that suit each result.
type mixing struct {
	op     *custom
	recent recentDirections
	ties   func() []int // computed on first use
}

func newMixing(op *custom) *mixing {
	return &mixing{op: op, ties: sync.OnceValue(op.findTies)}
}

func (k *mixing) apply(s *Step) {
	d, found := k.recent.find(s.In)
	if !found {
		d = k.op.alongParts(s.In)
		k.recent.add(s.In, d)
	}
	s.Out = Change{Values: d.Slopes}
	s.ErrorBounds = d.ErrorBounds
	s.NoisyStep = d.Step
	for _, f := range d.Irregular {
		if isKink(f) {
			s.addKink(f.Index, f.Right, f.Left)
		} else {
			s.addJump(f.Index, unknownHeight, 0, f.Kind)
		}
	}
}

func isKink(f diff.Irregular) bool      { return f.Kind == diff.Kink }
func isJump(f diff.Irregular) bool      { return f.Kind == diff.Jump }
func isUndefined(f diff.Irregular) bool { return f.Kind == diff.Undefined }

func (k *mixing) tiedResults() []int { return k.ties() }

// depth guesses that the backward sums along an operand's longest axis, or over the results that one element feeds.
func (k *mixing) depth(s *Step) float64 {
	depth := 1.0
	for operand, form := range k.op.forms {
		for _, length := range form.Shape {
			depth = max(depth, float64(length))
		}
		if s.In[operand].moves() {
			depth = max(depth, float64(len(k.op.y))/float64(form.Size()))
		}
	}
	return depth
}

func (k *mixing) cost() float64 {
	elements := len(k.op.y) + k.op.operandElements()
	if k.op.runsInFloat32 {
		elements *= float32CostFactor
	}
	return runsPerDirection * (costPerRun + costPerRunElement*float64(elements))
}

// randomDirection returns the index-th of a series of random directions.
func (op *custom) randomDirection(index int) []Change {
	seed := op.seed.Sub(-1 - index) // the seeds from 0 up have other uses
	direction := make([]Change, len(op.x))
	for operand, elements := range op.x {
		if elements != nil {
			direction[operand].Values = seed.Sub(operand).Fill(make([]float64, len(elements)))
		}
	}
	return direction
}

// along differences the op along a direction: it finds the derivative of op(x + step·direction) at a step of 0.
func (op *custom) along(direction []Change) diff.Derivatives {
	p, moves := op.problemAlong(direction)
	if !moves {
		return diff.Derivatives{Slopes: make([]float64, len(op.y)), ErrorBounds: make([]float64, len(op.y))}
	}
	return diff.Solve(p)
}

// problemAlong returns the op's results as functions of the step along a direction, and whether anything moves.
func (op *custom) problemAlong(direction []Change) (p diff.Problem, moves bool) {
	scales := op.scalesAlong(direction)
	moved := op.unmoved()
	at := func(steps []float64) []float64 {
		for operand, c := range direction {
			if !c.moves() || op.x[operand] == nil {
				continue
			}
			moved[operand] = append(moved[operand][:0], op.x[operand]...)
			addScaled(moved[operand][c.Start:], steps[0], c.Values)
		}
		return op.resultAt(moved)
	}
	p = diff.Problem{
		Y:              op.y,
		LargestOperand: op.largestOperand(),
		At:             at,
		OperandScale:   []float64{scales.operand},
		WideScale:      []float64{scales.wide},
		UnitStep:       scales.unit,
		Terms:          op.operandElements(),
		Eps:            op.eps(),
		Goal:           op.goal(),
	}
	return p, vec.Finite(scales.wide)
}

// largestOperand returns the size of the largest finite element that varies.
func (op *custom) largestOperand() float64 { return largestFinite(op.x) }

func largestFinite(operands [][]float64) (largest float64) {
	for _, elements := range operands {
		for _, x := range elements {
			if vec.Finite(x) {
				largest = max(largest, math.Abs(x))
			}
		}
	}
	return largest
}

// operandElements returns the number of elements in all operands.
func (op *custom) operandElements() (elements int) {
	for _, form := range op.forms {
		elements += form.Size()
	}
	return elements
}

// stepScales are the scales of a diff.Problem along a direction.
type stepScales struct {
	operand float64 // the smallest step that moves some element x by |x|; 0 if only zeros move
	wide    float64 // the smallest that moves one by max(|x|, 1); +Inf if nothing moves
	unit    float64 // the step that moves that element by 1
}

func (op *custom) scalesAlong(direction []Change) stepScales {
	scales := stepScales{operand: math.Inf(1), wide: math.Inf(1)}
	for operand, c := range direction {
		if op.x[operand] == nil {
			continue
		}
		for offset, change := range c.Values {
			size := math.Abs(op.x[operand][c.Start+offset])
			if change == 0 || !vec.Finite(size) {
				continue
			}
			unit := 1 / math.Abs(change)
			if wide := max(size, 1) * unit; wide < scales.wide {
				scales.wide = wide
				scales.unit = unit
			}
			if size != 0 {
				scales.operand = min(scales.operand, size*unit)
			}
		}
	}
	if !vec.Finite(scales.operand) {
		scales.operand = 0
	}
	scales.operand = min(scales.operand, scales.wide)
	return scales
}
