package page

import (
	"encoding/base64"
	"fmt"
)

// Colours that show on light and on dark. None carries a meaning alone.
const (
	red      = "#cf3535"
	green    = "#1a7f4b"
	amber    = "#a86a00"
	grey     = "#707070"
	hairline = "rgba(128,128,128,0.35)"
	wash     = "rgba(128,128,128,0.09)"
	redWash  = "rgba(207,53,53,0.13)"

	// As r,g,b, to be given an opacity. Colour-blind readers can tell them apart.
	orange = "230,110,20"
	blue   = "40,130,220"
)

const (
	frameStyle = "box-sizing:border-box;max-width:900px;padding:16px 20px;border:1px solid " + hairline +
		";border-radius:8px;font-family:system-ui,sans-serif;font-size:14px;line-height:1.45;text-align:left;overflow-wrap:break-word"
	mono  = "font-family:Menlo,Consolas,monospace;font-size:13px"
	quiet = "font-size:12px;opacity:0.75"
	row   = "display:flex;flex-wrap:wrap"
)

func heading(title markup) markup {
	return div("margin:18px 0 6px;font-weight:600;font-size:15px", title)
}

func badge(v Verdict) markup {
	var sign, colour markup = "?", amber
	switch v {
	case Pass:
		sign, colour = "✓", green
	case Fail:
		sign, colour = "✗", red
	case Skipped:
		sign, colour = "–", grey
	}
	// The border keeps the shape where backgrounds are not printed.
	return span("padding:1px 8px;border-radius:5px;font-weight:600;white-space:nowrap;color:#fff;background-color:"+colour+";border:1px solid "+colour,
		sign, " ", name(string(v)))
}

// The styles of tables undo those that Jupyter gives to every table.

func table(rows ...markup) markup {
	return div("overflow-x:auto", element("table", "width:100%;margin:0;border-collapse:collapse;table-layout:auto;font-size:13px;color:inherit", rows...))
}

func tr(cells ...markup) markup {
	return element("tr", "background-color:transparent;border-bottom:1px solid "+hairline, cells...)
}

func th(align, title markup) markup {
	return element("th", "padding:4px 6px;font-weight:400;"+quiet+";text-align:"+align, title)
}

func td(align markup, children ...markup) markup {
	return element("td", "padding:5px 6px;vertical-align:top;text-align:"+align, children...)
}

// fold hides its children until its summary is clicked.
func fold(open bool, summary markup, children ...markup) markup {
	var attribute markup
	if open {
		attribute = " open"
	}
	return "<details" + attribute + ">" + element("summary", "cursor:pointer;margin-top:8px", summary) + join(children...) + "</details>"
}

// image shows SVG shapes, drawn in pixels, as an img element.
func image(width, height int, alt markup, shapes string) markup {
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d">%s</svg>`, width, height, shapes)
	return markup(fmt.Sprintf(`<img alt="%s" width="%d" height="%d" style="display:block;margin:0;max-width:none" src="data:image/svg+xml;base64,%s">`,
		alt, width, height, base64.StdEncoding.EncodeToString([]byte(svg))))
}
