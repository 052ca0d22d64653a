package gradcheck

import (
	"fmt"
	"io"
	"strings"
)

// ProgressBar returns a function for [WithProgress] that draws a bar on one line of a
// terminal, and ends the line when the work is done. It serves one check at a time.
func ProgressBar(w io.Writer) func(done, total int) {
	const width = 30
	shown := -1
	return func(done, total int) {
		if w == nil || total <= 0 {
			return
		}
		percent := 100 * min(max(done, 0), total) / total
		if percent == shown {
			return
		}
		filled, end := width*percent/100, ""
		if shown = percent; percent == 100 {
			shown, end = -1, "\n"
		}
		_, _ = fmt.Fprintf(w, "\rgradcheck [%s%s] %3d%%%s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), percent, end)
	}
}
