package verify

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Result is the outcome of a check.
type Result struct {
	Inputs   []Input
	Suspects []Suspect // the ops whose errors reach a wrong gradient, in the program's order
	// HiddenFaults lists the nodes that are wrong alone, though their errors reach no gradient at this point.
	HiddenFaults []int
	// WrongDirection is a direction that is clearly wrong, if the check was cancelled before it found
	// which of the direction's inputs is at fault.
	WrongDirection *Comparison
	// Crash is the panic of an op at a moved point, if that may be why an input is in doubt.
	Crash error
}

// Input is the outcome for one input. It is right if it is not Skipped, Wrong or in Doubt.
type Input struct {
	Skipped bool // it is not a float
	Wrong   bool
	Doubt   Doubt
	Where   int // the element in doubt; -1 for a direction
	// Cause is the node behind a doubt or a low resolution, or graph.None.
	Cause int

	At            *Point         // where the verdict was reached
	Analytic      values.Numbers // zeros if there is no gradient; empty if it is Misshapen
	NonFinite     bool           // Analytic holds a NaN or an infinity
	Misshapen     []int          // the gradient's shape, if it is not the input's
	Unreached     bool           // no output depends on the input
	NumericIsZero bool           // every numeric slope that was taken is 0
	Cancels       bool           // the gradient is nothing beside the terms that it is the sum of

	Directions int             // how many were compared; 0 for a check element by element
	Elements   []Comparison    // those compared one by one
	Along      *Comparison     // a direction that is wrong by more than right elements could make it
	Tie        *TieFault       // a direction that shows the gradient on a tie to be no subgradient
	Meeting    *Meeting        // kinks that meet, so that the gradient is not between the one-sided slopes
	Block      *evidence.Block // of a large input that is wrong: the elements compared for a picture
	Kinks      []int           // the nodes that have a result on a kink which the input moves

	Norm       float64 // of the finite elements of Analytic
	Resolution float64 // the norm of an error that would have been detected
	Rounded    float64 // the norm of the error in Analytic that is shown to be rounding
	Promised   float64 // the Resolution that a check aims for; 0 under a user's tolerance

	node      int // in the program
	size      int // the number of elements
	precision precision
	followUp  followUp
	// outlierSize, if not 0, leaves the elements with a larger gradient out of directions.
	outlierSize float64
}

// Suspect is an op that does not conserve the directional derivative.
type Suspect struct {
	At       *Point
	Node     int
	Operands []int // the positions of those whose gradient is wrong
}

// Unchecked returns the result of a check of p that has not begun.
func Unchecked(p *graph.Program) Result {
	inputs := make([]Input, len(p.Inputs))
	for k, node := range p.Inputs {
		form := p.Nodes[node].Form
		inputs[k] = Input{
			Skipped: !values.IsFloat(form.Dtype),
			Doubt:   Cancelled, // until a comparison says otherwise
			Cause:   graph.None,
			node:    node,
			size:    form.Size(),
		}
	}
	return Result{Inputs: inputs}
}

// addSuspects records the ops behind a comparison that is wrong. Each op is listed once, with all
// the operands for which it was found wrong.
func (r *Result) addSuspects(suspects ...Suspect) {
	for _, suspect := range suspects {
		at := r.suspectIndex(suspect.Node)
		if at < 0 {
			r.Suspects = append(r.Suspects, suspect)
			continue
		}
		r.Suspects[at].Operands = union(r.Suspects[at].Operands, suspect.Operands)
	}
}

// suspectIndex returns a node's position among the suspects, or -1.
func (r *Result) suspectIndex(node int) int {
	return slices.IndexFunc(r.Suspects, func(s Suspect) bool { return s.Node == node })
}

func (r *Result) isSuspect(node int) bool { return r.suspectIndex(node) >= 0 }

// Right reports whether the input passes.
func (in *Input) Right() bool { return !in.Skipped && !in.Wrong && in.Doubt == NoDoubt }

func isInconclusive(in Input) bool { return !in.Skipped && !in.Wrong && in.Doubt != NoDoubt }

func (in *Input) isMisshapen() bool { return in.Analytic.Len() == 0 }

// sqrtSize is the ratio of a vector's norm to its typical element, for a vector of the input's size.
func (in *Input) sqrtSize() float64 { return math.Sqrt(float64(in.size)) }

// note records what a comparison says of the input, other than that it is wrong.
func (in *Input) note(c *Comparison) {
	// The first doubt is kept. A cancellation replaces it, since the check is then incomplete.
	isFirstDoubt := c.Doubt != NoDoubt && in.Doubt == NoDoubt
	if isFirstDoubt || c.Doubt == Cancelled {
		in.Doubt = c.Doubt
		in.Where = c.Position
		in.Cause = c.Cause
	}
	if c.Numeric != 0 {
		in.NumericIsZero = false
	}
	in.Kinks = union(in.Kinks, c.Kinks)
	in.followUp.add(c.followUp)
}

// wrongElements returns the comparisons of the elements that were found wrong, in a new slice.
func (in *Input) wrongElements() []Comparison {
	var wrong []Comparison
	for _, element := range in.Elements {
		if element.Wrong {
			wrong = append(wrong, element)
		}
	}
	return wrong
}

// tiedElements returns the comparisons of the elements that pass only as a choice of subgradient,
// each with the replay's own slope as its Numeric.
func (in *Input) tiedElements() []Comparison {
	var tied []Comparison
	for _, element := range in.Elements {
		if math.Abs(element.Shift) > element.Allowed() {
			element.Numeric -= element.Shift
			tied = append(tied, element)
		}
	}
	return tied
}

// Worst returns an input's wrong elements, worst first. Where the fault shows only on elements
// that move together, it returns those that sit on the tie.
func (in *Input) Worst() []Comparison {
	wrong := in.wrongElements()
	if wrong == nil && in.Tie != nil {
		wrong = in.tiedElements()
	}
	severity := func(c Comparison) float64 {
		if math.IsNaN(c.Gap()) {
			return math.Inf(1)
		}
		return c.Gap()
	}
	slices.SortFunc(wrong, func(a, b Comparison) int {
		return cmp.Or(cmp.Compare(severity(b), severity(a)), cmp.Compare(a.Position, b.Position))
	})
	return wrong
}

// union returns the numbers of two sorted lists, sorted. It may return a itself.
func union(a, b []int) []int {
	if len(b) == 0 {
		return a
	}
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
