package audit

import (
	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
)

// checked is what the checker said of a run.
type checked struct {
	Verdict  gradcheck.Verdict
	Err      string
	Culprits []gradcheck.Culprit
	Problems []string
	Warnings []string
}

func (r run) options() []gradcheck.Option {
	return []gradcheck.Option{gradcheck.WithMachine(r.machine), gradcheck.WithTraining(!r.eval)}
}

// isChecked tells whether the checker judges the run. On a repaired graph it does so where
// most has changed: in the gradient nodes, if the machine uses them.
func (r run) isChecked() bool {
	if r.leavesRoot && r.machine == gradcheck.Lisp && r.repaired == never {
		return false
	}
	return r.repaired == never || (r.repaired == afterGrad) == (r.machine == gradcheck.Tape)
}

func check(r run) checked {
	if !r.isChecked() {
		return checked{}
	}
	var report *gradcheck.Report
	err := failure.Catch(func() (err error) {
		if r.repaired == never {
			report, err = gradcheck.Check(r.model, r.values(r.dtype), r.options()...)
			return err
		}
		graph, err := prepare(r, 1, new(witnessed))
		if err == nil {
			report, err = gradcheck.CheckGraph(graph.Cost, graph.Floats(), r.options()...)
		}
		return err
	})
	if err != nil {
		return checked{Err: err.Error()}
	}
	return checked{Verdict: report.Verdict, Culprits: report.Culprits, Problems: report.Problems, Warnings: report.Warnings}
}
