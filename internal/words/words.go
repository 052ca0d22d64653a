// Package words holds the small phrases that messages are made of.
package words

import (
	"fmt"
	"slices"
	"strings"
)

// Plural returns a regular noun in the form that goes with the number n.
func Plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

// Count writes a number with its noun: "1 input", "2 inputs".
func Count(n int, noun string) string {
	return fmt.Sprintf("%d %s", n, Plural(n, noun))
}

// maxNames is how many names Enumerate writes out.
const maxNames = 8

// Enumerate joins names with commas and "and", and counts those beyond the first few.
func Enumerate(names []string) string {
	if len(names) > maxNames {
		rest := fmt.Sprint(len(names)-maxNames, " more")
		names = append(slices.Clone(names[:maxNames]), rest)
	}
	return And(names)
}

// And joins all of some names with commas and "and".
func And(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
