package loop

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/values"
)

// step is what a solver is handed for one step of training.
type step struct {
	Cost   *G.Node
	Params []param  // each learnable once
	Twice  []string // the learnables that were listed again
}

// param is one learnable at one step.
type param struct {
	Name  string
	Node  *G.Node // nil for a G.ValueGrad whose value is no node's
	Value G.Value
	Grad  G.Value // nil if it has none
	Norm  float64 // of Grad

	source G.ValueGrad
}

// readStep reads the gradients in model. It shares their memory, and changes nothing.
func readStep(cost *G.Node, model []G.ValueGrad) (*step, error) {
	if len(model) == 0 {
		return nil, failure.BadInput("Step was given no learnable; pass G.NodesToValueGrads(learnables)")
	}
	s := &step{Cost: cost, Params: make([]param, 0, len(model))}
	seen := make(map[*G.Node]bool, len(model))
	for k, source := range model {
		p, err := readParam(cost, k, source)
		switch {
		case err != nil:
			return nil, err
		case p.Node != nil && seen[p.Node]:
			s.Twice = append(s.Twice, p.Name)
		default:
			s.Params = append(s.Params, p)
			seen[p.Node] = true
		}
	}
	return s, nil
}

func readParam(cost *G.Node, k int, source G.ValueGrad) (param, error) {
	if failure.IsNil(source) {
		return param{}, failure.BadInput("learnable %d is nil; pass G.NodesToValueGrads(learnables)", k)
	}
	p := param{Name: fmt.Sprint("learnable ", k), Node: nodeOf(cost, source), Value: source.Value(), source: source}
	if p.Node != nil {
		p.Name = live.LabelOf(p.Node)
		if p.Node.Graph() != cost.Graph() {
			return p, failure.BadInput("the learnable %s belongs to another graph than the cost; call Watch again for each new graph", p.Name)
		}
		if p.Node.Op() != nil {
			return p, failure.BadInput("%s is a constant or the result of an op; give the solver input nodes", p.Name)
		}
	}
	if err := values.Validate(p.Value); err != nil {
		return p, failure.BadInput("the value of %s %v", p.Name, err)
	}
	if !values.IsFloat(p.Value.Dtype()) {
		return p, failure.BadInput("%s is of %v, which cannot be trained; give the solver only float32 and float64 learnables", p.Name, p.Value.Dtype())
	}
	p.Grad = live.GradientOf(source)
	if p.Grad != nil {
		p.Norm = values.Norm(p.Grad)
	}
	return p, nil
}

// nodeOf returns source if it is a node, and otherwise the input of cost that holds its value.
func nodeOf(cost *G.Node, source G.ValueGrad) *G.Node {
	if n, ok := source.(*G.Node); ok {
		return n
	}
	v := source.Value()
	if values.Validate(v) != nil {
		return nil
	}
	all := cost.Graph().AllNodes()
	if i := slices.IndexFunc(all, func(n *G.Node) bool { return n.Op() == nil && n.Value() == v }); i >= 0 {
		return all[i]
	}
	return nil
}

// checkable returns the learnables that are nodes, and their gradients.
func (s *step) checkable() (nodes G.Nodes, grads []G.Value) {
	for _, p := range s.Params {
		if p.Node != nil {
			nodes = append(nodes, p.Node)
			grads = append(grads, p.Grad)
		}
	}
	return nodes, grads
}

// incomplete reports whether some learnable has no gradient.
func (s *step) incomplete() bool {
	return slices.ContainsFunc(s.Params, func(p param) bool { return p.Grad == nil })
}

// notFinite says which gradient is the first to hold a NaN or an infinity, and where; "" if none does.
func (s *step) notFinite() string {
	for _, p := range s.Params {
		if p.Norm <= math.MaxFloat64 {
			continue
		}
		data := values.Floats(p.Grad)
		if at := values.LeastFinite(data); at >= 0 { // the norm of finite elements can overflow too
			n := graph.Node{Form: values.FormOf(p.Grad)}
			return fmt.Sprintf("The gradient of %s holds %v%s.", p.Name, data[at], nonfinite.Place(&n, at))
		}
	}
	return ""
}

// lastCost returns the cost that the last run computed, or NaN.
func (s *step) lastCost() float64 {
	if v := s.Cost.Value(); values.Validate(v) == nil {
		return values.Floats(v)[0]
	}
	return math.NaN()
}

// steppedElsewhere returns a learnable that is not among the step's and whose gradient has been
// cleared, as another solver leaves it; or nil. If the step's own are all zero too, it is more
// likely that no backward pass has run.
func (s *step) steppedElsewhere() *G.Node {
	if !slices.ContainsFunc(s.Params, func(p param) bool { return p.Norm > 0 }) {
		return nil
	}
	nodes, _ := s.checkable()
	for _, n := range live.Learnables(s.Cost) {
		if grad := live.GradientOf(n); grad != nil && !slices.Contains(nodes, n) && values.IsZero(grad) {
			return n
		}
	}
	return nil
}
