package check

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
)

// BreaksRule reports whether the outcome names an op that breaks one of the machines' rules.
func (o *Outcome) BreaksRule() bool { return o.Has(finding.OpRule) }

// Has reports whether the outcome has a finding of some kind.
func (o *Outcome) Has(kind finding.Kind) bool {
	return slices.ContainsFunc(o.Findings, func(f finding.Finding) bool { return f.Kind == kind })
}
