package graph

import (
	"errors"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/opmode"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Reader reads graphs into programs. The programs of one Reader agree on every random draw. Close
// it when they have run for the last time.
type Reader struct {
	Seed     draw.Seed
	Training *bool // the mode to put ops in; nil keeps each op's own
	// SetsModes lets the reader switch the users' ops, which it cannot copy. Without it they stay
	// as they are, and Close is not needed.
	SetsModes bool
	Limits    Limits

	readsModel bool // so no machine has put the ops in a mode yet
	copier     adapter.Copier
	ops        map[*G.Node]G.Op

	modes    opmode.Claim
	switched G.Nodes // whose ops have a mode of their own that cannot be put back
}

// Close puts back the mode of the user's own ops.
func (r *Reader) Close() { r.modes.Release() }

// Substitute makes the reader forget the ops that it has read, and take the given ones for those of
// some nodes. It keeps the map.
func (r *Reader) Substitute(ops map[*G.Node]G.Op) { r.ops = ops }

// FromOutputs reads the nodes that outputs need into a program that has no inputs.
func (r *Reader) FromOutputs(outputs G.Nodes) (*Program, error) { return r.program(nil, outputs) }

// program reads the nodes that outputs need, and the inputs.
func (r *Reader) program(inputs, outputs G.Nodes) (*Program, error) {
	if len(inputs) > 0 {
		if err := r.Limits.check(inputs[0].Graph()); err != nil {
			return nil, err
		}
	}
	order, err := Ancestors(slices.Concat(inputs, outputs))
	if err != nil {
		return nil, err
	}
	nodes, at, err := Flatten(order, r.Node)
	if err != nil {
		return nil, err
	}
	return &Program{
		Nodes:    nodes,
		Inputs:   at.Of(inputs),
		Outputs:  at.Of(outputs),
		Weight:   1,
		Switched: slices.DeleteFunc(at.Of(r.switched), func(i int) bool { return i == None }),
		Source:   Source{Nodes: order, At: at, Seed: r.Seed, Training: r.Training},
	}, nil
}

// Node is like [NodeOf], but gives a node that can be run: what is random in it is frozen, its op
// is private if it can be, and its value is valid.
func (r *Reader) Node(n *G.Node) (Node, error) {
	node, err := NodeOf(n)
	if err != nil || node.Kind == Read {
		return node, err
	}
	node.maskSeed = r.Seed.Sub(draw.ForMasks).Sub(int(n.ID()))
	if node.Kind == Apply {
		node.Op, err = r.op(n)
		if err != nil {
			return node, failure.Crash("%s could not be frozen or put in its mode: %w", node.OpLabel(), err)
		}
		return node, nil
	}
	if adapter.KindOf(n.Op()) == adapter.OpRandom {
		node.Name = n.Name()
		node.Value = drawRandom(adapter.Decode(n.Op()).Random, node.Form, node.maskSeed)
	}
	if err := node.validateValue(); err != nil {
		return node, err
	}
	node.Value = values.View(node.Value)
	return node, nil
}

// validateValue returns an error unless a leaf holds a value of its own size and dtype.
func (n *Node) validateValue() error {
	if values.IsNil(n.Value) {
		return failure.BadInput("input %s has no value; bind one with G.Let, G.WithValue or G.WithInit", n.Label())
	}
	if err := values.Validate(n.Value); err != nil {
		return failure.BadInput("the value of %s %v", n.Label(), err)
	}
	held := values.FormOf(n.Value)
	if held.Size() != n.Form.Size() || held.Dtype != n.Form.Dtype {
		return failure.BadInput("%s is declared as %v %s but holds a value of %v %s; bind one that fits",
			n.Label(), n.Form.Dtype, values.ShapeString(n.Form.Shape), held.Dtype, values.ShapeString(held.Shape))
	}
	return nil
}

// op returns the template of n's op: frozen, private if it can be, and in the reader's mode.
func (r *Reader) op(n *G.Node) (G.Op, error) {
	if op, ok := r.ops[n]; ok {
		return op, nil
	}
	op := r.copier.Copy(n.Op())
	private := adapter.IsGorgonias(op)
	err := failure.Catch(func() error {
		if random, ok := op.(adapter.Freezer); ok {
			frozen := random.Freeze()
			if frozen == nil {
				return errors.New("its Freeze returned nil")
			}
			op = frozen
			private = true
		}
		return r.setMode(n, op, private)
	})
	if r.ops == nil {
		r.ops = map[*G.Node]G.Op{}
	}
	r.ops[n] = op
	return op, err
}

// setMode puts the template of n's op in the reader's mode. Unless the template is private, that
// writes to the user's own op until Close.
func (r *Reader) setMode(n *G.Node, op G.Op, private bool) error {
	moded, hasMode := adapter.Unwrap(op).(G.TrainModeOp)
	switch {
	case !hasMode:
		return nil
	case private && r.Training != nil: // otherwise it keeps the original's mode
		return moded.SetTraining(*r.Training)
	case private, !r.SetsModes:
		return nil
	}
	restorable, err := r.modes.Hold(moded, r.wantedMode())
	if !restorable && r.Training != nil {
		r.switched = append(r.switched, n)
	}
	return err
}

// wantedMode returns the mode that users' ops are to be in. Those of a model have met no machine
// yet, and may wait for one to put them in train mode.
func (r *Reader) wantedMode() opmode.Mode {
	switch {
	case r.Training != nil && !*r.Training:
		return opmode.Eval
	case r.Training != nil, r.readsModel:
		return opmode.Train
	}
	return opmode.Own
}

// drawRandom makes a value for one of Gorgonia's random nodes. Their own Do is seeded from the
// clock, which would keep a check from repeating.
func drawRandom(random adapter.Random, form values.Form, seed draw.Seed) G.Value {
	rng := seed.Rand()
	data := make([]float64, form.Size())
	for i := range data {
		switch random.Distribution {
		case adapter.Uniform:
			data[i] = random.A + (random.B-random.A)*rng.Float64()
		case adapter.Gaussian:
			data[i] = random.A + random.B*rng.NormFloat64()
		case adapter.Binomial:
			for range int(random.A) {
				data[i] += math.Floor(rng.Float64() + random.B) // 1 with probability B
			}
		}
	}
	return form.New(data)
}
