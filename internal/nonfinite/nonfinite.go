// Package nonfinite traces a NaN or an infinity in a program's values to where it came from, and gives
// the cure for the common causes.
// Throughout, base holds the value of each node.
package nonfinite

import (
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// CheckOutputs returns an error that says where it came from if an output holds a NaN or an
// infinity.
func CheckOutputs(p *graph.Program, base []G.Value) error {
	for _, out := range p.Outputs {
		if out == graph.None || values.IsFinite(base[out]) {
			continue
		}
		cause := CauseOfValue(p, base, out)
		text := sentences(Origin(p, base, out)+".", cause.Advice(p), howToChooseInputs(p, base, out, cause))
		return failure.NotFinite("the forward output is not finite: %s", strings.TrimSuffix(text, "."))
	}
	return nil
}

// howToChooseInputs says how to avoid the NaN or the infinity in an output without changing the graph.
func howToChooseInputs(p *graph.Program, base []G.Value, out int, cause Cause) string {
	if cause.Cure != "" {
		return "If the model never gets such values, choose other inputs."
	}
	var need string
	if origin := stepAt(p, base, originOf(p, base, worstElement(base, out))); origin.needsPositiveOperand() {
		need = origin.function + " needs a positive operand."
	}

	isRead := p.Upstream(cause.Node)
	readsNegativeInput := slices.ContainsFunc(p.FloatInputs(), func(i int) bool {
		return isRead[i] && slices.Min(values.Floats(base[i])) < 0
	})
	switch {
	case !p.Source.IsModel:
		return sentences(need, "Bind values inside the model's domain to the graph's variables.")
	case readsNegativeInput:
		return sentences(need, "Choose inputs inside the model's domain. RandomInputs gives both signs, so for positive "+
			"inputs write the values yourself, as in []G.Value{gradcheck.NewTensor([]float64{0.5, 1.2, 2})}, "+
			"or apply G.Exp to the input at the start of the model.")
	}
	return sentences(need, "Choose inputs inside the model's domain. gradcheck.NewTensor makes an input from your own values.")
}

// CheckInputs returns an error if a variable holds NaN or +Inf. It allows −Inf, since masks hold
// it, except in an input that nothing reads.
func CheckInputs(p *graph.Program) error {
	readers := graph.Readers(p.Nodes)
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if n.Kind != graph.Variable || values.IsFinite(n.Value) {
			continue
		}
		data := values.Floats(n.Value)
		worst := values.LeastFinite(data)
		isMask := readers[i] > 0 && math.IsInf(data[worst], -1)
		if !isMask {
			return failure.NotFinite("%s; give it finite values", holds(n, data, worst))
		}
	}
	return nil
}

// Origin names the input or the first op from which node i has a NaN or an infinity, with the
// element and the operands. It returns "" if node i is finite.
func Origin(p *graph.Program, base []G.Value, i int) string {
	if values.IsFinite(base[i]) {
		return ""
	}
	at := originOf(p, base, worstElement(base, i))
	n := &p.Nodes[at.node]
	data := values.Floats(base[at.node])
	if n.Kind != graph.Apply {
		return "the input " + holds(n, data, at.position)
	}
	return fmt.Sprintf("%s gives %v%s in the forward pass, where %s", NameOp(n), data[at.position],
		Place(n, at.position), OperandValues(p, base, at.node, n.Form.Size(), at.position))
}

// element is one element of a node's value.
type element struct{ node, position int }

// worstElement returns a NaN in node i's value, or else an infinity.
func worstElement(base []G.Value, i int) element {
	return element{node: i, position: values.LeastFinite(values.Floats(base[i]))}
}

// traceBack returns the elements through which a NaN or an infinity came, from the given one to the first.
func traceBack(p *graph.Program, base []G.Value, at element) []element {
	masks := findMasks(p, base)
	var path []element
	for inherited := true; inherited; at, inherited = inheritedFrom(p, base, masks, at) {
		path = append(path, at)
	}
	return path
}

// originOf returns the first element that was not finite on the way to the given one.
func originOf(p *graph.Program, base []G.Value, at element) element {
	path := traceBack(p, base, at)
	return path[len(path)-1]
}

// findMasks marks the nodes that hold −Inf and nothing worse, and have it from a leaf.
func findMasks(p *graph.Program, base []G.Value) []bool {
	masks := make([]bool, len(p.Nodes))
	finite := make([]bool, len(p.Nodes))
	isMask := func(i int) bool { return masks[i] }
	isWorse := func(i int) bool { return !masks[i] && !finite[i] }
	for i, n := range p.Nodes {
		finite[i] = values.IsFinite(base[i])
		if finite[i] {
			continue
		}
		data := values.Floats(base[i])
		if !math.IsInf(data[values.LeastFinite(data)], -1) {
			continue
		}
		inherits := slices.ContainsFunc(n.Operands, isMask) && !slices.ContainsFunc(n.Operands, isWorse)
		masks[i] = n.Kind != graph.Apply || inherits
	}
	return masks
}

// inheritedFrom returns an element of an operand that is not finite, and from which the given
// element may come.
func inheritedFrom(p *graph.Program, base []G.Value, masks []bool, at element) (from element, ok bool) {
	n := &p.Nodes[at.node]
	for _, operand := range n.Operands {
		if masks[operand] && !masks[at.node] {
			continue // an op that turns a mask's −Inf into something worse is itself at fault
		}
		position := Source(n, values.Floats(base[operand]), n.Form.Size(), at.position)
		if position >= 0 {
			return element{operand, position}, true
		}
	}
	return element{}, false
}

// Source explains one element of something that n's op made, such as its result or a gradient, of
// some size. It returns the element of data that is not finite and is the likeliest cause, or -1.
func Source(n *graph.Node, data []float64, size, position int) int {
	if len(data) != size {
		return values.LeastFinite(data)
	}
	if math.IsNaN(data[position]) || math.IsInf(data[position], 0) {
		return position
	}
	switch n.Describe().Class {
	case adapter.Unary, adapter.Binary, adapter.Reshape:
		return -1 // no other element bears on this one
	}
	return values.LeastFinite(data)
}
