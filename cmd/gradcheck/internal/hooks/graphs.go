package hooks

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/repair"
	"github.com/gradcheck/gradcheck/internal/values"
)

// graphState is what the hooks know of a graph.
type graphState struct {
	isCheckers bool // it is never repaired or checked, though a model of the user's may be built in it

	stepped atomic.Bool            // a solver has been given its learnables
	runs    atomic.Int64           // those that may have computed gradients
	family  atomic.Pointer[family] // of its latest machine

	mu        sync.Mutex // for the next four
	calls     known.Calls
	scanned   []*family
	ran       []*family
	unstepped map[*G.Node]float64 // the norms at runBefore of the learnables that no solver has had since

	repairing sync.Mutex // for the next two
	planned   plan       // the latest under -repair
	repaired  bool
}

// plan says when a graph was searched for faults to repair.
type plan struct {
	nextID int64
	lisp   bool
}

func (h *Hooks) stateOf(g *G.ExprGraph) *graphState {
	return stateIn(g, func() *graphState { return &graphState{calls: h.noCalls} })
}

// usersSite returns the present call to Gorgonia, unless the checker has made it.
func (h *Hooks) usersSite() callsite.Site {
	if c := h.stacks.here(); !c.byChecker {
		return c.site
	}
	return callsite.Site{}
}

// Graph is told of each new graph.
func (h *Hooks) Graph(g *G.ExprGraph) { h.stateOf(g).isCheckers = h.stacks.here().byLibrary }

// Merge is told that a graph has kept an earlier node in place of a new one.
func (h *Hooks) Merge(kept, lost *G.Node) {
	if kept.Graph() == nil || callOf(lost) == nil {
		return
	}
	state := h.stateOf(kept.Graph())
	state.locked(func() { state.calls.Merged(kept, lost) })
}

// Follows reports whether [Hooks.Call] wants to hear of a function whose first argument is a node.
func (h *Hooks) Follows(function string) bool { return known.Follows(function) }

// Call is told of each call of such a function. Its result is called afterwards.
func (h *Hooks) Call(function string, x *G.Node, arguments []any) (after func()) {
	state := h.stateOf(x.Graph())
	var rest func()
	state.locked(func() { rest = state.calls.Before(function, x, arguments) })
	if function == "Grad" {
		h.Compile(x.Graph(), false) // since Grad fails on some faults, and hides others
	}
	if rest == nil {
		return func() {}
	}
	return func() { state.locked(rest) }
}

func (s *graphState) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// isFirst reports whether a graph meets a family for the first time, in one of its records.
func (s *graphState) isFirst(record *[]*family, f *family) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(*record, f) {
		return false
	}
	*record = append(*record, f)
	return true
}

// Compile is told of a whole graph that a machine is about to be made of, and repairs it under -repair.
// It reports whether the graph has ever been repaired.
func (h *Hooks) Compile(g *G.ExprGraph, lisp bool) (repaired bool) {
	state := h.stateOf(g)
	if state.isCheckers {
		return false
	}
	state.locked(state.calls.Settle)
	if !h.settings.Repair {
		return false
	}
	state.repairing.Lock()
	defer state.repairing.Unlock()
	lisp = trainsOnLisp(g, lisp)
	if state.planned != (plan{adapter.NextID(g), lisp}) {
		state.repaired = h.repair(g, lisp) || state.repaired
		state.planned = plan{adapter.NextID(g), lisp}
	}
	return state.repaired
}

// trainsOnLisp is false for a LispMachine that only predicts with a graph that has gradient nodes.
func trainsOnLisp(g *G.ExprGraph, lispMachine bool) bool {
	return lispMachine && !slices.ContainsFunc(g.AllNodes(), func(n *G.Node) bool { return n.Deriv() != nil })
}

// repair reports whether it has changed the graph.
func (h *Hooks) repair(g *G.ExprGraph, lisp bool) bool {
	job := repair.Job{Lisp: lisp, Seed: draw.Seed(rand.Uint64())} // G.Dropout too has new masks in each run
	draft, findings, err := repair.Plan(context.Background(), g, job)
	if err != nil {
		h.report(newFinding(journal.Warning, finding.UncheckedStep, h.stacks.here().site,
			"The graph could not be repaired: "+err.Error()+"."))
		return false
	}
	if draft != nil {
		draft.Commit()
	}
	for _, f := range findings {
		h.reportPlanned(f, f.Repaired)
	}
	return draft != nil
}

