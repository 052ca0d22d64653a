package render

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// How many items of each list the text shows.
const (
	textInputs     = 20
	textMismatches = 5
	textItems      = 8 // culprits, problems, warnings and notes
)

// Text returns the report as plain text, with long lists cut.
func (r *Report) Text() string {
	if r.Missing {
		return "(nil report)" // a notebook prints the error right after it
	}
	var b strings.Builder
	fmt.Fprintf(&b, "gradcheck: %s on the %s, seed %d\n", r.Verdict, r.Machine, r.Seed)
	if len(r.Inputs) > 1 && r.WorstInput() != nil {
		writeLine(&b, "", r.headline(), ".")
	}
	r.writeInputs(&b)
	r.writeCulprits(&b)
	writeMessages(&b, "Problem", r.Problems)
	writeMessages(&b, "Warning", r.Warnings)
	writeMessages(&b, "Note", r.Notes)
	if len(r.Culprits) > 0 {
		b.WriteString("Report.BugReport gives a test that reproduces this with the op alone.\n")
	}
	return strings.TrimSuffix(b.String(), "\n")
}

// writeInputs writes inputs in their order. If there are too many, those that need attention get the room first.
func (r *Report) writeInputs(b *strings.Builder) {
	urgentRoom := textInputs
	otherRoom := textInputs - r.countInputs(Fail) - r.countInputs(Inconclusive)
	hidden := 0
	for _, in := range r.Inputs {
		urgent := in.Verdict == Fail || in.Verdict == Inconclusive
		switch {
		case urgent && urgentRoom > 0:
			urgentRoom--
			in.write(b)
		case !urgent && otherRoom > 0:
			otherRoom--
			in.write(b)
		default:
			hidden++
		}
	}
	writeMore(b, "  ", hidden, "input")
}

func (in *Input) write(b *strings.Builder) {
	fmt.Fprintf(b, "  %s %s: %s%s\n", textLine(in.Name), values.ShapeString(in.Shape), in.Verdict, in.summary())
	if len(in.Mismatches) > 0 {
		in.writeMismatches(b)
	}
	writeLine(b, "    The gradient ", in.Pattern, ".")
	writeLine(b, "    ", in.Reason, "")
	writeLine(b, "    A kink was met at ", words.Enumerate(in.Kinks), ".")
}

// summary says how large the input's error is, how it was checked, and what came of that.
func (in *Input) summary() string {
	if in.Checked == 0 && in.Directions == 0 {
		return ""
	}
	how := words.Count(in.Checked, "element") + " checked one by one"
	if in.Directions > 0 {
		elements := words.Count(values.Size(in.Shape), "element")
		how = elements + " checked along " + words.Count(in.Directions, "random direction")
	}
	if len(in.Mismatches) > 0 {
		how = in.errorSize().words + "; " + how
	}
	switch {
	case in.Verdict == Fail && in.Directions > 0:
		return fmt.Sprintf(", %s; of %d then compared singly, %d wrong", how, in.Checked, in.Wrong)
	case in.Verdict == Fail:
		return fmt.Sprintf(", %s, %d wrong", how, in.Wrong)
	case in.Verdict == Pass:
		return ", " + how + "; " + in.resolution()
	}
	return ", " + how
}

func (in *Input) writeMismatches(b *strings.Builder) {
	const indent = "      "
	rows := [][]string{{"index", "backprop", "numerical", "uncertainty"}}
	for _, m := range first(in.Mismatches, textMismatches) {
		rows = append(rows, []string{
			fmt.Sprint(m.Index),
			fmt.Sprintf("%.*g", m.digits(), m.Analytic),
			fmt.Sprintf("%.*g", m.digits(), m.Numeric),
			fmt.Sprintf("±%.1g", m.Uncertainty),
		})
	}
	writeTable(b, indent, rows)
	writeMore(b, indent, in.wrongElements()-textMismatches, "element")
}

func (r *Report) writeCulprits(b *strings.Builder) {
	for _, c := range first(r.Culprits, textItems) {
		fmt.Fprintf(b, "Culprit: %s, at %s\n", textLine(c.funcName()), textLine(c.place()))
		writeLine(b, "    Its gradient ", c.Pattern, ".")
		writeLine(b, "    Known fault: ", c.Advice, "")
	}
	writeMore(b, "", len(r.Culprits)-textItems, "culprit")
}

func writeMessages(b *strings.Builder, label string, messages []string) {
	for _, message := range first(messages, textItems) {
		writeLine(b, label+": ", message, "")
	}
	writeMore(b, "", len(messages)-textItems, strings.ToLower(label))
}

// writeTable writes rows with their columns aligned.
func writeTable(b *strings.Builder, indent string, rows [][]string) {
	const columnGap = 2
	table := tabwriter.NewWriter(b, 0, 0, columnGap, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, indent+strings.Join(row, "\t")) // a Builder never fails
	}
	_ = table.Flush()
}

// writeLine writes text, which may be a user's, between two fixed strings. It writes nothing for empty text.
func writeLine(b *strings.Builder, before, text, after string) {
	if text != "" {
		b.WriteString(before + textLine(text) + after + "\n")
	}
}

// writeMore says how many items were left out, if any were.
func writeMore(b *strings.Builder, indent string, n int, noun string) {
	if n > 0 {
		fmt.Fprintf(b, "%sand %s\n", indent, words.Count(n, "more "+noun))
	}
}
