// Package known is the one table of the faults of Gorgonia v0.9.18: how to spot each, what to
// say of it, and what replaces it. Advice, warnings, Scan, Repair and the audit all read it.
// No verdict depends on it: a check finds an op wrong by differences or not at all.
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
	// Unseen says why no graph shows the fault. Funcs then names the functions that have it.
	Unseen string

	when            func(Site) bool // nil for always
	corruptsOperand bool            // a check blames the op before it
	option          string          // that Repair needs to see the fault, besides the machine

	// A fault is repaired by replacing its node, by amending its op, or not at all.
	replace      func(s Site, in G.Nodes) (*G.Node, error)
	from         func(s Site) []int // the operands of the replacement, if they are not the node's
	amendment    func(s Site) amend.Amendment
	unrepairable string // why not, where that is known in advance
}

// Advice says what is wrong and what to do. failed is why Repair failed here, if it did.
func (f *Fault) Advice(failed error) string {
	repair := "gradcheck.Repair mends it in place."
	switch {
	case f.unrepairable != "":
		repair = fmt.Sprintf("Repair cannot mend it: %s.", f.unrepairable)
	case failed != nil:
		repair = fmt.Sprintf("Repair cannot mend it here: %v.", failed)
	case f.On == Lisp:
		repair = "gradcheck.Repair, with WithMachine(Lisp), mends it in place."
	case f.option != "":
		repair = fmt.Sprintf("gradcheck.Repair, with %s, mends it in place.", f.option)
	}
	return fmt.Sprintf("%s %s Use %s to avoid it.", f.Cause, repair, f.Instead)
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
	if f.On == Lisp {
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
		return Fix{Amendment: &amendment}, nil
	}
	operands, build := f.Replacement(s)
	return Fix{Operands: operands, Build: build}, nil
}

// Replacement returns how to build the right value of a node whose value is wrong.
func (f *Fault) Replacement(s Site) (operands []int, build func(in G.Nodes) (*G.Node, error)) {
	operands = s.node().Operands
	if f.from != nil {
		operands = f.from(s)
	}
	return operands, func(in G.Nodes) (*G.Node, error) { return f.replace(s, in) }
}

// All returns the table.
func All() []*Fault {
	return slices.Concat(valueFaults, []*Fault{SharedMemory}, gradientFaults, lispFaults, unseenFaults)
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
	if f := g.Find(i, Wanted{Gradient: true}); f != nil {
		return f
	}
	for _, reader := range g.At(i).gradientReaders() {
		if reader == graph.None {
			continue
		}
		if f := g.Find(reader, Wanted{Gradient: true}); f != nil && f.corruptsOperand {
			return f
		}
	}
	return nil
}

// Wanted says which faults to look for, besides those of the forward pass.
type Wanted struct{ Gradient bool }

// Find returns the first fault in the table that node i has where it is, or nil.
func (g *Graph) Find(i int, wanted Wanted) *Fault {
	n := &g.Nodes[i]
	if n.Kind != graph.Apply {
		return nil
	}
	amended := amend.Of(n.Op) != nil
	for _, f := range faultsOf(n.Op) {
		switch {
		case f.On == Tape && g.Lisp, f.On == Lisp && !g.Lisp:
			continue
		case f.Effect == BadGradient && !wanted.Gradient:
			continue
		case f.Effect != WrongValue && amended: // it is repaired
			continue
		}
		if f.when == nil || f.when(g.At(i)) {
			return f
		}
	}
	return nil
}
