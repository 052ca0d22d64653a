// Package repair finds Gorgonia's known faults in a graph, and repairs them in a draft of it. Only
// the draft's Commit writes to the graph.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/known"
)

// Job says how the graph will be run.
type Job struct {
	Lisp         bool
	TrainingOnly bool // no gradient will be taken in eval mode
	Seed         draw.Seed
	Overrides    backprop.Overrides
}

// Finding is an op that is wrong where it is, or whose registered gradient is not in use.
type Finding struct {
	Op, Node, Mention string // as adapter.OpName and the node's Label and Mention give them
	Cause, Advice     string // the second starts with the first
	Repaired          bool   // in the draft

	// Fault is the row of the table. It is nil for a finding that has none, such as a registered gradient.
	Fault *known.Fault

	// At is the node in the user's graph. It is nil for a node that Repair itself would add.
	At   *G.Node
	Site callsite.Site // the call that made At, where that is known

	position int
}

// Plan returns what is wrong in g, and a draft in which that is repaired. The draft is nil if there
// is nothing to change.
func Plan(ctx context.Context, g *G.ExprGraph, job Job) (draft *Draft, findings []Finding, err error) {
	err = failure.Catch(func() (err error) {
		draft, findings, err = makePlan(ctx, g, job)
		return err
	})
	if failure.IsPanic(err) && !failure.HasKind(err) {
		err = failure.Crash("a method of one of the graph's ops panicked; try CheckOp on your own ops: %w", err)
	}
	return draft, findings, err
}

func makePlan(ctx context.Context, g *G.ExprGraph, job Job) (*Draft, []Finding, error) {
	d, err := newDraft(g)
	if err != nil {
		return nil, nil, err
	}
	p := newPlan(d, job)
	steps := []func() error{
		p.repairOps, p.repairReplacements, p.rebuildGradients, p.repairGradientOps, p.repairLeftovers, p.repairViews,
	}
	for _, step := range steps {
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			return nil, nil, err
		}
	}
	slices.SortStableFunc(p.findings, func(a, b Finding) int { return cmp.Compare(a.position, b.position) })
	if !p.changed {
		return nil, p.findings, nil
	}
	p.prune(nil)
	return d, p.findings, nil
}

type plan struct {
	draft *Draft
	job   Job

	// What the graph was like before any edit.
	passes    *passes
	upstreams map[int]int // of each node that backprop started from
	readers   []int       // how many each node had
	leftovers []int       // the nodes that Gorgonia's rewrites left unread; an edit can hide the signs of that

	findings []Finding
	changed  bool
	newRoots []int // new nodes that stay although nothing reads them
}

func newPlan(d *Draft, job Job) *plan {
	order := d.order()
	p := &plan{
		draft:     d,
		job:       job,
		passes:    findPasses(d, order),
		upstreams: map[int]int{},
		readers:   graph.Readers(d.nodes),
	}
	for _, i := range order {
		if upstream := p.passes.upstreamOf(d, i); upstream != graph.None {
			p.upstreams[i] = upstream
		}
	}
	p.passes.findStops(d, order)
	if job.Lisp {
		p.leftovers = p.forwardSnapshot().Leftovers()
	}
	return p
}

// snapshot returns the draft as it is, for the table of faults to search while it is edited.
func (p *plan) snapshot() *known.Graph {
	return &known.Graph{Nodes: slices.Clone(p.draft.nodes), Lisp: p.job.Lisp, Training: &p.job.TrainingOnly}
}

// forwardSnapshot is a snapshot that counts no gradient node.
func (p *plan) forwardSnapshot() *known.Graph {
	g := p.snapshot()
	for _, i := range p.draft.order() {
		if p.draft.isNew(i) || !p.passes.inGradient[i] {
			g.Counted = append(g.Counted, i)
		}
	}
	return g
}

