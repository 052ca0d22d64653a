package loop

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// step is what a solver is handed for one step of training.
type step struct {
	Parts []*part  // one for each graph
	Twice []string // the learnables that were listed again

	first part // the memory of Parts[0]
}

// empty makes s ready to read another step. It keeps its memory, and nothing of a graph.
func (s *step) empty() {
	clear(s.Parts)
	clear(s.first.Params)
	clear(s.first.Nodes)
	*s = step{Parts: s.Parts[:0], first: part{Params: s.first.Params[:0], Nodes: s.first.Nodes[:0]}}
}

// part is the learnables of a step that are in one graph.
type part struct {
	Graph  *G.ExprGraph // nil if no learnable shows it
	Params []param      // each learnable once
	Nodes  G.Nodes      // of those that have one
	lastID int64        // the largest id among Nodes

	// The Watcher fills these in.
	Cost    *G.Node // nil if it is not known
	group   *group
	state   *graphState
	changes changeSet // since the group's last step
	symptom symptom   // of the cheap tests
	checked bool      // it has been given to a full check, which may still read it
	run     runMark   // of the run that gave the gradients
}

// param is one learnable at one step.
type param struct {
	Node  *G.Node // nil for a G.ValueGrad whose value is no node's
	Value G.Value
	Grad  G.Value // nil if it has none
	Norm  float64 // of Grad

	// Computed is the value of the gradient node, if the TapeMachine keeps that apart from Grad. It is
	// the last run's gradient, whereas Grad is the sum of the runs since it was cleared.
	Computed G.Value
	Differs  bool // Grad is not Computed

	source   G.ValueGrad
	position int              // in the argument of Step
	size     int              // the number of elements
	before   *values.Snapshot // of Value, if this step's update is measured
}

func (p *param) name() string {
	if p.Node == nil {
		return fmt.Sprint("learnable ", p.position)
	}
	return live.LabelOf(p.Node)
}

// read fills an empty step with the gradients in model. It shares their memory, and changes nothing. cost may be nil.
func (s *step) read(cost *G.Node, model []G.ValueGrad) error {
	if len(model) == 0 {
		return failure.BadInput("Step was given no learnable; pass G.NodesToValueGrads(learnables)")
	}
	if k := slices.IndexFunc(model, failure.IsNil[G.ValueGrad]); k >= 0 {
		return failure.BadInput("learnable %d is nil; pass G.NodesToValueGrads(learnables)", k)
	}
	home := homeGraph(cost, model)
	for k, source := range model {
		p := param{Node: nodeOf(source, home), Value: source.Value(), source: source, position: k}
		if err := p.validate(cost); err != nil {
			return err
		}
		p.size = values.Size(p.Value.Shape())
		g := home
		if p.Node != nil {
			g = p.Node.Graph()
		}
		if pt := s.partOf(g); pt.has(p.Node) {
			s.Twice = append(s.Twice, p.name())
		} else {
			pt.add(p)
		}
	}
	for _, pt := range s.Parts {
		pt.readGradients()
	}
	return nil
}

// partOf returns the part of a graph. It adds one if there is none.
func (s *step) partOf(g *G.ExprGraph) *part {
	if len(s.Parts) == 0 {
		s.first.Graph = g
		s.Parts = append(s.Parts, &s.first)
	}
	k := slices.IndexFunc(s.Parts, func(pt *part) bool { return pt.Graph == g })
	if k < 0 {
		k = len(s.Parts)
		s.Parts = append(s.Parts, &part{Graph: g})
	}
	return s.Parts[k]
}

// has reports whether n, which may be nil, is among the learnables. Most loops list those in the order in
// which they were made, and are spared the search.
func (pt *part) has(n *G.Node) bool {
	return n != nil && n.ID() <= pt.lastID && slices.Contains(pt.Nodes, n)
}

func (pt *part) add(p param) {
	pt.Params = append(pt.Params, p)
	if p.Node != nil {
		pt.Nodes = append(pt.Nodes, p.Node)
		pt.lastID = max(pt.lastID, p.Node.ID())
	}
}

// inGraph is a node, or a user's struct that embeds one.
type inGraph interface{ Graph() *G.ExprGraph }

