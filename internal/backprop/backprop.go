// Package backprop is the analytic side of a check: it runs guarded copies of a program on
// Gorgonia's two machines, as a user who trains it would.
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
	Weights   [][]float64 // the upstream of each output; nil for none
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
}

func newResult(p *graph.Program) *Result {
	return &Result{Outputs: make([]G.Value, len(p.Outputs)), Grads: make([]G.Value, len(p.Inputs))}
}

// Forward runs the program's outputs on a machine. Each has its node's shape.
func Forward(ctx context.Context, p *graph.Program, lisp bool) ([]G.Value, error) {
	r, err := newRig(ctx, p.Nodes, p.Outputs, lisp)
	if err != nil {
		return nil, err
	}
	r.keep(p.Outputs)
	if slices.ContainsFunc(r.guards, func(g *guard) bool { return g != nil }) {
		err = r.run(1, func() G.VM {
			if !lisp {
				return G.NewTapeMachine(r.graph)
			}
			r.addRoot(slices.DeleteFunc(slices.Clone(p.Outputs), func(i int) bool { return i == graph.None }), nil)
			return G.NewLispMachine(r.graph, G.ExecuteFwdOnly())
		})
	}
	if err != nil {
		return nil, err
	}
	outputs := make([]G.Value, len(p.Outputs))
	for k, i := range p.Outputs {
		if i != graph.None {
			outputs[k] = values.CloneAs(r.kept(i), p.Nodes[i].Form)
		}
	}
	return outputs, nil
}

// Run runs Gorgonia's backprop as a user who trains the program would.
func Run(ctx context.Context, p *graph.Program, job Job) (*Result, error) {
	run := newResult(p)
	if job.Lisp {
		return run, onLisp(ctx, p, job, run, nil)
	}
	wanted := make([]bool, len(p.Inputs))
	useHeld := p.Held != nil && job.Overrides == nil
	for k, i := range p.Inputs {
		wanted[k] = values.IsFloat(p.Nodes[i].Form.Dtype) && (!useHeld || p.Held.Grads[k] == graph.None)
	}
	if useHeld {
		if err := onTape(ctx, p, p.Held, job, run); err != nil || !slices.Contains(wanted, true) {
			return run, err
		}
	}
	t, err := differentiate(p, job, wanted)
	if err != nil {
		return nil, err
	}
	return run, onTape(ctx, p, t, job, run)
}

func onTape(ctx context.Context, p *graph.Program, t *graph.Tape, job Job, run *Result) error {
	nodes, isForward := slices.Clone(t.Nodes), make([]bool, len(t.Nodes))
	for i, j := range t.At {
		if j != graph.None {
			isForward[j] = true
			if p.Nodes[i].Kind != graph.Apply {
				nodes[j].Value = p.Nodes[i].Value
			}
		}
	}
	outputs := make([]int, len(p.Outputs))
	for k, i := range p.Outputs {
		if outputs[k] = graph.None; i != graph.None {
			outputs[k] = t.At[i]
		}
	}
	inputs := make([]int, len(p.Inputs))
	for k, i := range p.Inputs {
		inputs[k] = t.At[i]
	}
	r, err := newRig(ctx, nodes, slices.Concat(outputs, inputs, t.Grads), false)
	if err != nil {
		return err
	}
	for j, g := range r.guards {
		if g != nil && !isForward[j] {
			g.pass = "backward"
		}
	}
	r.keep(outputs)
	read := graph.Readers(nodes)
	for k, j := range t.Grads {
		if j == graph.None {
			continue
		}
		G.SetDerivOf(r.nodes[j], r.nodes[inputs[k]]) // keeps its register to the end
		// A product that nothing reads is safe where it is, and may be large.
		if read[j] > 0 || !graph.IsProduct(&nodes[j]) {
			r.keep([]int{j})
		}
	}
	times := 1
	if job.Twice {
		times = 2
	}
	if err := r.run(times, func() G.VM { return G.NewTapeMachine(r.graph) }); err != nil {
		return err
	}
	for k, j := range outputs {
		run.Outputs[k] = r.kept(j)
	}
	for k, j := range t.Grads {
		if j == graph.None {
			continue
		}
		run.Grads[k] = r.kept(j)
		if late := r.nodes[j].Value(); late != run.Grads[k] && !values.Same(late, run.Grads[k]) {
			run.Overwritten = append(run.Overwritten, k)
			if t.ReadsLate[k] {
				run.Grads[k] = late
			}
		}
	}
	return nil
}
