package gradcheck

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// stepCheck is the check of one step of training.
type stepCheck struct {
	loop.Scene
	cfg     *config
	step    *loop.Step
	reader  *graph.Reader
	program *graph.Program // with the draws of the last run
	recall  graph.Recall
	shared  G.Nodes // the learnables whose gradient is an earlier one's memory
}

// newStepCheck reads the graph at a step.
func (w *Watcher) newStepCheck(cfg *config, reader *graph.Reader, s *loop.Step) (*stepCheck, error) {
	c := &stepCheck{cfg: cfg, step: s, reader: reader, Scene: loop.Scene{Cost: w.cost, Lisp: cfg.machine == Lisp, First: w.history.Steps == 0}}
	if c.Nodes, c.Given = s.Checkable(); isGorgonias(w.solver) {
		c.Given, c.shared = loop.AsApplied(c.Nodes, c.Given)
	}
	return c, failure.Catch(func() (err error) {
		c.program, c.recall, err = c.reader.FromLastRun(w.cost, c.Nodes)
		return err
	})
}

// isGorgonias reports whether a solver is one of Gorgonia's, of which it is known what they clear.
func isGorgonias(solver G.Solver) bool {
	return reflect.Indirect(reflect.ValueOf(solver)).Type().PkgPath() == reflect.TypeFor[G.Solver]().PkgPath()
}

// check returns the report on a step, which is Inconclusive if no check can be made.
func (w *Watcher) check(cfg *config, s *loop.Step) *Report {
	reader := cfg.newReader()
	defer reader.Close()
	c, err := w.newStepCheck(cfg, reader, s)
	var r *Report
	if err == nil {
		r, err = w.judge(c)
	}
	if r == nil {
		w.history.Warn("unchecked", "Step %d could not be checked, and was applied as it is: %v.", w.checked, err)
		return &Report{Machine: cfg.machine, Seed: cfg.seed, Notes: []string{fmt.Sprintf("The check could not be made: %v.", err)}}
	}
	return r
}

// judge checks the solver's gradients or, where the run that made them cannot be repeated, a copy's.
func (w *Watcher) judge(c *stepCheck) (*Report, error) {
	if w.cfg.watch.summed {
		return c.checkCopy("the loop sums them over batches that the graph no longer holds")
	}
	if lost := cmp.Or(c.recall.Lost, w.lost); lost != "" {
		return c.checkCopy(lost)
	}
	r, err := c.checkGiven()
	switch {
	case err != nil || len(r.Culprits) > 0:
		return r, err
	case r.Verdict != Fail && (!c.First || !c.program.Hazards.Suspect(c.Lisp)):
		return r, nil
	}
	if err := c.survey(); err != nil {
		return r, err
	}
	c.Trouble = c.cfg.investigate(c.reader, c.Cost, c.Nodes)
	if r.Verdict != Fail {
		w.foresee(c, r)
		return r, nil
	}
	if w.lost = c.excuse(); w.lost != "" {
		return c.checkCopy(w.lost)
	}
	r.addProblems(c.Causes(max(0, slices.IndexFunc(r.Inputs, func(in InputReport) bool { return in.Verdict == Fail })))...)
	return r, nil
}

// foresee adds what the graph shows to a first step whose gradient is right.
func (w *Watcher) foresee(c *stepCheck, r *Report) {
	r.addProblems(c.Overwrites()...)
	if later := slices.Concat(c.Trouble.Causes, c.Trouble.Warnings); c.Lisp && len(later) > 0 {
		w.history.Warn("later", "%s", later[0])
	}
}

// excuse says why a right loop may fail a check at the present values; "" if nothing shows that.
func (c *stepCheck) excuse() string {
	if !c.Stale() {
		return ""
	}
	if n := c.step.SteppedElsewhere(); n != nil {
		return fmt.Sprintf("another solver has moved %s since the run", graph.LabelOf(n))
	}
	if c.recall.Doubtful != "" {
		return fmt.Sprintf("the draw that %s made cannot be recovered", c.recall.Doubtful)
	}
	if c.Trouble.SpoilsData && len(c.Trouble.Causes) == 0 {
		return "the run overwrites its batch"
	}
	return ""
}

func (c *stepCheck) checkGiven() (*Report, error) {
	if c.cfg.watch.clipped {
		if err := c.survey(); err != nil {
			return nil, err
		}
		c.Given = loop.Unclip(c.Given, c.Copy.Grads)
	}
	return c.cfg.reportOnGraph(func(*graph.Reader) (*graph.Program, []G.Value, error) { return c.program, c.Given, nil })
}

// checkCopy checks the graph as CheckGraph does, and the solver's gradients as far as they can be.
func (c *stepCheck) checkCopy(why string) (*Report, error) {
	r, err := c.cfg.checkGraph(c.Cost, c.Nodes)
	if r == nil {
		return nil, err
	}
	r.Notes = append(r.Notes, fmt.Sprintf("A copy of the graph was checked, and not the solver's own gradients: %s.", why))
	editsAllowed := c.cfg.watch.summed || c.cfg.watch.clipped
	if r.Verdict == Fail || !c.Irregular(editsAllowed) || c.survey() != nil {
		return r, err
	}
	if k := c.Tampered(editsAllowed); k >= 0 {
		r.Inputs[k] = InputReport{Name: r.Inputs[k].Name, Shape: r.Inputs[k].Shape, Verdict: Fail, Reason: "The solver does not get the gradient that the run computed."}
		r.addProblems(c.Uncomputed(k))
	}
	return r, err
}

// survey fills in the scene with what a copy gives and what the graph shows, once.
func (c *stepCheck) survey() error {
	if c.Copy != nil {
		return nil
	}
	var run *backprop.Result
	if _, err := c.cfg.await(func() (err error) { run, err = backprop.Run(c.cfg.ctx, c.program, c.job()); return err }); err != nil {
		return err
	}
	c.Copy, c.Wiring = run, graph.WiringOf(c.program, c.Cost, c.Nodes, c.Lisp)
	c.Wiring.Conflated = c.shared
	return nil
}

func (c *stepCheck) job() backprop.Job {
	return backprop.Job{Lisp: c.Lisp, Weights: verify.EqualWeights(c.program.WeightForms(), c.cfg.costWeight(c.program))}
}

// traceNotFinite says where the NaN or infinity in a step's gradients comes from.
func (w *Watcher) traceNotFinite(cfg *config, s *loop.Step) string {
	reader := cfg.newReader()
	defer reader.Close()
	c, err := w.newStepCheck(cfg, reader, s)
	var origin string
	if err == nil {
		_, err = cfg.await(func() error { origin = backprop.FirstNonFinite(cfg.ctx, c.program, c.job()); return nil })
	}
	if err != nil {
		return fmt.Sprintf("Its origin could not be traced: %v.", err)
	}
	if origin != "" {
		return origin
	}
	if t := cfg.investigate(c.reader, c.Cost, c.Nodes); len(t.Causes)+len(t.Problems) > 0 {
		return slices.Concat(t.Causes, t.Problems)[0]
	}
	origin = "A copy of the graph gives finite gradients at the present values, so it comes from an earlier run or from code that changed the gradient. Gradients add up until they are cleared: after a refused step, call G.ZeroValue on each."
	if c.recall.Lost != "" {
		origin += fmt.Sprintf(" It may also be this run's own, since %s.", c.recall.Lost)
	}
	return origin
}
