package corpus

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/ops_extra"
)

// Form is how an op is written, and the dtype that it is used in.
type Form string

// The forms. An op from ops_extra.NewOp always computes in float64, and a G.Op in the dtype of its operands.
const (
	NewOp64     Form = "NewOp64"
	NewOp32     Form = "NewOp32"
	Op64        Form = "Op64"
	Op32        Form = "Op32"
	OnlyFloat32 Form = "Only32" // a G.Op that refuses float64
)

// Forms lists all forms.
var Forms = []Form{NewOp64, NewOp32, Op64, Op32, OnlyFloat32}

func (f Form) dtype() tensor.Dtype {
	if f == NewOp64 || f == Op64 {
		return tensor.Float64
	}
	return tensor.Float32
}

// promised is the relative error of a gradient that a check must catch.
func (f Form) promised() float64 {
	if f.dtype() == tensor.Float32 {
		return 1e-3
	}
	return 1e-6
}

// Setting is one way to try an op.
type Setting struct {
	Form      Form
	Size      Size
	Mistake   Mistake
	InNetwork bool   // the op stands between other layers
	Seed      uint64 // of the operands and the upstream gradient
}

func (s Setting) String() string {
	place := "alone"
	if s.InNetwork {
		place = "network"
	}
	return fmt.Sprintf("%s/%s/%s/%s", s.Size, s.Form, s.Mistake, place)
}

// Case is an op in a setting, with its operands.
type Case struct {
	Op Op
	Setting

	operands []array
	upstream array
	// outputSize is the size of the output's largest element.
	outputSize float64
	runs       atomic.Int64
}

// Case draws the operands for a setting.
func (o Op) Case(s Setting) *Case {
	rng := o.generator(s.Seed)
	c := &Case{Op: o, Setting: s, operands: o.drawOperands(rng, s.Size)}
	output := evaluate(o.code.double, c.operands)
	c.outputSize = slices.Max(apply(output.elements, abs))
	c.upstream = drawArray(rng, output.shape, upstreamWeights, extent{})
	return c
}

func upstreamWeights(rng *rand.Rand, _, _ int, _ extent) float64 {
	return float64(2*rng.IntN(2)-1) * (0.5 + rng.Float64())
}

// String names the case by its op and its setting.
func (c *Case) String() string { return c.Op.Name + "/" + c.Setting.String() }

// Runs returns the number of times that a graph or a checker has run the op's forward.
func (c *Case) Runs() int { return int(c.runs.Load()) }

// Upstream returns the gradient that flows into the model's output.
func (c *Case) Upstream() G.Value { return c.upstream.value(c.Form.dtype()) }

// Inputs returns the values for [Case.Model]: the operands that are not data.
func (c *Case) Inputs() []G.Value {
	var inputs []G.Value
	for _, k := range c.Op.variables() {
		inputs = append(inputs, c.operands[k].value(c.Form.dtype()))
	}
	return inputs
}

// variables returns the positions of the operands that have a gradient.
func (o Op) variables() (positions []int) {
	for k, operand := range o.operands {
		if !operand.fixed {
			positions = append(positions, k)
		}
	}
	return positions
}

// Model applies the op to the inputs, and to its data.
func (c *Case) Model(inputs G.Nodes) (G.Nodes, error) {
	operands := make(G.Nodes, len(c.operands))
	for i, k := range c.Op.variables() {
		operands[k] = inputs[i]
	}
	for k, operand := range c.Op.operands {
		if operand.fixed {
			operands[k] = dataNode(inputs[0], fmt.Sprint("data", k), c.operands[k])
		}
	}
	build := c.apply
	if c.InNetwork {
		build = c.network
	}
	y, err := build(operands)
	return G.Nodes{y}, err
}

// dataNode adds values to the graph of another node, in its dtype.
func dataNode(like *G.Node, name string, a array) *G.Node {
	return G.NodeFromAny(like.Graph(), a.value(like.Dtype()), G.WithName(name))
}

