package gradcheck

import (
	"cmp"
	_ "embed"
	"html/template"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/values"
)

// HTML returns the report as a fragment of HTML, which gophernotes shows by itself. A
// failure comes with the size of the error, heat maps of the gradient, the error against the
// step size, and the path through the graph to the culprit. A pass shows the gradient.
//
// The fragment has no script and loads nothing, and it takes the text colour of
// the page around it. Long lists and names are cut to keep it under 200 KB.
func (r *Report) HTML() string { return string(render("report", r.page())) }

// SaveHTML writes what [Report.HTML] shows to a file, as a whole page. It
// replaces the file if there is one.
func (r *Report) SaveHTML(path string) error {
	return os.WriteFile(path, []byte(render("document", r.page())), 0o666)
}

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
	maxSentence   = 1_500
)

// htmlMismatches is how many of an input's worst elements a page lists.
const htmlMismatches = 6

// reportPage is what the template "report" shows.
type reportPage struct {
	*Report
	Headline                                string
	Worst                                   *Mismatch
	Rows, Faults, Path, Failures, Gradients section
	ProblemList, WarningList, NoteList      section
}

// section is as much of a list as fits in its budget.
type section struct {
	Items template.HTML
	Left  int // the items that did not fit
}

// fit renders items with the named template until the budget is spent.
func fit[T any](name string, items []T, budget int) (s section) {
	for i, item := range items {
		next := render(name, item)
		if len(s.Items)+len(next) > budget {
			s.Left = len(items) - i
			break
		}
		s.Items += next
	}
	return s
}

func (r *Report) page() reportPage {
	if r == nil {
		r = &Report{Notes: []string{"There is no report. See the error that the check returned."}}
	}
	p := reportPage{
		Report: r, Headline: r.headline(), Rows: r.rows(),
		Faults: fit("fault", r.faults(), culpritsBudget), Path: fit("box", r.path, pathBudget),
		ProblemList: fit("message", r.Problems, messagesBudget),
		WarningList: fit("message", r.Warnings, messagesBudget),
		NoteList:    fit("message", r.Notes, messagesBudget),
	}
	worst := r.worstInput()
	var failures, gradients []inputDetails
	for k := range r.Inputs {
		switch in := &r.Inputs[k]; {
		case in == worst:
			p.Worst, failures = &in.Mismatches[0], slices.Insert(failures, 0, inputDetails{in, true})
		case len(in.Mismatches) > 0:
			failures = append(failures, inputDetails{in, false})
		case in.Verdict == Pass && in.evidence != nil:
			gradients = append(gradients, inputDetails{in, r.Verdict == Pass && len(gradients) == 0})
		}
	}
	room := totalBudget
	for _, s := range []section{p.Rows, p.Faults, p.Path, p.ProblemList, p.WarningList, p.NoteList} {
		room -= len(s.Items)
	}
	p.Failures = fit("details", failures, room)
	p.Gradients = fit("details", gradients, min(room-len(p.Failures.Items), gradientsBudget))
	return p
}

// rows has a row for each input. If they do not all fit, those that failed come first,
// and those with no answer next.
func (r *Report) rows() section {
	rows := fit("row", r.Inputs, tableBudget)
	if rows.Left == 0 {
		return rows
	}
	urgency := map[Verdict]int{Fail: 2, Inconclusive: 1}
	return fit("row", slices.SortedStableFunc(slices.Values(r.Inputs), func(a, b InputReport) int {
		return cmp.Compare(urgency[b.Verdict], urgency[a.Verdict])
	}), tableBudget)
}

// inputDetails is an input's pictures and worst elements, behind a fold.
type inputDetails struct {
	*InputReport
	Open bool
}

func (d inputDetails) Pictures() pictures { return d.pictures() }
func (d inputDetails) Listed() []Mismatch {
	return d.Mismatches[:min(len(d.Mismatches), htmlMismatches)]
}
func (d inputDetails) Unlisted() int { return max(d.Wrong, len(d.Mismatches)) - len(d.Listed()) }

// faultCard stands for all the culprits that are one op with one fault.
type faultCard struct {
	Culprit
	Position int // of the first of them
	places   []string
}

func (f *faultCard) Name() string    { return f.funcName() }
func (f *faultCard) Places() section { return fit("place", f.places, placesBudget) }

// Source returns the reproducer, or "" if it is too long to show.
func (f *faultCard) Source() string {
	source := plainText(f.Reproducer, maxReproducer, "\n\t")
	if len(template.HTMLEscapeString(source)) >= maxReproducer {
		return ""
	}
	return source
}

func (r *Report) faults() (cards []*faultCard) {
	seen := map[[3]string]*faultCard{}
	for i, c := range r.Culprits {
		key := [3]string{c.funcName(), c.Pattern, c.Advice}
		if seen[key] == nil {
			seen[key] = &faultCard{Culprit: c, Position: i}
			cards = append(cards, seen[key])
		}
		seen[key].places = append(seen[key].places, c.place())
	}
	return cards
}

//go:embed report.html
var reportTemplate string

// templates is parsed on first use, since most programs never ask for HTML.
var templates = sync.OnceValue(func() *template.Template {
	// Line breaks and indentation in the file are for its reader only.
	source := regexp.MustCompile(`\n\s*`).ReplaceAllString(reportTemplate, "")
	return template.Must(template.New("").Funcs(template.FuncMap{
		"cut":        func(limit int, s string) string { return plainText(s, limit, "") },
		"name":       func(s string) string { return plainText(s, maxName, "") },
		"sentence":   func(s string) string { return plainText(s, maxSentence, "\n\t") },
		"count":      count,
		"ints":       func(list []int) string { return values.List(head(list)) },
		"number":     plot.Number,
		"digits":     Mismatch.digits,
		"ratio":      Mismatch.ratio,
		"bar":        barOf,
		"errorSize":  func(in InputReport) string { return in.errorSize().words },
		"resolution": func(in InputReport) string { return in.resolution() },
		"kinks":      func(in InputReport) string { return in.kinkList() },
	}).Parse(source))
})

// render executes one of the templates, which cannot fail on the data made for it.
func render(name string, data any) template.HTML {
	var b strings.Builder
	if err := templates().ExecuteTemplate(&b, name, data); err != nil {
		panic(err)
	}
	return template.HTML(b.String())
}

// ratio writes backprop's value over the numerical one.
func (m Mismatch) ratio() string {
	if r := m.Analytic / m.Numeric; math.Abs(r) <= math.MaxFloat64 {
		return plot.Number(r, m.digits()-1)
	}
	return "–"
}

// bar is where a bar starts and how long it is, as percentages of its room.
type bar struct{ Start, Width float64 }

// barOf draws x from zero, on a scale that holds other too. What is not finite gets no bar.
func barOf(x, other float64) bar {
	ends := []float64{x / 2, other / 2} // halved, so that their distance is finite
	for i := range ends {
		if values.FirstNonFinite(ends[i:i+1]) == 0 {
			ends[i] = 0
		}
	}
	low, high := min(0, ends[0], ends[1]), max(0, ends[0], ends[1])
	if low == high {
		return bar{}
	}
	percent := func(length float64) float64 { return math.Round(length/(high-low)*1000) / 10 }
	return bar{percent(min(0, ends[0]) - low), percent(math.Abs(ends[0]))}
}
