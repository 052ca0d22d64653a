package engine

import (
	"context"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// rig is a guarded copy of some nodes, for one machine to run.
type rig struct {
	graph  *G.ExprGraph
	nodes  G.Nodes  // nil for a leaf that nothing reads
	guards []*guard // nil for a node that is not an op
	watch  *watch
}

// newRig copies the nodes. Leaves are left out unless they are read or wanted.
func newRig(ctx context.Context, nodes []Node, wanted []int, lisp bool) (r *rig, err error) {
	// The TapeMachine takes two nodes with one 32-bit hash for one node. Among
	// thousands that is not rare, so other keys are tried until all differ.
	err = failure.Catch(func() (err error) {
		for salt := draw.Seed(0); salt < 100; salt++ {
			if r, err = build(ctx, nodes, wanted, lisp, salt); err != nil || !r.collides() {
				break
			}
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		return nil, failure.Crash("the graph could not be copied: %w", err)
	}
	return r, err
}

func build(ctx context.Context, nodes []Node, wanted []int, lisp bool, salt draw.Seed) (*rig, error) {
	r := &rig{G.NewGraph(), make(G.Nodes, len(nodes)), make([]*guard, len(nodes)), &watch{ctx: ctx, lisp: lisp, done: make(chan error, 2)}}
	used, written := readers(nodes), make([]bool, len(nodes))
	for _, i := range wanted {
		if i != None {
			used[i]++
		}
	}
	for i := range nodes {
		for _, operand := range nodes[i].Operands {
			written[operand] = written[operand] || lisp || !onlyReads(&nodes[i], nodes[operand].Form.Size())
		}
	}
	var ops copier
	for i := range nodes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n, name := &nodes[i], fmt.Sprint(i, "/", salt)
		switch {
		case n.Kind == read:
			r.nodes[i] = G.Read(r.nodes[n.Operands[0]], new(G.Value))
		case n.Kind == Apply:
			r.guards[i] = &guard{
				Op: ops.runnable(n), node: n, watch: r.watch, key: uint32(i) + uint32(salt)<<24, pass: "forward",
				idle: used[i] == 0 && isProduct(n),
			}
			r.nodes[i] = construct(r.graph, n, name, r.guards[i], pick(r.nodes, n.Operands))
		case used[i] == 0:
		case lisp && n.constant != nil: // its DoDiffs treat constants apart
			r.nodes[i] = r.graph.AddNode(G.NewConstant(values.Clone(n.Value), G.WithName(name)))
		default:
			v := values.View(n.Value)
			if written[i] {
				v = values.Clone(v)
			}
			if !v.Shape().Eq(n.Form.Shape) {
				v = n.Form.New(values.Floats(v))
			}
			r.nodes[i] = construct(r.graph, n, name, nil, nil)
			if err := G.Let(r.nodes[i], v); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

func (r *rig) collides() bool {
	seen := map[uint32]bool{}
	for _, n := range r.graph.AllNodes() {
		if seen[n.Hashcode()] {
			return true
		}
		seen[n.Hashcode()] = true
	}
	return false
}

// keep records the results of some nodes as they are made, since the
// TapeMachine may overwrite them later.
func (r *rig) keep(list []int) {
	for _, i := range list {
		if i != None && r.guards[i] != nil {
			r.guards[i].keep, r.guards[i].idle = true, false
		}
	}
}

// kept returns a recorded result, or else a node's value now.
func (r *rig) kept(i int) G.Value {
	switch {
	case i == None || r.nodes[i] == nil:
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
	go func() { r.watch.done <- failure.Catch(m.RunAll) }()
	err := <-r.watch.done
	switch {
	case r.watch.err != nil:
		return r.watch.err
	case err != nil && r.watch.soft != nil:
		return r.watch.soft
	}
	return err
}
