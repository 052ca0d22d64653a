package render

import (
	_ "embed"
	"html/template"
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/gradcheck/gradcheck/internal/plot"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/words"
)

//go:embed report.html
var reportSource string

//go:embed watch.html
var watchSource string

// templates is parsed on first use, since most programs never ask for HTML.
var templates = sync.OnceValue(func() *template.Template {
	all := template.New("").Funcs(template.FuncMap{
		"cut":      func(limit int, s string) string { return plainText(s, limit, "") },
		"name":     shortName,
		"sentence": func(s string) string { return abridged(s, maxSentence, "\n\t") },
		"count":    words.Count,
		"ints":     shortList,
		"number":   plot.Number,
		"digits":   Mismatch.digits,
		"ratio":    Mismatch.ratioText,
		"bar":      barOf,
	})
	// Line breaks and indentation in the sources are for their reader only.
	compact := regexp.MustCompile(`\n\s*`).ReplaceAllString(reportSource+watchSource, "")
	return template.Must(all.Parse(compact))
})

// execute runs one of the templates, which cannot fail on the data made for it.
func execute(name string, data any) template.HTML {
	var b strings.Builder
	err := templates().ExecuteTemplate(&b, name, data)
	if err != nil {
		panic(err)
	}
	return template.HTML(b.String())
}

// bar is where a bar starts and how long it is, as percentages of its room.
type bar struct {
	Start float64
	Width float64
}

// barOf draws x from zero, on a scale that holds other too. What is not finite gets no bar.
func barOf(x, other float64) bar {
	// Both are halved, so that the distance between them cannot overflow.
	end := finiteOrZero(x) / 2
	otherEnd := finiteOrZero(other) / 2
	low := min(0, end, otherEnd)
	high := max(0, end, otherEnd)
	if low == high {
		return bar{}
	}
	percent := func(length float64) float64 {
		return math.Round(length/(high-low)*1000) / 10
	}
	return bar{Start: percent(min(0, end) - low), Width: percent(math.Abs(end))}
}

func finiteOrZero(x float64) float64 {
	if vec.Finite(x) {
		return x
	}
	return 0
}
