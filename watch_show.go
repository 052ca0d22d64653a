package gradcheck

import (
	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/render"
)

// String returns the training so far as plain text: the cost, each learnable's gradient norm and
// size of update, and the latest check with the warnings.
func (w *Watcher) String() string { return w.describe().Text() }

// HTML returns what String does as a fragment of HTML, with curves of the cost, the gradients'
// norms and the sizes of the updates. gophernotes shows it by itself. Like [Report.HTML], it has
// no script and loads nothing.
func (w *Watcher) HTML() string { return w.describe().HTML() }

// describe returns the description from which the text and the HTML are made.
func (w *Watcher) describe() *render.Training {
	report := w.Report().describe()
	if w == nil {
		return &render.Training{Missing: true, Report: report}
	}
	page := &render.Training{
		Steps:       w.history.Steps,
		Cost:        describeCurve(&w.history.Cost),
		Checks:      w.checks,
		CheckedStep: w.checked,
		Refused:     w.report != nil && w.report.Verdict == Fail,
		Report:      report,
	}
	for _, track := range w.history.Tracks {
		page.Learnables = append(page.Learnables, render.Learnable{
			Name:     track.Name,
			Gradient: describeCurve(&track.Gradient),
			Update:   describeCurve(&track.Update),
		})
	}
	return page
}

func describeCurve(c *loop.Curve) render.Curve {
	return render.Curve{Steps: c.Steps, Values: c.Values, First: c.First, Last: c.Last}
}
