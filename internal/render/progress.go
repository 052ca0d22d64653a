package render

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// progressWidth is the length of a progress bar, in characters.
const progressWidth = 30

// ProgressBar returns a function that draws a bar on one line of a terminal, and ends the line when the work is done.
func ProgressBar(w io.Writer) func(done, total int) {
	if w == nil {
		return func(int, int) {}
	}
	bar := &progressBar{output: following(w)}
	return bar.update
}

type progressBar struct {
	output   func() io.Writer
	lineOpen bool // a bar has been drawn, and its line has not been ended
	percent  int  // what that bar shows
	done     int  // at the last update
}

func (p *progressBar) update(done, total int) {
	if total <= 0 {
		return
	}
	if p.lineOpen && done < p.done {
		// A new check has begun, and the one before it stopped short.
		_, _ = fmt.Fprintln(p.output())
		p.lineOpen = false
	}
	p.done = done

	percent := 100 * min(max(done, 0), total) / total
	if p.lineOpen && percent == p.percent {
		return
	}
	p.percent = percent
	p.lineOpen = percent < 100

	filled := progressWidth * percent / 100
	bar := strings.Repeat("#", filled) + strings.Repeat(".", progressWidth-filled)
	line := fmt.Sprintf("\rgradcheck [%s] %3d%%", bar, percent)
	if !p.lineOpen {
		line += "\n"
	}
	_, _ = io.WriteString(p.output(), line)
}

// following returns a function that gives w or, for a standard stream, its present file.
// A notebook's kernel replaces the standard streams for every cell.
func following(w io.Writer) func() io.Writer {
	switch w {
	case os.Stdout:
		return func() io.Writer { return os.Stdout }
	case os.Stderr:
		return func() io.Writer { return os.Stderr }
	}
	return func() io.Writer { return w }
}
