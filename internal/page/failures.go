package page

import "slices"

// maxMismatches is how many of an input's worst elements are listed.
const maxMismatches = 6

// failures shows the evidence on each failing input, all but the first folded.
func failures(inputs []Input, budget int) markup {
	failing := slices.DeleteFunc(slices.Clone(inputs), func(in Input) bool {
		return in.Evidence == nil && len(in.Mismatches) == 0
	})
	if len(failing) == 0 {
		return ""
	}
	shown, left := within(budget, len(failing), func(i int) markup {
		in := failing[i]
		var maps, curve markup
		if in.Evidence != nil {
			maps = heatMaps(in.Evidence.Patch, in.Shape)
			if len(in.Mismatches) > 0 {
				curve = errorCurve(in.Evidence.Curve, in.Mismatches[0])
			}
		}
		return fold(i == 0, span("font-weight:600;font-size:15px", "Gradient of ", span(mono+";font-size:15px", name(in.Name))),
			maps, div(row, curve, worstElements(in)))
	})
	if left > 0 {
		shown += div(quiet+";margin-top:8px", "There is no room for the details of ", plural(left, "more failing input"), ".")
	}
	return div("margin-top:16px", shown)
}

func caption(children ...markup) markup {
	return div("margin:10px 0 4px;font-size:13px;font-weight:600", children...)
}

func worstElements(in Input) markup {
	if len(in.Mismatches) == 0 {
		return ""
	}
	const numeric = "right;white-space:nowrap"
	rows := tr(th("left", "Element"), th("right", "Backprop"), th("right", "Numerical"), th("right", "±"), th("right", "Ratio"))
	shown := in.Mismatches[:min(len(in.Mismatches), maxMismatches)]
	for _, m := range shown {
		digits := digitsToTell(m.Analytic, m.Numeric)
		var ratio markup = "–"
		if r := m.Analytic / m.Numeric; finite(r) {
			ratio = number(r, digitsToTell(r, 1))
		}
		rows += tr(td("left;white-space:nowrap", index(m.Index)), td(numeric, number(m.Analytic, digits)),
			td(numeric, number(m.Numeric, digits)), td(numeric, number(m.Uncertainty, 1)), td(numeric, ratio))
	}
	return div("flex-grow:1;max-width:100%", caption("Worst elements"), table(rows), more(max(in.Wrong, len(in.Mismatches))-len(shown)))
}

// digitsToTell returns enough significant digits to show how a and b differ.
func digitsToTell(a, b float64) int {
	for digits := 4; digits < 17; digits++ {
		if number(a, digits) != number(b, digits) {
			return digits + 1
		}
	}
	return 17
}
