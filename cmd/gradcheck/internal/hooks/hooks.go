// Package hooks is the part of the gradcheck command that runs inside the user's program. The Gorgonia
// that the command builds with calls the methods of [Hooks], from any goroutine.
//
// The checker makes graphs, machines and solvers too. The hooks tell them from the user's by the stack on
// which they were made, so they need no flag that would hide another goroutine's work.
package hooks

import (
	"os"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/loop"
)

// Hooks watches one process.
type Hooks struct {
	settings journal.Settings
	stderr   *os.File // as it was before the program could replace it
	stacks   stacks
	noCalls  known.Calls // what each graph starts with
	operands sync.Map    // from the callsite.Frame of a G.Log to its known.OperandUse

	familiesMu sync.Mutex
	families   map[signature]*family

	steps atomic.Int64
	// hasSolver says that the program has made a solver of Gorgonia's, and awaitsStep that one has been
	// made since the last first run or step.
	hasSolver, awaitsStep atomic.Bool
	hasWatcher            atomic.Bool // the program has stepped a Watcher of its own

	mu        sync.Mutex // for what follows, and for the output
	summary   journal.Summary
	concluded bool
}

// New must be called once, while the program initialises.
func New(settings journal.Settings) *Hooks {
	h := &Hooks{
		settings: settings,
		stderr:   os.Stderr,
		stacks:   stacks{modules: settings.Modules, calls: map[[maxFrames]uintptr]*call{}},
		families: map[signature]*family{},
	}
	if settings.UnderTest { // a test may run the go tool, which must not see the command's workspace
		_ = os.Setenv("GOWORK", settings.GoWork) // only a bad name fails
	}
	h.noCalls = known.Calls{Here: h.usersSite, Report: h.reportSighting, OperandOfLog: h.operandOfLog}
	adapter.WarmUp()
	callsite.SetSource(siteOf)
	loop.Observer = h.observe
	return h
}

// Conclude is called as a program ends. If that runs without the command, it prints the summary. It
// returns the exit status to use in place of the program's own.
func (h *Hooks) Conclude(status int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.settings.Journal != "" || h.concluded {
		return status
	}
	h.concluded = true
	status, err := h.summary.Conclude(h.stderr, h.settings.Report, status)
	if err != nil {
		h.complain(err)
		return max(status, 1)
	}
	return status
}

// countStep ends the program if it has made the steps that -steps allows.
func (h *Hooks) countStep() {
	if h.steps.Add(1) == int64(h.settings.Steps) {
		os.Exit(h.Conclude(0))
	}
}

// The command adds a slot to each node, graph and solver, so that what the hooks know of one is freed
// with it. The methods exist only in its Gorgonia.
type (
	nodeSlot   interface{ GradcheckSite() any }
	sharedSlot interface{ GradcheckSlot() *atomic.Value }
)

// stateIn returns what the slot of a graph or a solver holds, and fills it first if it is empty.
func stateIn[State any](owner any, fresh func() *State) *State {
	slot := owner.(sharedSlot).GradcheckSlot()
	if state := slot.Load(); state != nil {
		return state.(*State)
	}
	slot.CompareAndSwap(nil, fresh())
	return slot.Load().(*State)
}

// Site returns what to record in a node that the present call makes. op is nil if that may make several.
func (h *Hooks) Site(op G.Op) any { return h.stacks.here().applying(op) }

// callOf returns the user's call that made a node, or nil.
func callOf(n *G.Node) *call {
	c, _ := any(n).(nodeSlot).GradcheckSite().(*call)
	if c == nil || c.byChecker {
		return nil
	}
	return c
}

func siteOf(n *G.Node) callsite.Site {
	if c := callOf(n); c != nil {
		return c.site
	}
	return callsite.Site{}
}