// homeGraph returns the graph in which to look for a learnable that does not name its own, or nil.
func homeGraph(cost *G.Node, model []G.ValueGrad) *G.ExprGraph {
	if cost != nil {
		return cost.Graph()
	}
	for _, source := range model {
		if n, ok := source.(inGraph); ok {
			return n.Graph()
		}
	}
	return nil
}

// nodeOf returns source if it is a node, and otherwise the input that holds its value, or nil.
func nodeOf(source G.ValueGrad, g *G.ExprGraph) *G.Node {
	if n, ok := source.(*G.Node); ok {
		return n
	}
	if wrapper, ok := source.(inGraph); ok {
		g = wrapper.Graph()
	}
	v := source.Value()
	if g == nil || values.Validate(v) != nil {
		return nil
	}
	for _, n := range g.AllNodes() {
		if n.Op() == nil && n.Value() == v {
			return n
		}
	}
	return nil
}

func (p *param) validate(cost *G.Node) error {
	if p.Node != nil && cost != nil && p.Node.Graph() != cost.Graph() {
		return failure.BadInput("the learnable %s belongs to another graph than the cost; "+
			"give Watch a nil cost, and it finds the cost of each graph", p.name())
	}
	if p.Node != nil && p.Node.Op() != nil {
		return failure.BadInput("%s is a constant or the result of an op; give the solver input nodes", p.name())
	}
	if err := values.Validate(p.Value); err != nil {
		return failure.BadInput("the value of %s %v", p.name(), err)
	}
	if !values.IsFloat(p.Value.Dtype()) {
		return failure.BadInput("%s is of %v, which cannot be trained; give the solver only float32 and float64 learnables",
			p.name(), p.Value.Dtype())
	}
	return nil
}

// spreadAbove is the number of elements from which reading gradients repays a second goroutine.
const spreadAbove = 1 << 19

// readGradients is the only work of an ordinary step that grows with the number of weights.
func (pt *part) readGradients() {
	elements := 0
	for k := range pt.Params {
		p := &pt.Params[k]
		p.Grad = live.GradientOf(p.source) // this may be the user's code, so it stays on their goroutine
		elements += p.size
	}
	if elements > spreadAbove {
		parallel.Chunks(len(pt.Params), 1, func(k int) { pt.Params[k].measure() })
		return
	}
	for k := range pt.Params {
		pt.Params[k].measure()
	}
}

func (p *param) measure() {
	if p.Grad == nil {
		return
	}
	if p.Node != nil && adapter.HoldsGradient(p.Node) {
		p.Computed = live.NodeGradientOf(p.Node)
	}
	if p.Computed == nil {
		p.Norm = values.Norm(p.Grad)
		return
	}
	norm, identical := values.NormAndIdentical(p.Grad, p.Computed)
	p.Norm = norm
	p.Differs = !identical
}

// checkable returns the learnables that are nodes, in the order of Nodes.
func (pt *part) checkable() []param {
	return slices.DeleteFunc(slices.Clone(pt.Params), func(p param) bool { return p.Node == nil })
}

// allZero reports whether no learnable has a gradient other than zero.
func (pt *part) allZero() bool {
	return !slices.ContainsFunc(pt.Params, func(p param) bool { return p.Norm != 0 })
}

// notFinite says which gradient is the first to hold a NaN or an infinity, and where; "" if none does.
func (pt *part) notFinite() string {
	for k := range pt.Params {
		p := &pt.Params[k]
		if vec.Finite(p.Norm) {
			continue
		}
		data := values.Floats(p.Grad)
		if at := values.LeastFinite(data); at >= 0 { // the norm of finite elements can overflow too
			n := graph.Node{Form: values.FormOf(p.Grad)}
			return fmt.Sprintf("The gradient of %s holds %v%s.", p.name(), data[at], nonfinite.Place(&n, at))
		}
	}
	return ""
}

// lastCost returns the value that the last run left in the cost, or nil.
func (pt *part) lastCost() G.Value {
	if pt.Cost == nil || values.Validate(pt.Cost.Value()) != nil {
		return nil
	}
	return pt.Cost.Value()
}
