package render

import (
	"fmt"
	"strings"

	"github.com/gradcheck/gradcheck/internal/words"
)

// errorItems is how many culprits, problems or notes an error lists.
const errorItems = 4

// Grounds returns the rest of a one-line error, after first words such as "wrong gradient". It names the inputs
// that have the verdict v, and says why. As is usual for an error, it has no full stop at its end.
func (r *Report) Grounds(v Verdict) string {
	var names []string
	var sentences []string
	for _, in := range r.Inputs {
		if in.Verdict != v {
			continue
		}
		if len(names) == 0 {
			sentences = append(sentences, in.worstElement(), in.Reason)
		}
		names = append(names, in.Name)
	}
	for _, c := range first(r.Culprits, errorItems) {
		sentences = append(sentences, fmt.Sprintf("The faulty op is %s, at node %s.", c.Op, c.Node), c.Advice)
	}
	sentences = append(sentences, first(r.Problems, errorItems)...)
	if len(names) == 0 && v == Inconclusive {
		// No input explains the verdict, so a note does.
		sentences = append(sentences, first(r.Notes, errorItems)...)
	}

	text := "."
	if len(names) > 0 {
		text = " for " + OneLine(words.Enumerate(names)) + "."
	}
	for _, sentence := range sentences {
		if sentence != "" {
			text += " " + OneLine(sentence)
		}
	}
	return strings.TrimSuffix(text, ".")
}

// worstElement gives both values of the worst element in a sentence, or "" if no element is listed.
func (in *Input) worstElement() string {
	if len(in.Mismatches) == 0 {
		return ""
	}
	m := in.Mismatches[0]
	element := in.Name
	if len(m.Index) > 0 {
		element += fmt.Sprint(m.Index)
	}
	return fmt.Sprintf("For %s it is %.7g, where differences give %.7g.", element, m.Analytic, m.Numeric)
}
