package page

import (
	"cmp"
	"slices"
)

// inputTable has a row for each input. If they do not all fit, those that
// failed come first, and those with no answer next.
func inputTable(inputs []Input) markup {
	if len(inputs) == 0 {
		return ""
	}
	rows, left := inputRows(inputs)
	if left > 0 {
		urgency := map[Verdict]int{Fail: 2, Inconclusive: 1}
		rows, left = inputRows(slices.SortedStableFunc(slices.Values(inputs), func(a, b Input) int {
			return cmp.Compare(urgency[b.Verdict], urgency[a.Verdict])
		}))
	}
	head := tr(th("left", "Input"), th("left", "Shape"), th("left", "Verdict"), th("left", "Checked"), th("left", "Finding"))
	return div("margin-top:10px", table(head, rows), more(left))
}

func inputRows(inputs []Input) (rows markup, left int) {
	return within(tableBudget, len(inputs), func(i int) markup {
		in := inputs[i]
		return tr(
			td("left;max-width:200px", code(in.Name)),
			td("left;white-space:nowrap", shape(in.Shape)),
			td("left", badge(in.Verdict)),
			td("left;white-space:nowrap", method(in)),
			td("left;max-width:460px", finding(in)),
		)
	})
}

func method(in Input) markup {
	switch {
	case in.Directions > 0 && in.Checked > 0:
		return "along " + plural(in.Directions, "direction") + ",<br>then " + plural(in.Checked, "element")
	case in.Directions > 0:
		return "along " + plural(in.Directions, "direction")
	case in.Checked > 1:
		return count(in.Checked) + " elements, singly"
	case in.Checked == 1:
		return "1 element"
	}
	return "–"
}

func finding(in Input) markup {
	var m markup
	if in.Wrong > 0 {
		m += div("font-weight:600", count(in.Wrong), " wrong of ", count(in.Checked), " compared")
	}
	if in.Pattern != "" {
		m += div("", "The gradient ", sentence(in.Pattern), ".")
	}
	if in.Reason != "" {
		m += div("", sentence(in.Reason))
	}
	if in.Verdict == Pass {
		m += div("", resolution(in))
	}
	if len(in.Kinks) > 0 {
		m += div("", "A kink was met at ", list(len(in.Kinks), func(i int) markup { return code(in.Kinks[i]) }), ".")
	}
	return m
}

func resolution(in Input) markup {
	switch {
	case in.Resolution > 0 && in.Resolution < 1:
		return "A relative error of " + scientific(in.Resolution) + " would have been caught."
	case in.AbsResolution < 1e-300:
		return "The gradient is zero, and any error would have been caught."
	}
	return "The gradient is near zero. An absolute error of " + scientific(in.AbsResolution) + " would have been caught."
}
