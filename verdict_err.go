package gradcheck

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// The errors, for errors.Is, with which a [Watcher] refuses a step.
var (
	// ErrWrongGradient is for a check that failed. See also [Report.Err].
	ErrWrongGradient = errors.New("gradcheck: wrong gradient")
	// ErrNotFinite is for a NaN or an infinity in a gradient. The error of a check that finds
	// one in an input or an output is this as well as [ErrBadInput].
	ErrNotFinite = failure.ErrNotFinite
)

// Err returns nil for a Pass, and an error that is [ErrWrongGradient] for a Fail. For an
// Inconclusive or nil report it returns another error, so that nothing passes by default.
func (r *Report) Err() error { return r.errorAt("") }

// errorAt is Err, with the place of a failure after its first words.
func (r *Report) errorAt(place string) error {
	switch {
	case r == nil:
		return errors.New("gradcheck: no report")
	case r.Verdict == Pass:
		return nil
	case r.Verdict == Fail:
		return fmt.Errorf("%w%s%s", ErrWrongGradient, place, r.grounds(Fail))
	}
	return fmt.Errorf("gradcheck: inconclusive%s", r.grounds(Inconclusive))
}

// grounds names the inputs that have a verdict, and says why, on one line.
func (r *Report) grounds(v Verdict) string {
	var names, sentences []string
	for _, in := range r.Inputs {
		if in.Verdict != v {
			continue
		}
		if names = append(names, in.Name); len(names) == 1 {
			sentences = append(sentences, in.worstElement(), in.Reason)
		}
	}
	for _, c := range r.Culprits[:min(len(r.Culprits), maxErrorItems)] {
		sentences = append(sentences, fmt.Sprintf("The faulty op is %s, at node %s.", c.Op, c.Node), c.Advice)
	}
	sentences = append(sentences, r.Problems[:min(len(r.Problems), maxErrorItems)]...)
	if len(names) == 0 && v == Inconclusive {
		sentences = append(sentences, r.Notes[:min(len(r.Notes), maxErrorItems)]...)
	}
	text := "."
	if len(names) > 0 {
		text = " for " + plainText(graph.Enumerate(names), maxSentence, "") + "."
	}
	for _, s := range sentences {
		if s != "" {
			text += " " + plainText(s, maxSentence, "")
		}
	}
	return strings.TrimSuffix(text, ".")
}

// maxErrorItems is how many culprits, problems or notes an error lists.
const maxErrorItems = 4

func (in *InputReport) worstElement() string {
	if len(in.Mismatches) == 0 {
		return ""
	}
	m := in.Mismatches[0]
	place := ""
	if len(m.Index) > 0 {
		place = fmt.Sprint(m.Index)
	}
	return fmt.Sprintf("For %s%s it is %.7g, where differences give %.7g.", in.Name, place, m.Analytic, m.Numeric)
}
