package loop

import (
	"hash/maphash"
	"math/bits"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/live"
)

// This file decides which steps get a full check, and holds what the Watcher remembers for that.
// None of it points into a graph, so a loop that makes a new graph for each step leaks none.

// period returns the number of the stretch of steps that a step, counted from 1, lies in. The
// schedule has a check at the start of each.
func (o Options) period(step int) int {
	if o.Every == 0 {
		return bits.Len(uint(step))
	}
	return (step-1)/o.Every + 1
}

// change is something new at a step, which brings a check at once.
type change int

const (
	newLearnables change = iota // the solver has not been given this set before
	newGraph                    // the learnables are in a graph that they were not in lately
	editedGraph                 // the graph has new nodes
	repairedGraph               // Repair has changed it, or a machine has been made since Repair
	newModes                    // an op has changed its mode
	allZero                     // every gradient is zero
	otherGradient               // a gradient is not the value of its gradient node
	laterRun                    // another machine has filled the gradient nodes since the training run

	kindsOfChange
)

// changeSet holds the changes of one step.
type changeSet [kindsOfChange]bool

func (s *changeSet) add(c change) { s[c] = true }

// The bounds on what a Watcher checks and remembers.
const (
	// routineAfter is how many checks a kind of change brings. If none fails, it is the loop's routine.
	routineAfter = 3
	// groupsAtOnce is how many sets of learnables are checked in one period, and on their first step.
	groupsAtOnce = 8
	// alwaysRechecked is how many times a wrong step is checked before only every second, fourth and
	// so on is.
	alwaysRechecked = 4

	maxGroups = 256
	maxGraphs = 4 // for each group
)

// isRechecked reports whether a fault that comes for the n-th time gets a full check.
func isRechecked(n int) bool { return n <= alwaysRechecked || n&(n-1) == 0 }

// group is what a Watcher remembers of one set of learnables, such as one network of a GAN.
type group struct {
	tracks []*Track // of its learnables, in order
	graphs []*graphState
	steps  int
	trend  trend
	idle   map[string]float64 // the first norm of each learnable of the cost that is not in the group

	checkedPeriod int
	harmless      [kindsOfChange]int // how many checks each change has brought that did not fail
	symptoms      map[symptomKind]int
	refusal       *refusal // of the last step, if that was refused
	lastRun       runMark  // the latest run that gave a gradient other than zero

	valuesMove bool // the last check found that values change between the run and the step
	verified   bool // the solver's own gradients have passed since the last Repair
}

func (g *group) isRoutine(c change) bool { return g.harmless[c] >= routineAfter }

// graphState is a graph as it was at a group's last step in it.
type graphState struct {
	stamp      live.Stamp
	uncompiled bool
	firstNew   int64 // the id of the first node that was added by the last edit
	cost       int   // the cost's position among the nodes, or costUnknown or costUnsought
	withModes  []int // the positions of the ops that have a mode
	modes      live.Modes
	evalSteps  int // for how many steps some ops have been in eval mode, after they were seen to train
}

// schedule is the Watcher's memory of all groups.
type schedule struct {
	groups map[uint64]*group
	seed   maphash.Seed
	met    int // how many groups there have been

	period         int
	checksInPeriod int
}

// groupOf returns the group of a step's k-th part. Learnables are known by their names and shapes,
// which stay the same when a loop builds its graph again.
func (s *schedule) groupOf(k int, pt *part) *group {
	if s.groups == nil {
		s.groups = map[uint64]*group{}
		s.seed = maphash.MakeSeed()
	}
	key := s.keyOf(k, pt)
	if g := s.groups[key]; g != nil {
		return g
	}
	if len(s.groups) == maxGroups {
		clear(s.groups)
	}
	s.groups[key] = &group{symptoms: map[symptomKind]int{}}
	s.met++
	if s.met <= groupsAtOnce {
		pt.changes.add(newLearnables)
	}
	return s.groups[key]
}

func (s *schedule) keyOf(k int, pt *part) uint64 {
	const mix = 1099511628211 // a large prime, so that the order counts
	key := uint64(k)
	for i := range pt.Params {
		p := &pt.Params[i]
		switch {
		case p.Node == nil:
			key = key*mix + uint64(p.position)
		case adapter.GivenName(p.Node) == "":
			key = key*mix + uint64(p.Node.ID())
		default:
			key = key*mix + maphash.String(s.seed, adapter.GivenName(p.Node))
		}
		for _, length := range p.Value.Shape() {
			key = key*mix + uint64(length)
		}
	}
	return key
}

// isDue reports whether the schedule has a check for a group at a step. Each group gets one in each
// period, or two networks that take turns would not both be checked.
func (s *schedule) isDue(g *group, period int) bool {
	if period != s.period {
		s.period = period
		s.checksInPeriod = 0
	}
	return g.checkedPeriod < period && s.checksInPeriod < groupsAtOnce
}

// count notes that a group has been checked.
func (s *schedule) count(g *group) {
	if g.checkedPeriod < s.period {
		g.checkedPeriod = s.period
		s.checksInPeriod++
	}
}

// isUnusual reports whether some of the changes are not the group's routine.
func (g *group) isUnusual(changes changeSet) bool {
	for c, happened := range changes {
		if happened && !g.isRoutine(change(c)) {
			return true
		}
	}
	return false
}

// countHarmless notes that a check after some changes did not fail.
func (g *group) countHarmless(changes changeSet) {
	for c, happened := range changes {
		if happened {
			g.harmless[c]++
		}
	}
}

// visit returns the state of a part's graph, and notes how it has changed since the group's last step there.
func (g *group) visit(pt *part) *graphState {
	changes := &pt.changes
	stamp := live.StampOf(pt.Graph)
	uncompiled := len(pt.Nodes) > 0 && adapter.IsUncompiled(pt.Nodes[0])
	k := slices.IndexFunc(g.graphs, func(state *graphState) bool { return state.stamp.Graph == stamp.Graph })
	if k < 0 {
		if len(g.graphs) > 0 {
			changes.add(newGraph)
		}
		state := &graphState{uncompiled: uncompiled}
		state.read(pt.Graph, stamp)
		state.modes = live.ModesOf(pt.Graph, state.withModes)
		g.graphs = append([]*graphState{state}, g.graphs[:min(len(g.graphs), maxGraphs-1)]...)
		return state
	}

	state := g.graphs[k]
	if stamp != state.stamp {
		changes.add(editedGraph)
		state.read(pt.Graph, stamp)
	}
	if uncompiled != state.uncompiled {
		changes.add(repairedGraph)
		state.uncompiled = uncompiled
	}
	if changes[editedGraph] || changes[repairedGraph] {
		g.verified = false
	}
	state.compareModes(live.ModesOf(pt.Graph, state.withModes), changes)
	return state
}

// read takes in a graph that is new or has been edited.
func (s *graphState) read(g *G.ExprGraph, stamp live.Stamp) {
	s.firstNew = s.stamp.NextID
	s.stamp = stamp
	s.cost = costUnsought
	s.withModes = live.OpsWithModes(g)
}

func (s *graphState) compareModes(modes live.Modes, changes *changeSet) {
	if modes != s.modes {
		changes.add(newModes)
	}
	leftTraining := modes.Eval > s.modes.Eval && modes.Training < s.modes.Training
	switch {
	case leftTraining:
		s.evalSteps = 1
	case s.evalSteps > 0 && modes.Eval >= s.modes.Eval:
		s.evalSteps++
	default:
		s.evalSteps = 0
	}
	s.modes = modes
}
