package render

import (
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck/internal/values"
)

// The most lines that each part of a block takes.
const (
	textPlaces     = 2 // nodes of one faulty op
	textMismatches = 3
	paragraphLines = 5
)

// reproducedFaults is how many faulty ops get a reproducer, in a bug report or a test's log.
const reproducedFaults = 3

// Text returns the report as plain text of at most maxLines lines.
func (r *Report) Text() string {
	if r.Missing {
		return "(nil report)" // a notebook prints the error right after it
	}
	if len(r.Reproducers()) == 0 {
		return r.TextEndingWith("")
	}
	return r.TextEndingWith("For a test that reproduces this with the op alone, print Report.BugReport().")
}

// TextEndingWith is Text with another last line, which may be empty.
func (r *Report) TextEndingWith(lastLine string) string {
	head := block{fmt.Sprintf("gradcheck: %s %s", r.Verdict, r.run())}
	var tail block
	tail.add("", lastLine)

	body := r.textBody()
	body.fit(maxLines - len(head) - len(tail))
	return slices.Concat(head, body.lead(), body.evidence(), tail).String()
}

// ErrorText returns the rest of an error, after first words such as "wrong gradient". It is the cause, as
// Text gives it, and the inputs that do not pass.
func (r *Report) ErrorText() string {
	head := block{r.errorSubject()}
	body := r.textBody()
	body.warnings = &list{}
	body.inputs = r.urgentInputs()
	if len(body.inputs.items) == 0 {
		body.summary = nil
	}
	isExplained := len(r.Culprits)+len(r.Problems)+len(body.inputs.items) > 0
	if isExplained {
		body.notes = &list{}
	}
	body.fit(maxLines - len(head))
	return slices.Concat(head, body.lead(), body.evidence()).String()
}

// errorSubject ends the first line of an error, which is all that some logs show. It names the faulty
// ops or, if none is known, the inputs that do not pass.
func (r *Report) errorSubject() string {
	faults := r.faults()
	switch {
	case len(faults) == 1:
		return "; the faulty op is " + faultNames(faults)
	case len(faults) > 1:
		return "; the faulty ops are " + faultNames(faults)
	case r.Verdict != Pass && r.countInputs(r.Verdict) > 0:
		return " for " + r.namesWith(r.Verdict)
	}
	return ""
}

// Reproducers returns the reproducer of each of the first few faulty ops.
func (r *Report) Reproducers() []string {
	var sources []string
	for _, f := range first(r.faults(), reproducedFaults) {
		sources = append(sources, f.first().Reproducer)
	}
	return withoutEmpty(sources)
}

// textBody is all of a text but its first and last lines.
type textBody struct {
	faults       *list
	culpritNotes *list
	problems     *list
	warnings     *list
	summary      block
	inputs       *list
	notes        *list
}

func (r *Report) textBody() textBody {
	body := textBody{
		faults:       r.faultList(),
		culpritNotes: paragraphList("Note: ", r.CulpritNotes, countRest("note", "Notes")),
		problems:     paragraphList("Problem: ", r.Problems, countRest("problem", "Problems")),
		warnings:     messageList("Warning: ", r.Warnings, countRest("warning", "Warnings")),
		inputs:       r.inputList(),
		notes:        messageList("Note: ", r.Notes, countRest("note", "Notes")),
	}
	if r.hasManyInputs() {
		body.summary.add("", r.inputSummary())
	} else if len(r.Inputs) > 0 {
		body.summary.add("", "Inputs:")
	}
	return body
}

// fit cuts the body to some lines.
func (b textBody) fit(room int) {
	share(room-len(b.summary), b.faults, b.problems, b.warnings, b.inputs, b.culpritNotes, b.notes)
}

// lead is what the reader must act on.
func (b textBody) lead() block { return linesOf(b.faults, b.culpritNotes, b.problems, b.warnings) }

// evidence is what the check measured, and how it ran.
func (b textBody) evidence() block { return slices.Concat(b.summary, linesOf(b.inputs, b.notes)) }

