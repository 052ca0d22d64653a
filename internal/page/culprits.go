package page

// maxReproducer is the most bytes of a reproducer that are shown. A part of
// one is of no use, so a longer one is left out.
const maxReproducer = 24_000

func culprits(all []Culprit) markup {
	if len(all) == 0 {
		return ""
	}
	var title markup = "Faulty op"
	if len(all) > 1 {
		title = plural(len(all), "faulty op")
	}
	shown, left := within(culpritsBudget, len(all), func(i int) markup { return culprit(all[i], i) })
	return heading(title) + shown + more(left)
}

func culprit(c Culprit, position int) markup {
	var facts markup
	if c.Node != "" {
		facts += "Node " + code(c.Node) + ". "
	}
	if len(c.Operands) > 0 {
		facts += "Wrong gradient for operand " + ints(c.Operands) + ". "
	}
	if len(c.Shapes) > 0 {
		facts += "Operand shapes: " + list(len(c.Shapes), func(i int) markup { return shape(c.Shapes[i]) }) + "."
	}
	title := span(mono+";font-size:15px;font-weight:600", name(c.Op))
	if c.Pattern != "" {
		title += ": " + sentence(c.Pattern)
	}
	body := div("", title) + div("font-size:13px;opacity:0.8", facts)
	if c.Advice != "" {
		body += div("margin-top:6px", sentence(c.Advice))
	}
	return div("margin:6px 0;padding:8px 12px;border-radius:5px;background-color:"+wash+";border-left:4px solid "+red,
		body, reproducer(c.Reproducer, position))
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
		element("pre", mono+";margin:6px 0 0;padding:0;overflow-x:auto;white-space:pre;background-color:transparent;color:inherit", text))
}
