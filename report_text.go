package gradcheck

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/gradcheck/gradcheck/internal/values"
)

// How many items of each list the text shows.
const (
	textInputs     = 20
	textMismatches = 5
	textItems      = 8
)

// String returns the report as plain text, with long lists cut.
func (r *Report) String() string {
	if r == nil {
		return "(nil report)" // a notebook prints the error right after it
	}
	var b strings.Builder
	fmt.Fprintf(&b, "gradcheck: %v on the %v, seed %d\n", r.Verdict, r.Machine, r.Seed)
	if len(r.Inputs) > 1 && r.worstInput() != nil {
		writeLine(&b, "", r.headline(), ".")
	}
	// With many inputs, those that need attention are the ones shown.
	troubled := 0
	for _, in := range r.Inputs {
		if in.Verdict == Fail || in.Verdict == Inconclusive {
			troubled++
		}
	}
	room := map[bool]int{true: textInputs, false: textInputs - troubled}
	hidden := 0
	for _, in := range r.Inputs {
		trouble := in.Verdict == Fail || in.Verdict == Inconclusive
		if room[trouble]--; room[trouble] < 0 {
			hidden++
			continue
		}
		in.writeText(&b)
	}
	writeMore(&b, "  ", hidden, "input")
	for _, c := range r.Culprits[:min(len(r.Culprits), textItems)] {
		fmt.Fprintf(&b, "Culprit: %s, at %s\n", oneLine(c.funcName()), oneLine(c.place()))
		writeLine(&b, "    Its gradient ", c.Pattern, ".")
		writeLine(&b, "    Known fault: ", c.Advice, "")
	}
	writeMore(&b, "", len(r.Culprits)-textItems, "culprit")
	for _, list := range []struct {
		label string
		items []string
	}{{"Problem", r.Problems}, {"Warning", r.Warnings}, {"Note", r.Notes}} {
		for _, item := range list.items[:min(len(list.items), textItems)] {
			writeLine(&b, list.label+": ", item, "")
		}
		writeMore(&b, "", len(list.items)-textItems, strings.ToLower(list.label))
	}
	if len(r.Culprits) > 0 {
		b.WriteString("Report.BugReport gives a test that reproduces this with the op alone.\n")
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func (in *InputReport) writeText(b *strings.Builder) {
	fmt.Fprintf(b, "  %s %s: %v%s\n", oneLine(in.Name), values.ShapeString(in.Shape), in.Verdict, in.summary())
	if len(in.Mismatches) > 0 {
		table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(table, "      index\tbackprop\tnumerical\tuncertainty")
		for _, m := range in.Mismatches[:min(len(in.Mismatches), textMismatches)] {
			digits := m.digits()
			_, _ = fmt.Fprintf(table, "      %v\t%.*g\t%.*g\t±%.1g\n", m.Index, digits, m.Analytic, digits, m.Numeric, m.Uncertainty)
		}
		_ = table.Flush()
		writeMore(b, "      ", max(in.Wrong, len(in.Mismatches))-textMismatches, "element")
	}
	writeLine(b, "    The gradient ", in.Pattern, ".")
	writeLine(b, "    ", in.Reason, "")
	writeLine(b, "    A kink was met at ", in.kinkList(), ".")
}

// summary says how large the input's error is, how it was checked, and what came of that.
func (in *InputReport) summary() string {
	if in.Checked == 0 && in.Directions == 0 {
		return ""
	}
	how := count(in.Checked, "element") + " checked one by one"
	if in.Directions > 0 {
		how = count(values.Size(in.Shape), "element") + " checked along " + count(in.Directions, "random direction")
	}
	if size := in.errorSize().words; size != "" {
		how = size + "; " + how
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

func writeLine(b *strings.Builder, before, text, after string) {
	if text != "" {
		b.WriteString(before + oneLine(text) + after + "\n")
	}
}

func writeMore(b *strings.Builder, indent string, n int, noun string) {
	if n > 0 {
		fmt.Fprintf(b, "%sand %s\n", indent, count(n, "more "+noun))
	}
}

// oneLine keeps a user's name from breaking the layout or driving the terminal.
func oneLine(s string) string {
	const most = 900
	return plainText(s, most, "")
}
