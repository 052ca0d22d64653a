package render

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// The most bytes that are shown of each kind of text. Any of them may hold a user's names.
const (
	maxName     = 160   // a name inside a phrase
	maxTextLine = 900   // one item of the plain text
	maxSentence = 1_500 // a sentence in HTML or in an error
)

// OneLine makes s safe to put in an error: one line of visible characters, of bounded length.
func OneLine(s string) string { return abridged(s, maxSentence, "") }

// textLine keeps a user's name from breaking the layout of the plain text or controlling the terminal.
func textLine(s string) string { return abridged(s, maxTextLine, "") }

// shortName is a name as it is shown inside a phrase or a table.
func shortName(s string) string { return plainText(s, maxName, "") }

// abridged is plainText for a message. It cuts out the middle, since a message ends with what to do.
func abridged(s string, limit int, keep string) string {
	whole := plainText(s, math.MaxInt, keep)
	if len(whole) <= limit {
		return whole
	}
	// A cut may fall inside a character, whose remaining bytes are dropped.
	start := strings.ToValidUTF8(whole[:limit/2], "")
	end := strings.ToValidUTF8(whole[len(whole)-limit/2:], "")
	return start + " … " + end
}

// plainText cuts s to about limit bytes, and spells out the characters that are invisible or
// would reorder the text around them, except those in keep.
func plainText(s string, limit int, keep string) string {
	var b strings.Builder
	for _, c := range s {
		switch {
		case b.Len() >= limit:
			return b.String() + "…"
		case unicode.IsGraphic(c) || strings.ContainsRune(keep, c):
			b.WriteRune(c)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return b.String()
}
