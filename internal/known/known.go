// Package known is the one table of the faults of Gorgonia v0.9.18: how to spot each, what to
// say of it, and what replaces it. Advice, warnings, Scan, Repair and the audit all read it.
// No verdict depends on it: a check finds an op wrong by differences or not at all.
//
// A row applies only if its witnesses, which are tiny graphs, show the fault in the Gorgonia that
// is linked. A fork or a later release that has fixed an op is left alone.
package known

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Effect is the worst that a fault does.
type Effect int

// The effects.
const (
	BadGradient Effect = iota // the gradient is wrong, or gives an error
	WrongValue                // the forward value is wrong, or may give an error
	NoValue                   // the forward pass gives an error
)

// Machines says where a fault shows.
type Machines int

// The choices of machines.
const (
	Both Machines = iota
	Tape
	Lisp
)

// Fault is a row of the table.
type Fault struct {
	Funcs   []string // as adapter.Decode names the op; none for anyone else's op
	On      Machines
	Effect  Effect
	Cause   string // whole sentences
	Instead string // completes "Use …"
	// Needs completes "It needs …" for a fault that depends on what a graph does not show, such as
	// its values or its cost. It is empty if every node that the row matches goes wrong.
	Needs string
	// Unseen says why no graph shows the fault. Funcs then names the functions that have it.
	Unseen string

	when             func(Site) bool // nil for always
	corruptsOperand  bool            // a check blames the op before it
	gradientIsRight  bool            // only the value is wrong, so the row explains no wrong gradient
	outsideGradients bool            // in a gradient node the wrong value is as good as the right one
	onlyInfinities   bool            // the wrong value is an infinity, and the right one is not finite either

	witnesses []witness
	presence  presence

	// A fault is repaired by replacing its node, by amending its op, or not at all.
	replace      func(s Site, in G.Nodes) (*G.Node, error)
	from         func(s Site) []int // the operands of the replacement, if they are not the node's
	amendment    func(s Site) amend.Amendment
	unrepairable string // why not, where that is known in advance
}

// Advice says what is wrong and what to do, where a run has shown the fault. failed is why Repair
// failed here, if it did.
func (f *Fault) Advice(failed error) string { return f.Cause + " " + f.Remedy(failed) }

// Prediction says what is wrong where no run has shown it, and whether that is certain.
func (f *Fault) Prediction() string {
	if f.Needs == "" {
		return f.Cause
	}
	return fmt.Sprintf("%s Here that is possible, not certain: it needs %s.", f.Cause, f.Needs)
}

// Remedy says what to do. failed is why Repair failed here, if it did.
func (f *Fault) Remedy(failed error) string {
	repair := "gradcheck.Repair fixes it in place."
	switch {
	case f.unrepairable != "":
		repair = fmt.Sprintf("Repair cannot fix it: %s.", f.unrepairable)
	case failed != nil:
		repair = fmt.Sprintf("Repair cannot fix it here: %v.", failed)
	case f.On == Lisp:
		repair = "gradcheck.Repair, with WithMachine(Lisp), fixes it in place."
	}
	return fmt.Sprintf("%s Use %s to avoid it.", repair, f.Instead)
}

// MayHaveMade reports whether v could be a wrong value that the fault gave.
func (f *Fault) MayHaveMade(v G.Value) bool {
	if f.onlyInfinities {
		return !values.IsFinite(v)
	}
	return f.Effect == WrongValue
}

// Fix is how to make a node right: by an Amendment of its op or, if that is nil, by replacing the
// node with what Build makes of the nodes in Operands.
type Fix struct {
	Amendment *amend.Amendment
	Operands  []int
	Build     func(in G.Nodes) (*G.Node, error)
}

// Fix returns how to make the site's node right, or why it cannot be. A random op draws from seed.
func (f *Fault) Fix(s Site, seed draw.Seed) (Fix, error) {
	if f.On == Lisp && f != Leftover {
		// Most are repaired with the op's SymDiff, which must then be right itself.
		s.findReaders() // before the copy, which would otherwise find them again for each node
		onTape := *s.Graph
		onTape.Lisp = false
		if worse := onTape.Find(s.at, Wanted{Gradient: true}); worse != nil {
			f = worse
		}
	}
	s.seed = seed
	if f.unrepairable != "" {
		return Fix{}, errors.New(f.unrepairable)
	}
	if f.amendment != nil {
		amendment := f.amendment(s)
		if s.Lisp && isDeadEnd(s) {
			amendment.OftenUnused = true
		}
		return Fix{Amendment: &amendment}, nil
	}
	operands, build := f.Replacement(s)
	return Fix{Operands: operands, Build: build}, nil
}

