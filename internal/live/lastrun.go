package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Recall says how well a program repeats the last run.
type Recall struct {
	// Lost names what keeps the run from being repeated; "" if nothing is known to.
	Lost string
	// Doubtful names a user's random op, whose draw may or may not be the run's.
	Doubtful string
}

// ReadLastRun is [graph.Reader.FromGraph] with the random draws that the last run made, as far as
// the graph still holds them.
func ReadLastRun(r *graph.Reader, cost *G.Node, wrt G.Nodes) (*graph.Program, Recall, error) {
	if err := graph.ValidateGraph(cost, wrt); err != nil {
		return nil, Recall{}, err
	}
	needed, _ := graph.Ancestors(G.Nodes{cost}) // FromGraph reports a broken graph
	recall := recallOf(cost.Graph(), needed)
	r.Substitute(repeatedOps(needed))
	p, err := r.FromGraph(cost, wrt)
	if err != nil {
		return nil, recall, err
	}
	draws := map[int]G.Value{}
	for _, n := range needed {
		if adapter.KindOf(n.Op()) == adapter.OpRandom && valid(n.Value()) != nil {
			draws[p.Source.At[n]] = values.View(n.Value())
		}
	}
	return p.WithValues(draws), recall, nil
}

func recallOf(g *G.ExprGraph, needed G.Nodes) (recall Recall) {
	for _, n := range needed {
		if dropsElements(n.Op()) {
			recall.Lost = "the mask that G.Dropout drew cannot be recovered"
		}
		_, random := n.Op().(adapter.Freezer)
		if random && !adapter.IsFromOpsExtra(n.Op()) {
			recall.Doubtful = adapter.OpName(n.Op())
		}
	}
	for _, set := range filter(g.AllNodes(), adapter.IsSet) {
		target := adapter.Operands(set)[0]
		if slices.Contains(needed, target) && changesTarget(set) {
			recall.Lost = "G.Set changed " + LabelOf(target) + " during the run"
		}
	}
	return recall
}

// dropsElements reports whether op is Gorgonia's Dropout, and draws a mask.
func dropsElements(op G.Op) bool {
	if adapter.KindOf(op) != adapter.OpDropout {
		return false
	}
	dropout := adapter.Decode(op)
	return !dropout.Eval && dropout.Probability > 0
}

// changesTarget reports whether a G.Set changes its target. It does only if its source is an op
// that can work in place on the target.
func changesTarget(set *G.Node) bool {
	target := adapter.Operands(set)[0]
	source := adapter.Operands(set)[1]
	if adapter.IsLeaf(source) {
		return false
	}
	operands := adapter.Operands(source)
	k := source.Op().OverwritesInput()
	return k >= 0 && k < len(operands) && operands[k] == target
}

// repeatedOps returns a stand-in for each random op that passes no gradient and holds a draw.
func repeatedOps(nodes G.Nodes) map[*G.Node]G.Op {
	ops := map[*G.Node]G.Op{}
	for _, n := range nodes {
		if _, random := n.Op().(adapter.Freezer); !random {
			continue
		}
		last := valid(n.Value())
		if last != nil && !adapter.PassesGradient(n.Op(), len(adapter.Operands(n))) {
			ops[n] = drawn{n.Op().(G.SDOp), values.Clone(last)}
		}
	}
	return ops
}

// drawn stands in for a random op that has no gradient, and gives the draw that it made last.
type drawn struct {
	G.SDOp
	value G.Value
}

func (d drawn) Do(...G.Value) (G.Value, error) { return values.Clone(d.value), nil }
func (drawn) Stateless() bool                  { return true }
func (drawn) StopsGradient() bool              { return true }

// WrittenOver returns one of some inputs in whose memory the last run left the result of an
// elementwise op, or nil.
func WrittenOver(inputs G.Nodes) *G.Node {
	owners := map[uintptr]*G.Node{}
	for _, n := range inputs {
		owners[n.Value().Uintptr()] = n
	}
	for _, n := range inputs[0].Graph().AllNodes() {
		if adapter.KindOf(n.Op()) != adapter.OpBinary || valid(n.Value()) == nil {
			continue
		}
		if owner := owners[n.Value().Uintptr()]; owner != nil {
			return owner
		}
	}
	return nil
}
