package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Reader reads graphs into programs. The programs of one Reader agree on every
// random draw. Close it when they have run for the last time.
type Reader struct {
	Seed     draw.Seed
	Training *bool // the mode to put ops in; nil keeps each op's own
	// SetsModes lets the reader switch ops that it cannot copy. Without it they stay as they are,
	// and Close is not needed.
	SetsModes bool
	Limits    Limits

	fresh  bool // the graph is a model's, which no machine has put in a mode yet
	copier copier
	ops    map[*G.Node]G.Op

	claimed  []opIdentity // the users' ops that it holds in a mode; nil if it holds none
	switched G.Nodes      // the nodes of those whose own mode cannot be put back
}

// program reads the nodes that outputs need, and the inputs.
func (r *Reader) program(inputs, outputs G.Nodes) (*Program, map[*G.Node]int, error) {
	if len(inputs) > 0 {
		if err := r.Limits.check(inputs[0].Graph()); err != nil {
			return nil, nil, err
		}
	}
	order, err := ancestors(slices.Concat(inputs, outputs))
	if err != nil {
		return nil, nil, err
	}
	nodes, at, err := flatten(order, r.node)
	if err != nil {
		return nil, nil, err
	}
	return &Program{Nodes: nodes, Inputs: positions(at, inputs), Outputs: positions(at, outputs), Weight: 1, Switched: slices.DeleteFunc(positions(at, r.switched), func(i int) bool { return i == None }), source: source{r.Seed, r.Training, at}}, at, nil
}

func positions(at map[*G.Node]int, nodes G.Nodes) []int {
	list := make([]int, len(nodes))
	for i, n := range nodes {
		var ok bool
		if list[i], ok = at[n]; !ok {
			list[i] = None
		}
	}
	return list
}

// flatten turns nodes that are in order into a list that refers by position.
func flatten(order G.Nodes, convert func(*G.Node) (Node, error)) ([]Node, map[*G.Node]int, error) {
	nodes, at := make([]Node, len(order)), make(map[*G.Node]int, len(order))
	for i, n := range order {
		var err error
		if nodes[i], err = convert(n); err != nil {
			return nil, nil, err
		}
		nodes[i].Operands = positions(at, Operands(n))
		at[n] = i
	}
	return nodes, at, nil
}

// ancestors returns the non-nil roots and all that they read, operands first
// and otherwise as they were made: the machines' order of work follows that.
func ancestors(roots G.Nodes) (G.Nodes, error) {
	const found, open, placed = 1, 2, 3
	state := map[*G.Node]int{}
	var all, order G.Nodes
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; n != nil && state[n] == 0 {
			state[n] = found
			all = append(all, n)
			queue = append(queue, Operands(n)...)
		}
	}
	slices.SortStableFunc(all, func(a, b *G.Node) int { return cmp.Compare(a.ID(), b.ID()) })
	var place func(n *G.Node) bool
	place = func(n *G.Node) bool {
		if state[n] != found {
			return state[n] == placed
		}
		state[n] = open
		if n.Type() == nil && n.Op() == nil || slices.ContainsFunc(Operands(n), func(c *G.Node) bool { return !place(c) }) {
			return false
		}
		state[n] = placed
		order = append(order, n)
		return true
	}
	for _, n := range all {
		if !place(n) {
			return nil, failure.Crash("the graph reads a node that Gorgonia has recycled, as it does when Log, or Pow's gradient, is applied to 1+x or 1-x; give that sum no other reader, or add the 1 as a variable")
		}
	}
	return order, nil
}

