package hooks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/render"
	"github.com/gradcheck/gradcheck/internal/words"
)

// asFlags turns the library's advice into the command's, for a program that does not import the library.
var asFlags = strings.NewReplacer(
	"gradcheck.Repair fixes it in place", "Run with -repair to fix it",
	"gradcheck.Repair, with WithMachine(Lisp), fixes it in place", "Run with -repair to fix it",
	"use Repair before G.Grad", "run with -repair",
	"Call Repair on the graph", "Run with -repair",
	"call Repair on the graph", "run with -repair",
	"give Watch the cost", "wrap the solver in gradcheck.Watch, and give that the cost",
	"pass WithSummedGradients() to Watch", "run with -summed",
	"pass WithClippedGradients() to Watch", "run with -clipped",
)

// newFinding returns a finding at a call. The first sentence of text is its headline. It leaves out the
// details that are empty.
func newFinding(severity journal.Severity, kind finding.Kind, site callsite.Site, text string, details ...string) journal.Finding {
	if headline, rest, found := strings.Cut(text, ". "); found {
		text = headline + "."
		details = slices.Insert(details, 0, rest)
	}
	f := journal.Finding{
		Severity: severity,
		Kind:     kind.String(),
		Position: render.OneLine(site.Call.String()),
		File:     site.Call.File,
		Function: render.OneLine(site.Function),
		Text:     render.OneLine(asFlags.Replace(text)),
		// A line that is reached in many ways, or in a loop, has one finding of a kind.
		Key: fmt.Sprint(severity, kind, site.Call.File, ":", site.Call.Line, site.Function),
	}
	for _, caller := range site.Callers {
		f.Callers = append(f.Callers, render.OneLine(caller.String()))
	}
	for _, detail := range details {
		if detail != "" {
			f.Details = append(f.Details, render.OneLine(asFlags.Replace(detail)))
		}
	}
	return f
}

// report tells of a finding, unless it is ignored or has been told.
func (h *Hooks) report(f journal.Finding) {
	kind, _ := finding.Named(f.Kind)
	if kind.Severity() > finding.Warning || !slices.Contains(h.settings.Ignore, f.Kind) {
		h.record(journal.Event{Finding: &f})
	}
}

func (h *Hooks) record(event journal.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.summary.Add(event) {
		return
	}
	if event.Finding != nil && !h.settings.UnderTest {
		event.Finding.Print(h.stderr)
	}
	switch {
	case h.settings.Journal != "":
		h.complain(journal.Append(h.settings.Journal, event))
	case event.Finding != nil: // the program may end without a summary
		h.complain(h.summary.Save(h.settings.Report))
	}
}

func (h *Hooks) complain(err error) {
	if err != nil {
		_, _ = fmt.Fprintln(h.stderr, "gradcheck:", err) // there is nowhere else to tell of an error
	}
}

// reportSighting tells of a fault that only a call shows.
func (h *Hooks) reportSighting(s known.Sighting) {
	severity := journal.Fault
	kind := finding.WrongValue
	if s.Doubt != "" {
		severity = journal.Warning
		kind = finding.SharedLogSoftMax
	}
	var first string
	if s.First.IsKnown() {
		kind = finding.MergedInputs
		first = fmt.Sprintf("It gets the node of %s at %s.", s.First.Function, s.First.Call)
	}
	h.report(newFinding(severity, kind, s.Site, s.Fault.Cause, first, s.Doubt, "To avoid it, use "+s.Fault.Instead+"."))
}

// describeFault returns a finding for each op that a failed check blames. What has no op is told at the step.
func describeFault(fault *loop.Fault, step callsite.Site) (findings []journal.Finding) {
	outcome := fault.Outcome
	for _, c := range outcome.Culprits {
		findings = append(findings, describeCulprit(c, step))
	}
	// A line has one finding of a kind, so that must hold the cause as well as the symptom.
	texts := map[finding.Kind][]string{}
	for _, f := range outcome.Findings {
		if f.Severity() == finding.Failure {
			texts[f.Kind] = append(texts[f.Kind], f.Text)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(texts)) {
		site := step
		if kind == finding.NotFinite && outcome.Origin.IsKnown() {
			site = outcome.Origin
		}
		findings = append(findings, newFinding(journal.Fault, kind, site, texts[kind][0], texts[kind][1:]...))
	}
	if len(findings) > 0 {
		return findings
	}
	var wrong []string
	for k, in := range outcome.Inputs {
		if outcome.InputVerdict(k) == check.Fail {
			wrong = append(wrong, in.Name)
		}
	}
	text := fmt.Sprintf("The gradient of %s is wrong, and no single op can be blamed.", words.Enumerate(wrong))
	return []journal.Finding{newFinding(journal.Fault, finding.MachineFault, step, text)}
}

func describeCulprit(c check.Culprit, step callsite.Site) journal.Finding {
	site := c.Place.Site
	if !site.IsKnown() {
		site = step
		site.Function = c.Func
	}
	if site.Function == "G.ApplyOp" { // the op is the user's own, and its name says more
		site.Function = c.Func
	}
	var inner, ownError string
	if c.Func != site.Function {
		inner = fmt.Sprintf("The faulty op in it is %s.", c.Func)
	}
	if c.OwnError != nil {
		ownError = c.OwnError.Text
	}
	text := "The gradient " + cmp.Or(c.Pattern, "is wrong") + "."
	return newFinding(journal.Fault, finding.OpGradient, site, text, inner, ownError, cmp.Or(c.Advice, c.Remedy))
}
