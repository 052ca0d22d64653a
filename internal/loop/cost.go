package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file finds the cost for a Watcher that was given none.

// These stand in graphState.cost in place of a position.
const (
	costUnsought = -1
	costUnknown  = -2 // there is no candidate, or more than one
)

// maxCandidates is the most costs whose gradients are computed to find the one that a solver has.
const maxCandidates = 8

// likelyCost returns a part's cost if it can be told without a run, or nil. It searches the graph
// only when that is new or has been edited.
func (w *Watcher) likelyCost(pt *part) *G.Node {
	if w.Cost != nil || len(pt.Nodes) == 0 {
		return w.Cost
	}
	if pt.state.cost == costUnsought {
		pt.state.cost = costUnknown
		if costs := live.Costs(pt.Nodes, pt.state.firstNew); len(costs) == 1 {
			pt.setCost(costs[0])
		}
	}
	if pt.state.cost == costUnknown {
		return nil
	}
	return pt.Graph.AllNodes()[pt.state.cost]
}

func (pt *part) setCost(cost *G.Node) {
	pt.Cost = cost
	pt.state.cost = slices.Index(pt.Graph.AllNodes(), cost)
}

// findCost makes sure of a part's cost before a check, or says why it cannot be found.
func (w *Watcher) findCost(ctx context.Context, settings check.Settings, pt *part) error {
	if len(pt.Nodes) == 0 {
		return errors.New("no learnable is a node of a graph; give the solver the nodes themselves")
	}
	if w.Cost != nil {
		return nil
	}
	costs := live.Costs(pt.Nodes, pt.state.firstNew)
	switch len(costs) {
	case 0:
		return fmt.Errorf("the cost of %s cannot be found in the graph; give Watch the cost", names(pt.Nodes))
	case 1:
		pt.setCost(costs[0])
		return nil
	}
	return pt.chooseCost(ctx, settings, costs[max(len(costs)-maxCandidates, 0):])
}

// chooseCost takes the candidate of which a copy gives the solver's gradients.
func (pt *part) chooseCost(ctx context.Context, settings check.Settings, costs G.Nodes) error {
	given := gradientsOf(pt.checkable())
	var each [][]G.Value
	for _, cost := range slices.Backward(costs) {
		run, err := runCopyOf(ctx, onItsMachine(settings, cost, pt.Nodes), cost, pt.Nodes)
		if err != nil {
			return err
		}
		if slices.EqualFunc(given, run.Grads, sameOrBothZero) {
			pt.setCost(cost)
			return nil
		}
		each = append(each, run.Grads)
	}
	if isSumOf(given, each) {
		return fmt.Errorf("the solver gets the gradient of %s added together, since a LispMachine differentiates every "+
			"root; if one is only a metric, run the machine on g.SubgraphRoots(cost), and if not, add them into one cost",
			names(costs))
	}
	return fmt.Errorf("any of %s may be the cost, and at the present values none has the solver's gradient; "+
		"give Watch the cost", names(costs))
}

// runCopyOf runs backprop on a copy of what one cost needs.
func runCopyOf(ctx context.Context, settings check.Settings, cost *G.Node, wrt G.Nodes) (*backprop.Result, error) {
	reader := settings.NewReader()
	defer reader.Close()
	p, _, err := live.ReadLastRun(reader, cost, wrt)
	if err != nil {
		return nil, err
	}
	return runCopy(ctx, settings.OfCost(p))
}

func sameOrBothZero(a, b G.Value) bool { return live.IsZero(a) && live.IsZero(b) || same(a, b) }

// isSumOf reports whether each of the given gradients is the sum of those of some costs.
func isSumOf(given []G.Value, ofEachCost [][]G.Value) bool {
	for k, grad := range given {
		if grad == nil {
			return false
		}
		form := values.FormOf(grad)
		total := make([]float64, form.Size())
		for _, grads := range ofEachCost {
			if grads[k] != nil && values.Size(grads[k].Shape()) == len(total) {
				floats.Add(total, values.Floats(grads[k]))
			}
		}
		if !same(grad, form.New(total)) {
			return false
		}
	}
	return true
}

// onItsMachine returns the settings for the machine that the graph shows, if it shows one.
func onItsMachine(settings check.Settings, cost *G.Node, learnables G.Nodes) check.Settings {
	if lisp, known := live.TrainsOnLisp(cost, learnables); known {
		settings.Lisp = lisp
	}
	return settings
}

func gradientsOf(params []param) []G.Value {
	grads := make([]G.Value, len(params))
	for k, p := range params {
		grads[k] = p.Grad
	}
	return grads
}
