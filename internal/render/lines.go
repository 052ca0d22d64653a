package render

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/gradcheck/gradcheck/internal/words"
)

// This file lays out plain text, and keeps it within a number of lines.

// maxLines is the most lines of any text, however large the model is.
const maxLines = 30

// block is some lines that are shown together or not at all.
type block []string

// add appends text, which may be a user's, as one line. It does nothing for empty text.
func (b *block) add(prefix, text string) {
	if text != "" {
		*b = append(*b, prefix+textLine(text))
	}
}

// addParagraph appends text after a label, in at most some lines. A line ends only where a sentence
// does, so that a search of the output finds any phrase.
func (b *block) addParagraph(label, text string, mostLines int) {
	const width = 110
	var lines []string
	for _, sentence := range strings.SplitAfter(OneLine(text), ". ") {
		last := len(lines) - 1
		fits := last >= 0 && utf8.RuneCountInString(label+lines[last]+sentence) <= width
		if fits || len(lines) == mostLines {
			lines[last] += sentence
		} else {
			lines = append(lines, sentence)
		}
	}
	for _, line := range withoutEmpty(lines) {
		*b = append(*b, label+strings.TrimSpace(line))
		label = blank(label)
	}
}

// addTable appends rows with their columns aligned.
func (b *block) addTable(indent string, rows [][]string) {
	const columnGap = 2
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, columnGap, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, indent+strings.Join(row, "\t")) // a Builder never fails
	}
	_ = table.Flush()
	*b = append(*b, withoutEmpty(strings.Split(aligned.String(), "\n"))...)
}

func (b block) String() string { return strings.Join(b, "\n") }

// blank returns the spaces that indent a line as far as a label does.
func blank(label string) string { return strings.Repeat(" ", len(label)) }

// list is blocks of one kind, of which only the first may be shown.
type list struct {
	items []block
	shown int
	// rest returns the line that stands for the last n items. If it is nil they are left out in silence.
	rest func(n int) string
}

// countRest returns a list's rest that counts the items, and says which field of the Report has them.
func countRest(noun, field string) func(int) string {
	return func(n int) string {
		return fmt.Sprintf("… and %s, in Report.%s", words.Count(n, "more "+noun), field)
	}
}

func (l *list) lines() block {
	var lines block
	for _, item := range l.items[:l.shown] {
		lines = append(lines, item...)
	}
	if l.shown < len(l.items) && l.rest != nil {
		lines = append(lines, l.rest(len(l.items)-l.shown))
	}
	return lines
}

// linesOf returns what some lists show, one after another.
func linesOf(lists ...*list) block {
	var lines block
	for _, l := range lists {
		lines = append(lines, l.lines()...)
	}
	return lines
}

// share shows as much of some lists as fits in room lines. They take turns, in the order given, so
// that no long list crowds out another.
func share(room int, lists ...*list) {
	for grew := true; grew; {
		grew = false
		for _, l := range lists {
			if l.shown == len(l.items) {
				continue
			}
			l.shown++
			if len(linesOf(lists...)) > room {
				l.shown--
				continue
			}
			grew = true
		}
	}
}
