package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/known"
)

// status is what the page says of a run. The worst come first.
type status int

const (
	wrongValue status = iota
	wrongGradient
	wrongIfShared
	wrongOnRerun
	crash
	refused
	stopsOnRerun
	right
)

func (s status) String() string {
	return [...]string{
		wrongValue: "wrong value", wrongGradient: "wrong gradient", wrongIfShared: "wrong with a second reader",
		wrongOnRerun: "wrong on a second run", crash: "crash", refused: "error", stopsOnRerun: "stops on a second run", right: "right",
	}[s]
}

// silent tells a wrong number from a failure that the user cannot miss.
func (s status) silent() bool { return s <= wrongOnRerun }

// status puts a wrong value before a wrong gradient, which it often causes.
func (r result) status() status {
	switch w := r.Witnessed; {
	case r.Stage < rerunning:
		return crash
	case w.Err != "":
		return refused
	case w.Value != nil:
		return wrongValue
	case w.Gradient != nil && r.secondReader:
		return wrongIfShared
	case w.Gradient != nil:
		return wrongGradient
	case w.RerunGrad != nil:
		return wrongOnRerun
	case w.RerunErr != "" || r.Stage == rerunning:
		return stopsOnRerun
	}
	return right
}

// difference returns the numbers behind a silent status.
func (r result) difference() *difference {
	return cmp.Or(r.Witnessed.Value, r.Witnessed.Gradient, r.Witnessed.RerunGrad)
}

// excuse says why a repaired run is still not right, or is empty.
func (r result) excuse() string {
	if r.Witnessed.Unbuilt {
		return "The call fails while the graph is built, so there is nothing to repair."
	}
	if i := slices.IndexFunc(r.Witnessed.Faults, isNotRepaired); i >= 0 {
		return "Repair returns it as not repaired. " + r.Witnessed.Faults[i].Advice
	}
	for _, f := range known.All() {
		if f.Unseen != "" && f.Funcs[0] == r.function && r.unseenFrom != never && r.repaired >= r.unseenFrom {
			return fmt.Sprintf("%s The graph cannot show that. %s Use %s.", f.Cause, f.Unseen, f.Instead)
		}
	}
	return ""
}

// dispute says how the checker disagrees with Gorgonia alone and the formula, or
// how Repair has failed, or is empty. A dispute is a fault in gradcheck or in the audit.
func (r result) dispute() string {
	c, w := r.Checked, r.Witnessed
	switch s := r.status(); {
	case r.Stage == checking:
		return "the check killed its process"
	case r.repaired != never && s != right && r.excuse() == "":
		return fmt.Sprintf("Repair found %d faults, and leaves: %v %s%s", len(w.Faults), s, w.Err, w.RerunErr)
	case r.repaired != never && s != right, !r.isChecked():
	case s == wrongValue:
		return "" // what was checked is not the formula's function
	case c.Err == "" && c.Verdict == gradcheck.Inconclusive:
		return "the verdict is Inconclusive"
	case s == crash || s == refused:
		if c.Verdict == gradcheck.Pass {
			return "the verdict is Pass, but Gorgonia alone does not run: " + cmp.Or(w.Err, "it crashes")
		}
	case w.Gradient != nil:
		if c.Verdict == gradcheck.Pass {
			return fmt.Sprintf("the verdict is Pass, but the gradient is %s and the formula gives %s", w.Gradient.Got, w.Gradient.Want)
		}
	case c.Verdict != gradcheck.Pass:
		return "the gradient agrees with the formula, but the check gave " + cmp.Or(c.Err, c.Verdict.String())
	}
	return ""
}