// repairOps repairs every op except the gradient nodes. Each is judged in the graph as it was.
func (p *plan) repairOps() error {
	d := p.draft
	g := p.forwardSnapshot()
	registered := make([]bool, d.originals)
	for _, i := range g.Counted {
		var err error
		registered[i], err = p.install(i)
		if err != nil {
			return err
		}
	}
	// This does not ask DiffWRT, since At passes no gradient until it is repaired.
	varies := make([]bool, d.originals)
	for _, i := range g.Counted {
		varies[i] = d.nodes[i].Kind == graph.Variable || anyMarked(varies, d.nodes[i].Operands)
		differentiated := varies[i] || p.job.Lisp // the LispMachine differentiates even what is constant
		inBackward := p.passes.servesGradient[i]
		wanted := known.Wanted{Gradient: differentiated && !registered[i] && !inBackward, InBackward: inBackward}
		if fault := g.Find(i, wanted); fault != nil {
			p.repair(g, i, fault)
		}
	}
	return nil
}

// repairReplacements looks again at the nodes that were replaced by an op of Gorgonia's, which may
// have a second fault. A Pow that was given operands of one rank is still a Pow.
func (p *plan) repairReplacements() error {
	if !p.changed {
		return nil
	}
	g := p.forwardSnapshot()
	for _, i := range g.Counted {
		if p.draft.isNew(i) || !p.draft.edited[i] || amend.Of(g.Nodes[i].Op) != nil {
			continue
		}
		if fault := g.Find(i, known.Wanted{Gradient: true}); fault != nil {
			p.repair(g, i, fault)
		}
	}
	return nil
}

// repairLeftovers keeps the LispMachine from taking what a rewrite has left over for a cost.
func (p *plan) repairLeftovers() error {
	if len(p.leftovers) == 0 {
		return nil
	}
	if p.changed {
		p.prune(nil)
	}
	g := p.forwardSnapshot()
	for _, i := range p.leftovers {
		if p.draft.removed[i] {
			continue
		}
		root, err := p.draft.buildOne([]int{i}, known.Absorb)
		if err != nil {
			p.report(g, i, known.Leftover, err)
			continue
		}
		p.newRoots = append(p.newRoots, root)
		p.repair(g, i, known.Leftover)
	}
	return nil
}

const (
	registeredCause  = "The op has a registered gradient that was not part of the graph."
	registeredAdvice = registeredCause + " gradcheck.Repair, with WithRegistry, installs it."
)

// install gives node i its registered gradient, and reports whether it has one.
func (p *plan) install(i int) (registered bool, err error) {
	n := p.draft.nodes[i]
	if p.job.Overrides == nil || n.Kind != graph.Apply {
		return false, nil
	}
	gradient, registered := p.job.Overrides(n.Op)
	if !registered || amend.Of(n.Op).Installs(gradient) {
		return registered, nil
	}
	p.record(i, &n, Finding{Cause: registeredCause, Advice: registeredAdvice, Repaired: true})
	return true, p.draft.amend(i, amend.Amendment{Gradient: gradient, Registered: true})
}

const displacedAdvice = "G.Grad returned this node as the gradient of %[1]s, but the graph also uses it for another value, " +
	"so it still holds the wrong gradient. Solvers get the right one, and so do the Grad and Deriv methods of %[1]s. " +
	"To fix this node too, call Repair before G.Grad."

func (p *plan) rebuildGradients() error {
	if !p.changed || len(p.passes.costs) == 0 {
		return nil
	}
	d := p.draft
	r, err := rederive(d, p.passes, p.upstreams)
	if err != nil {
		return err
	}
	for _, i := range r.displaced {
		old := p.passes.deriv(i)
		p.record(old, &d.nodes[old], Finding{Advice: fmt.Sprintf(displacedAdvice, d.nodes[i].Label())})
	}
	p.prune(r.used)
	if p.passes.mayHaveStopped {
		p.shieldGradientOps()
	}
	return nil
}

// shieldGradientOps lets G.Grad be called on a graph that keeps its gradient nodes. It asks every op
// in the graph for its DiffWRT, and those that Gorgonia makes inside a gradient may panic.
func (p *plan) shieldGradientOps() {
	d := p.draft
	for _, i := range d.order() {
		n := d.nodes[i]
		if d.isOp(i) && adapter.IsGradientOp(n.Op) && amend.Of(n.Op) == nil {
			d.set(i, amend.Amendment{}.Wrap(n.Op, make([]bool, len(n.Operands))), n.Operands)
		}
	}
}

// repairGradientOps fixes wrong values in the gradient nodes that are left, as where a user's
// SymDiff calls G.Sum, and in what the user has built on them.
func (p *plan) repairGradientOps() error {
	g := p.snapshot()
	for _, i := range p.draft.order() {
		if !p.draft.isNew(i) && !p.passes.inGradient[i] {
			continue
		}
		if fault := g.Find(i, known.Wanted{InBackward: true}); fault != nil {
			p.repair(g, i, fault)
		}
	}
	return nil
}

