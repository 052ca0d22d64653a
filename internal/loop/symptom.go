package loop

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file holds the cheap tests, which are made on every step. They need no copy of the graph.

// symptomKind is what a cheap test can show to be wrong with a step.
type symptomKind int

const (
	noSymptom    symptomKind = iota
	notFinite                // a gradient holds a NaN or an infinity
	missing                  // a learnable has no gradient
	sharedMemory             // the solver clears a gradient before it has used it
	notRun                   // no machine has run since the last step
	notComputed              // a gradient is not the one that the last run computed
)

// symptom is the result of the cheap tests.
type symptom struct {
	kind  symptomKind
	input int    // the position among the part's nodes of the first learnable that has it
	text  string // the evidence, and what to do
}

// What is said of a gradient that is not the run's. Each option is offered only where the evidence
// fits it.
const (
	resetAdvice = "Call the TapeMachine's Reset before each RunAll; without it, RunAll does nothing. Call Step once for each run."
	lispAdvice  = "Make a new LispMachine for each step, without ExecuteFwdOnly; its Reset does not start it again."
	sumAdvice   = " Gradients add up until a solver clears them. Run validation on a graph of its own, or clear the " +
		"gradients after it with G.ZeroValue."
	sumOption  = " If you sum or edit gradients on purpose, pass WithSummedGradients() to Watch."
	clipOption = " If you clip gradients on purpose, pass WithClippedGradients() to Watch."
)

// examine makes the cheap tests of a part, and notes the changes that they show.
func (w *Watcher) examine(pt *part) symptom {
	if text := pt.notFinite(); text != "" {
		return symptom{kind: notFinite, text: text}
	}
	for k := range pt.Params {
		if p := &pt.Params[k]; p.Grad == nil && p.Node != nil {
			return pt.symptomOf(missing, p, p.name()+" has no gradient.")
		}
	}
	if shared := w.clearedTooSoon(pt); len(shared) > 0 {
		return symptom{sharedMemory, slices.Index(pt.Nodes, shared[0]), fmt.Sprintf(conflatedText, names(shared))}
	}
	if pt.allZero() {
		if pt.group.lastRun.isStillIn(pt) {
			return pt.symptomOf(notRun, &pt.Params[0], notRunText(pt))
		}
		pt.changes.add(allZero)
	}
	return w.compareWithRun(pt)
}

func (pt *part) symptomOf(kind symptomKind, p *param, text string) symptom {
	return symptom{kind: kind, input: max(slices.Index(pt.Nodes, p.Node), 0), text: text}
}

func notRunText(pt *part) string {
	const evidence = "The gradient is all zeros, and no machine has computed the cost since the last step. "
	if live.RanOnLisp(pt.Cost) {
		return evidence + lispAdvice
	}
	return evidence + resetAdvice
}

// runMark tells one run from the next by the value that it left in the cost, which a TapeMachine
// makes anew. A LispMachine may reuse the value, so the number counts too.
type runMark struct {
	cost   G.Value
	number float64
}

// markOf returns the mark of a part's last run.
func markOf(pt *part) runMark {
	cost := pt.lastCost()
	if cost == nil {
		return runMark{}
	}
	return runMark{cost: cost, number: values.NumbersOf(cost).At(0)}
}

func (m runMark) isStillIn(pt *part) bool { return m.cost != nil && m == markOf(pt) }

// clearedTooSoon returns the learnables whose gradient is the memory of an earlier one's, if the
// solver is known to clear each gradient as soon as it has used it.
func (w *Watcher) clearedTooSoon(pt *part) G.Nodes {
	if !w.solver.clearsAtOnce {
		return nil
	}
	return pt.sharingMemory()
}

// sharingMemory returns the learnables whose gradient is the memory of an earlier one's, and not zero.
func (pt *part) sharingMemory() (shared G.Nodes) {
	var seen map[uintptr]bool
	for k := range pt.Params {
		p := &pt.Params[k]
		if p.Node == nil || p.Norm == 0 || adapter.HoldsGradient(p.Node) {
			continue
		}
		if seen == nil {
			seen = make(map[uintptr]bool, len(pt.Params))
		}
		if seen[p.Grad.Uintptr()] {
			shared = append(shared, p.Node)
		}
		seen[p.Grad.Uintptr()] = true
	}
	return shared
}

// compareWithRun looks for a gradient that is not what the last run left in its gradient node, nor
// what the options allow in its place.
func (w *Watcher) compareWithRun(pt *part) symptom {
	if pt.group.isRoutine(otherGradient) { // checks have shown that the nodes say nothing of this loop
		for k := range pt.Params {
			pt.Params[k].Computed = nil
			pt.Params[k].Differs = false
		}
	}
	var suspects []*param
	for k := range pt.Params {
		if p := &pt.Params[k]; p.Differs && !w.Options.allows(pt, p) {
			suspects = append(suspects, p)
		}
	}
	if len(suspects) == 0 {
		return symptom{}
	}
	overwritten := live.Overwritten(pt.Graph)
	suspects = slices.DeleteFunc(suspects, func(p *param) bool { return overwritten[p.Node.Deriv()] })
	switch {
	case len(suspects) == 0:
		return symptom{}
	case !w.Options.Clipped && isOfAnEarlierRun(suspects):
		pt.changes.add(laterRun)
		return symptom{}
	}
	pt.changes.add(otherGradient)
	return pt.symptomOf(notComputed, suspects[0], notComputedText(suspects[0]))
}

// allows reports whether the options let p's gradient stand for the one that the run computed.
func (o Options) allows(pt *part, p *param) bool {
	if o.Summed {
		return !pt.allZero()
	}
	return o.Clipped && isClipped(p.Grad, p.Computed) || same(p.Grad, p.Computed)
}

func notComputedText(p *param) string {
	if p.Norm == 0 {
		return fmt.Sprintf("The last run computed a gradient of %s, but the solver gets all zeros. Either it was cleared "+
			"after the run, or the machine does not fill it. If the node was made with G.WithGrad, "+
			"make the machine with G.BindDualValues(learnables...).", p.name())
	}
	if text := rescaledText(p.name(), p.Grad, p.Computed); text != "" {
		return text
	}
	return fmt.Sprintf("The gradient of %s is not the one that the last run computed: its norm is %.4g, and that of its "+
		"gradient node %.4g. Either there was another run since the last step, or there is code that changes the gradient.",
		p.name(), p.Norm, values.Norm(p.Computed)) + sumAdvice + sumOption
}

// rescaledText describes a gradient that is a whole multiple of one run's, or that one clipped. It
// returns "" for any other.
func rescaledText(name string, given, ofOneRun G.Value) string {
	if runs := wholeMultiple(given, ofOneRun); runs > 1 {
		return fmt.Sprintf("The gradient of %s is %d times that of one run.", name, runs) + sumAdvice + sumOption
	}
	// Any single number is some other one scaled, so it is no evidence.
	if values.Size(given.Shape()) > 1 && isClipped(given, ofOneRun) {
		return fmt.Sprintf("The gradient of %s is that of one run, scaled down or clipped.", name) + clipOption
	}
	return ""
}

// finding returns the symptom as the failure that it is.
func (s symptom) finding() finding.Finding {
	if s.kind == notFinite {
		return finding.New(finding.NotFinite, "%s", s.text)
	}
	return finding.New(finding.SolverGradient, "%s", s.text)
}
