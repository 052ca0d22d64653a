package graph

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// CheckFinite returns an error if an input or an output in base is NaN or infinite.
func (p *Program) CheckFinite(base []G.Value) error {
	for _, out := range p.Outputs {
		if out == None || values.FirstNonFinite(values.Floats(base[out])) < 0 {
			continue
		}
		// Walk back to where it starts.
		source := out
		for k := 0; k < len(p.Nodes[source].Operands); k++ {
			if operand := p.Nodes[source].Operands[k]; values.FirstNonFinite(values.Floats(base[operand])) >= 0 {
				source, k = operand, -1
			}
		}
		data := values.Floats(base[source])
		at := values.FirstNonFinite(data)
		return failure.BadInput("the forward output is not finite: %s gives %v at %v; choose inputs inside the model's domain",
			p.Nodes[source].Label(), data[at], values.Index(p.Nodes[source].Form.Shape, at))
	}
	return nil
}

// CheckInputs returns an error if an input holds NaN or an infinity.
func (p *Program) CheckInputs() error {
	for _, i := range p.FloatInputs() {
		if at := values.FirstNonFinite(values.Floats(p.Nodes[i].Value)); at >= 0 {
			return nonFiniteInput(&p.Nodes[i], at)
		}
	}
	return nil
}

func nonFiniteInput(n *Node, at int) error {
	return failure.BadInput("%s holds %v at %v; give it finite values", n.Label(), values.Floats(n.Value)[at], values.Index(n.Form.Shape, at))
}
