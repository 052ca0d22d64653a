package backprop

import (
	"context"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// rig is a guarded copy of some nodes, for one machine to run.
type rig struct {
	graph   *G.ExprGraph
	nodes   G.Nodes  // nil for a leaf that nothing reads
	guards  []*guard // nil for a node that is not an op
	watch   *watch
	foreign bool // some op is not Trusted
}

// newRig copies the nodes. Leaves are left out unless they are read or wanted.
func newRig(ctx context.Context, nodes []graph.Node, wanted []int, lisp bool) (r *rig, err error) {
	err = failure.Catch(func() (err error) { r, err = build(ctx, nodes, wanted, lisp); return err })
	if err != nil && ctx.Err() == nil {
		return nil, failure.Crash("the graph could not be copied: %w", err)
	}
	return r, err
}

func build(ctx context.Context, nodes []graph.Node, wanted []int, lisp bool) (*rig, error) {
	r := &rig{
		graph: G.NewGraph(), nodes: make(G.Nodes, len(nodes)), guards: make([]*guard, len(nodes)),
		watch: &watch{ctx: ctx, lisp: lisp, done: make(chan error, 2)},
	}
	used, written := graph.Readers(nodes), make([]bool, len(nodes))
	for _, i := range wanted {
		if i != graph.None {
			used[i]++
		}
	}
	for i := range nodes {
		for _, operand := range nodes[i].Operands {
			written[operand] = written[operand] || lisp || !graph.OnlyReads(&nodes[i], nodes[operand].Form.Size())
		}
	}
	ops := graph.RunnableOps(nodes)
	for i := range nodes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n := &nodes[i]
		switch {
		case n.Kind == graph.Read:
			r.nodes[i] = G.Read(r.nodes[n.Operands[0]], new(G.Value))
		case n.Kind == graph.Apply:
			r.guards[i] = &guard{Op: ops[i], node: n, watch: r.watch, pass: "forward", idle: used[i] == 0 && graph.IsProduct(n)}
			r.nodes[i] = n.Build(r.graph, i, r.guards[i], graph.Pick(r.nodes, n.Operands))
			r.foreign = r.foreign || !graph.Trusted(n.Op)
		case used[i] == 0:
		case lisp && n.IsScalarConstant(): // its DoDiffs treat constants apart
			r.nodes[i] = r.constant(i, n)
		default:
			lend := values.View
			if written[i] {
				lend = values.Clone
			}
			v := lend(n.Value)
			if !v.Shape().Eq(n.Form.Shape) {
				v = n.Form.New(values.Floats(v))
			}
			r.nodes[i] = n.Build(r.graph, i, nil, nil)
			if err := G.Let(r.nodes[i], v); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

// constant adds a copy of node i, a scalar constant.
func (r *rig) constant(i int, n *graph.Node) *G.Node {
	return r.graph.AddNode(G.NewConstant(values.Clone(n.Value), G.WithName(strconv.Itoa(i))))
}

// keep records the results of some nodes as they are made, since the
// TapeMachine may overwrite them later.
func (r *rig) keep(list []int) {
	for _, i := range list {
		if i != graph.None && r.guards[i] != nil {
			r.guards[i].keep, r.guards[i].idle = true, false
		}
	}
}

// kept returns a recorded result, or else a node's value now.
func (r *rig) kept(i int) G.Value {
	switch {
	case i == graph.None || r.nodes[i] == nil:
		return nil
	case r.guards[i] != nil && r.guards[i].keep:
		return r.guards[i].result
	}
	return r.nodes[i].Value()
}

// run makes a machine and runs it some times.
func (r *rig) run(times int, newMachine func() G.VM) error {
	err := failure.Catch(func() (err error) {
		m := newMachine()
		defer func() { _ = m.Close() }()
		for i := 0; i < times && err == nil; i++ {
			if i > 0 {
				m.Reset()
			}
			err = r.runOnce(m)
		}
		return err
	})
	if err == nil || failure.HasKind(err) || r.watch.ctx.Err() != nil {
		return err
	}
	return failure.Crash("Gorgonia's machine failed: %w", err)
}

// runOnce waits for the machine, or for word that an op has ended the machine's own
// goroutine, after which RunAll never returns.
func (r *rig) runOnce(m G.VM) error {
	if run := func() { r.watch.done <- failure.Catch(m.RunAll) }; r.foreign {
		go run()
	} else {
		run()
	}
	err := <-r.watch.done
	switch {
	case r.watch.err != nil:
		return r.watch.err
	case err != nil && r.watch.soft != nil:
		return r.watch.soft
	}
	return err
}