// Replacement returns how to build the right value of a node whose value is wrong.
func (f *Fault) Replacement(s Site) (operands []int, build func(in G.Nodes) (*G.Node, error)) {
	operands = s.node().Operands
	if f.amendment != nil {
		return operands, func(in G.Nodes) (*G.Node, error) {
			return f.amendment(s).Apply(adapter.Unwrap(s.node().Op), in...)
		}
	}
	if f.from != nil {
		operands = f.from(s)
	}
	return operands, func(in G.Nodes) (*G.Node, error) { return f.replace(s, in) }
}

// All returns the table.
func All() []*Fault {
	return slices.Concat(valueFaults, []*Fault{SharedMemory}, gradientFaults, lispFaults, []*Fault{Leftover}, unseenFaults)
}

var byFunc = sync.OnceValue(func() map[string][]*Fault {
	index := map[string][]*Fault{}
	for _, f := range slices.Concat(valueFaults, gradientFaults, lispFaults) {
		if len(f.Funcs) == 0 {
			index[""] = append(index[""], f)
		}
		for _, name := range f.Funcs {
			index[name] = append(index[name], f)
		}
	}
	return index
})

// faultsOf returns the faults that op has in some graph.
func faultsOf(op G.Op) []*Fault { return byFunc()[adapter.Decode(op).Func] }

// MayGiveWrongValues reports whether the op's value is wrong for some shapes or operands.
func MayGiveWrongValues(op G.Op) bool {
	return slices.ContainsFunc(faultsOf(op), func(f *Fault) bool { return f.Effect == WrongValue })
}

// Explain returns the fault that makes node i a check's culprit, or nil.
func (g *Graph) Explain(i int) *Fault {
	if f := g.Suspect(i); f != nil {
		return f
	}
	for _, reader := range g.At(i).gradientReaders() {
		if reader == graph.None {
			continue
		}
		if f := g.Suspect(reader); f != nil && f.corruptsOperand {
			return f
		}
	}
	return nil
}

// Suspect returns the first fault of node i that could give a wrong gradient or an error, or nil.
func (g *Graph) Suspect(i int) *Fault {
	return g.first(i, func(f *Fault) bool { return !f.gradientIsRight })
}

// Wanted says which faults to look for. The zero value asks for those of the forward pass.
type Wanted struct {
	Gradient bool // the node is differentiated
	// InBackward says that the node is part of a gradient.
	InBackward bool
}

// Find returns the first fault in the table that node i has where it is, or nil.
func (g *Graph) Find(i int, wanted Wanted) *Fault {
	return g.first(i, func(f *Fault) bool {
		if f.Effect == BadGradient {
			return wanted.Gradient
		}
		return !f.outsideGradients || !wanted.InBackward
	})
}

func (g *Graph) first(i int, isWanted func(*Fault) bool) *Fault {
	n := &g.Nodes[i]
	if n.Kind != graph.Apply {
		return nil
	}
	for _, f := range faultsOf(n.Op) {
		if !f.isOn(g.Lisp) || !isWanted(f) || f.isRepairedBy(amend.Of(n.Op)) {
			continue
		}
		matches := f.when == nil || f.when(g.At(i))
		if matches && f.IsPresent(g.Lisp) {
			return f
		}
	}
	return nil
}

// isOn reports whether the row is about the LispMachine, or else the TapeMachine.
func (f *Fault) isOn(lisp bool) bool { return f.On == Both || (f.On == Lisp) == lisp }

// isRepairedBy reports whether an op under change, which may be nil, is free of the fault.
func (f *Fault) isRepairedBy(change *amend.Amendment) bool {
	if change == nil {
		return false
	}
	return f.Effect != WrongValue || change.FixesValue
}
