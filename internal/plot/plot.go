// Package plot draws charts and heat maps as SVG, from plain numbers.
//
// Jupyter strips inline SVG from a notebook that it does not trust yet, so a drawing
// is meant to be shown as an image. An image cannot know the theme of its page, and
// so each has a white ground of its own.
package plot

import (
	"encoding/base64"
	"fmt"
	"html"
	"html/template"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Image is a finished drawing. The zero Image means that there was nothing to draw.
type Image struct {
	SVG           string
	Width, Height int    // in pixels
	Alt           string // what it shows, in plain text
}

// URL returns the image as the src of an img element.
func (i Image) URL() template.URL {
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString([]byte(i.SVG)))
}

// Number writes x to some significant digits, with a short exponent.
func Number(x float64, digits int) string {
	return shortExponent.Replace(strconv.FormatFloat(x+0, 'g', digits, 64)) // +0 turns -0 into 0
}

var shortExponent = strings.NewReplacer("e-0", "e-", "e+0", "e", "e+", "e")

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

const (
	ink      = "#222"
	gridline = "#ddd"
	alarm    = "#cf3535"
	// charWidth is a generous width for a character of 11-pixel text.
	charWidth = 7
)

// The attributes of each kind of text.
const (
	left    = ""
	centred = ` text-anchor="middle"`
	right   = ` text-anchor="end"`
	heading = ` font-size="13" font-weight="bold"`
)

// canvas collects the shapes of one drawing.
type canvas struct{ strings.Builder }

func (c *canvas) printf(format string, args ...any) { _, _ = fmt.Fprintf(c, format, args...) }

// text writes s with its baseline at y.
func (c *canvas) text(x, y int, attributes, s string) {
	c.printf(`<text x="%d" y="%d"%s>%s</text>`, x, y, attributes, html.EscapeString(strings.Map(visible, s)))
}

// upright writes s from bottom to top, centred on y.
func (c *canvas) upright(x, y int, s string) {
	c.text(x, y, centred+fmt.Sprintf(` transform="rotate(-90 %d %d)"`, x, y), s)
}

func (c *canvas) image(width, height int, alt string) Image {
	const frame = `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" ` +
		`font-family="Helvetica,Arial,sans-serif" font-size="11" fill="%s"><rect width="%[1]d" height="%[2]d" rx="5" fill="#fff"/>%[4]s</svg>`
	return Image{fmt.Sprintf(frame, width, height, ink, c.String()), width, height, alt}
}

// visible replaces the characters that XML forbids or that reorder text.
func visible(r rune) rune {
	if unicode.IsGraphic(r) {
		return r
	}
	return unicode.ReplacementChar
}

// clip cuts s to at most n characters.
func clip(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return s
}
