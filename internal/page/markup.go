package page

import (
	"fmt"
	"html"
	"strconv"
	"strings"
	"unicode"
)

// markup is HTML. A string of the report becomes markup only through escape.
type markup string

func join(parts ...markup) markup {
	var b strings.Builder
	for _, part := range parts {
		b.WriteString(string(part))
	}
	return markup(b.String())
}

func element(tag, style markup, children ...markup) markup {
	if style != "" {
		style = ` style="` + style + `"`
	}
	return "<" + tag + style + ">" + join(children...) + "</" + tag + ">"
}

func div(style markup, children ...markup) markup  { return element("div", style, children...) }
func span(style markup, children ...markup) markup { return element("span", style, children...) }

// escape returns s as text of about limit bytes at most, and whether that is
// all of it. Characters that are invisible, or that would reorder the text
// around them, are spelled out.
func escape(s string, limit int) (m markup, whole bool) {
	var b strings.Builder
	for _, r := range s {
		switch {
		case b.Len() >= limit:
			return markup(b.String()) + "…", false
		case r == '\n' || r == '\t' || unicode.IsGraphic(r):
			b.WriteString(html.EscapeString(string(r)))
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return markup(b.String()), true
}

func name(s string) markup {
	m, _ := escape(s, 160)
	return m
}

func sentence(s string) markup {
	m, _ := escape(s, 1500)
	return m
}

func code(s string) markup { return span(mono, name(s)) }

// within joins as many of n items as fit in budget bytes, and counts the rest.
func within(budget, n int, item func(i int) markup) (shown markup, left int) {
	for i := range n {
		next := item(i)
		if len(shown)+len(next) > budget {
			return shown, n - i
		}
		shown += next
	}
	return shown, 0
}

// more stands for the items that were left out, if any.
func more(left int) markup {
	if left <= 0 {
		return ""
	}
	return div(quiet+";margin-top:4px", "… and ", count(left), " more")
}

// list separates the first few of n items with commas.
func list(n int, item func(i int) markup) markup {
	const most = 8
	var m markup
	for i := range min(n, most) {
		if i > 0 {
			m += ", "
		}
		m += item(i)
	}
	if n > most {
		m += " and " + count(n-most) + " more"
	}
	return m
}

func ints(values []int) markup {
	return list(len(values), func(i int) markup { return markup(strconv.Itoa(values[i])) })
}

func shape(dims []int) markup {
	if len(dims) == 0 {
		return "scalar"
	}
	return "(" + ints(dims) + ")"
}

func index(coordinates []int) markup {
	if len(coordinates) == 0 {
		return "scalar"
	}
	return "[" + ints(coordinates) + "]"
}

// count writes n with commas between thousands.
func count(n int) markup {
	if n < 1000 {
		return markup(strconv.Itoa(n))
	}
	return count(n/1000) + markup(fmt.Sprintf(",%03d", n%1000))
}

func plural(n int, noun markup) markup {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// number writes x to the given number of significant digits.
func number(x float64, digits int) markup {
	if x == 0 {
		return "0" // not -0
	}
	return markup(shortExponent.Replace(strconv.FormatFloat(x, 'g', digits, 64)))
}

func scientific(x float64) markup {
	return markup(shortExponent.Replace(strconv.FormatFloat(x, 'e', 1, 64)))
}

var shortExponent = strings.NewReplacer("e-0", "e-", "e+0", "e", "e+", "e")

func px(n int) markup { return markup(strconv.Itoa(n)) + "px" }
