package graph

import (
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// CheckFinite returns an error that says where it came from if an output in base holds a NaN or
// an infinity.
func (p *Program) CheckFinite(base []G.Value) error {
	for _, out := range p.Outputs {
		if out == None {
			continue
		}
		if origin := p.Origin(base, out); origin != "" {
			return failure.NotFinite("the forward output is not finite: %s; choose inputs inside the model's domain", origin)
		}
	}
	return nil
}

// CheckInputs returns an error if a variable holds NaN or +Inf. It lets −Inf be, since masks
// hold it, except in an input that nothing reads.
func (p *Program) CheckInputs() error {
	read := Readers(p.Nodes)
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if n.Kind != Variable || values.IsFinite(n.Value) {
			continue
		}
		data := values.Floats(n.Value)
		if at := values.LeastFinite(data); read[i] == 0 || !math.IsInf(data[at], -1) {
			return failure.NotFinite("%s; give it finite values", n.holds(data, at))
		}
	}
	return nil
}

func (n *Node) holds(data []float64, at int) string {
	return fmt.Sprintf("%s holds %v%s", n.Mention(), data[at], n.At(at))
}

// WithOp names an op's node by all that a user may know it by: "op sqrt (G.Sqrt #2)".
func (n *Node) WithOp() string { return fmt.Sprintf("op %s (%s)", OpName(n.Op), n.Mention()) }

// At writes the place of one of n's elements, after a space; nothing for a scalar.
func (n *Node) At(position int) string {
	if len(n.Form.Shape) == 0 {
		return ""
	}
	return fmt.Sprintf(" at %v", values.Index(n.Form.Shape, position))
}

// Origin names the input or the first op from which node i has a NaN or an infinity in base,
// with the element and the operands. It returns "" if node i is finite.
func (p *Program) Origin(base []G.Value, i int) string {
	if values.IsFinite(base[i]) {
		return ""
	}
	masks := p.masks(base)
	at := values.LeastFinite(values.Floats(base[i]))
	for {
		// An op that turns a mask's −Inf into something worse is at fault, and the mask is not.
		from, fromAt := p.inherited(base, i, at, func(operand int) bool { return masks[i] || !masks[operand] })
		if from == None {
			break
		}
		i, at = from, fromAt
	}
	n, data := &p.Nodes[i], values.Floats(base[i])
	if n.Kind != Apply {
		return "the input " + n.holds(data, at)
	}
	return fmt.Sprintf("%s gives %v%s in the forward pass, where %s", n.WithOp(), data[at], n.At(at), p.OperandValues(base, i, n.Form.Size(), at))
}

// masks marks the nodes that hold −Inf and nothing worse, and have it from a leaf.
func (p *Program) masks(base []G.Value) []bool {
	masks, finite := make([]bool, len(p.Nodes)), make([]bool, len(p.Nodes))
	for i, n := range p.Nodes {
		if finite[i] = values.IsFinite(base[i]); finite[i] {
			continue
		}
		data := values.Floats(base[i])
		inherits := slices.ContainsFunc(n.Operands, func(j int) bool { return masks[j] }) &&
			!slices.ContainsFunc(n.Operands, func(j int) bool { return !masks[j] && !finite[j] })
		masks[i] = math.IsInf(data[values.LeastFinite(data)], -1) && (n.Kind != Apply || inherits)
	}
	return masks
}

// inherited returns an eligible operand of node i, and an element of it, that is not finite and
// from which node i's element may come; or None.
func (p *Program) inherited(base []G.Value, i, at int, eligible func(operand int) bool) (operand, position int) {
	n := &p.Nodes[i]
	for _, operand := range n.Operands {
		if !eligible(operand) {
			continue
		}
		data := values.Floats(base[operand])
		if position := n.Source(data, n.Form.Size(), at); position >= 0 {
			return operand, position
		}
	}
	return None, 0
}

// Source returns the element of data that is not finite and to which n's op most likely owes
// element at of something that it made, of some size; or -1.
func (n *Node) Source(data []float64, size, at int) int {
	if len(data) != size {
		return values.LeastFinite(data)
	}
	if values.FirstNonFinite(data[at:at+1]) == 0 {
		return at
	}
	if class := Describe(n).Class; class == Unary || class == Binary || class == Reshape {
		return -1
	}
	return values.LeastFinite(data)
}

// OperandValues says what the operands of node i hold, for an account of element at of something
// that its op made, of some size.
func (p *Program) OperandValues(base []G.Value, i, size, at int) string {
	n := &p.Nodes[i]
	words := make([]string, len(n.Operands))
	for k, operand := range n.Operands {
		words[k] = fmt.Sprintf("operand %d, %s, %s", k, p.Nodes[operand].Mention(), n.Excerpt(base[operand], size, at))
	}
	if len(words) == 0 {
		return "it has no operand"
	}
	return strings.Join(words, " and ")
}

// Excerpt says what a value that n's op reads holds, as far as it bears on element at of something
// of some size: the element in the same place if the op may pair them, and otherwise its range.
func (n *Node) Excerpt(v G.Value, size, at int) string {
	data, class := values.Floats(v), Describe(n).Class
	switch {
	case len(data) == 1:
		return "is " + values.Format(data[0], v.Dtype())
	case len(data) == size && class != MatMul && class != Bilinear && class != Linear:
		return fmt.Sprintf("is %s there", values.Format(data[at], v.Dtype()))
	}
	return fmt.Sprintf("runs from %s to %s", values.Format(slices.Min(data), v.Dtype()), values.Format(slices.Max(data), v.Dtype()))
}
