package graph

import (
	"slices"
	"strconv"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// tape is a program's nodes among their gradient nodes, for the TapeMachine.
type tape struct {
	nodes     []Node
	at        []int  // for each node of the program, its position here
	derivs    []int  // for each node of the program, its gradient's position here
	grads     []int  // the same for each input, if this tape is to supply it
	readsLate []bool // for each input: the user reads its gradient after the run
}

func newTape(nodes []Node, at map[*G.Node]int, forward, grads G.Nodes, deriv func(*G.Node) *G.Node) *tape {
	derivs := make(G.Nodes, len(forward))
	for i, n := range forward {
		derivs[i] = deriv(n)
	}
	return &tape{nodes, positions(at, forward), positions(at, derivs), positions(at, grads), make([]bool, len(grads))}
}

// construct adds one node to g as the source graph had it, with no inference.
func construct(g *G.ExprGraph, n *Node, name string, op G.Op, operands G.Nodes, opts ...G.NodeConsOpt) *G.Node {
	opts = append(opts, G.WithType(n.typ), G.In(g), G.WithShape(n.Form.Shape...), G.WithName(name))
	if op != nil {
		opts = append(opts, G.WithOp(op), G.WithChildren(operands))
	}
	return G.NewUniqueNode(opts...)
}

func pick(nodes G.Nodes, list []int) G.Nodes {
	picked := make(G.Nodes, len(list))
	for k, i := range list {
		picked[k] = nodes[i]
	}
	return picked
}

// plainCopy builds the program anew, with bare ops and no values. SymDiff looks
// at its operands' ops and may rewrite them, so it needs such a copy.
func (p *Program) plainCopy() (g *G.ExprGraph, copies G.Nodes) {
	g, copies = G.NewGraph(), make(G.Nodes, len(p.Nodes))
	var ops copier
	for i := range p.Nodes {
		switch n := &p.Nodes[i]; {
		case n.Kind == Apply:
			copies[i] = construct(g, n, n.Name, ops.op(n.Op), pick(copies, n.Operands))
		case n.constant != nil:
			copies[i] = construct(g, n, "constant#"+strconv.Itoa(i), n.constant, nil)
		default:
			copies[i] = construct(g, n, "leaf#"+strconv.Itoa(i), nil, nil, withHash(uint32(i)))
		}
	}
	return g, copies
}

// differentiate returns a tape with the gradients of the wanted inputs.
func (p *Program) differentiate(job Job, wanted []bool) (*tape, error) {
	var wrt []int
	for k, i := range p.Inputs {
		if wanted[k] {
			wrt = append(wrt, i)
		}
	}
	active := job.Overrides.active(p.Nodes, wrt, p.Outputs)
	own := false // Backpropagate knows no overrides, and trusts what gradient ops inherit
	for i := range p.Nodes {
		own = own || job.Overrides.Has(p.Nodes[i].Op) || isGradientOp(p.Nodes[i].Op)
	}
	if own {
		return p.differentiateWith(sweep, job, wanted, active)
	}
	t, err := p.differentiateWith(backpropagate, job, wanted, active)
	if err == nil || failure.HasKind(err) {
		return t, err
	}
	// Backpropagate does not say which op failed.
	if _, named := p.differentiateWith(sweep, job, wanted, active); named != nil {
		return nil, named
	}
	for i := range p.Nodes {
		if _, ok := p.Nodes[i].Op.(G.SDOp); !ok && len(p.Nodes[i].Operands) > 0 {
			return nil, p.Nodes[i].noGradient("has no SymDiff, which G.Grad needs even where no gradient flows")
		}
	}
	return nil, failure.NoGradient("Gorgonia cannot differentiate this graph; check each op's DiffWRT: %w", err)
}

// differentiator returns the gradient of every node that has one.
type differentiator func(outputs, upstreams, wrt G.Nodes, overrides Overrides) (map[*G.Node]*G.Node, error)

func backpropagate(outputs, upstreams, wrt G.Nodes, _ Overrides) (map[*G.Node]*G.Node, error) {
	if len(wrt) == 0 {
		return nil, nil
	}
	if err := failure.Catch(func() error { _, err := G.Backpropagate(outputs, upstreams, wrt); return err }); err != nil {
		return nil, err
	}
	derivs := map[*G.Node]*G.Node{}
	for _, n := range wrt[0].Graph().AllNodes() {
		derivs[n] = n.Deriv()
	}
	return derivs, nil
}

func (p *Program) differentiateWith(run differentiator, job Job, wanted, active []bool) (*tape, error) {
	g, copies := p.plainCopy()
	known := make(map[*G.Node]*Node, len(copies))
	for i, n := range copies {
		known[n] = &p.Nodes[i]
	}
	// Backpropagate refuses outputs and inputs that no gradient joins, and drops
	// an upstream if an output is listed twice.
	var outputs, upstreams, wrt G.Nodes
	for _, seed := range p.seeds(job.Weights) {
		if n := &p.Nodes[seed.node]; active[seed.node] {
			upstream := construct(g, n, "upstream#"+strconv.Itoa(seed.node), nil, nil, withHash(uint32(len(copies)+seed.node)))
			known[upstream] = &Node{Name: "upstream", Form: n.Form, typ: n.typ, Value: n.Form.New(seed.weights)}
			outputs, upstreams = append(outputs, copies[seed.node]), append(upstreams, upstream)
		}
	}
	for k, i := range p.Inputs {
		if wanted[k] && active[i] {
			wrt = append(wrt, copies[i])
		}
	}
	derivs, err := run(outputs, upstreams, wrt, job.Overrides)
	if err != nil {
		return nil, err
	}
	grads := make(G.Nodes, len(p.Inputs))
	for k, i := range p.Inputs {
		if wanted[k] {
			grads[k] = derivs[copies[i]]
		}
	}
	order, err := ancestors(slices.Concat(g.AllNodes(), grads))
	if err != nil {
		return nil, err
	}
	fresh := Reader{} // for leaves that a gradient function made
	nodes, at, err := flatten(order, func(n *G.Node) (Node, error) {
		source, ok := known[n]
		if !ok && len(Operands(n)) == 0 {
			return fresh.node(n)
		}
		node, err := outline(n)
		if ok {
			node.Name, node.id, node.mask, node.Value = source.Name, source.id, source.mask, source.Value
		}
		return node, err
	})
	if err != nil {
		return nil, err
	}
	return newTape(nodes, at, copies, grads, func(n *G.Node) *G.Node { return derivs[n] }), nil
}

// seed is the upstream gradient of one node.
type seed struct {
	node    int
	weights []float64
}

// seeds adds up the weights of the outputs by node.
func (p *Program) seeds(weights [][]float64) (seeds []seed) {
	for k, w := range weights {
		if w == nil {
			continue
		}
		j := slices.IndexFunc(seeds, func(s seed) bool { return s.node == p.Outputs[k] })
		if j < 0 {
			seeds = append(seeds, seed{p.Outputs[k], slices.Clone(w)})
			continue
		}
		for e := range w {
			seeds[j].weights[e] += w[e]
		}
	}
	return seeds
}

// WeightForms returns the form of each output's weights; the zero Form for an
// output that takes none because it is nil or not a float.
func (p *Program) WeightForms() []values.Form {
	forms := make([]values.Form, len(p.Outputs))
	for k, i := range p.Outputs {
		if i != None && values.IsFloat(p.Nodes[i].Form.Dtype) {
			forms[k] = p.Nodes[i].Form
		}
	}
	return forms
}
