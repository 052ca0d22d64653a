package audit

import (
	"cmp"
	"slices"

	"github.com/gradcheck/gradcheck"
)

// finding is the trials of one function that go wrong in one way on one machine.
type finding struct {
	status  status
	trials  int
	example result
}

// findings returns them worst first. A second reader counts only for a trial
// whose first run is right without one.
func (a audited) findings(machine gradcheck.Machine, repaired moment) (all []finding) {
	seen := make([][]status, len(a.trials))
	for _, r := range a.results {
		s, before := r.status(), seen[r.number]
		if r.machine != machine || r.repaired != repaired || s == right || slices.Contains(before, s) {
			continue
		}
		if r.secondReader && slices.ContainsFunc(before, func(s status) bool { return s != wrongOnRerun && s != stopsOnRerun }) {
			continue
		}
		seen[r.number] = append(before, s)
		i := slices.IndexFunc(all, func(f finding) bool { return f.status == s })
		if i < 0 {
			i, all = len(all), append(all, finding{status: s, example: r})
		}
		all[i].trials++
		if clearer(r.trial, all[i].example.trial) {
			all[i].example = r
		}
	}
	slices.SortFunc(all, func(a, b finding) int { return cmp.Compare(a.status, b.status) })
	return all
}

// clearer prefers the smaller example, but not one of single elements, which
// would make a common fault look like a corner case.
func clearer(a, b trial) bool {
	measure := func(t trial) (single bool, elements int) {
		for _, in := range t.inputs {
			elements += len(in.Data)
		}
		return elements == len(t.inputs) || len(t.inputs[0].Shape) > 0 && len(t.inputs[0].Data) == 1, elements
	}
	aSingle, aElements := measure(a)
	bSingle, bElements := measure(b)
	if aSingle != bSingle {
		return bSingle
	}
	return aElements < bElements
}

// worst returns the status of the function on the machine.
func (a audited) worst(machine gradcheck.Machine, repaired moment) status {
	if all := a.findings(machine, repaired); len(all) > 0 {
		return all[0].status
	}
	return right
}
