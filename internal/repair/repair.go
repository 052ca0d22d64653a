// Package repair finds Gorgonia's known faults in a graph, and mends them in a draft of it.
// It writes to no graph: that is left to the draft's Commit.
package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/known"
)

// Job says how the graph will be run.
type Job struct {
	Lisp      bool
	Training  *bool // nil if each op stays in its mode
	Seed      draw.Seed
	Overrides backprop.Overrides
}

// Finding is an op that is wrong where it is, or whose registered gradient is not in use.
type Finding struct {
	Op, Node, Mention string // as graph.OpName, Label and Mention give them
	Cause, Advice     string // the second starts with the first
	Mended            bool   // in the draft

	at int
}

// Plan returns what is wrong in g, and a draft in which that is mended. The draft is nil if
// there is nothing to change.
func Plan(ctx context.Context, g *G.ExprGraph, job Job) (*graph.Draft, []Finding, error) {
	d, err := graph.NewDraft(g)
	if err != nil {
		return nil, nil, err
	}
	p := newPlan(d, job)
	for _, step := range []func() error{p.mendOps, p.rebuildGradients, p.mendGradientOps, p.mendViews} {
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			return nil, nil, err
		}
	}
	slices.SortStableFunc(p.findings, func(a, b Finding) int { return cmp.Compare(a.at, b.at) })
	if !p.changed {
		return nil, p.findings, nil
	}
	p.prune(nil)
	return d, p.findings, nil
}

type plan struct {
	*graph.Draft
	Job
	passes    *passes
	upstreams map[int]int // of each node that backprop started from
	wasRead   []int       // how many readers each node had

	findings []Finding
	changed  bool
}

func newPlan(d *graph.Draft, job Job) *plan {
	order := d.Order()
	p := &plan{Draft: d, Job: job, passes: findPasses(d, order), upstreams: map[int]int{}, wasRead: graph.Readers(d.Nodes)}
	for _, i := range order {
		if upstream := p.passes.upstreamOf(d, i); upstream != graph.None {
			p.upstreams[i] = upstream
		}
	}
	return p
}

func (p *plan) uses() *known.Graph {
	return &known.Graph{Nodes: slices.Clone(p.Nodes), Lisp: p.Lisp, Training: p.Training}
}

// mendOps sees to every op but the gradient nodes. Each is judged in the graph as it was.
func (p *plan) mendOps() error {
	order, g := p.Order(), p.uses()
	for _, i := range order {
		if !p.passes.made[i] {
			g.Counted = append(g.Counted, i)
		}
	}
	installed := make([]bool, p.Held)
	for _, i := range g.Counted {
		var err error
		if installed[i], err = p.install(i); err != nil {
			return err
		}
	}
	// At passes no gradient now, and will.
	varies := make([]bool, p.Held)
	for _, i := range g.Counted {
		varies[i] = p.Nodes[i].Kind == graph.Variable || slices.ContainsFunc(p.Nodes[i].Operands, func(k int) bool { return varies[k] })
		// The LispMachine differentiates even what is constant.
		if fault := g.Find(i, known.Wanted{Gradient: !installed[i] && (varies[i] || p.Lisp)}); fault != nil {
			p.mend(g, i, fault)
		}
	}
	return nil
}

const registeredCause = "The op has a registered gradient that was not part of the graph."

// install gives node i its registered gradient, and reports whether it has one.
func (p *plan) install(i int) (bool, error) {
	n := p.Nodes[i]
	if p.Overrides == nil || n.Kind != graph.Apply {
		return false, nil
	}
	gradient, ok := p.Overrides(n.Op)
	if !ok || graph.AmendmentOf(n.Op).Installs(gradient) {
		return ok, nil
	}
	p.record(i, &n, registeredCause, registeredCause+" gradcheck.Repair, with WithRegistry, installs it.", true)
	return true, p.Amend(i, graph.Amendment{Gradient: gradient, Registered: true})
}

const displacedAdvice = "G.Grad returned this node as the gradient of %[1]s, but it serves as something else too, and the two now differ. " +
	"Solvers get the right gradient, and so do the Grad and Deriv methods of %[1]s. To mend the node too, call Repair before G.Grad."

func (p *plan) rebuildGradients() error {
	if !p.changed || len(p.passes.costs) == 0 {
		return nil
	}
	r, err := rederive(p.Draft, p.passes, p.upstreams)
	if err != nil {
		return err
	}
	for _, i := range r.displaced {
		old := p.passes.deriv(i)
		p.record(old, &p.Nodes[old], "", fmt.Sprintf(displacedAdvice, p.Nodes[i].Label()), false)
	}
	p.prune(r.used)
	return nil
}

// mendGradientOps sees to wrong values in the gradient nodes that are left, as where a user's
// SymDiff calls G.Sum, and in what the user has built on them.
func (p *plan) mendGradientOps() error {
	g := p.uses()
	for _, i := range p.Order() {
		if i < p.Held && !p.passes.made[i] {
			continue
		}
		if fault := g.Find(i, known.Wanted{}); fault != nil {
			p.mend(g, i, fault)
		}
	}
	return nil
}

// mendViews comes last, since every change alters what the TapeMachine overwrites. So does its
// own, which seldom takes more than one more round.
func (p *plan) mendViews() error {
	differentiated := slices.ContainsFunc(p.passes.costs, func(cost int) bool { return p.Derivs[cost] != graph.None })
	for tried := map[int]bool{}; !p.Lisp; {
		if p.changed {
			p.prune(nil)
		}
		views := slices.DeleteFunc(spoiledViews(p.Draft, differentiated), func(i int) bool { return tried[i] })
		if len(views) == 0 {
			break
		}
		g := p.uses()
		for _, i := range views {
			p.mend(g, i, known.SharedMemory)
			tried[i] = true
		}
	}
	return nil
}

func (p *plan) mend(g *known.Graph, i int, fault *known.Fault) {
	unmended := fault.Mend(p.Draft, g.At(i), p.Seed.Sub(draw.ForMasks).Sub(int(p.ID(i))))
	p.record(i, &g.Nodes[i], fault.Cause, fault.Advice(unmended), unmended == nil)
}

func (p *plan) record(i int, n *graph.Node, cause, advice string, mended bool) {
	p.findings = append(p.findings, Finding{graph.OpName(n.Op), n.Label(), n.Mention(), cause, advice, mended, i})
	p.changed = p.changed || mended
}

// prune removes the nodes that the edits have left with no use. If the gradients were rebuilt,
// used holds their nodes, and the other gradient nodes go too.
func (p *plan) prune(used map[int]bool) {
	needed := make([]bool, len(p.Nodes))
	for i, deriv := range p.Derivs {
		if deriv != graph.None {
			needed[i], needed[deriv] = true, true
		}
	}
	allBroken := true
	for _, cost := range p.passes.costs {
		needed[cost], allBroken = true, allBroken && p.passes.broken[p.passes.of(cost)]
	}
	leftOver := func(i int) bool { return used != nil && !used[i] && (p.Terms[i] || allBroken && p.passes.made[i]) }
	for _, i := range slices.Backward(p.Order()) {
		n := &p.Nodes[i]
		held := i < p.Held && (n.Kind == graph.Variable || n.Kind == graph.Read || n.Kind == graph.Apply && n.Name != "" ||
			p.wasRead[i] == 0 && !leftOver(i))
		if !needed[i] && !held {
			p.Remove(i)
			continue
		}
		for _, operand := range n.Operands {
			needed[operand] = true
		}
	}
}
