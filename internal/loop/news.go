package loop

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
)

// This file decides which warnings and notes a loop's owner gets, and hands each out once.

// News returns the warnings and notes of the kinds that have appeared since the last call.
func (h *History) News() []finding.Finding {
	news := h.news
	h.news = nil
	return news
}

// tell puts a finding in the news, unless one of its kind has been there.
func (h *History) tell(f finding.Finding) {
	if !slices.Contains(h.told, f.Kind) {
		h.told = append(h.told, f.Kind)
		h.news = append(h.news, f)
	}
}

// warn keeps a finding for good, unless there already is one of its kind.
func (h *History) warn(kind finding.Kind, format string, args ...any) {
	if slices.ContainsFunc(h.events, func(f finding.Finding) bool { return f.Kind == kind }) {
		return
	}
	f := finding.New(kind, format, args...)
	h.events = append(h.events, f)
	h.tell(f)
}

// Some warnings of a check mean little for one step of a loop.
var (
	// normalAtOneStep come and go in healthy training, most often near convergence. They become notes.
	normalAtOneStep = []finding.Kind{finding.LowResolution, finding.RoundedGradient, finding.SlopeOutsideKinks}
	// betterKnown are guesses about a loop, and the Watcher has the loop itself to go by.
	betterKnown = []finding.Kind{
		finding.ZeroGradient, finding.UnusedInput, finding.UnnamedInput, finding.OtherMachine, finding.UnfilledGradient,
		finding.OverwrittenGradient, finding.OmittedLearnable, finding.ForeignGradient, finding.GradientNotRun,
		finding.SharedGradient, finding.SecondRoot, finding.CostReadTwice, finding.ModeNotSet,
	}
)

// takeIn returns the check of a part as its owner is to see it, and notes what it says of the learnables.
// Only warnings are dropped or changed, so the verdict stays.
func (h *History) takeIn(pt *part, outcome *check.Outcome) *check.Outcome {
	cancelsAlways := pt.noteCancelling(outcome.Inputs)
	forOwner := *outcome
	forOwner.Findings = nil
	for _, f := range outcome.Findings {
		if slices.Contains(betterKnown, f.Kind) || f.Kind == finding.TermsCancel && !cancelsAlways {
			continue
		}
		if slices.Contains(normalAtOneStep, f.Kind) {
			f.Kind = finding.OneStep
		}
		mayBeChance := f.Kind == finding.TermsCancel && pt.group.steps == 0 // as with a batch whose labels balance
		if f.Severity() <= finding.Warning && !mayBeChance {
			h.tell(f)
		}
		forOwner.Findings = append(forOwner.Findings, f)
	}
	return &forOwner
}

// noteCancelling records which learnables have a gradient whose terms cancel. That is so at any minimum,
// and worth a note only for one that has never had an effect. It reports whether there is such a one.
func (pt *part) noteCancelling(inputs []check.Input) (always bool) {
	for k, p := range pt.Params {
		if p.Node == nil || len(inputs) == 0 {
			continue
		}
		in := inputs[0]
		inputs = inputs[1:]
		if in.Comparison != check.Agrees {
			continue
		}
		t := pt.group.tracks[k]
		t.cancels = in.Cancels
		t.hadEffect = t.hadEffect || !in.Cancels && p.Norm > 0
		always = always || t.cancels && !t.hadEffect
	}
	return always
}
