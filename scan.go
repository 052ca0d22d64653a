package gradcheck

import (
	"cmp"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/repair"
)

// Fault is an op that is known to be wrong as a graph uses it, or one whose registered
// gradient the graph does not use.
type Fault struct {
	Op     string // the op's String, as in [Culprit]
	Node   string // the node's name, or its op and id
	Advice string // what is wrong, and what to do
	// Repaired tells that [Repair] has mended it. It is false in all that [Scan] returns.
	Repaired bool
	// Repairable tells that Repair has mended it, or would.
	Repairable bool

	mention, cause string // the node as a sentence names it, and the start of Advice
}

// String gives the fault on one line. Once it is repaired, that leaves out what to do.
func (f Fault) String() string {
	name := cmp.Or(f.mention, f.Node)
	if f.Repaired {
		return fmt.Sprintf("Repaired %s: %s", name, cmp.Or(f.cause, f.Advice))
	}
	return fmt.Sprintf("%s: %s", name, f.Advice)
}

// Scan returns the faults that [Repair] would, given the same options. It needs no values, runs
// no op and changes nothing. It knows only Gorgonia's own faults: [CheckGraph] finds any.
func Scan(g *G.ExprGraph, opts ...Option) ([]Fault, error) {
	_, faults, err := planRepair(g, opts)
	return faults, err
}

// planRepair returns g's faults, and a draft of g without them: nil if none can be mended.
func planRepair(g *G.ExprGraph, opts []Option) (draft *graph.Draft, faults []Fault, err error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, nil, err
	}
	if g == nil {
		return nil, nil, failure.BadInput("the graph is nil; pass the cost's Graph()")
	}
	job := repair.Job{Lisp: cfg.machine == Lisp, Training: cfg.training, Seed: draw.Seed(cfg.seed), Overrides: cfg.registry.overrides()}
	var findings []repair.Finding
	err = failure.Catch(func() (err error) { draft, findings, err = repair.Plan(cfg.ctx, g, job); return err })
	if failure.IsPanic(err) && !failure.HasKind(err) {
		err = failure.Crash("an op of the graph panicked when it was asked about itself; try CheckOp on your own ops: %w", err)
	}
	for _, f := range findings {
		faults = append(faults, Fault{Op: f.Op, Node: f.Node, Advice: f.Advice, Repairable: f.Mended, mention: f.Mention, cause: f.Cause})
	}
	return draft, faults, err
}
