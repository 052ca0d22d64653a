package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// RunWithStandIns is Run with standIn(op) in the place of each op. On the TapeMachine that holds
// for the gradient nodes too. They are built from the ops themselves, so a stand-in needs no SymDiff,
// and the machine does its work in the same order.
func RunWithStandIns(ctx context.Context, p *graph.Program, job Job, standIn func(G.Op) G.Op) (*Result, error) {
	if job.Lisp {
		replaced := *p
		replaced.Nodes = withStandIns(p.Nodes, standIn)
		return runOnLisp(ctx, &replaced, job, nil)
	}
	tape, err := TapeOf(p, job)
	if err != nil {
		return nil, err
	}
	replaced := *tape
	replaced.Nodes = withStandIns(tape.Nodes, standIn)
	result := newResult(p)
	return result, runTape(ctx, p, &replaced, job, result)
}

// TapeOf returns the nodes that the TapeMachine runs for a job: those of the user's graph if it
// holds gradient nodes, and otherwise new ones.
func TapeOf(p *graph.Program, job Job) (*graph.Tape, error) {
	if p.Held != nil && job.Overrides == nil {
		return p.Held, nil
	}
	wanted := make([]bool, len(p.Inputs))
	for k, i := range p.Inputs {
		wanted[k] = values.IsFloat(p.Nodes[i].Form.Dtype)
	}
	return differentiate(p, job, wanted)
}

func withStandIns(nodes []graph.Node, standIn func(G.Op) G.Op) []graph.Node {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		if nodes[i].Kind == graph.Apply {
			nodes[i].Op = standIn(nodes[i].Op)
		}
	}
	return nodes
}
