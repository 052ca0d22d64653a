package gradcheck

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// ProgressBar returns a function for [WithProgress] that draws a bar on one line of a
// terminal, and ends the line when the work is done. It serves one check at a time, and
// draws a new bar for each. Given os.Stdout or os.Stderr, it follows that variable, which
// a notebook's kernel replaces for every cell.
func ProgressBar(w io.Writer) func(done, total int) {
	const width, none = 30, -1
	current := following(w)
	shown, last := none, 0
	return func(done, total int) {
		if w == nil || total <= 0 {
			return
		}
		if done < last && shown != none { // the check before this one stopped short
			shown = none
			_, _ = fmt.Fprintln(current())
		}
		last = done
		percent := 100 * min(max(done, 0), total) / total
		if percent == shown {
			return
		}
		filled, end := width*percent/100, ""
		if shown = percent; percent == 100 {
			shown, end = none, "\n"
		}
		_, _ = fmt.Fprintf(current(), "\rgradcheck [%s%s] %3d%%%s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), percent, end)
	}
}

// following returns a function that gives w or, for a standard stream, its present file.
func following(w io.Writer) func() io.Writer {
	switch w {
	case os.Stdout:
		return func() io.Writer { return os.Stdout }
	case os.Stderr:
		return func() io.Writer { return os.Stderr }
	}
	return func() io.Writer { return w }
}
