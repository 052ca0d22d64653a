package gradcheck

import (
	_ "embed"
	"fmt"
	"html/template"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/gradcheck/gradcheck/internal/loop"
	"github.com/gradcheck/gradcheck/internal/plot"
)

// watchRows is how many learnables a Watcher's table shows.
const watchRows = 20

// watchPage is what a Watcher shows of itself.
type watchPage struct {
	Summary, Cost, Latest string
	Rows                  [][]string // the heading first
	Hidden                int
	Charts                []plot.Image
	Report                template.HTML
}

// String returns the training so far as plain text: the cost, each learnable's gradient norm and
// size of update, and the latest check with the warnings.
func (w *Watcher) String() string {
	page := w.page()
	var b strings.Builder
	writeLine(&b, "gradcheck: ", page.Summary, "")
	writeLine(&b, "  ", page.Cost, "")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range page.Rows {
		_, _ = fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t")) // a Builder never fails
	}
	_ = table.Flush()
	writeMore(&b, "  ", page.Hidden, "learnable")
	writeLine(&b, "", page.Latest, ":")
	return b.String() + w.Report().String()
}

// HTML returns what String does as a fragment of HTML, with curves of the cost, the gradients'
// norms and the sizes of the updates. gophernotes shows it by itself. Like [Report.HTML], it has
// no script and loads nothing.
func (w *Watcher) HTML() string {
	page := w.page()
	page.Report = template.HTML(w.Report().HTML())
	if len(page.Rows) > 0 {
		page.Charts = w.charts()
	}
	var b strings.Builder
	if err := watchTemplate().Execute(&b, page); err != nil {
		panic(err) // it cannot fail on the data made for it
	}
	return b.String()
}

//go:embed watch.html
var watchSource string

var watchTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(watchSource)) })

func (w *Watcher) page() watchPage {
	if w == nil {
		return watchPage{Summary: "no Watcher"}
	}
	h := &w.history
	page := watchPage{Summary: fmt.Sprintf("watched %s, with %s", count(h.Steps, "step"), count(w.checks, "check"))}
	if w.checks > 0 {
		page.Latest = fmt.Sprint("The check of step ", w.checked)
	}
	if h.Cost.Count > 0 {
		page.Cost = fmt.Sprintf("The cost went from %s to %s.", plot.Number(h.Cost.First, 6), plot.Number(h.Cost.Last, 6))
	}
	if h.Steps == 0 {
		return page
	}
	page.Rows = [][]string{{"learnable", "first gradient norm", "last gradient norm", "last update"}}
	shown := spread(h.Tracks, watchRows)
	for _, t := range shown {
		page.Rows = append(page.Rows, []string{plainText(t.Name, maxName, ""), plot.Number(t.Gradient.First, 3), plot.Number(t.Gradient.Last, 3), plot.Number(t.Update.Last, 3)})
	}
	page.Hidden = len(h.Tracks) - len(shown)
	return page
}

// spread picks at most n tracks, evenly from the first to the last, since gradients that vanish or
// explode differ most between the two ends of a network.
func spread(tracks []*loop.Track, n int) []*loop.Track {
	if len(tracks) <= n {
		return tracks
	}
	picked := make([]*loop.Track, n)
	for k := range picked {
		picked[k] = tracks[k*(len(tracks)-1)/(n-1)]
	}
	return picked
}

func (w *Watcher) charts() (images []plot.Image) {
	series := func(name string, c *loop.Curve) plot.Series { return plot.Series{Name: name, X: c.Steps, Y: c.Values} }
	cost := plot.Chart{Title: "Cost", Series: []plot.Series{series("cost", &w.history.Cost)}, LogY: true}
	for _, y := range w.history.Cost.Values {
		cost.LogY = cost.LogY && y > 0
	}
	gradients, updates := plot.Chart{Title: "Gradient norm", LogY: true}, plot.Chart{Title: "Size of update", LogY: true}
	for _, t := range spread(w.history.Tracks, plot.MaxSeries) {
		gradients.Series = append(gradients.Series, series(t.Name, &t.Gradient))
		updates.Series = append(updates.Series, series(t.Name, &t.Update))
	}
	for _, chart := range []plot.Chart{cost, gradients, updates} {
		chart.XLabel, chart.Width = "step", 440
		if w.report != nil && w.report.Verdict == Fail {
			chart.Marks = []plot.Mark{{X: float64(w.checked), Label: "refused"}}
		}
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
