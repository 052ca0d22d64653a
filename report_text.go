package gradcheck

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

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
		return "gradcheck: no report"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "gradcheck: %v on the %v, seed %d\n", r.Verdict, r.Machine, r.Seed)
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
	writeMore(&b, "  ", hidden, "inputs")
	for _, c := range r.Culprits[:min(len(r.Culprits), textItems)] {
		fmt.Fprintf(&b, "Culprit: %s\n", c.heading())
		writeLine(&b, "    Its gradient ", c.Pattern, ".")
		writeLine(&b, "    Known fault: ", c.Advice, "")
	}
	writeMore(&b, "", len(r.Culprits)-textItems, "culprits")
	for _, list := range []struct {
		label string
		items []string
	}{{"Problem", r.Problems}, {"Warning", r.Warnings}, {"Note", r.Notes}} {
		for _, item := range list.items[:min(len(list.items), textItems)] {
			writeLine(&b, list.label+": ", item, "")
		}
		writeMore(&b, "", len(list.items)-textItems, strings.ToLower(list.label)+"s")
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
			// Enough digits to see the two differ.
			digits := 6
			if gap := math.Abs(m.Analytic/m.Numeric - 1); gap > 0 && gap < 1e-3 {
				digits = min(17, 4+int(-math.Log10(gap)))
			}
			_, _ = fmt.Fprintf(table, "      %v\t%.*g\t%.*g\t±%.1g\n", m.Index, digits, m.Analytic, digits, m.Numeric, m.Uncertainty)
		}
		_ = table.Flush()
		writeMore(b, "      ", max(in.Wrong, len(in.Mismatches))-textMismatches, "elements")
	}
	writeLine(b, "    The gradient ", in.Pattern, ".")
	writeLine(b, "    ", in.Reason, "")
	if len(in.Kinks) > 0 {
		shown := min(len(in.Kinks), 3)
		more := ""
		if len(in.Kinks) > shown {
			more = fmt.Sprintf(" and %d more nodes", len(in.Kinks)-shown)
		}
		writeLine(b, "    A kink was met at ", strings.Join(in.Kinks[:shown], ", "), more+".")
	}
}

// summary says how the input was checked, and what came of it.
func (in *InputReport) summary() string {
	how := fmt.Sprintf(", %s checked one by one", count(in.Checked, "element"))
	if in.Directions > 0 {
		how = fmt.Sprintf(", %s checked along %s", count(values.Size(in.Shape), "element"), count(in.Directions, "random direction"))
	}
	switch {
	case in.Checked == 0 && in.Directions == 0:
		return ""
	case in.Verdict == Fail && in.Directions > 0:
		return fmt.Sprintf("%s; of %d then compared singly, %d wrong", how, in.Checked, in.Wrong)
	case in.Verdict == Fail:
		return fmt.Sprintf("%s, %d wrong", how, in.Wrong)
	case in.Verdict != Pass:
		return how
	case in.Resolution > 0 && in.Resolution < 1:
		return fmt.Sprintf("%s; a relative error of %.1e would have been caught", how, in.Resolution)
	case in.AbsResolution < 1e-300:
		return how + "; the gradient is zero, and any error, absolute or relative, would have been caught"
	}
	return fmt.Sprintf("%s; the gradient is too near zero for a relative error, but an absolute one of %.1e would have been caught", how, in.AbsResolution)
}

func (c *Culprit) heading() string {
	shapes := make([]string, min(len(c.Shapes), textItems))
	for k := range shapes {
		shapes[k] = values.ShapeString(c.Shapes[k])
	}
	noun := "input"
	if len(c.Operands) > 1 {
		noun = "inputs"
	}
	return fmt.Sprintf("%s, at node %s, for its %s %s; input shapes %s",
		oneLine(c.Op), oneLine(c.Node), noun, values.List(c.Operands[:min(len(c.Operands), textItems)]), strings.Join(shapes, " "))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func writeLine(b *strings.Builder, before, text, after string) {
	if text != "" {
		b.WriteString(before + oneLine(text) + after + "\n")
	}
}

func writeMore(b *strings.Builder, indent string, n int, what string) {
	if n > 0 {
		fmt.Fprintf(b, "%sand %d more %s\n", indent, n, what)
	}
}

// oneLine keeps a user's name from breaking the layout or driving the terminal.
func oneLine(s string) string {
	const most = 600
	var b strings.Builder
	for _, c := range s {
		switch {
		case b.Len() > most:
			return b.String() + "…"
		case unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c) || c == '\u2028' || c == '\u2029':
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
