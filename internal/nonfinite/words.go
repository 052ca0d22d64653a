package nonfinite

import (
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// NameOp names an op's node by all that a user may know it by: "op sqrt (G.Sqrt #2)".
func NameOp(n *graph.Node) string {
	return fmt.Sprintf("op %s (%s)", adapter.OpName(n.Op), n.Mention())
}

// Place writes the index of one of n's elements, after a space. It writes nothing for a scalar.
func Place(n *graph.Node, position int) string {
	if len(n.Form.Shape) == 0 {
		return ""
	}
	return fmt.Sprintf(" at %v", values.Index(n.Form.Shape, position))
}

// sentences joins the texts that are not empty.
func sentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}

func holds(n *graph.Node, data []float64, position int) string {
	return fmt.Sprintf("%s holds %v%s", n.Mention(), data[position], Place(n, position))
}

// OperandValues gives the [Excerpt] of each operand of node i.
func OperandValues(p *graph.Program, base []G.Value, i, size, position int) string {
	n := &p.Nodes[i]
	if len(n.Operands) == 0 {
		return "it has no operand"
	}
	clauses := make([]string, len(n.Operands))
	for k, operand := range n.Operands {
		excerpt := Excerpt(n, base[operand], size, position)
		clauses[k] = fmt.Sprintf("operand %d, %s, %s", k, p.Nodes[operand].Mention(), excerpt)
	}
	return strings.Join(clauses, " and ")
}

// Excerpt says what a value that n's op reads holds, as far as that bears on one element of
// something of some size that the op made. It gives the element in the same place if the op may
// pair the two, and otherwise the value's range.
func Excerpt(n *graph.Node, v G.Value, size, position int) string {
	data := values.Floats(v)
	format := func(x float64) string { return values.Format(x, v.Dtype()) }
	class := n.Describe().Class
	movesElements := class == adapter.MatMul || class == adapter.Bilinear || class == adapter.Linear
	switch {
	case len(data) == 1:
		return "is " + format(data[0])
	case len(data) == size && !movesElements:
		return fmt.Sprintf("is %s there", format(data[position]))
	}
	return fmt.Sprintf("runs from %s to %s", format(slices.Min(data)), format(slices.Max(data)))
}
