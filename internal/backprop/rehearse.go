package backprop

import (
	"context"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Staging says how to rehearse a graph. With no field set but Lisp, the graph runs as it does on the
// user's own machine. Each other field takes away one way of going wrong.
type Staging struct {
	Lisp bool

	PlainValues bool // every leaf holds a plain row-major value
	OwnHashes   bool // no two nodes have one hash
	NoSets      bool // G.Set is left out
	Isolated    int  // this many of the first nodes share no memory with another
}

// Rehearsal is what a solver would get from the first steps of training, if no weight moved.
type Rehearsal struct {
	// Steps holds, for each step, each input's gradient or nil. A LispMachine leaves its gradients
	// in the graph for the next, so it has two steps; the second is nil if it fails.
	Steps [][]G.Value
	// Overwritten lists the leaves that the first run wrote over.
	Overwritten []int
}

// Rehearse runs a guarded copy of a whole graph as a training loop does. Where Run removes what a
// graph's storage, hashes and statements do to the gradient, Rehearse keeps it.
func Rehearse(ctx context.Context, w *live.Whole, staging Staging) (*Rehearsal, error) {
	s := &stage{rig: emptyRig(ctx, len(w.Nodes), staging.Lisp), whole: w, staging: staging}
	if err := failure.Catch(s.build); err != nil {
		return nil, err
	}
	first, err := s.step()
	if err != nil {
		return nil, err
	}
	rehearsal := &Rehearsal{Steps: [][]G.Value{first}, Overwritten: s.overwrittenLeaves()}
	if staging.Lisp && len(rehearsal.Overwritten) == 0 {
		second, _ := s.step() // a failure is reported as a nil step
		rehearsal.Steps = append(rehearsal.Steps, second)
	}
	return rehearsal, ctx.Err()
}

// stage is the copy of a whole graph on which a rehearsal runs.
type stage struct {
	rig     *rig
	whole   *live.Whole
	staging Staging
}

func (s *stage) build() error {
	r := s.rig
	w := s.whole
	r.runsUserCode = true
	ops := graph.RunnableOps(w.Nodes)
	for i := range w.Nodes {
		n := &w.Nodes[i]
		var err error
		switch {
		case w.IsSet(i) && s.staging.NoSets:
			continue
		case n.Kind == graph.Read:
			s.addNode(i, nil)
		case n.Kind == graph.Apply:
			err = s.addOp(i, ops[i])
		case n.IsScalarConstant():
			r.addConstant(i, n)
		default:
			err = s.addLeaf(i)
		}
		if err != nil {
			return err
		}
	}

	for k, grad := range w.Grads {
		if grad == graph.None {
			continue
		}
		input := r.nodes[w.Inputs[k]]
		if input.Deriv() == nil { // an input may be listed twice
			G.SetDerivOf(r.nodes[grad], input)
		}
	}
	if s.staging.Lisp {
		r.addRoot([]int{w.Cost}, [][]float64{{1}})
	}
	return nil
}

// addNode adds a copy of node i, with op in place of its own.
func (s *stage) addNode(i int, op G.Op) {
	sameHash := !s.staging.OwnHashes
	s.rig.nodes[i] = s.whole.Build(s.rig.graph, i, op, s.rig.nodes, sameHash)
}

func (s *stage) addOp(i int, op G.Op) error {
	n := &s.whole.Nodes[i]
	g := newGuard(op, n, s.rig.state)
	backward, err := chooseBackward(s.rig.state.ctx, g, nil, false)
	if err != nil {
		return err
	}
	g.backward = backward
	isolate := i < s.staging.Isolated
	if isolate {
		g.Op = isolated{op}
	}
	// Otherwise the gradient stays in the graph, as it does in the user's, for the next step to meet.
	g.afterBackward = func(output *G.Node) {
		switch {
		case s.whole.PoolsGradient(i):
			s.replaceGradient(output, n.Form.Zero())
		case isolate:
			adapter.SetGradient(output, n.Form.Zero())
		}
	}
	s.addNode(i, g)
	return nil
}

func (s *stage) addLeaf(i int) error {
	n := &s.whole.Nodes[i]
	var v G.Value
	if s.staging.PlainValues {
		v = values.CloneAs(n.Value, n.Form)
	} else {
		v = s.whole.Stored(i)
	}
	s.addNode(i, nil)
	return G.Let(s.rig.nodes[i], v)
}

// replaceGradient takes n's gradient from all nodes that hold it, as the result of a SoftMax holds
// its operand's. They go on sharing, but no tensor that the pool may lend to another.
func (s *stage) replaceGradient(n *G.Node, fresh G.Value) {
	pooled, _ := n.Grad() // nil if there is none
	for _, holder := range s.rig.nodes {
		if holder == nil || !adapter.HoldsGradient(holder) {
			continue
		}
		held, _ := holder.Grad()
		if held == pooled {
			adapter.SetGradient(holder, fresh)
		}
	}
}

// overwrittenLeaves returns the leaves whose value differs from the user's.
func (s *stage) overwrittenLeaves() []int {
	var leaves []int
	for i, n := range s.whole.Nodes {
		isLeaf := n.Kind == graph.Variable || n.Kind == graph.Constant
		if isLeaf && !values.Same(s.rig.nodes[i].Value(), n.Value) {
			leaves = append(leaves, i)
		}
	}
	return leaves
}

// isLearnable reports whether a run gives the k-th input a gradient.
func (s *stage) isLearnable(k int) bool {
	i := s.whole.Inputs[k]
	if i == graph.None || !values.IsFloat(s.whole.Nodes[i].Form.Dtype) {
		return false
	}
	return s.staging.Lisp || s.whole.Grads[k] != graph.None
}

func (s *stage) newMachine() G.VM {
	if s.staging.Lisp {
		return G.NewLispMachine(s.rig.graph)
	}
	learnables := G.Nodes{}
	for k, i := range s.whole.Inputs {
		if s.isLearnable(k) {
			learnables = append(learnables, s.rig.nodes[i])
		}
	}
	return G.NewTapeMachine(s.rig.graph, G.BindDualValues(learnables...))
}

// step runs a new machine, and takes the gradients as a solver does, leaving zeros.
func (s *stage) step() ([]G.Value, error) {
	if err := s.rig.run(1, s.newMachine); err != nil {
		return nil, err
	}
	copies := make([]G.Value, len(s.whole.Inputs))
	var originals []G.Value
	for k, i := range s.whole.Inputs {
		if !s.isLearnable(k) {
			continue
		}
		grad := live.GradientOf(s.rig.nodes[i])
		if grad == nil {
			return nil, failure.NoGradient("the run left no gradient for %s", s.whole.Nodes[i].Label())
		}
		copies[k] = values.Clone(grad)
		originals = append(originals, grad)
	}
	// Two inputs may share one gradient, so none is zeroed until all are copied.
	for _, grad := range originals {
		G.ZeroValue(grad)
	}
	return copies, nil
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
		return v, err // the guard reports a result that is not valid
	}
	return values.Clone(v), nil
}
