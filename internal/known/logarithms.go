package known

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
)

// This file follows what G.Log does to the nodes before it. It turns a SoftMax into a LogSoftMax in place,
// and frees the node of 1 − x or 1 + x. Both are harmless unless something else reads that node.

// OperandUse is what a program's source does with the operand of a call, after the call.
type OperandUse int

// The uses.
const (
	UnknownUse OperandUse = iota
	NotKept               // it is made in the call itself
	UsedAgain             // it is given to another function
)

// turnedSoftMax is a SoftMax that G.Log has made a LogSoftMax, and that has not been judged yet.
type turnedSoftMax struct {
	node *G.Node
	site callsite.Site // of G.Log
	// rightUses is how many uses are accounted for by the logarithms that were taken.
	rightUses int
	// returned says that G.Log gave back the node itself, so a later reader may want either value.
	returned bool
	// askedAgain is a later G.SoftMax that got this node, unless G.Log has followed that too.
	askedAgain callsite.Site
}

func (c *Calls) turnedOf(n *G.Node) *turnedSoftMax {
	if k := slices.IndexFunc(c.turned, func(t *turnedSoftMax) bool { return t.node == n }); k >= 0 {
		return c.turned[k]
	}
	return nil
}

func (c *Calls) beforeLog(x *G.Node, _ []any) (after func()) {
	if t := c.turnedOf(x); t != nil {
		t.rightUses++
		t.askedAgain = callsite.Site{}
		return nil
	}
	switch funcOf(x) {
	case "Add", "Sub":
		return c.watchForFreeing(x)
	case "SoftMax":
		return c.watchForTurning(x, G.Nodes{x})
	case "HadamardProd":
		isOther := func(n *G.Node) bool { return funcOf(n) != "SoftMax" }
		return c.watchForTurning(x, slices.DeleteFunc(slices.Clone(adapter.Operands(x)), isOther))
	}
	return nil
}

func (c *Calls) watchForFreeing(x *G.Node) (after func()) {
	if adapter.ReaderCount(x) == 0 {
		return nil
	}
	site := c.Here()
	g := x.Graph()
	return func() {
		if site.IsKnown() && !g.AllNodes().Contains(x) {
			c.Report(Sighting{Fault: unseen("Sub"), Site: site})
		}
	}
}

// watchForTurning looks at the SoftMax nodes that x is, or is the product of.
func (c *Calls) watchForTurning(x *G.Node, softmaxes G.Nodes) (after func()) {
	site := c.Here()
	if !site.IsKnown() {
		return nil
	}
	isShared := func(n *G.Node) bool {
		if n == x {
			return uses(n) > 0
		}
		return uses(n) > 1 || uses(x) > 0
	}
	shared := slices.DeleteFunc(slices.Clone(softmaxes), func(n *G.Node) bool { return !isShared(n) })
	return func() {
		for _, n := range softmaxes {
			switch {
			case funcOf(n) == "SoftMax": // it was left alone
			case isBackprop(site):
				c.Report(Sighting{Fault: unseen("Pow"), Site: site})
			case shared.Contains(n), site.Function == "G.BinaryXent": // which goes on to take 1 − n
				c.Report(Sighting{Fault: unseen("Log"), Site: site})
			default:
				c.turned = append(c.turned, &turnedSoftMax{node: n, site: site, rightUses: max(uses(n), 1), returned: n == x})
			}
		}
	}
}

// uses counts the user's calls that read n. One call may make several nodes, and may be repeated in a
// loop. A node that reads n twice counts twice.
func uses(n *G.Node) (total int) {
	if adapter.ReaderCount(n) == 0 {
		return 0
	}
	type call struct {
		function string
		line     callsite.Frame
	}
	byCall := map[call]int{}
	for _, reader := range n.Graph().AllNodes() {
		times := 0
		for _, operand := range adapter.Operands(reader) {
			if operand == n {
				times++
			}
		}
		if site := callsite.Of(reader); times > 0 && !isBackprop(site) && funcOf(reader) != "SizeOf" {
			key := call{site.Function, site.Call}
			byCall[key] = max(byCall[key], times)
		}
	}
	for _, times := range byCall {
		total += times
	}
	return total
}

func isBackprop(site callsite.Site) bool {
	return site.Function == "G.Grad" || site.Function == "G.Backpropagate"
}

// Settle reports the faults that depend on the readers which a node got after the call. It is for
// when the forward pass has been built.
func (c *Calls) Settle() {
	for _, t := range c.turned {
		sighting := Sighting{Fault: unseen("Log"), Site: t.site}
		switch {
		case t.askedAgain.IsKnown():
			sighting = Sighting{Fault: unseen("LogSoftMax"), Site: t.askedAgain, First: t.site}
		case uses(t.node) <= t.rightUses:
			continue
		case t.returned:
			use := c.OperandOfLog(t.site.Call)
			if use == NotKept && !c.madeTwice[t.node] {
				continue
			}
			if use != UsedAgain {
				sighting.Doubt = "Several ops read it after this call. If each of them wants the logarithm, nothing is wrong."
			}
		}
		c.Report(sighting)
	}
	c.turned = nil
}
