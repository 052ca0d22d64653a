package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Job says how to run a program.
type Job struct {
	Lisp      bool        // the LispMachine, not the TapeMachine
	Weights   [][]float64 // the upstream gradient of each output; nil for none
	Overrides Overrides
	Twice     bool // report a second run of the same TapeMachine
}

// Result is what a machine computed.
type Result struct {
	Outputs []G.Value
	Grads   []G.Value // for each input; nil if no gradient reaches it

	// Overwritten lists the inputs whose gradient the tape wrote over after it
	// was made, so that only BindDualValues or Read sees it.
	Overwritten []int
	// ChangedLeaves lists the program's leaves that the run wrote over, among those that a custom
	// op reads which does not say that it is stateless.
	ChangedLeaves []int
}

func newResult(p *graph.Program) *Result {
	return &Result{
		Outputs: make([]G.Value, len(p.Outputs)),
		Grads:   make([]G.Value, len(p.Inputs)),
	}
}

// Run runs Gorgonia's backprop as a user who trains the program would.
func Run(ctx context.Context, p *graph.Program, job Job) (*Result, error) {
	if job.Lisp {
		return runOnLisp(ctx, p, job, nil)
	}
	return runOnTape(ctx, p, job)
}

// Forward runs the program's outputs on a machine. Each has its node's shape.
func Forward(ctx context.Context, p *graph.Program, lisp bool) ([]G.Value, error) {
	r, err := newRig(ctx, p.Nodes, p.Outputs, lisp)
	if err != nil {
		return nil, err
	}
	r.record(p.Outputs...)
	newMachine := func() G.VM {
		if lisp {
			r.addRoot(present(p.Outputs), nil)
			return G.NewLispMachine(r.graph, G.ExecuteFwdOnly())
		}
		return G.NewTapeMachine(r.graph)
	}
	if r.hasOps() {
		if err := r.run(1, newMachine); err != nil {
			return nil, err
		}
	}
	outputs := make([]G.Value, len(p.Outputs))
	for k, i := range p.Outputs {
		if i != graph.None {
			outputs[k] = values.CloneAs(r.value(i), p.Nodes[i].Form)
		}
	}
	return outputs, nil
}

// present returns a list of nodes without those that are graph.None.
func present(nodes []int) []int {
	return slices.DeleteFunc(slices.Clone(nodes), func(i int) bool { return i == graph.None })
}
