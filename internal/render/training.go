package render

import (
	"fmt"
	"html/template"
	"strings"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Training describes the page of a Watcher: the training so far, and its latest check.
type Training struct {
	Missing    bool // there is no Watcher
	Steps      int
	Cost       Curve
	Learnables []Learnable

	Checks      int  // how many steps were checked
	CheckedStep int  // the latest of them
	Failed      bool // its check failed
	WarnOnly    bool // a step that fails is applied all the same
	Report      *Report
}

// Learnable describes the training of one learnable, by Euclidean norms.
type Learnable struct {
	Name     string
	Gradient Curve
	Update   Curve
}

// Curve is a quantity over the steps of training.
type Curve struct {
	Steps  []float64 // each point may be the mean of several steps
	Values []float64
	First  float64 // the value at the first single step
	Last   float64 // the value at the last single step
}

// tableLearnables is how many learnables the table shows.
const tableLearnables = 20

// trainingLayout is what the text and the template "watch" show. The text has no Charts and no Report.
type trainingLayout struct {
	Summary string
	Cost    string
	Rows    [][]string // the heading first
	Hidden  int        // learnables that have no row
	Charts  []plot.Image
	Latest  string // the title of the report
	Report  template.HTML
}

// Text returns the training as plain text.
func (t *Training) Text() string {
	page := t.layOut()
	var b strings.Builder
	writeLine(&b, "gradcheck: ", page.Summary, "")
	writeLine(&b, "  ", page.Cost, "")
	writeTable(&b, "  ", page.Rows)
	writeMore(&b, "  ", page.Hidden, "learnable")
	writeLine(&b, "", page.Latest, ":")
	b.WriteString(t.Report.Text())
	return b.String()
}

// HTML returns what Text does as a fragment of HTML, with charts.
func (t *Training) HTML() string {
	page := t.layOut()
	page.Report = template.HTML(t.Report.HTML())
	if t.Steps > 0 {
		page.Charts = t.charts()
	}
	return string(execute("watch", page))
}

func (t *Training) layOut() trainingLayout {
	if t.Missing {
		return trainingLayout{Summary: "no Watcher"}
	}
	var page trainingLayout
	page.Summary = fmt.Sprintf("watched %s, with %s", words.Count(t.Steps, "step"), words.Count(t.Checks, "check"))
	if t.CheckedStep > 0 {
		page.Latest = fmt.Sprint("The check of step ", t.CheckedStep)
	}
	if len(t.Cost.Values) > 0 {
		page.Cost = fmt.Sprintf("The cost went from %s to %s.", plot.Number(t.Cost.First, 6), plot.Number(t.Cost.Last, 6))
	}
	if t.Steps == 0 {
		return page
	}
	page.Rows = [][]string{{"learnable", "first gradient norm", "last gradient norm", "last update"}}
	shown := spread(t.Learnables, tableLearnables)
	for _, l := range shown {
		page.Rows = append(page.Rows, []string{
			shortName(l.Name),
			plot.Number(l.Gradient.First, 3),
			plot.Number(l.Gradient.Last, 3),
			plot.Number(l.Update.Last, 3),
		})
	}
	page.Hidden = len(t.Learnables) - len(shown)
	return page
}

// spread picks at most n learnables, evenly from the first to the last, since gradients that vanish or
// explode differ most between the two ends of a network.
func spread(all []Learnable, n int) []Learnable {
	if len(all) <= n {
		return all
	}
	picked := make([]Learnable, n)
	for k := range picked {
		picked[k] = all[k*(len(all)-1)/(n-1)]
	}
	return picked
}

func (t *Training) charts() []plot.Image {
	cost := plot.Chart{Title: "Cost", LogY: t.Cost.positive(), Series: []plot.Series{t.Cost.series("cost")}}
	gradients := plot.Chart{Title: "Gradient norm", LogY: true}
	updates := plot.Chart{Title: "Size of update", LogY: true}
	for _, l := range spread(t.Learnables, plot.MaxSeries) {
		gradients.Series = append(gradients.Series, l.Gradient.series(l.Name))
		updates.Series = append(updates.Series, l.Update.series(l.Name))
	}

	var images []plot.Image
	for _, chart := range []plot.Chart{cost, gradients, updates} {
		chart.XLabel = "step"
		chart.Width = 440
		chart.Marks = t.marks()
		image := chart.Draw()
		if image.Width == 0 { // all zeros, which a logarithmic axis leaves out
			chart.LogY = false
			image = chart.Draw()
		}
		if image.Width > 0 {
			images = append(images, image)
		}
	}
	return images
}

// marks returns a mark at the step that failed, if one did.
func (t *Training) marks() []plot.Mark {
	switch {
	case !t.Failed:
		return nil
	case t.WarnOnly:
		return []plot.Mark{{X: float64(t.CheckedStep), Label: "wrong"}}
	}
	return []plot.Mark{{X: float64(t.CheckedStep), Label: "refused"}}
}

func (c Curve) series(name string) plot.Series {
	return plot.Series{Name: name, X: c.Steps, Y: c.Values}
}

// positive reports whether a logarithmic axis can show the whole curve.
func (c Curve) positive() bool {
	for _, y := range c.Values {
		if y <= 0 {
			return false
		}
	}
	return true
}
