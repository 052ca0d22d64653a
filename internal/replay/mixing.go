package replay

import (
	"math"
	"slices"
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
	op   *custom
	ties func() []int // computed on first use
}

func newMixing(op *custom) *mixing {
	return &mixing{op: op, ties: sync.OnceValue(op.findTies)}
}

func (k *mixing) apply(s *Step) {
	d := k.op.along(s.In)
	if slices.ContainsFunc(d.Irregular, isUndefined) {
		d = k.op.alongEachSign(s.In)
	}
	s.Out = Change{Values: d.Slopes}
	s.ErrorBounds = d.ErrorBounds
	for _, f := range d.Irregular {
		if isKink(f) {
			s.addKink(f.Index, f.Right, f.Left)
		} else {
			s.addJump(f.Index, unknownHeight, 0, f.Kind)
		}
	}
}

func isKink(f diff.Irregular) bool      { return f.Kind == diff.Kink }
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
	elements := len(k.op.y)
	for _, form := range k.op.forms {
		elements += form.Size()
	}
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
	operandScale, wideScale := op.scalesAlong(direction)
	if !vec.Finite(wideScale) { // nothing moves
		return diff.Derivatives{Slopes: make([]float64, len(op.y)), ErrorBounds: make([]float64, len(op.y))}
	}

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
	return diff.Solve(diff.Problem{
		Y:            op.y,
		At:           at,
		OperandScale: []float64{operandScale},
		WideScale:    []float64{wideScale},
		Eps:          op.eps(),
		Goal:         op.goal(),
	})
}

// scalesAlong returns the scales of a diff.Problem: the smallest step that moves some element x by |x|, and the
// smallest that moves one by max(|x|, 1). The first is 0 if only zeros move. The second is +Inf if nothing does.
func (op *custom) scalesAlong(direction []Change) (operandScale, wideScale float64) {
	operandScale = math.Inf(1)
	wideScale = math.Inf(1)
	for operand, c := range direction {
		if op.x[operand] == nil {
			continue
		}
		for offset, change := range c.Values {
			size := math.Abs(op.x[operand][c.Start+offset])
			if change == 0 || !vec.Finite(size) {
				continue
			}
			wideScale = min(wideScale, max(size, 1)/math.Abs(change))
			if size != 0 {
				operandScale = min(operandScale, size/math.Abs(change))
			}
		}
	}
	if !vec.Finite(operandScale) {
		return 0, wideScale
	}
	return min(operandScale, wideScale), wideScale
}

// alongEachSign differences the op along the positive and the negative part of a direction, and adds the two.
// If the domain ends at the operands, each part leaves it on one side only, where the whole leaves it on both.
func (op *custom) alongEachSign(direction []Change) diff.Derivatives {
	positive := op.along(clampAtZero(direction, math.Max))
	negative := op.along(clampAtZero(direction, math.Min))
	sum := diff.Derivatives{Slopes: negative.Slopes, ErrorBounds: negative.ErrorBounds}
	for position := range sum.Slopes {
		sum.Slopes[position] += positive.Slopes[position]
		sum.ErrorBounds[position] += positive.ErrorBounds[position]
	}
	// The two slopes of a kink along one part are not those along the whole.
	sum.Irregular = slices.DeleteFunc(slices.Concat(negative.Irregular, positive.Irregular), isKink)
	return sum
}

// clampAtZero returns a copy of a direction, with clamp(change, 0) in place of each change.
func clampAtZero(direction []Change, clamp func(a, b float64) float64) []Change {
	part := make([]Change, len(direction))
	for operand, c := range direction {
		part[operand] = Change{Start: c.Start, Values: slices.Clone(c.Values)}
		for offset, change := range c.Values {
			part[operand].Values[offset] = clamp(change, 0)
		}
	}
	return part
}