func (r *Report) faultList() *list {
	faults := r.faults()
	l := &list{rest: func(n int) string { return "Also at fault: " + faultNames(faults[len(faults)-n:]) }}
	for _, f := range faults {
		l.items = append(l.items, f.text())
	}
	return l
}

func (f *fault) text() block {
	lines := block{"Culprit: " + f.title()}
	label := "  Where: "
	for _, c := range first(f.culprits, textPlaces) {
		lines.add(label, c.where())
		label = blank(label)
	}
	label = "  Error: "
	for _, sentence := range f.first().symptoms() {
		lines.add(label, sentence)
		label = blank(label)
	}
	lines.addParagraph("  Fix:   ", f.first().fix(), paragraphLines)
	return lines
}

// paragraphList gives each message a few lines.
func paragraphList(label string, messages []string, rest func(int) string) *list {
	l := &list{items: make([]block, len(messages)), rest: rest}
	for i, message := range messages {
		l.items[i].addParagraph(label, message, paragraphLines)
	}
	return l
}

// messageList is a paragraphList of a few messages. Of more, it gives each one line, so that they fit.
func messageList(label string, messages []string, rest func(int) string) *list {
	const fewMessages = 2
	if len(messages) <= fewMessages {
		return paragraphList(label, messages, rest)
	}
	l := &list{items: make([]block, len(messages)), rest: rest}
	for i, message := range messages {
		l.items[i].add(label, message)
	}
	return l
}

// inputList has all of a few inputs, the most urgent first. Of many, it has some that stand for the others.
func (r *Report) inputList() *list {
	if !r.hasManyInputs() {
		l := &list{rest: countRest("input", "Inputs")}
		for _, in := range r.byUrgency() {
			lines := r.inputText("", in)
			lines.add("    ", kinkSentence(in.Kinks))
			l.items = append(l.items, lines)
		}
		return l
	}

	l := &list{}
	for _, in := range r.examples() {
		l.items = append(l.items, r.inputText(r.exampleLabel(in), in))
	}
	if least := r.leastPrecise(); least != nil && r.Verdict == Pass {
		l.items = append(l.items, r.inputText(leastPreciseLabel, least))
	}
	var kinks block
	kinks.add("  ", kinkSentence(r.kinks()))
	l.items = append(l.items, kinks)
	return l
}

// urgentInputs has the inputs that an error tells of.
func (r *Report) urgentInputs() *list {
	inputs := r.examples()
	if !r.hasManyInputs() {
		inputs = slices.DeleteFunc(r.byUrgency(), func(in *Input) bool { return !in.isUrgent() })
	}
	l := &list{}
	for _, in := range inputs {
		l.items = append(l.items, r.inputText(r.exampleLabel(in), in))
	}
	return l
}

// inputText gives an input's result, with the worst elements if it is the worst input.
func (r *Report) inputText(label string, in *Input) block {
	const indent = "    "
	line := fmt.Sprintf("  %s%s %s: %s", label, shortName(in.Name), values.ShapeString(in.Shape), in.Verdict)
	if result := in.result(); result != "" {
		line += ", " + result
	}
	lines := block{line}
	lines.addParagraph(indent, in.Reason, paragraphLines)
	lines.add(indent, r.patternSentence(in))
	if in == r.worstInput() {
		lines.addTable(indent, in.mismatchRows())
	}
	return lines
}

// mismatchRows is a table of the worst elements, with its heading.
func (in *Input) mismatchRows() [][]string {
	const longestName = 24
	rows := [][]string{{"element", "backprop", "numerical", "ratio", "uncertainty"}}
	for _, m := range first(in.Mismatches, textMismatches) {
		element := plainText(in.Name, longestName, "")
		if len(m.Index) > 0 {
			element += fmt.Sprint(first(m.Index, phraseItems))
		}
		rows = append(rows, []string{
			element,
			fmt.Sprintf("%.*g", m.digits(), m.Analytic),
			fmt.Sprintf("%.*g", m.digits(), m.Numeric),
			m.ratioText(),
			fmt.Sprintf("±%.1g", m.Uncertainty),
		})
	}
	return rows
}
