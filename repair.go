package gradcheck

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/render"
	"github.com/gradcheck/gradcheck/internal/repair"
)

// Repair replaces, in place, each of Gorgonia's ops that is known to be wrong as g uses it, in
// value or in gradient. It returns what it found, in the order of the nodes. A fault that it
// cannot repair has Repaired false, and advice. An op that is wrong only for some values, costs,
// subgraphs or modes is replaced too, and its advice says that the fault is not certain.
//
// Call it once the graph is built, before G.Grad or after. Every node keeps its address, its
// name and its readers, and the gradient nodes come to give the right gradients. Make machines
// and subgraphs afterwards: a TapeMachine keeps the ops that it was made with. Gradients
// that earlier runs left in the variables are set to zero, as a solver's step would. A graph with no
// fault is left untouched, and so is any graph on an error.
//
// These options apply:
//   - [WithMachine] names the machine that will train. Each has faults of its own.
//   - [WithRegistry] installs the registered gradients, so that training uses them.
//   - [WithSeed] seeds the Dropout masks, which differ from layer to layer. Without it each call
//     gives new ones, as G.Dropout does.
//   - WithTraining(true) says that no gradient will be taken in eval mode, so a BatchNorm, which
//     is wrong only there, is left alone. No mode is changed, and what is repaired is right in both.
//   - [WithContext].
func Repair(g *G.ExprGraph, opts ...Option) ([]Fault, error) {
	if g != nil && repair.IsSubgraph(g) {
		return nil, failure.BadInput("the graph is a subgraph, whose nodes belong to another; repair the cost's Graph(), and take the subgraph afterwards")
	}
	draft, faults, err := planRepair(verbRepair, g, opts)
	if err != nil {
		return nil, err
	}
	if draft != nil {
		draft.Commit()
	}
	for i := range faults {
		faults[i].Repaired = faults[i].Repairable
	}
	return faults, nil
}

// Fault is an op that is known to be wrong as a graph uses it, or one whose registered
// gradient the graph does not use.
type Fault struct {
	Op     string // the op's String, as in [Culprit]
	Node   string // the node's name, or its op and id
	Advice string // what is wrong, whether that is certain, and what to do
	// Position is the line that made the node, as "file.go:42". It is known only in a program that
	// the gradcheck command has built, and is empty otherwise.
	Position string `json:",omitempty"`
	// Repaired tells that [Repair] has repaired it. It is false in all that [Scan] returns.
	Repaired bool
	// Repairable tells that Repair has repaired it, or would.
	Repairable bool

	mention, cause string // the node as a sentence names it, and the start of Advice
}

// String gives the fault on one line. Once it is repaired, that leaves out what to do.
func (f Fault) String() string {
	name := render.OneLine(cmp.Or(f.mention, f.Node))
	if f.Position != "" {
		name += " at " + render.OneLine(f.Position)
	}
	if f.Repaired {
		return fmt.Sprintf("Repaired %s: %s", name, render.OneLine(cmp.Or(f.cause, f.Advice)))
	}
	return fmt.Sprintf("%s: %s", name, render.OneLine(f.Advice))
}

// Scan returns the faults that [Repair] would, given the same options. It needs no values, runs
// none of g's ops and changes nothing. It knows only Gorgonia's own faults: [CheckGraph] finds any.
func Scan(g *G.ExprGraph, opts ...Option) ([]Fault, error) {
	_, faults, err := planRepair(verbScan, g, opts)
	return faults, err
}

// planRepair returns g's faults, and a draft of g without them: nil if none can be repaired.
func planRepair(v verb, g *G.ExprGraph, opts []Option) (draft *repair.Draft, faults []Fault, err error) {
	cfg, err := configureAndLog(v, opts)
	if err != nil {
		return nil, nil, err
	}
	if g == nil {
		return nil, nil, failure.BadInput("the graph is nil; pass the cost's Graph()")
	}
	job := repair.Job{
		Lisp:         cfg.check.Lisp,
		TrainingOnly: cfg.check.Training != nil && *cfg.check.Training,
		Seed:         cfg.check.Seed,
		Overrides:    cfg.check.Overrides,
	}
	if !cfg.seeded {
		job.Seed = draw.Seed(rand.Uint64()) // a graph that is built for each step needs new masks each time
	}
	draft, findings, err := repair.Plan(cfg.ctx, g, job)
	for _, f := range findings {
		faults = append(faults, Fault{
			Op:         f.Op,
			Node:       f.Node,
			Advice:     f.Advice,
			Position:   f.Site.Call.String(),
			Repairable: f.Repaired,
			mention:    f.Mention,
			cause:      f.Cause,
		})
	}
	return draft, faults, err
}
