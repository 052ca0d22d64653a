package render

import (
	"fmt"
	"slices"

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

// The most and the fewest learnables that the table shows, if there are as many. The text shows fewer
// than the most where the check needs the room.
const (
	mostLearnables   = 12
	fewestLearnables = 2
)

// chartLearnables is how many learnables a chart shows. More lines cannot be told apart.
const chartLearnables = 6

// Text returns the training as plain text of at most maxLines lines: the verdict and the warnings, the
// training so far, and the evidence of the latest check.
func (t *Training) Text() string {
	head := block{fmt.Sprintf("gradcheck: %s; %s", t.verdict(), t.summary())}
	var checkTitle block
	checkTitle.add("", t.checkTitle())
	room := maxLines - len(head) - len(checkTitle)

	body := t.Report.textBody()
	body.fit(room - len(t.progressText(fewestLearnables)))
	room -= len(body.lead()) + len(body.evidence())

	learnables := mostLearnables
	for len(t.progressText(learnables)) > room {
		learnables--
	}
	return slices.Concat(head, body.lead(), t.progressText(learnables), checkTitle, body.evidence()).String()
}

// progressText gives the cost, and a table of at most some learnables.
func (t *Training) progressText(learnables int) block {
	var lines block
	lines.add("", t.costSentence())
	lines.addTable("  ", t.rows(learnables))
	lines.add("  ", t.unlisted(learnables))
	return lines
}

// trainingPage is what the template "watch" shows.
type trainingPage struct {
	Check      layout
	CheckTitle string
	Summary    string
	Cost       string
	Charts     []plot.Image
	Rows       [][]string // the heading first
	Unlisted   string
}

// HTML returns what Text does as a fragment of HTML, with charts.
func (t *Training) HTML() string {
	page := trainingPage{
		CheckTitle: t.checkTitle(),
		Summary:    t.summary(),
		Cost:       t.costSentence(),
		Rows:       t.rows(mostLearnables),
		Unlisted:   t.unlisted(mostLearnables),
	}
	if t.Steps > 0 {
		page.Charts = t.charts()
	}
	trainingSize := len(execute("training", page))
	page.Check = t.Report.layOut(totalBudget - trainingSize)
	if t.CheckedStep > 0 {
		page.Check.Headline = fmt.Sprintf("Step %d: %s", t.CheckedStep, page.Check.Headline)
	}
	return string(execute("watch", page))
}

func (t *Training) verdict() string {
	if t.CheckedStep == 0 {
		return string(t.Report.Verdict)
	}
	return fmt.Sprintf("%s at step %d", t.Report.Verdict, t.CheckedStep)
}

func (t *Training) summary() string {
	if t.Missing {
		return "there is no Watcher"
	}
	return fmt.Sprintf("watched %s, with %s", words.Count(t.Steps, "step"), words.Count(t.Checks, "check"))
}

// checkTitle is empty if no step has been checked.
func (t *Training) checkTitle() string {
	if t.CheckedStep == 0 {
		return ""
	}
	return fmt.Sprintf("The check of step %d ran %s.", t.CheckedStep, t.Report.run())
}

// costSentence is empty if no cost has been seen.
func (t *Training) costSentence() string {
	if len(t.Cost.Values) == 0 {
		return ""
	}
	return fmt.Sprintf("The cost went from %s to %s.", plot.Number(t.Cost.First, 6), plot.Number(t.Cost.Last, 6))
}

// rows is a table of at most n learnables, with its heading. It is empty before the first step.
func (t *Training) rows(n int) [][]string {
	if t.Steps == 0 {
		return nil
	}
	rows := [][]string{{"learnable", "first gradient norm", "last gradient norm", "last update"}}
	for _, l := range spread(t.Learnables, n) {
		rows = append(rows, []string{
			shortName(l.Name),
			plot.Number(l.Gradient.First, 3),
			plot.Number(l.Gradient.Last, 3),
			plot.Number(l.Update.Last, 3),
		})
	}
	return rows
}

// unlisted counts the learnables that a table of n leaves out. It is empty if there are none.
func (t *Training) unlisted(n int) string {
	if t.Steps == 0 || len(t.Learnables) <= n {
		return ""
	}
	return fmt.Sprintf("… and %s between these", words.Count(len(t.Learnables)-n, "more learnable"))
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
	cost := plot.Chart{Title: "Cost", LogY: t.Cost.positive(), Series: []plot.Series{t.Cost.series("")}}
	gradients := plot.Chart{Title: "Gradient norm", LogY: true}
	updates := plot.Chart{Title: "Size of update", LogY: true}
	for _, l := range spread(t.Learnables, chartLearnables) {
		gradients.Series = append(gradients.Series, l.Gradient.series(l.Name))
		updates.Series = append(updates.Series, l.Update.series(l.Name))
	}

	var images []plot.Image
	for _, chart := range []plot.Chart{cost, gradients, updates} {
		chart.XLabel = "step"
		chart.WholeX = true
		chart.Width = chartWidth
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
