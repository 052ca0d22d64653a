package corpus

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/plaindiff"
	"github.com/gradcheck/gradcheck/internal/values"
)

// clearance is how many times larger than rounding an error must be to mean anything.
const clearance = 10

// Effect is what a case's mistake does to the gradient of one input. A row of padding is left
// out of the norms, since its huge slopes would hide all others.
type Effect struct {
	// Error is the distance from the right gradient, over the norm of that.
	Error float64
	// Rounding is the same for the right backward in the case's dtype, against float64.
	Rounding float64
	// Counts says that the error is of the promised size, and well above rounding.
	Counts bool
	// PlainFinds says that the error is of the promised size, and that package plaindiff finds it.
	// That is tried only on an op alone.
	PlainFinds bool
}

// Effects measures the case's mistake on a plain TapeMachine, for each input.
func (c *Case) Effects() ([]Effect, error) {
	wrong, err := c.variant(c.Form, c.Mistake).backprop()
	if err != nil {
		return nil, err
	}
	right, err := c.variant(c.Form, Right).backprop()
	if err != nil {
		return nil, err
	}
	truth, err := c.variant(Op64, Right).backprop()
	if err != nil {
		return nil, err
	}
	effects := make([]Effect, len(truth))
	for input, k := range c.Op.variables() {
		end := len(truth[input])
		if c.Size == Padded && input == 0 {
			end -= smallExtent.cols
		}
		norm := floats.Norm(truth[input][:end], 2)
		e := &effects[input]
		e.Error = floats.Distance(wrong[input][:end], right[input][:end], 2) / norm
		e.Rounding = floats.Distance(right[input][:end], truth[input][:end], 2) / norm
		if e.Error < c.Form.promised()+e.Rounding || norm == 0 {
			continue
		}
		e.Counts = e.Error >= clearance*e.Rounding
		e.PlainFinds = !c.InNetwork && plaindiff.Finds(c.costBy(k), c.operands[k].elements, right[input], wrong[input])
	}
	return effects, nil
}

// variant returns the case with another form and mistake, and the same values.
func (c *Case) variant(f Form, m Mistake) *Case {
	other := &Case{Op: c.Op, Setting: c.Setting, operands: c.operands, upstream: c.upstream, outputSize: c.outputSize}
	other.Form = f
	other.Mistake = m
	return other
}

// outputBy returns the op's output in float64, as a function of one operand.
func (c *Case) outputBy(operand int) func([]float64) []float64 {
	operands := slices.Clone(c.operands)
	return func(x []float64) []float64 {
		operands[operand].elements = x
		return evaluate(c.Op.code.double, operands).elements
	}
}

// costBy returns Σ output ⊙ upstream, as a function of one operand.
func (c *Case) costBy(operand int) func([]float64) float64 {
	output := c.outputBy(operand)
	return func(x []float64) float64 { return dot(output(x), c.upstream.elements) }
}

// backprop returns the gradient of each input from a plain TapeMachine.
func (c *Case) backprop() ([][]float64, error) {
	g := G.NewGraph()
	var inputs G.Nodes
	for k, v := range c.Inputs() {
		inputs = append(inputs, G.NodeFromAny(g, v, G.WithName(fmt.Sprint("input", k))))
	}
	outputs, err := c.Model(inputs)
	if err != nil {
		return nil, err
	}
	upstream := dataNode(inputs[0], "upstream", c.upstream)
	grads, err := G.Backpropagate(outputs, G.Nodes{upstream}, inputs)
	if err != nil {
		return nil, err
	}
	results := make([]G.Value, len(grads))
	for k, grad := range grads {
		G.Read(grad, &results[k])
	}
	if err := G.NewTapeMachine(g).RunAll(); err != nil {
		return nil, err
	}
	return tabulate(len(results), func(k int) []float64 { return values.Floats(results[k]) }), nil
}
