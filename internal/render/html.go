package render

import (
	"cmp"
	"html/template"
	"slices"
)

// HTML returns the report as a fragment of HTML under 200 KB, which has no script and loads nothing.
func (r *Report) HTML() string { return string(execute("report", r.layOut())) }

// Document returns what HTML does as a whole page.
func (r *Report) Document() string { return string(execute("document", r.layOut())) }

// The bytes that each part of a page may take. The evidence on failing inputs gets what
// the others leave of the total.
const (
	totalBudget     = 190_000
	tableBudget     = 50_000
	culpritsBudget  = 42_000
	placesBudget    = 6_000 // for the nodes that share a fault
	pathBudget      = 14_000
	messagesBudget  = 9_000  // for each of the three kinds
	gradientsBudget = 40_000 // for the inputs that pass
	// A part of a reproducer is of no use, so a longer one is left out.
	maxReproducer = 24_000
)

// htmlMismatches is how many of an input's worst elements a page lists.
const htmlMismatches = 6

// layout is what the template "report" shows: a report with each list cut to its budget.
type layout struct {
	Report   *Report
	Headline string
	Worst    *Mismatch // the worst element of the worst input, or nil

	Rows      section
	Faults    section
	Path      section
	Problems  section
	Warnings  section
	Notes     section
	Failures  section // the details of inputs that fail
	Gradients section // the details of inputs that pass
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

func (r *Report) layOut() layout {
	page := layout{
		Report:   r,
		Headline: r.headline(),
		Rows:     r.rows(),
		Faults:   fit("fault", r.faultCards(), culpritsBudget),
		Path:     fit("box", r.Path, pathBudget),
		Problems: fit("message", r.Problems, messagesBudget),
		Warnings: fit("message", r.Warnings, messagesBudget),
		Notes:    fit("message", r.Notes, messagesBudget),
	}
	worst := r.WorstInput()
	if worst != nil {
		page.Worst = &worst.Mismatches[0]
	}
	room := totalBudget
	for _, s := range []section{page.Rows, page.Faults, page.Path, page.Problems, page.Warnings, page.Notes} {
		room -= len(s.Items)
	}
	page.Failures = fit("details", r.failureDetails(worst), room)
	room -= len(page.Failures.Items)
	page.Gradients = fit("details", r.passDetails(), min(room, gradientsBudget))
	return page
}

// rows has a row for each input. If they do not all fit, those that failed come first,
// and those with no answer next.
func (r *Report) rows() section {
	rows := fit("row", r.Inputs, tableBudget)
	if rows.Left == 0 {
		return rows
	}
	urgency := map[Verdict]int{Fail: 2, Inconclusive: 1}
	sorted := slices.Clone(r.Inputs)
	slices.SortStableFunc(sorted, func(a, b Input) int {
		return cmp.Compare(urgency[b.Verdict], urgency[a.Verdict])
	})
	return fit("row", sorted, tableBudget)
}

// details is an input's pictures and worst elements, behind a fold.
type details struct {
	Input *Input
	Open  bool // the fold starts open
}

// Pictures draws the evidence. The template calls it, so that nothing is drawn once the budget is spent.
func (d details) Pictures() pictures { return d.Input.pictures() }

// Listed returns the wrong elements that the page shows.
func (d details) Listed() []Mismatch { return first(d.Input.Mismatches, htmlMismatches) }

// Unlisted counts the other wrong elements.
func (d details) Unlisted() int { return d.Input.wrongElements() - len(d.Listed()) }

// failureDetails lists the inputs that have wrong elements. The worst comes first, and is open.
func (r *Report) failureDetails(worst *Input) []details {
	if worst == nil {
		return nil
	}
	list := []details{{Input: worst, Open: true}}
	for k := range r.Inputs {
		in := &r.Inputs[k]
		if in != worst && len(in.Mismatches) > 0 {
			list = append(list, details{Input: in})
		}
	}
	return list
}

// passDetails lists the passing inputs that have a gradient to draw. The first is open if the whole check passed.
func (r *Report) passDetails() []details {
	var list []details
	for k := range r.Inputs {
		in := &r.Inputs[k]
		if in.Verdict == Pass && in.Evidence != nil && len(in.Mismatches) == 0 {
			list = append(list, details{Input: in})
		}
	}
	if r.Verdict == Pass && len(list) > 0 {
		list[0].Open = true
	}
	return list
}

// fault is one op with one kind of error. Several culprits may share it.
type fault struct {
	Name    string
	Pattern string
	Advice  string
}

// faultCard stands for all the culprits that share a fault.
type faultCard struct {
	Fault      fault
	Index      int    // of the first of them in Culprits
	Reproducer string // of the first of them
	places     []string
}

// Places lists the nodes that have the fault.
func (f *faultCard) Places() section { return fit("place", f.places, placesBudget) }

// Source returns the reproducer, or "" if it is too long to show.
func (f *faultCard) Source() string {
	source := plainText(f.Reproducer, maxReproducer, "\n\t")
	if len(template.HTMLEscapeString(source)) >= maxReproducer {
		return ""
	}
	return source
}

func (r *Report) faultCards() []*faultCard {
	var cards []*faultCard
	cardOf := map[fault]*faultCard{}
	for i, c := range r.Culprits {
		f := fault{Name: c.funcName(), Pattern: c.Pattern, Advice: c.Advice}
		card := cardOf[f]
		if card == nil {
			card = &faultCard{Fault: f, Index: i, Reproducer: c.Reproducer}
			cardOf[f] = card
			cards = append(cards, card)
		}
		card.places = append(card.places, c.place())
	}
	return cards
}
