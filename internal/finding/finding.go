// Package finding holds what the stages of a check have to say, and the table of its kinds.
// A stage only adds findings. check.Outcome.Verdict reads their severities.
package finding

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says what a finding does to the verdict.
type Severity int

// The severities, mildest first.
const (
	Note    Severity = iota // tells how the check ran
	Warning                 // points at a likely mistake, and leaves the verdict as it is
	Doubt                   // rules out a Pass
	Failure                 // makes the verdict Fail
)

func (s Severity) String() string {
	return [...]string{Note: "note", Warning: "warning", Doubt: "doubt", Failure: "failure"}[s]
}

// These stand in Finding.Input in place of a position.
const (
	NoInput    = -1 // the finding is about the check as a whole
	EveryInput = -2
)

// Finding is one thing that a stage has found.
type Finding struct {
	Kind Kind
	// Input is the position of the input whose own verdict the finding bears on.
	Input int
	Text  string
}

// New returns a finding about the check as a whole.
func New(kind Kind, format string, args ...any) Finding {
	return Finding{Kind: kind, Input: NoInput, Text: fmt.Sprintf(format, args...)}
}

// Each returns one finding for each of some texts.
func Each(kind Kind, texts []string) []Finding {
	var findings []Finding
	for _, text := range texts {
		findings = append(findings, New(kind, "%s", text))
	}
	return findings
}

// OnInput returns the finding as one about an input, or about EveryInput.
func (f Finding) OnInput(input int) Finding {
	f.Input = input
	return f
}

// Concerns reports whether the finding bears on the verdict of an input.
func (f Finding) Concerns(input int) bool { return f.Input == input || f.Input == EveryInput }

// Severity returns that of the finding's kind.
func (f Finding) Severity() Severity { return f.Kind.Severity() }

// Shown returns findings in the order of the table, without the warnings and notes of the ignored
// kinds. What bears on a verdict is always shown.
func Shown(findings []Finding, ignored []Kind) []Finding {
	shown := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool {
		return f.Severity() <= Warning && slices.Contains(ignored, f.Kind)
	})
	slices.SortStableFunc(shown, func(a, b Finding) int { return cmp.Compare(a.Kind, b.Kind) })
	return shown
}
