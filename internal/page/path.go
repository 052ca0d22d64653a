package page

import "github.com/gradcheck/gradcheck/internal/evidence"

// path draws a sketch, in which each node feeds the next, as a chain of boxes.
func path(chain evidence.Sketch) markup {
	if len(chain) == 0 {
		return ""
	}
	boxes, left := within(pathBudget, len(chain), func(i int) markup {
		if i == 0 {
			return box(chain[i])
		}
		return div("display:flex;align-items:center", span("padding:0 6px;opacity:0.75", "→"), box(chain[i]))
	})
	return heading("Path through the graph") + div(row+";align-items:center", boxes) + more(left)
}

func box(n evidence.Node) markup {
	const style = "margin:3px 0;padding:3px 8px;border-radius:5px;text-align:center;border:"
	if n.Skipped > 0 {
		return div(style+"1px dashed "+grey+";"+quiet, plural(n.Skipped, "more node"))
	}
	// Gorgonia spells out all of an op's parameters. The tooltip keeps them.
	short, _ := escape(n.Label, 24)
	var border markup = "1px solid " + hairline
	if n.Culprit {
		short, border = span("font-weight:600", "✗ ", short), "2px solid "+red+";background-color:"+redWash
	}
	return div(style+border, `<div style="`+mono+`" title="`+name(n.Label)+`">`+short+"</div>", div(quiet, shape(n.Shape)))
}
