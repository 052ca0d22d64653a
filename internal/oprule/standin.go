package oprule

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file holds the trials that need a machine. Each runs it with a stand-in for some ops.

// isolated stands in for an op, and keeps the rules for it. It runs only by Do, on copies, and
// undoes what DoDiff does to the values that it should only read.
type isolated struct {
	G.Op
	afterDo func()            // may be nil
	changed func(role string) // is told of each value that DoDiff changed; may be nil
}

func (o isolated) Do(inputs ...G.Value) (G.Value, error) {
	result, err := o.Op.Do(cloneAll(inputs)...)
	if err != nil || values.Validate(result) != nil {
		return result, err // the machine's guard reports a result that is not valid
	}
	result = values.Clone(result)
	if o.afterDo != nil {
		o.afterDo()
	}
	return result, nil
}

func (o isolated) DoDiff(ctx G.ExecutionContext, inputs G.Nodes, output *G.Node) error {
	op, ok := o.Op.(G.ADOp)
	if !ok {
		return nil // the LispMachine skips such an op
	}
	upstream, err := output.Grad()
	if err != nil {
		return err
	}
	readOnly := []G.Value{upstream}
	roles := []string{"the upstream gradient"}
	for k, input := range inputs {
		readOnly = append(readOnly, input.Value())
		roles = append(roles, fmt.Sprintf("the value of its input %d", k))
	}
	before := cloneAll(readOnly)
	err = op.DoDiff(ctx, inputs, output)
	for k, v := range readOnly {
		if values.Same(v, before[k]) {
			continue
		}
		G.ZeroValue(v)
		values.AddTo(v, values.Floats(before[k]))
		if o.changed != nil {
			o.changed(roles[k])
		}
	}
	return err
}

// breachesOfDoDiff tells of the values that the DoDiff of a program's one op changes.
func breachesOfDoDiff(ctx context.Context, alone *graph.Program, job backprop.Job) []Breach {
	var found []Breach
	job.Lisp = true
	_, err := backprop.RunWithStandIns(ctx, alone, job, func(op G.Op) G.Op {
		return isolated{Op: op, changed: func(role string) {
			text := fmt.Sprintf("DoDiff changes %s, which may still be read. "+
				"Work on a copy, and only add to the gradients of the inputs.", role)
			found = append(found, Breach{Text: text, Op: adapter.OpName(op), InPlace: true})
		}}
	})
	if err != nil {
		return nil
	}
	return found
}

// Matters reports whether a run of the program comes out otherwise if the op that has a breach is
// made to keep the rules. It tries the TapeMachine's second run too, which meets what the first has left.
func Matters(ctx context.Context, p *graph.Program, job backprop.Job, b Breach) bool {
	isolate := func(op G.Op) G.Op {
		if adapter.IsGorgonias(op) || adapter.OpName(op) != b.Op {
			return op
		}
		return isolated{Op: op}
	}
	if differ(ctx, p, job, unchanged, isolate) {
		return true
	}
	if job.Lisp || job.Twice {
		return false
	}
	job.Twice = true
	return differ(ctx, p, job, unchanged, isolate)
}

func unchanged(op G.Op) G.Op { return op }

// differ reports whether two choices of stand-ins give other results, or only the first writes over
// an input. A run that fails shows nothing.
func differ(ctx context.Context, p *graph.Program, job backprop.Job, one, other func(G.Op) G.Op) bool {
	a, err := backprop.RunWithStandIns(ctx, p, job, one)
	if err != nil {
		return false
	}
	b, err := backprop.RunWithStandIns(ctx, p, job, other)
	if err != nil {
		return false
	}
	if changesInput(p, a) && !changesInput(p, b) {
		return true
	}
	return !slices.EqualFunc(a.Grads, b.Grads, agree) || !slices.EqualFunc(a.Outputs, b.Outputs, agree)
}

func changesInput(p *graph.Program, run *backprop.Result) bool {
	return slices.ContainsFunc(run.ChangedLeaves, func(leaf int) bool { return slices.Contains(p.Inputs, leaf) })
}

// SharedState returns the breach of node i's op if its gradient changes when the other custom ops of
// the program run between its forward and its backward pass. base holds every node's value.
func SharedState(ctx context.Context, p *graph.Program, base []G.Value, i int, job backprop.Job) (Breach, bool) {
	var others []*call
	for j := range p.Nodes {
		if n := &p.Nodes[j]; j != i && IsCustom(n) {
			others = append(others, newForwardCall(n, base))
		}
	}
	if len(others) == 0 {
		return Breach{}, false
	}
	runOthers := func() {
		for _, c := range others {
			c.run(byDo)
		}
	}
	followedBy := func(afterDo func()) func(G.Op) G.Op {
		return func(op G.Op) G.Op {
			if adapter.IsGorgonias(op) {
				return op
			}
			return isolated{Op: op, afterDo: afterDo}
		}
	}
	alone, local := opAlone(p, base, i, job.Overrides)
	local.Lisp = job.Lisp
	if !differ(ctx, alone, local, followedBy(nil), followedBy(runOthers)) {
		return Breach{}, false
	}
	return Breach{
		Op: adapter.OpName(p.Nodes[i].Op),
		Text: "Its forward pass saves values for its backward pass, and the forward pass of another node replaces " +
			"them. Compute them again from the inputs, or give each node an op and buffers of its own.",
	}, true
}

// IsCustom reports whether n applies an op that is not one of Gorgonia's.
func IsCustom(n *graph.Node) bool { return n.Kind == graph.Apply && !adapter.IsGorgonias(n.Op) }
