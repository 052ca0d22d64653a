package audit

import (
	"math"
	"strconv"
	"strings"
)

// mostNumbers is the length of the longest list that is written whole.
const mostNumbers = 24

// numbers writes a list to three decimals, so that rounding never shows.
func numbers(list []float64) string {
	if len(list) > mostNumbers {
		return strings.TrimSuffix(numbers(list[:3]), "]") + " …]"
	}
	words := make([]string, len(list))
	for i, x := range list {
		// The nudge takes an exact half, common with short inputs, off the boundary.
		words[i] = strconv.FormatFloat(math.Round(x*1000+0.0123)/1000, 'g', 7, 64)
		if words[i] == "-0" {
			words[i] = "0"
		}
	}
	return "[" + strings.Join(words, " ") + "]"
}
