package verify

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// fault is an op whose residual is not explained.
type fault struct {
	suspect Suspect
	size    float64 // of its excess
}

// addFault records that a step's op leaves an excess.
func (b *balance) addFault(step *replay.Step, excess float64) {
	b.faults = append(b.faults, fault{
		suspect: Suspect{At: b.point, Node: step.Node, Operands: b.wrongOperands(step)},
		size:    math.Abs(excess * b.point.scale),
	})
}

// wrongOperands returns the positions of the operands that leave an excess when they alone move.
// If it cannot tell, it returns all that move.
func (b *balance) wrongOperands(step *replay.Step) []int {
	var moved []int
	for position, change := range step.In {
		if change.Values != nil {
			moved = append(moved, position)
		}
	}
	if len(moved) == 1 || b.point.VerdictOnly {
		return moved
	}

	operands := b.point.Program.Nodes[step.Node].Operands
	var wrong []int
	for _, position := range moved {
		// A node that is an operand twice, as in x·x, cannot move in one place only.
		isSameNode := func(other int) bool { return operands[other] == operands[position] }
		a := b.accountOf(step.Only(isSameNode))
		isExplained := math.Abs(a.excess()) <= a.ownRounding() // false for a NaN
		if !isExplained {
			wrong = append(wrong, position)
		}
	}
	if wrong == nil {
		return moved
	}
	return wrong
}

// A fault within the tolerance cannot fail a comparison by itself, but several can together. It is
// blamed if it reaches both of these shares.
const (
	minShareOfLargestFault = 1.0 / 8
	minShareOfTolerance    = 1.0 / 64
)

// significantFaults returns the ops whose faults matter to a comparison.
func significantFaults(faults []fault, t Terms) []Suspect {
	tolerance := t.Tolerance()
	var largest float64
	if !vec.Finite(t.Analytic) { // the source of that has no account, and its fault dwarfs all others
		largest = math.Inf(1)
	}
	for _, f := range faults {
		largest = max(largest, f.size)
	}
	threshold := min(tolerance, minShareOfLargestFault*largest)
	threshold = max(threshold, minShareOfTolerance*tolerance)

	var suspects []Suspect
	for _, f := range faults {
		if f.size >= threshold {
			suspects = append(suspects, f.suspect)
		}
	}
	return suspects
}