// outline returns what n says of itself, with its op and value as they are.
func outline(n *G.Node) (Node, error) {
	node := Node{Name: givenName(n), id: n.ID(), typ: n.Type()}
	kind := typeName(n.Op())
	if kind == "readOp" {
		node.Kind = Read
		return node, nil
	}
	if err := failure.Catch(func() error {
		node.Form = values.Form{Dtype: n.Dtype(), Shape: slices.Clone([]int(n.Shape())), Scalar: n.IsScalar()}
		return nil
	}); err != nil {
		return node, failure.BadInput("node %s has no value type (%v); use a node that computes a number or a tensor", n.Name(), err)
	}
	switch kind {
	case "constantScalar":
		node.constant = n.Op()
		fallthrough
	case "constantTensor", "randomOp":
		node.Kind, node.Value = Constant, n.Value()
	default:
		if node.Op = n.Op(); node.Op != nil {
			node.Kind = Apply
		} else {
			node.Value = n.Value()
		}
	}
	return node, nil
}

// node converts a node of a user's graph, freezing what is random in it.
func (r *Reader) node(n *G.Node) (Node, error) {
	node, err := outline(n)
	if err != nil || node.Kind == Read {
		return node, err
	}
	node.mask = r.Seed.Sub(draw.ForMasks).Sub(int(n.ID()))
	if node.Kind == Apply {
		node.Op, err = r.op(n)
		if err != nil {
			err = failure.Crash("%s could not be frozen or put in its mode: %w", node.OpLabel(), err)
		}
		return node, err
	}
	if typeName(n.Op()) == "randomOp" {
		node.Name, node.Value = n.Name(), drawRandom(n.Op(), node.Form, node.mask)
	}
	if values.IsNil(node.Value) {
		return node, failure.BadInput("input %s has no value; bind one with G.Let, G.WithValue or G.WithInit", node.Label())
	}
	if err := values.Validate(node.Value); err != nil {
		return node, failure.BadInput("the value of %s %v", node.Label(), err)
	}
	if f := values.FormOf(node.Value); f.Size() != node.Form.Size() || f.Dtype != node.Form.Dtype {
		return node, failure.BadInput("%s is declared as %v %s but holds a value of %v %s; bind one that fits",
			node.Label(), node.Form.Dtype, values.ShapeString(node.Form.Shape), f.Dtype, values.ShapeString(f.Shape))
	}
	node.Value = values.View(node.Value)
	return node, nil
}

// op returns the template of n's op: frozen, private if it can be, and in the
// reader's mode.
func (r *Reader) op(n *G.Node) (G.Op, error) {
	if op, ok := r.ops[n]; ok {
		return op, nil
	}
	op, private := r.copier.op(n.Op()), typeName(n.Op()) != ""
	err := failure.Catch(func() error {
		if f, ok := op.(freezer); ok {
			frozen := f.Freeze()
			if frozen == nil {
				return fmt.Errorf("its Freeze returned nil")
			}
			op, private = frozen, true
		}
		moded, ok := Unamended(op).(G.TrainModeOp)
		switch {
		case ok && private && r.Training != nil: // the ops that can be copied start in train mode
			return moded.SetTraining(*r.Training)
		case ok && !private && r.SetsModes:
			known, err := r.claimMode(moded)
			if !known && r.Training != nil {
				r.switched = append(r.switched, n)
			}
			return err
		}
		return nil
	})
	if r.ops == nil {
		r.ops = map[*G.Node]G.Op{}
	}
	r.ops[n] = op
	return op, err
}

// drawRandom makes a value for one of Gorgonia's random nodes. Their own Do is
// seeded from the clock, which would keep a check from repeating.
func drawRandom(op G.Op, form values.Form, seed draw.Seed) G.Value {
	const uniform, gaussian = 0, 1
	a, b, rng := opField(op, "a").Float(), opField(op, "b").Float(), seed.Rand()
	data := make([]float64, form.Size())
	for i := range data {
		switch opField(op, "which").Uint() {
		case uniform:
			data[i] = a + (b-a)*rng.Float64()
		case gaussian:
			data[i] = a + b*rng.NormFloat64()
		default: // binomial
			for range int(a) {
				data[i] += math.Floor(rng.Float64() + b)
			}
		}
	}
	return form.New(data)
}
