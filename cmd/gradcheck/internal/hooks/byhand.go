package hooks

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/values"
)

// A program may give some learnables to one of Gorgonia's solvers, and update the others itself. No Watcher
// sees those. They are the ones that change between two runs although no solver is given them. One that
// stays as it is may be frozen, and its gradient then does not matter.

// The runs that are compared. The first is left out, so a graph that is made for one step costs nothing.
const (
	runBefore = 2
	runAfter  = 3
)

// updatedByHand is told of each run of a TapeMachine. It returns such learnables once.
func (s *graphState) updatedByHand(run int64, learnables G.Nodes) G.Nodes {
	if run != runBefore && run != runAfter {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if run == runBefore {
		s.unstepped = map[*G.Node]float64{}
		for _, n := range learnables {
			if values.Validate(n.Value()) == nil {
				s.unstepped[n] = values.Norm(n.Value())
			}
		}
		return nil
	}
	return slices.DeleteFunc(slices.Clone(learnables), func(n *G.Node) bool {
		before, isUnstepped := s.unstepped[n]
		return !isUnstepped || values.Norm(n.Value()) == before
	})
}

// claim is told of the learnables of each step.
func (s *graphState) claim(model []G.ValueGrad) {
	if s.runs.Load() != runBefore {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, learnable := range model {
		if n, ok := learnable.(*G.Node); ok {
			delete(s.unstepped, n)
		}
	}
}