// scan reports the ops whose values are known to be wrong, which no check of a gradient would fail.
func (h *Hooks) scan(g *G.ExprGraph, lisp bool) {
	// A graph that cannot be read cannot be checked either, and that is reported.
	_, findings, _ := repair.Plan(context.Background(), g, repair.Job{Lisp: lisp})
	for _, f := range findings {
		if hasWrongValue(f) && f.Site.IsKnown() {
			h.reportPlanned(f, false)
		}
	}
}

func hasWrongValue(f repair.Finding) bool {
	return f.Fault != nil && f.Fault.Effect == known.WrongValue && f.Fault.Needs == ""
}

// reportPlanned tells of a known fault. A wrong gradient that is left is certain only once a check fails.
func (h *Hooks) reportPlanned(f repair.Finding, repaired bool) {
	site := f.Site
	if !site.IsKnown() {
		site = h.stacks.here().site
	}
	site.Function = cmp.Or(f.Site.Function, f.Mention)
	switch {
	case repaired:
		h.report(newFinding(journal.Repaired, finding.KnownSuspect, site, f.Cause))
	case hasWrongValue(f):
		h.report(newFinding(journal.Fault, finding.WrongValue, site, "Its value is wrong.", f.Advice))
	default:
		h.report(newFinding(journal.Warning, finding.FragileRun, site, "It was not repaired.", f.Advice))
	}
}

// Machine is told of a new machine, which runs g, a part of a whole graph. Its result, unless it is nil,
// is called after each run that may have computed gradients.
func (h *Hooks) Machine(whole, g *G.ExprGraph, lisp bool) (afterRun func()) {
	state := h.stateOf(whole)
	if state.isCheckers {
		return nil
	}
	f := h.familyOf(g, lisp)
	state.family.Store(f)
	if !h.settings.Repair && state.isFirst(&state.scanned, f) && h.isDue(&f.scans) {
		h.scan(whole, trainsOnLisp(whole, lisp))
	}
	learnables := learnablesOf(g, lisp)
	if len(learnables) == 0 {
		return nil
	}
	return func() {
		run := state.runs.Add(1)
		if h.needsCheck(state, f) {
			h.checkRun(learnables, lisp, run > 1)
		}
		if !lisp && state.stepped.Load() { // a LispMachine gives gradients to the data too
			if byHand := state.updatedByHand(run, learnables); len(byHand) > 0 && h.isDue(&f.byHand) {
				h.checkRun(byHand, lisp, true)
			}
		}
		if !h.hasSolver.Load() {
			h.countStep()
		}
	}
}

// learnablesOf returns the inputs to which a machine of g may give a gradient.
func learnablesOf(g *G.ExprGraph, lisp bool) (learnables G.Nodes) {
	for _, n := range g.AllNodes() {
		if n.Op() != nil || n.Type() == nil {
			continue
		}
		getsGradient := lisp || n.Deriv() != nil && g.AllNodes().Contains(n.Deriv())
		if getsGradient && values.IsFloat(n.Dtype()) {
			learnables = append(learnables, n)
		}
	}
	return learnables
}

// needsCheck reports whether a run is the first that no solver is likely to have checked.
// A new solver is waited for until the next run.
func (h *Hooks) needsCheck(state *graphState, f *family) bool {
	if state.stepped.Load() || f.stepped.Load() || h.awaitsStep.Swap(false) {
		return false
	}
	return state.isFirst(&state.ran, f) && h.isDue(&f.runs)
}

// checkRun has a Watcher check the gradients of a run, and leaves them as they are. If the graph has run
// before, they may be a sum, which is no fault unless a solver gets it.
func (h *Hooks) checkRun(learnables G.Nodes, lisp, ranBefore bool) {
	if lisp {
		learnables = slices.DeleteFunc(slices.Clone(learnables), func(n *G.Node) bool { return !adapter.HoldsGradient(n) })
	}
	if len(learnables) > 0 {
		idle := unhooked{step: func([]G.ValueGrad) error { return nil }}
		_ = h.newWatch(ranBefore).step(idle, G.NodesToValueGrads(learnables)) // that solver has no error
	}
}