func (c *Case) apply(operands G.Nodes) (*G.Node, error) {
	if c.Form != NewOp64 && c.Form != NewOp32 {
		return G.ApplyOp(&gorgoniaOp{c: c, gradientOf: theForward}, operands...)
	}
	arrays := func(a ops_extra.Args) []array {
		return tabulate(len(a.In), func(k int) array { return array{a.Shapes[k], a.In[k]} })
	}
	forward := func(a ops_extra.Args) error {
		copy(a.Out, c.forward(tensor.Float64, arrays(a)).elements)
		return nil
	}
	backward := func(a ops_extra.Args) error {
		copy(a.Grads, c.backward(tensor.Float64, arrays(a), a.Upstream))
		return nil
	}
	return ops_extra.NewOp(c.Op.Name, forward, backward).WithShape(c.outputShape).Apply(operands...)
}

// network puts a dense layer before the op. After it come a right custom op and a tanh, side by side.
// The dense layer's weights are the identity, so that the op gets its usual operands.
func (c *Case) network(operands G.Nodes) (*G.Node, error) {
	x := operands[0]
	cols := x.Shape()[1]
	dense, err := G.Mul(x, dataNode(x, "weights", array{tensor.Shape{cols, cols}, identity[float64](cols).elements()}))
	if err != nil {
		return nil, err
	}
	y, err := c.apply(append(G.Nodes{dense}, operands[1:]...))
	if err != nil {
		return nil, err
	}
	// The layers that follow would saturate on a large output.
	scale := slices.Repeat([]float64{1 / max(c.outputSize, 1)}, elementCount(y.Shape()))
	y, err = G.HadamardProd(y, dataNode(x, "scale", array{y.Shape(), scale}))
	if err != nil {
		return nil, err
	}
	return G.Add(G.Must(neighbour.Apply(y)), G.Must(G.Tanh(y)))
}

// neighbour is a right op, which must not be blamed.
var neighbour = ops_extra.NewOp("Sine", func(a ops_extra.Args) error {
	copy(a.Out, apply(a.In[0], sin))
	return nil
}, func(a ops_extra.Args) error {
	copy(a.Grads[0], times(a.Upstream, apply(a.In[0], cos)))
	return nil
})

// outputShape accepts only the shapes that the case was drawn with.
func (c *Case) outputShape(in []tensor.Shape) (tensor.Shape, error) {
	for k, operand := range c.operands {
		if !slices.Equal(in[k], operand.shape) {
			return nil, fmt.Errorf("operand %d has shape %v, want %v", k, in[k], operand.shape)
		}
	}
	return c.upstream.shape.Clone(), nil
}

// forward runs the op in the arithmetic of a dtype.
func (c *Case) forward(dt tensor.Dtype, operands []array) array {
	c.runs.Add(1)
	if dt == tensor.Float32 {
		return evaluate(c.Op.code.single, operands)
	}
	return evaluate(c.Op.code.double, operands)
}

// backward returns the gradient of each operand, with the case's mistake.
func (c *Case) backward(dt tensor.Dtype, operands []array, upstream []float64) [][]float64 {
	if dt == tensor.Float32 {
		return differentiate(c.Op.code.single, operands, upstream, c.Setting)
	}
	return differentiate(c.Op.code.double, operands, upstream, c.Setting)
}

func matrices[T float](operands []array) []matrix[T] {
	return tabulate(len(operands), func(k int) matrix[T] {
		return asMatrix(convert[T](operands[k].elements), lastAxis(operands[k].shape))
	})
}

func evaluate[T float](f kernel[T], operands []array) array {
	y, _ := f(matrices[T](operands))
	result := array{shape: tensor.Shape{len(y), y.cols()}, elements: convert[float64](y.elements())}
	if len(result.elements) == 1 {
		result.shape = tensor.ScalarShape()
	} else if len(y) == 1 {
		result.shape = result.shape[1:]
	}
	return result
}

func differentiate[T float](f kernel[T], operands []array, upstream []float64, s Setting) [][]float64 {
	in := matrices[T](operands)
	y, back := f(in)
	grads := tabulate(len(in), func(k int) matrix[T] { return zeros[T](len(in[k]), in[k].cols()) })
	back(asMatrix(convert[T](upstream), y.cols()), grads, s.Mistake)
	return tabulate(len(grads), func(k int) []float64 {
		grad := grads[k].elements()
		if k == 0 {
			plantCommon(grad, s.Mistake, s.Form.promised())
		}
		return convert[float64](grad)
	})
}
