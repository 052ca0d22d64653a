package page

import "strings"

const (
	// maxReproducer is the most bytes of a reproducer that are shown. A part of
	// one is of no use, so a longer one is left out.
	maxReproducer = 24_000
	// nodesBudget is the most bytes spent on the nodes that share a fault.
	nodesBudget = 6_000
)

// culprits has a card for each fault, since one faulty op may serve many nodes.
func culprits(all []Culprit) markup {
	if len(all) == 0 {
		return ""
	}
	type fault struct{ op, pattern, advice string }
	var faults []fault
	positions := map[fault][]int{}
	for i, c := range all {
		f := fault{c.Op, c.Pattern, c.Advice}
		if positions[f] == nil {
			faults = append(faults, f)
		}
		positions[f] = append(positions[f], i)
	}
	var title markup = "Faulty op"
	if len(faults) > 1 {
		title = plural(len(faults), "faulty op")
	}
	shown, left := within(culpritsBudget, len(faults), func(i int) markup { return card(all, positions[faults[i]]) })
	return heading(title) + shown + more(left)
}

// card shows the culprits at the given positions, with the first one's reproducer.
func card(all []Culprit, positions []int) markup {
	first := all[positions[0]]
	body := div(mono+";font-size:15px;font-weight:600", name(first.Op))
	if first.Pattern != "" {
		body += div("margin-top:3px", "Its gradient ", sentence(first.Pattern), ".")
	}
	if first.Advice != "" {
		body += div("margin-top:3px", "Known fault: ", sentence(first.Advice))
	}
	nodes, left := within(nodesBudget, len(positions), func(i int) markup { return place(all[positions[i]]) })
	return div("margin:6px 0;padding:8px 12px;border-radius:5px;background-color:"+wash+";border-left:4px solid "+red,
		body, div("margin-top:5px;font-size:13px;opacity:0.8", nodes), more(left), reproducer(first.Reproducer, positions[0]))
}

func place(c Culprit) markup {
	// A node with no name is called by its op, which heads the card, and a number.
	node := c.Node
	if number, ok := strings.CutPrefix(node, c.Op+" #"); ok {
		node = "#" + number
	}
	m := "At node " + code(node)
	if len(c.Operands) > 0 {
		m += ", for its input " + ints(c.Operands)
	}
	if len(c.Shapes) > 0 {
		m += "; input shapes " + list(len(c.Shapes), func(i int) markup { return shape(c.Shapes[i]) })
	}
	return div("", m)
}

func reproducer(source string, position int) markup {
	if source == "" {
		return ""
	}
	text, whole := escape(source, maxReproducer)
	if !whole {
		return div(quiet+";margin-top:6px", "A test of this op alone is too long to show. It is in ",
			span(mono, "Culprits[", ints([]int{position}), "].Reproducer"), ".")
	}
	return fold(false, "A test of this op alone",
		element("pre", mono+";margin:6px 0 0;padding:0;overflow-x:auto;white-space:pre;tab-size:4;background-color:transparent;color:inherit", text))
}
