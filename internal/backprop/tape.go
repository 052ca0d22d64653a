package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// runOnTape runs the gradient nodes that the user's graph already holds, since those are what they
// train with, and builds new ones for the other inputs. With overrides, all of them are built anew.
func runOnTape(ctx context.Context, p *graph.Program, job Job) (*Result, error) {
	useHeld := p.Held != nil && job.Overrides == nil
	toBuild := make([]bool, len(p.Inputs))
	for k, i := range p.Inputs {
		held := useHeld && p.Held.Grads[k] != graph.None
		toBuild[k] = values.IsFloat(p.Nodes[i].Form.Dtype) && !held
	}

	result := newResult(p)
	if useHeld {
		if err := runTape(ctx, p, p.Held, job, result); err != nil {
			return result, err
		}
		if !slices.Contains(toBuild, true) {
			return result, nil
		}
	}
	tape, err := differentiate(p, job, toBuild)
	if err != nil {
		return nil, err
	}
	return result, runTape(ctx, p, tape, job, result)
}

// runTape runs one tape, and adds to result the outputs and the gradients that the tape has.
func runTape(ctx context.Context, p *graph.Program, tape *graph.Tape, job Job, result *Result) error {
	r, err := newTapeRig(ctx, p, tape)
	if err != nil {
		return err
	}
	runs := 1
	if job.Twice {
		runs = 2
	}
	if err := r.run(runs, func() G.VM { return G.NewTapeMachine(r.graph) }); err != nil {
		return err
	}

	result.noteChangedLeaves(p, func(i int) G.Value { return r.value(tape.At[i]) })
	for k, j := range placesOn(tape, p.Outputs) {
		result.Outputs[k] = r.value(j)
	}
	for k, j := range tape.Grads {
		if j == graph.None {
			continue
		}
		asMade := r.value(j)
		afterRun := r.nodes[j].Value()
		result.Grads[k] = asMade
		if afterRun == asMade || values.Same(afterRun, asMade) {
			continue
		}
		result.Overwritten = append(result.Overwritten, k)
		if tape.ReadsLate[k] {
			result.Grads[k] = afterRun
		}
	}
	return nil
}

// newTapeRig copies a tape, with p's values in its leaves, and has it record the outputs and the gradients.
func newTapeRig(ctx context.Context, p *graph.Program, tape *graph.Tape) (*rig, error) {
	nodes := slices.Clone(tape.Nodes)
	isForward := make([]bool, len(nodes))
	for i, j := range tape.At {
		if j == graph.None {
			continue
		}
		isForward[j] = true
		if p.Nodes[i].Kind != graph.Apply {
			nodes[j].Value = p.Nodes[i].Value
		}
	}
	outputs := placesOn(tape, p.Outputs)
	inputs := placesOn(tape, p.Inputs)
	r, err := newRig(ctx, nodes, slices.Concat(outputs, inputs, tape.Grads), false)
	if err != nil {
		return nil, err
	}
	for j, g := range r.guards {
		if g != nil && !isForward[j] {
			g.pass = backwardPass
		}
	}

	r.record(outputs...)
	readers := graph.Readers(nodes)
	for k, j := range tape.Grads {
		if j == graph.None {
			continue
		}
		// The machine keeps the register of an input's gradient to the end of the run.
		G.SetDerivOf(r.nodes[j], r.nodes[inputs[k]])
		// Nothing can write over a matrix product that nothing reads, and a copy of it may be large.
		safeInPlace := readers[j] == 0 && graph.IsProduct(&nodes[j])
		if !safeInPlace {
			r.record(j)
		}
	}
	return r, nil
}

// placesOn returns the positions on a tape of some nodes of its program.
func placesOn(tape *graph.Tape, nodes []int) []int {
	places := make([]int, len(nodes))
	for k, i := range nodes {
		places[k] = graph.None
		if i != graph.None {
			places[k] = tape.At[i]
		}
	}
	return places
}
