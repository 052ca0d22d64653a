package known

import (
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
)

// This file spots the rows of unseenFaults in the calls that build a graph. Only the gradcheck command
// sees those.

// Sighting is a fault at a call.
type Sighting struct {
	Fault *Fault
	Site  callsite.Site
	// First is the earlier call, if Gorgonia merged two.
	First callsite.Site
	// Doubt is empty if the fault is certain. Otherwise it says, in a sentence, when there is none.
	Doubt string
}

// Calls follows the calls that build one graph. It is for one goroutine at a time.
type Calls struct {
	// Here returns the user's call that is being made. It is the zero Site for one of the checker's.
	Here func() callsite.Site
	// Report is told of each fault.
	Report func(Sighting)
	// OperandOfLog reads the source round a call of G.Log.
	OperandOfLog func(callsite.Frame) OperandUse

	turned    []*turnedSoftMax
	madeTwice map[*G.Node]bool     // SoftMax nodes that two calls returned
	twins     map[*G.Node]Sighting // unnamed inputs that were merged while their values were equal
}

// callRules has what to do before each function that matters. x is the function's first argument.
// A rule may return what to do afterwards.
var callRules map[string]func(c *Calls, x *G.Node, arguments []any) (after func())

func init() { // as a declaration, it would be a cycle through the witnesses
	callRules = map[string]func(*Calls, *G.Node, []any) func(){
		"AveragePool1D": (*Calls).beforeAveragePool1D,
		"Norm":          (*Calls).beforeNorm,
		"SoftMax":       (*Calls).beforeSoftMax,
		"LogSoftMax":    (*Calls).beforeSoftMax,
		"Log":           (*Calls).beforeLog,
		"Let":           (*Calls).beforeLet,
		"Grad":          (*Calls).beforeGrad,
	}
}

// Follows reports whether [Calls.Before] has anything to do for one of Gorgonia's functions.
func Follows(function string) bool { return callRules[function] != nil }

// Before is told of a call of a function that [Follows] accepts. The result, unless it is nil, is to be
// called when the function has returned.
func (c *Calls) Before(function string, x *G.Node, arguments []any) (after func()) {
	return callRules[function](c, x, arguments)
}

// unseen returns the row of unseenFaults that starts with a function.
func unseen(function string) *Fault {
	return unseenFaults[slices.IndexFunc(unseenFaults, func(f *Fault) bool { return f.Funcs[0] == function })]
}

// argument returns the k-th argument after the first, or zero if a fork has changed the function.
func argument[T any](arguments []any, k int) (value T) {
	if k < len(arguments) {
		value, _ = arguments[k].(T)
	}
	return value
}

// These report whether the linked Gorgonia has a fault. The witnesses call the very functions that are
// followed, so they must be asked only about a call of the user's.
var (
	averageIsMaximum = showsIn(witness{
		inputs: holding(shape{1, 1, 1, 2}, 1, 3),
		build:  chain(func(x *G.Node) (*G.Node, error) { return G.AveragePool1D(x, 2, 0, 2) }),
		want:   []float64{2},
	})
	normKeepsSigns = showsIn(witness{
		inputs: holding(shape{2}, 3, -2),
		build:  chain(func(x *G.Node) (*G.Node, error) { return G.Norm(x, 0, 1) }),
		want:   []float64{5},
	})
	lastAxisIsFirst = showsIn(witness{
		inputs: holding(shape{2, 1}, 1, 1),
		build:  chain(along(G.SoftMax, -1)),
		want:   []float64{1, 1},
	})
)

func showsIn(w witness) func() bool {
	w.noGradient = true
	return sync.OnceValue(func() bool { return w.run(false) != nil })
}

// reportIfPresent reports a row at the present call, if that is the user's and Gorgonia has the fault.
func (c *Calls) reportIfPresent(row string, isPresent func() bool) {
	if site := c.Here(); site.IsKnown() && isPresent() {
		c.Report(Sighting{Fault: unseen(row), Site: site})
	}
}

func (c *Calls) beforeAveragePool1D(_ *G.Node, arguments []any) func() {
	if kernel := argument[int](arguments, 0); kernel > 1 {
		c.reportIfPresent("AveragePool1D", averageIsMaximum)
	}
	return nil
}

func (c *Calls) beforeNorm(x *G.Node, arguments []any) func() {
	if p := argument[int](arguments, 1); p%2 != 0 && mayBeNegative(x, tracedOps) {
		c.reportIfPresent("Norm", normKeepsSigns)
	}
	return nil
}

func (c *Calls) beforeSoftMax(x *G.Node, arguments []any) func() {
	s := x.Shape()
	isColumn := len(s) == 2 && s[0] > 1 && s[1] == 1
	if isColumn && slices.Equal(argument[[]int](arguments, 0), []int{-1}) {
		c.reportIfPresent("SoftMax", lastAxisIsFirst)
	}
	return nil
}

// tracedOps is how many ops back the sign of a value is traced.
const tracedOps = 8

// mayBeNegative reports false if the ops that made n cannot give a negative element.
func mayBeNegative(n *G.Node, depth int) bool {
	if depth == 0 {
		return true
	}
	operands := adapter.Operands(n)
	anyOperand := func() bool {
		return slices.ContainsFunc(operands, func(operand *G.Node) bool { return mayBeNegative(operand, depth-1) })
	}
	switch funcOf(n) {
	case "Abs", "Square", "Sqrt", "Exp", "Sigmoid", "Softplus", "SoftMax", "Sparsemax":
		return false
	case "HadamardProd":
		return operands[0] != operands[1] && callsite.Of(n).Function != "G.Rectify" && anyOperand()
	case "Add", "Sum", "Max", "Reshape", "Transpose", "Slice", "Concat", "MaxPool2D", "Dropout":
		return anyOperand()
	}
	return true
}

func funcOf(n *G.Node) string { return adapter.Decode(n.Op()).Func }

func (c *Calls) beforeLet(x *G.Node, _ []any) func() {
	c.Changes(x)
	return nil
}

func (c *Calls) beforeGrad(_ *G.Node, arguments []any) func() {
	c.Changes(argument[[]*G.Node](arguments, 0)...)
	c.Settle()
	return nil
}
