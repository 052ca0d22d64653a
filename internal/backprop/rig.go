package backprop

import (
	"context"
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// rig is a guarded copy of some nodes, for one machine to run.
type rig struct {
	graph        *G.ExprGraph
	nodes        G.Nodes  // nil for a leaf that nothing reads
	guards       []*guard // nil for a node that is not an op
	state        *runState
	runsUserCode bool // an op that is not trusted, or an override, may end the goroutine that calls it
}

func emptyRig(ctx context.Context, size int, lisp bool) *rig {
	return &rig{
		graph:  G.NewGraph(),
		nodes:  make(G.Nodes, size),
		guards: make([]*guard, size),
		state:  newRunState(ctx, lisp),
	}
}

// newRig copies the nodes. A leaf is left out unless it is read or wanted, since the LispMachine
// refuses an unused input.
func newRig(ctx context.Context, nodes []graph.Node, wanted []int, lisp bool) (*rig, error) {
	r := emptyRig(ctx, len(nodes), lisp)
	err := failure.Catch(func() error { return r.copyNodes(nodes, wanted) })
	switch {
	case err == nil:
		return r, nil
	case ctx.Err() != nil:
		return nil, err
	}
	return nil, failure.Crash("the graph could not be copied: %w", err)
}

func (r *rig) copyNodes(nodes []graph.Node, wanted []int) error {
	uses := graph.Readers(nodes)
	for _, i := range present(wanted) {
		uses[i]++
	}
	written := mayBeWritten(nodes, r.state.lisp)
	ops := graph.RunnableOps(nodes)
	for i := range nodes {
		if err := r.state.ctx.Err(); err != nil {
			return err
		}
		n := &nodes[i]
		switch {
		case n.Kind == graph.Read:
			r.nodes[i] = G.Read(r.nodes[n.Operands[0]], new(G.Value))
		case n.Kind == graph.Apply:
			r.addOp(i, n, ops[i])
			r.guards[i].unneeded = uses[i] == 0 && graph.IsProduct(n)
		case uses[i] == 0:
			continue
		case r.state.lisp && n.IsScalarConstant(): // Gorgonia's DoDiff methods treat constants apart
			r.addConstant(i, n)
		default:
			if err := r.addLeaf(i, n, written[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayBeWritten marks the nodes whose value some reader may write to. On the LispMachine any DoDiff may.
func mayBeWritten(nodes []graph.Node, lisp bool) []bool {
	written := make([]bool, len(nodes))
	for i := range nodes {
		for _, operand := range nodes[i].Operands {
			if lisp || !graph.OnlyReads(&nodes[i], nodes[operand].Form.Size()) {
				written[operand] = true
			}
		}
	}
	return written
}

// addOp adds a copy of node i that runs op behind a guard.
func (r *rig) addOp(i int, n *graph.Node, op G.Op) {
	r.guards[i] = newGuard(op, n, r.state)
	r.nodes[i] = n.Build(r.graph, i, r.guards[i], graph.Pick(r.nodes, n.Operands))
	if !adapter.Trusted(n.Op) {
		r.runsUserCode = true
	}
}

// addConstant adds a copy of node i, a scalar constant.
func (r *rig) addConstant(i int, n *graph.Node) {
	constant := G.NewConstant(values.Clone(n.Value), G.WithName(strconv.Itoa(i)))
	r.nodes[i] = r.graph.AddNode(constant)
}

// addLeaf adds a copy of leaf i. Its value may be the user's memory, so it is shared only if nothing writes to it.
func (r *rig) addLeaf(i int, n *graph.Node, written bool) error {
	var v G.Value
	if written {
		v = values.Clone(n.Value)
	} else {
		v = values.View(n.Value)
	}
	if !v.Shape().Eq(n.Form.Shape) {
		v = n.Form.New(values.Floats(v))
	}
	r.nodes[i] = n.Build(r.graph, i, nil, nil)
	return G.Let(r.nodes[i], v)
}

func (r *rig) hasOps() bool {
	return slices.ContainsFunc(r.guards, func(g *guard) bool { return g != nil })
}

// record has the results of some nodes copied as they are made, since the TapeMachine may overwrite
// them later. The nodes must be among those that newRig was told are wanted.
func (r *rig) record(nodes ...int) {
	for _, i := range nodes {
		if i != graph.None && r.guards[i] != nil {
			r.guards[i].records = true
		}
	}
}

// value returns node i's recorded result, or else its present value.
func (r *rig) value(i int) G.Value {
	switch {
	case i == graph.None || r.nodes[i] == nil:
		return nil
	case r.guards[i] != nil && r.guards[i].records:
		return r.guards[i].result
	}
	return r.nodes[i].Value()
}

// run makes a machine, and runs it a number of times.
func (r *rig) run(times int, newMachine func() G.VM) error {
	err := failure.Catch(func() error {
		m := newMachine()
		defer func() { _ = m.Close() }()
		for i := range times {
			if i > 0 {
				m.Reset()
			}
			if err := r.runOnce(m); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil || failure.HasKind(err) || r.state.ctx.Err() != nil {
		return err
	}
	return failure.Crash("Gorgonia's machine failed: %w", err)
}

// runOnce waits for the machine, or for word that an op has ended the machine's own
// goroutine, after which RunAll never returns.
func (r *rig) runOnce(m G.VM) error {
	runAll := func() { r.state.done <- failure.Catch(m.RunAll) }
	if r.runsUserCode {
		go runAll()
	} else {
		runAll()
	}
	err := <-r.state.done
	// The guards' errors name the op, and the machine's do not.
	switch {
	case r.state.fatal != nil:
		return r.state.fatal
	case err != nil && r.state.retryable != nil:
		return r.state.retryable
	}
	return err
}
