package render

import (
	"html/template"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// HTML returns the report as a fragment of HTML under 200 KB, which has no script and loads nothing.
func (r *Report) HTML() string { return string(execute("report", r.layOut(totalBudget))) }

// Document returns what HTML does as a whole page.
func (r *Report) Document() string { return string(execute("document", r.layOut(totalBudget))) }

// The most bytes that each part of a page may take. The parts draw on the total in the order of their
// importance, so a later one may get less.
const (
	totalBudget     = 188_000
	faultsBudget    = 56_000
	placesBudget    = 6_000 // for the nodes that share a fault
	pathBudget      = 14_000
	messagesBudget  = 9_000 // for each kind
	worstBudget     = 60_000
	tableBudget     = 120_000
	failuresBudget  = 60_000 // for the other inputs that fail
	gradientsBudget = 30_000 // for the inputs that pass
	// A part of a reproducer is of no use, so a longer one is left out.
	maxReproducer = 24_000
)

// htmlMismatches is how many of an input's worst elements a page lists.
const htmlMismatches = 6

// layout is what the template "report" shows: a report with each list cut to its budget.
type layout struct {
	Report   *Report
	Headline string

	Faults       section
	CulpritNotes section
	Problems     section
	Warnings     section
	Path         section

	// With many inputs, a summary and some examples stand for the table, which is folded away.
	Summary  string
	Examples section
	Rows     section

	Worst     section // the details of the worst input
	Failures  section // those of the other inputs that fail
	Gradients section // those of the inputs that pass
	Notes     section
}

// section is as much of a list as fits in its budget.
type section struct {
	Items template.HTML
	Left  int // the items that did not fit
}

// fit renders items with the named template until the budget is spent.
func fit[T any](name string, items []T, budget int) section {
	var s section
	for i, item := range items {
		next := execute(name, item)
		if len(s.Items)+len(next) > budget {
			s.Left = len(items) - i
			break
		}
		s.Items += next
	}
	return s
}

// fitInRoom is fit within the bytes that are left of a page, from which it takes what it uses.
func fitInRoom[T any](room *int, name string, items []T, budget int) section {
	s := fit(name, items, min(budget, *room))
	*room -= len(s.Items)
	return s
}

// layOut cuts the report to about room bytes of HTML.
func (r *Report) layOut(room int) layout {
	page := layout{Report: r, Headline: r.headline()}
	page.Faults = fitInRoom(&room, "fault", r.faultCards(), faultsBudget)
	page.CulpritNotes = fitInRoom(&room, "message", r.CulpritNotes, messagesBudget)
	page.Problems = fitInRoom(&room, "message", r.Problems, messagesBudget)
	page.Warnings = fitInRoom(&room, "message", r.Warnings, messagesBudget)
	page.Notes = fitInRoom(&room, "message", r.Notes, messagesBudget)
	page.Path = fitInRoom(&room, "box", r.Path, pathBudget)

	worst, others := r.failureDetails()
	page.Worst = fitInRoom(&room, "details", worst, worstBudget)
	if r.hasManyInputs() {
		page.Summary = r.inputSummary()
		page.Examples = fitInRoom(&room, "row", r.exampleRows(), tableBudget)
	}
	page.Rows = fitInRoom(&room, "row", r.rowsFor(min(tableBudget, room)), tableBudget)
	page.Failures = fitInRoom(&room, "details", others, failuresBudget)
	page.Gradients = fitInRoom(&room, "details", r.passDetails(), gradientsBudget)
	return page
}

// row is one input in the table.
type row struct {
	Input     *Input
	Label     string   // why it is shown as an example
	Result    string   // it follows the verdict
	Sentences []string // they follow the result
}

func (r *Report) newRow(in *Input, label string) row {
	sentences := withoutEmpty([]string{in.Reason, r.patternSentence(in)})
	return row{Input: in, Label: label, Result: in.result(), Sentences: sentences}
}

// exampleRows has the rows that stand for many inputs.
func (r *Report) exampleRows() []row {
	var rows []row
	for _, in := range r.examples() {
		rows = append(rows, r.newRow(in, r.exampleLabel(in)))
	}
	if least := r.leastPrecise(); least != nil && r.Verdict == Pass {
		rows = append(rows, r.newRow(least, leastPreciseLabel))
	}
	return rows
}

// rowsFor has a row for each input. If they do not all fit in a budget, the most urgent come first.
func (r *Report) rowsFor(budget int) []row {
	rowsOf := func(inputs []*Input) []row {
		rows := make([]row, len(inputs))
		for k, in := range inputs {
			rows[k] = r.newRow(in, "")
			rows[k].Sentences = withoutEmpty(append(rows[k].Sentences, kinkSentence(in.Kinks)))
		}
		return rows
	}
	rows := rowsOf(r.inOrder())
	if fit("row", rows, budget).Left == 0 {
		return rows
	}
	return rowsOf(r.byUrgency())
}

// details is an input's pictures and worst elements, behind a fold.
type details struct {
	Input *Input
	Open  bool // the fold starts open
}

// Pictures draws the evidence. The template calls it, so that nothing is drawn once the budget is spent.
func (d details) Pictures() pictures { return d.Input.pictures() }

// bars compares the two values of an element.
type bars struct {
	Element Mismatch
	Size    string // the words for the ratio that the bars show
}

// Bars returns those of the worst element, or nil if it has a value that no bar can show.
func (d details) Bars() *bars {
	if len(d.Input.Mismatches) == 0 {
		return nil
	}
	worst := d.Input.Mismatches[0]
	if !vec.Finite(worst.Analytic) || !vec.Finite(worst.Numeric) {
		return nil
	}
	return &bars{Element: worst, Size: worst.size()}
}

// Listed returns the wrong elements that the page shows.
func (d details) Listed() []Mismatch { return first(d.Input.Mismatches, htmlMismatches) }

// Unlisted counts the other wrong elements.
func (d details) Unlisted() int { return d.Input.wrongElements() - len(d.Listed()) }

// failureDetails lists the inputs that have wrong elements: the worst, if there is one, and the others.
func (r *Report) failureDetails() (worst, others []details) {
	worstInput := r.worstInput()
	for _, in := range r.inOrder() {
		switch {
		case in == worstInput:
			worst = append(worst, details{Input: in, Open: true})
		case len(in.Mismatches) > 0:
			others = append(others, details{Input: in})
		}
	}
	return worst, others
}

// passDetails lists the passing inputs that have a gradient to draw. The first is open if a small check passed.
func (r *Report) passDetails() []details {
	var list []details
	for _, in := range r.inOrder() {
		if in.Verdict == Pass && len(in.Mismatches) == 0 && len(in.heatMaps()) > 0 {
			list = append(list, details{Input: in})
		}
	}
	if r.Verdict == Pass && len(list) > 0 && !r.hasManyInputs() {
		list[0].Open = true
	}
	return list
}

// faultCard is what a page says of one faulty op.
type faultCard struct {
	Title    string
	Where    string
	Symptoms []string
	Fix      string
	Index    int // of the first of its culprits in Report.Culprits

	fault *fault
}

func (r *Report) faultCards() []faultCard {
	var cards []faultCard
	for _, f := range r.faults() {
		c := f.first()
		cards = append(cards, faultCard{
			Title:    f.title(),
			Where:    c.where(),
			Symptoms: c.symptoms(),
			Fix:      c.fix(),
			Index:    f.index,
			fault:    f,
		})
	}
	return cards
}

// OtherNodes counts the op's nodes after the first.
func (f faultCard) OtherNodes() int { return len(f.fault.culprits) - 1 }

// OtherPlaces lists those nodes, each with its pattern if that differs from the first's.
func (f faultCard) OtherPlaces() section {
	var places []string
	for _, c := range f.fault.culprits[1:] {
		place := c.where()
		if c.Pattern != "" && c.Pattern != f.fault.first().Pattern {
			place += ". There its gradient " + c.Pattern + "."
		}
		places = append(places, place)
	}
	return fit("place", places, placesBudget)
}

// Slopes plots the slope of an elementwise op.
func (f faultCard) Slopes() plot.Image { return slopeChart(f.fault.first().Slopes) }

// HasReproducer reports whether there is one, even if Source leaves it out.
func (f faultCard) HasReproducer() bool { return f.fault.first().Reproducer != "" }

// Source returns the reproducer, or "" if it is too long to show.
func (f faultCard) Source() string {
	source := plainText(f.fault.first().Reproducer, maxReproducer, "\n\t")
	if len(template.HTMLEscapeString(source)) >= maxReproducer {
		return ""
	}
	return source
}
