package backprop

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Staging says how to rehearse a graph. With Lisp alone set or not, it is run as the user's own
// machine runs it; each other field takes away one way of going wrong.
type Staging struct {
	Lisp bool

	PlainValues bool // every leaf holds a plain row-major value
	OwnHashes   bool // no two nodes have one hash
	NoSets      bool // G.Set is left out
	Isolated    int  // so many of the first nodes share no memory with another
}

// Rehearsal is what a solver would get from the first steps of training, if no weight moved.
type Rehearsal struct {
	// Steps holds, for each step, each input's gradient or nil. A LispMachine leaves its gradients
	// in the graph for the next, so it has two steps; the second is nil if it fails.
	Steps [][]G.Value
	// Spoiled lists the leaves that the first run wrote over.
	Spoiled []int
}

// Rehearse runs a guarded copy of a whole graph as a training loop does.
func Rehearse(ctx context.Context, w *graph.Whole, s Staging) (*Rehearsal, error) {
	var r *rig
	if err := failure.Catch(func() (err error) { r, err = stage(ctx, w, s); return err }); err != nil {
		return nil, err
	}
	first, err := r.step(w, s.Lisp)
	if err != nil {
		return nil, err
	}
	rehearsal := &Rehearsal{Steps: [][]G.Value{first}}
	for i, n := range w.Nodes {
		if n.Kind != graph.Apply && n.Kind != graph.Read && !values.Same(r.nodes[i].Value(), n.Value) {
			rehearsal.Spoiled = append(rehearsal.Spoiled, i)
		}
	}
	if s.Lisp && len(rehearsal.Spoiled) == 0 {
		second, _ := r.step(w, true)
		rehearsal.Steps = append(rehearsal.Steps, second)
	}
	return rehearsal, ctx.Err()
}

func stage(ctx context.Context, w *graph.Whole, s Staging) (*rig, error) {
	r := &rig{
		graph: G.NewGraph(), nodes: make(G.Nodes, len(w.Nodes)), foreign: true,
		watch: &watch{ctx: ctx, lisp: s.Lisp, done: make(chan error, 2)},
	}
	ops := graph.RunnableOps(w.Nodes)
	for i := range w.Nodes {
		switch n := &w.Nodes[i]; {
		case w.IsSet(i) && s.NoSets:
		case n.Kind == graph.Read:
			r.nodes[i] = w.Build(r.graph, i, nil, r.nodes, false)
		case n.Kind == graph.Apply:
			g := &guard{Op: ops[i], node: n, watch: r.watch, pass: "forward"}
			if err := g.chooseBackward(nil, false); err != nil {
				return nil, err
			}
			isolate := i < s.Isolated
			if isolate {
				g.Op = isolated{g.Op}
			}
			g.after = func(output *G.Node) {
				if w.PoolsGradient(i) {
					r.replaceGradient(output, n.Form.Zero())
				} else if isolate {
					graph.SetGradient(output, n.Form.Zero())
				}
			}
			r.nodes[i] = w.Build(r.graph, i, g, r.nodes, !s.OwnHashes)
		case n.IsScalarConstant():
			r.nodes[i] = r.constant(i, n)
		default:
			v := w.Stored(i)
			if s.PlainValues {
				v = values.CloneAs(n.Value, n.Form)
			}
			r.nodes[i] = w.Build(r.graph, i, nil, r.nodes, !s.OwnHashes)
			if err := G.Let(r.nodes[i], v); err != nil {
				return nil, err
			}
		}
	}
	for k, j := range w.Grads {
		if j != graph.None && r.nodes[w.Inputs[k]].Deriv() == nil {
			G.SetDerivOf(r.nodes[j], r.nodes[w.Inputs[k]])
		}
	}
	if s.Lisp {
		r.addRoot([]int{w.Cost}, [][]float64{{1}})
	}
	return r, nil
}

// replaceGradient takes n's gradient from all nodes that hold it, as the result of a SoftMax holds
// its operand's. They go on sharing, but no tensor that the pool may lend to another.
func (r *rig) replaceGradient(n *G.Node, fresh G.Value) {
	pooled, _ := n.Grad() // nil if there is none
	for _, holder := range r.nodes {
		if holder != nil && graph.HoldsGradient(holder) {
			if held, _ := holder.Grad(); held == pooled {
				graph.SetGradient(holder, fresh)
			}
		}
	}
}

// step runs a new machine, and takes the gradients as a solver does, leaving zeros.
func (r *rig) step(w *graph.Whole, lisp bool) (grads []G.Value, err error) {
	learnables := make(G.Nodes, len(w.Inputs))
	for k, i := range w.Inputs {
		if i != graph.None && values.IsFloat(w.Nodes[i].Form.Dtype) && (lisp || w.Grads[k] != graph.None) {
			learnables[k] = r.nodes[i]
		}
	}
	err = r.run(1, func() G.VM {
		if lisp {
			return G.NewLispMachine(r.graph)
		}
		return G.NewTapeMachine(r.graph, G.BindDualValues(slices.DeleteFunc(slices.Clone(learnables), func(n *G.Node) bool { return n == nil })...))
	})
	if err != nil {
		return nil, err
	}
	grads = make([]G.Value, len(learnables))
	var held []G.Value
	for k, n := range learnables {
		if n == nil {
			continue
		}
		grad := graph.GradientOf(n)
		if grad == nil {
			return nil, failure.NoGradient("the run left no gradient for %s", w.Nodes[w.Inputs[k]].Label())
		}
		grads[k], held = values.Clone(grad), append(held, grad)
	}
	for _, grad := range held {
		G.ZeroValue(grad)
	}
	return grads, nil
}

// isolated is an op that gets copies of its operands, and so never works in place.
type isolated struct{ G.Op }

func (op isolated) Do(operands ...G.Value) (G.Value, error) {
	copies := make([]G.Value, len(operands))
	for k, v := range operands {
		copies[k] = values.Clone(v)
	}
	v, err := op.Op.Do(copies...)
	if err != nil || values.Validate(v) != nil {
		return v, err
	}
	return values.Clone(v), nil
}
