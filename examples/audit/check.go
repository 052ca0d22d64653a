package main

import (
	"github.com/gradcheck/gradcheck"
)

// checked is what the checker said of a run.
type checked struct {
	Verdict  gradcheck.Verdict
	Err      string
	Culprits []gradcheck.Culprit
	Problems []string
}

func check(r run) checked {
	report, err := gradcheck.Check(r.model, r.values(r.dtype), gradcheck.WithMachine(r.machine), gradcheck.WithTraining(!r.eval))
	if err != nil {
		return checked{Err: err.Error()}
	}
	return checked{Verdict: report.Verdict, Culprits: report.Culprits, Problems: report.Problems}
}
