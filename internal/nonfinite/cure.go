package nonfinite

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Cause is the node that first has a NaN or an infinity, and what to do about it.
type Cause struct {
	Node int
	// Cure says in whole sentences what to change in the graph. It is empty if no common cause fits.
	Cure string
}

// Advice says in whole sentences where the node is, and what to change. It may be empty.
func (c Cause) Advice(p *graph.Program) string {
	n := &p.Nodes[c.Node]
	place := p.Place(c.Node)
	if slices.ContainsFunc(n.Operands, func(operand int) bool { return p.Nodes[operand].Name == place.After }) {
		place.After = "" // the account of the origin names the operands
	}
	if place.String() == "" || n.Kind != graph.Apply {
		return c.Cure
	}
	return sentences(fmt.Sprintf("%s is %s.", n.Mention(), place), c.Cure)
}

// CauseOfValue returns the cause of a NaN or an infinity in the value of node i, which must have one.
func CauseOfValue(p *graph.Program, base []G.Value, i int) Cause {
	path := traceBack(p, base, worstElement(base, i))
	origin := path[len(path)-1]
	isMasked := slices.ContainsFunc(path, func(at element) bool { return stepAt(p, base, at).isProductWithZero() })
	return Cause{Node: origin.node, Cure: stepAt(p, base, origin).cure(isMasked)}
}

// CauseOfGradient is for node i, whose backward pass makes a NaN or an infinity from a finite upstream
// gradient although the outputs are finite. given is the gradient that it gives each operand.
func CauseOfGradient(p *graph.Program, base []G.Value, i int, given [][]float64) Cause {
	n := &p.Nodes[i]
	k := slices.IndexFunc(given, func(gradient []float64) bool { return values.FirstNonFinite(gradient) >= 0 })
	if k < 0 {
		return Cause{Node: i}
	}
	position := values.LeastFinite(given[k])

	// A value that is not finite, and that the forward pass discards, comes back in the gradient.
	for _, node := range append(slices.Clone(n.Operands), i) {
		if source := Source(n, values.Floats(base[node]), len(given[k]), position); source >= 0 {
			origin := originOf(p, base, element{node: node, position: source})
			return Cause{Node: origin.node, Cure: stepAt(p, base, origin).cure(true)}
		}
	}
	if len(given[k]) == n.Form.Size() && stepAt(p, base, element{node: i, position: position}).isRootOfZero() {
		return Cause{Node: i, Cure: rootCure}
	}
	return Cause{Node: i}
}

const (
	rootCure = "A root has an infinite slope at 0, and a norm or a standard deviation is a root. " +
		"Add a small ε under the root, as in sqrt(x + 1e-8). Adding it after the root does not help."
	divisionByRootCure = "The divisor is the root of 0, as in the norm of zeros or the standard deviation of equal values. " +
		"Add a small ε under the root, as in sqrt(x + 1e-8). Adding it after the root leaves a NaN in the gradient."
	divisionCure  = "This is a division by 0. Keep the divisor away from 0: if it cannot be negative, add a small ε such as 1e-8."
	logarithmCure = "This is the logarithm of 0. Add a small ε, as in log(x + 1e-8). " +
		"For a probability p in log(p) or log(1 − p), use ops_extra.Clip(p, 1e-6, 1-1e-6)."
	overflowCure = "The exponential overflows. Limit its operand with ops_extra.Clip. " +
		"If it is part of a softmax, use ops_extra.SoftMax or ops_extra.LogSumExp."
	discardedOverflowCure = "The exponential overflows in an element that is discarded later, but 0 times Inf is NaN. " +
		"Limit its operand first: use ops_extra.Clip on it, or multiply it by the mask too."
	discardedNegativeCure = "That element is discarded later, but 0 times NaN is NaN. " +
		"Make the operand positive first: use ops_extra.Clip on it, or replace x by mask·x + (1 − mask)."
)

// cure says what to change if the step makes a NaN or an infinity from finite operands. isDiscarded says
// that a mask, a clip or the like drops the result.
func (s step) cure(isDiscarded bool) string {
	divisor, divides := s.divisor()
	switch {
	case s.isRootOfZero():
		return rootCure
	case divides && divisor.isRootOfZero():
		return divisionByRootCure
	case divides && divisor.result() == 0:
		return divisionCure
	case s.isLogarithmOfZero():
		return logarithmCure
	case s.isOverflow() && isDiscarded:
		return discardedOverflowCure
	case s.isOverflow():
		return overflowCure
	case s.needsPositiveOperand() && isDiscarded:
		return discardedNegativeCure
	}
	return ""
}

// step is the computation of one element of a node's value.
type step struct {
	program  *graph.Program
	base     []G.Value
	at       element
	function string // as a user writes it; empty for a leaf
}

func stepAt(p *graph.Program, base []G.Value, at element) step {
	s := step{program: p, base: base, at: at}
	if n := &p.Nodes[at.node]; n.Kind == graph.Apply {
		s.function = n.FuncName()
	}
	return s
}

func (s step) result() float64 { return values.NumbersOf(s.base[s.at.node]).At(s.at.position) }

// operand returns the step that gives an elementwise op its k-th operand, which may be a scalar.
func (s step) operand(k int) step {
	node := s.program.Nodes[s.at.node].Operands[k]
	last := s.program.Nodes[node].Form.Size() - 1
	return stepAt(s.program, s.base, element{node: node, position: min(s.at.position, last)})
}

func (s step) isProductWithZero() bool {
	return s.function == "G.HadamardProd" && (s.operand(0).result() == 0 || s.operand(1).result() == 0)
}

func (s step) isRoot() bool {
	switch s.function {
	case "G.Sqrt", "G.InverseSqrt", "ops_extra.InverseSqrt":
		return true
	case "G.Pow":
		exponent := math.Abs(s.operand(1).result())
		return 0 < exponent && exponent < 1
	}
	return false
}

func (s step) isRootOfZero() bool { return s.isRoot() && s.operand(0).result() == 0 }

func (s step) isLogarithm() bool {
	return s.function == "G.Log" || s.function == "G.Log2" || s.function == "ops_extra.Log2"
}

func (s step) isLogarithmOfZero() bool {
	if s.function == "G.Log1p" { // Gorgonia turns log(1 − p) into this
		return s.operand(0).result() == -1
	}
	return s.isLogarithm() && s.operand(0).result() == 0
}

func (s step) needsPositiveOperand() bool {
	return (s.isRoot() || s.isLogarithm()) && s.operand(0).result() < 0
}

func (s step) isOverflow() bool {
	return (s.function == "G.Exp" || s.function == "G.Expm1") && !vec.Finite(s.result())
}

// divisor returns the step that this one divides by, if it is a division.
func (s step) divisor() (divisor step, divides bool) {
	switch s.function {
	case "G.HadamardDiv":
		return s.operand(1).beforeBroadcast(), true
	case "G.Inverse":
		return s.operand(0).beforeBroadcast(), true
	}
	return step{}, false
}

// beforeBroadcast returns a step that has the same result, and is neither a broadcast nor a reshape.
func (s step) beforeBroadcast() step {
	copies := []string{"G.Broadcast", "G.Reshape", "ops_extra.BroadcastTo", "ops_extra.Reshape"}
	for slices.Contains(copies, s.function) {
		node := s.program.Nodes[s.at.node].Operands[0]
		position := slices.Index(values.Floats(s.base[node]), s.result())
		if position < 0 { // a NaN equals nothing
			break
		}
		s = stepAt(s.program, s.base, element{node: node, position: position})
	}
	return s
}