// repairViews comes last, since every change alters what the TapeMachine overwrites. So does its
// own, which seldom takes more than one more round.
func (p *plan) repairViews() error {
	if p.job.Lisp {
		return nil
	}
	d := p.draft
	differentiated := slices.ContainsFunc(p.passes.costs, func(cost int) bool { return d.derivs[cost] != graph.None })
	tried := map[int]bool{}
	for {
		if p.changed {
			p.prune(nil)
		}
		views := slices.DeleteFunc(corruptedViews(d, differentiated), func(i int) bool { return tried[i] })
		if len(views) == 0 || !known.SharedMemory.IsPresent(false) {
			return nil
		}
		g := p.snapshot()
		for _, i := range views {
			p.repair(g, i, known.SharedMemory)
			tried[i] = true
		}
	}
}

// repair tries to fix a fault of node i, and records it either way.
func (p *plan) repair(g *known.Graph, i int, fault *known.Fault) {
	p.report(g, i, fault, p.fix(g, i, fault))
}

// report records a fault of node i. failed is why it could not be repaired, or nil.
func (p *plan) report(g *known.Graph, i int, fault *known.Fault, failed error) {
	cause := fault.Prediction()
	p.record(i, &g.Nodes[i], Finding{
		Cause:    cause,
		Advice:   cause + " " + fault.Remedy(failed),
		Repaired: failed == nil,
		Fault:    fault,
	})
}

func (p *plan) fix(g *known.Graph, i int, fault *known.Fault) error {
	d := p.draft
	seed := p.job.Seed.Sub(draw.ForMasks).Sub(int(d.nodes[i].ID))
	fix, err := fault.Fix(g.At(i), seed)
	if err != nil {
		return err
	}
	if fix.Amendment != nil {
		return d.amend(i, *fix.Amendment)
	}
	if change := amend.Of(d.nodes[i].Op); change != nil && change.Registered {
		return errors.New("the op has a registered gradient, which would not match the corrected value")
	}
	right, err := d.buildOne(fix.Operands, fix.Build)
	if err != nil {
		return err
	}
	return d.become(i, right)
}

// record adds a finding about node i, and fills in the fields that identify the node.
func (p *plan) record(i int, n *graph.Node, found Finding) {
	found.Op = adapter.OpName(n.Op)
	found.Node = n.Label()
	found.Mention = n.Mention()
	found.position = i
	if !p.draft.isNew(i) {
		found.At = p.draft.actual[i]
		found.Site = callsite.Of(found.At)
	}
	p.findings = append(p.findings, found)
	if found.Repaired {
		p.changed = true
	}
}

// prune removes the nodes that the edits have left with no use. If the gradients were rebuilt,
// used holds their nodes, and the other gradient nodes go too.
func (p *plan) prune(used map[int]bool) {
	d := p.draft
	needed := make([]bool, len(d.nodes))
	for i, deriv := range d.derivs {
		if deriv != graph.None {
			needed[i] = true
			needed[deriv] = true
		}
	}
	for _, root := range p.newRoots {
		needed[root] = true
	}
	allBroken := true
	for _, cost := range p.passes.costs {
		needed[cost] = true
		if !p.passes.broken[p.passes.costOf(cost)] {
			allBroken = false
		}
	}
	isOldGradient := func(i int) bool {
		if used == nil || used[i] {
			return false
		}
		return d.isTerm[i] || (allBroken && p.passes.inGradient[i])
	}
	// The user may hold a variable, a statement, an op that they named, or a result.
	userMayHold := func(i int) bool {
		n := &d.nodes[i]
		switch {
		case d.isNew(i):
			return false
		case n.Kind == graph.Variable, n.Kind == graph.Read, n.Kind == graph.Apply && n.Name != "":
			return true
		}
		return p.readers[i] == 0 && !isOldGradient(i)
	}
	for _, i := range slices.Backward(d.order()) {
		if !needed[i] && !userMayHold(i) {
			d.remove(i)
			continue
		}
		for _, operand := range d.nodes[i].Operands {
			needed[operand] = true
		}
	}
}
