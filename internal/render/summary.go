package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/words"
)

// This file says a little about many inputs.

// fewInputs is the most inputs that are all shown. More are summarised.
const fewInputs = 5

func (r *Report) hasManyInputs() bool { return len(r.Inputs) > fewInputs }

// verdictVerbs complete a sentence on some inputs, in the order in which the summary gives them.
var verdictVerbs = []struct {
	verdict          Verdict
	singular, plural string
}{
	{Fail, "fails", "fail"},
	{Inconclusive, "is inconclusive", "are inconclusive"},
	{Pass, "passes", "pass"},
	{Skipped, "is skipped", "are skipped"},
}

// inputSummary gives each input's verdict in one sentence: "Of 100 inputs, w0 to w60 fail; w61 to w99 pass."
func (r *Report) inputSummary() string {
	var clauses []string
	for _, verbs := range verdictVerbs {
		count := r.countInputs(verbs.verdict)
		names := r.namesWith(verbs.verdict)
		switch {
		case count == 1:
			clauses = append(clauses, names+" "+verbs.singular)
		case count > 1 && count == len(r.Inputs):
			return fmt.Sprintf("All %d inputs %s: %s.", count, verbs.plural, names)
		case count > 1:
			clauses = append(clauses, names+" "+verbs.plural)
		}
	}
	return fmt.Sprintf("Of %s, %s.", words.Count(len(r.Inputs), "input"), strings.Join(clauses, "; "))
}

// namesWith names the inputs that have a verdict. Three or more in a row are given by the first and the last.
func (r *Report) namesWith(v Verdict) string {
	const (
		shortestRange = 3
		mostPhrases   = 4
		longestName   = 48
	)
	name := func(k int) string { return plainText(r.Inputs[k].Name, longestName, "") }
	var phrases []string
	unnamed := r.countInputs(v)
	for start := 0; start < len(r.Inputs) && len(phrases) < mostPhrases; {
		length := r.lengthOfRun(start, v)
		switch {
		case length == 0:
			start++
		case length < shortestRange:
			phrases = append(phrases, name(start))
			unnamed--
			start++
		default:
			phrases = append(phrases, name(start)+" to "+name(start+length-1))
			unnamed -= length
			start += length
		}
	}
	if unnamed > 0 {
		phrases = append(phrases, fmt.Sprint(unnamed, " more"))
	}
	return words.And(phrases)
}

// lengthOfRun counts the inputs in a row, from a position, that have a verdict.
func (r *Report) lengthOfRun(start int, v Verdict) int {
	end := start
	for end < len(r.Inputs) && r.Inputs[end].Verdict == v {
		end++
	}
	return end - start
}

// byUrgency returns the worst input, then the others that fail, then those with no answer, and then the rest.
func (r *Report) byUrgency() []*Input {
	worst := r.worstInput()
	urgency := func(in *Input) int {
		switch {
		case in == worst:
			return 3
		case in.Verdict == Fail:
			return 2
		case in.Verdict == Inconclusive:
			return 1
		}
		return 0
	}
	inputs := r.inOrder()
	slices.SortStableFunc(inputs, func(a, b *Input) int { return cmp.Compare(urgency(b), urgency(a)) })
	return inputs
}

// inOrder returns the inputs in the order in which they were given.
func (r *Report) inOrder() []*Input {
	inputs := make([]*Input, len(r.Inputs))
	for k := range r.Inputs {
		inputs[k] = &r.Inputs[k]
	}
	return inputs
}

// examples picks a few inputs that do not pass, to stand for all: the most urgent, and others that
// have a reason of their own.
func (r *Report) examples() []*Input {
	const mostPerVerdict = 2
	var examples []*Input
	seenReasons := map[string]bool{"": true}
	picked := map[Verdict]int{}
	for _, in := range r.byUrgency() {
		addsNothing := len(examples) > 0 && seenReasons[in.Reason]
		if !in.isUrgent() || addsNothing || picked[in.Verdict] == mostPerVerdict {
			continue
		}
		examples = append(examples, in)
		seenReasons[in.Reason] = true
		picked[in.Verdict]++
	}
	return examples
}

// exampleLabel says why one of many inputs is shown, if that needs saying.
func (r *Report) exampleLabel(in *Input) string {
	if r.hasManyInputs() && r.countInputs(Fail) > 1 && in == r.worstInput() {
		return "Worst: "
	}
	return ""
}

const leastPreciseLabel = "Least precise: "

// leastPrecise returns the passing input in which the largest relative error could hide, or nil.
func (r *Report) leastPrecise() *Input {
	var least *Input
	for _, in := range r.inOrder() {
		if in.Verdict != Pass || !in.hasRelativeResolution() {
			continue
		}
		if least == nil || in.Resolution > least.Resolution {
			least = in
		}
	}
	return least
}

// kinks returns each node that sits on a kink, once.
func (r *Report) kinks() []string {
	var nodes []string
	seen := map[string]bool{}
	for _, in := range r.Inputs {
		for _, node := range in.Kinks {
			if !seen[node] {
				seen[node] = true
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}
