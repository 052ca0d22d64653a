package graph

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

// This file reads what the user's last run left in their graph.

// valid returns v, or nil if it cannot be read.
func valid(v G.Value) G.Value {
	if values.Validate(v) != nil {
		return nil
	}
	return v
}

// LabelOf names a node of a user's graph in a sentence.
func LabelOf(n *G.Node) string {
	if name := givenName(n); name != "" {
		return name
	}
	if node, err := outline(n); err == nil {
		node.Operands = make([]int, len(Operands(n)))
		return node.Mention()
	}
	return n.Name()
}

// GradientOf returns the gradient that a solver gets from n, or nil.
func GradientOf(n G.ValueGrad) G.Value {
	grad, err := n.Grad()
	if err != nil {
		return nil
	}
	return valid(grad)
}

// NodeGradientOf returns the value of n's gradient node, or nil. It is the last run's alone,
// where the gradient that BindDualValues keeps adds up the runs.
func NodeGradientOf(n *G.Node) G.Value {
	if n.Deriv() == nil {
		return nil
	}
	return valid(n.Deriv().Value())
}

// HoldsGradient reports whether n has a gradient of its own, apart from its gradient node's value.
func HoldsGradient(n *G.Node) bool { return hasDual(n) }

// RanOnLisp reports whether a LispMachine has run cost, which has no gradient nodes.
func RanOnLisp(cost *G.Node) bool { return hasDual(cost) && cost.Deriv() == nil }

// WrittenOver returns one of some inputs in whose memory the last run left the result of an
// elementwise op; or nil.
func WrittenOver(inputs G.Nodes) *G.Node {
	owners := map[uintptr]*G.Node{}
	for _, n := range inputs {
		owners[n.Value().Uintptr()] = n
	}
	for _, n := range inputs[0].Graph().AllNodes() {
		if v := valid(n.Value()); v != nil && typeName(n.Op()) == "elemBinOp" && owners[v.Uintptr()] != nil {
			return owners[v.Uintptr()]
		}
	}
	return nil
}

// Trained returns the inputs that G.Grad gave a gradient of cost.
func Trained(cost *G.Node) G.Nodes {
	leaves := floatVariables(cost)
	grads := ownGradients(cost, leaves)
	var trained G.Nodes
	for k, n := range leaves {
		if grads[k] != nil {
			trained = append(trained, n)
		}
	}
	return trained
}

// Recall says how well a program repeats the last run.
type Recall struct {
	// Lost names what keeps the run from being repeated; "" if nothing is known to.
	Lost string
	// Doubtful names a user's random op, whose draw may or may not be the run's.
	Doubtful string
}

// FromLastRun is [Reader.FromGraph] with the random draws that the last run made, as far as the
// graph still holds them.
func (r *Reader) FromLastRun(cost *G.Node, wrt G.Nodes) (*Program, Recall, error) {
	if err := validateGraph(cost, wrt); err != nil {
		return nil, Recall{}, err
	}
	var recall Recall
	order, _ := ancestors(G.Nodes{cost})
	r.ops = map[*G.Node]G.Op{}
	for _, n := range order {
		_, random := n.Op().(freezer)
		switch last := valid(n.Value()); {
		case typeName(n.Op()) == "dropoutOp" && opField(n.Op(), "isTraining").Bool() && opField(n.Op(), "probability").Float() > 0:
			recall.Lost = "the mask that G.Dropout drew cannot be recovered"
		case random && last != nil && !slices.Contains(DiffWRT(n.Op(), len(Operands(n))), true):
			r.ops[n] = drawn{n.Op().(G.SDOp), values.Clone(last)}
		}
		if random && !isOurs(Unamended(n.Op())) {
			recall.Doubtful = OpName(n.Op())
		}
	}
	for _, n := range cost.Graph().AllNodes() {
		if isSet(n) && slices.Contains(order, Operands(n)[0]) && overwrites(n) {
			recall.Lost = "G.Set changed " + LabelOf(Operands(n)[0]) + " during the run"
		}
	}
	p, err := r.FromGraph(cost, wrt)
	if err != nil {
		return nil, recall, err
	}
	return p.WithValues(lastDraws(p, order)), recall, nil
}

// overwrites reports whether a G.Set changes its target. It does only if its source is an op that
// can work in place on the target.
func overwrites(set *G.Node) bool {
	target, source := Operands(set)[0], Operands(set)[1]
	if len(Operands(source)) == 0 {
		return false
	}
	k := source.Op().OverwritesInput()
	return k >= 0 && k < len(Operands(source)) && Operands(source)[k] == target
}

// lastDraws returns the values that Gorgonia's random nodes hold, by their position in p.
func lastDraws(p *Program, nodes G.Nodes) map[int]G.Value {
	draws := map[int]G.Value{}
	for _, n := range nodes {
		if typeName(n.Op()) == "randomOp" && valid(n.Value()) != nil {
			draws[slices.IndexFunc(p.Nodes, func(m Node) bool { return m.id == n.ID() })] = values.View(n.Value())
		}
	}
	return draws
}

// drawn stands in for a random op that has no gradient, and gives the draw that it made last.
type drawn struct {
	G.SDOp
	value G.Value
}

func (d drawn) Do(...G.Value) (G.Value, error) { return values.Clone(d.value), nil }
func (drawn) Stateless() bool                  { return true }
func (drawn) StopsGradient() bool              { return true }
