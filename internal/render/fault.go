package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// This file has what every form of a report starts with: the op, where it is, what is wrong and what to do.

// fault is one faulty op, with all the nodes at which it is a culprit. A deep model has the same op
// in each layer, and one change fixes them all.
type fault struct {
	culprits []*Culprit
	index    int // of the first of them in Report.Culprits
}

// faults groups the culprits by their op, in the order of the report.
func (r *Report) faults() []*fault {
	type identity struct{ name, defined, advice string }
	var faults []*fault
	faultOf := map[identity]*fault{}
	for i := range r.Culprits {
		c := &r.Culprits[i]
		key := identity{name: c.funcName(), defined: c.Defined, advice: c.Advice}
		f := faultOf[key]
		if f == nil {
			f = &fault{index: i}
			faultOf[key] = f
			faults = append(faults, f)
		}
		f.culprits = append(f.culprits, c)
	}
	return faults
}

// first returns the culprit that stands for the others.
func (f *fault) first() *Culprit { return f.culprits[0] }

// title names the op, with the line that defined it, the inputs that get a wrong gradient and the number
// of its nodes.
func (f *fault) title() string {
	c := f.first()
	title := shortName(c.funcName())
	if c.Defined != "" {
		title += " (defined at " + shortName(c.Defined) + ")"
	}
	if len(c.Operands) > 0 && len(c.Shapes) != 1 {
		title += fmt.Sprintf(", for its %s %s", words.Plural(len(c.Operands), "input"), shortList(c.Operands))
	}
	if len(f.culprits) > 1 {
		title += ", at " + words.Count(len(f.culprits), "node")
	}
	return title
}

// faultNames lists the ops of the first few faults, and counts the others.
func faultNames(faults []*fault) string {
	const most = 3
	var names []string
	for _, f := range first(faults, most) {
		names = append(names, shortName(f.first().funcName()))
	}
	if len(faults) > most {
		names = append(names, words.Count(len(faults)-most, "more op"))
	}
	return words.And(names)
}

// funcName is the op as the user typed it. An old stored report has only the op's String.
func (c *Culprit) funcName() string { return cmp.Or(c.Func, c.Op) }

// where says where the culprit is, in the source and in the graph, and what it was given.
func (c *Culprit) where() string {
	parts := []string{c.source(), c.node(), plainText(c.Neighbours, 2*maxName, "")}
	place := strings.Join(withoutEmpty(parts), ", ")
	if len(c.Shapes) > 0 {
		place += "; input " + words.Plural(len(c.Shapes), "shape")
	}
	for _, shape := range first(c.Shapes, phraseItems) {
		place += " " + values.ShapeString(first(shape, phraseItems))
	}
	return place
}

// source gives the line that made the node, if that is known.
func (c *Culprit) source() string {
	switch {
	case c.Position == "", c.Position == c.Defined: // the title has the line that defined the op
		return ""
	case len(c.CalledFrom) > 0:
		return fmt.Sprintf("%s (called from %s)", c.Position, strings.Join(c.CalledFrom, ", from "))
	}
	return c.Position
}

func (c *Culprit) node() string {
	// A node with no name is called by its op, which has been given already, and a number.
	number, unnamed := strings.CutPrefix(c.Node, c.Op+" #")
	if unnamed {
		return "node #" + number
	}
	return "node " + shortName(c.Node)
}

// symptoms says in one or two sentences what is wrong with the op itself.
func (c *Culprit) symptoms() []string {
	sentences := []string{c.OwnError}
	if c.Pattern != "" {
		sentences = append(sentences, "Its gradient "+c.Pattern+".")
	}
	sentences = withoutEmpty(sentences)
	if len(sentences) == 0 {
		return []string{"Its backward pass does not give the derivative of its forward pass."}
	}
	return sentences
}

// fix says what to do.
func (c *Culprit) fix() string {
	switch {
	case c.Advice != "":
		return "This is a known fault. " + c.Advice
	case c.Remedy != "":
		return c.Remedy
	case c.Defined != "":
		return "Correct the backward function that you pass to NewOp."
	}
	return "If the op is yours, correct its backward pass. If not, use another op and report the fault."
}

// withoutEmpty returns the texts that are not empty. It reuses the slice.
func withoutEmpty(texts []string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}
