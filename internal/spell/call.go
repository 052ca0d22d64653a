package spell

import (
	"fmt"
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// call is a call of one of Gorgonia's functions. Its arguments are literals, other calls, and
// values of the types below.
type call struct {
	function string
	args     []any
}

type (
	operand   int                            // the op's operand with that number
	span      struct{ start, end, step int } // a G.S
	wholeAxis struct{}                       // a nil slice
)

// functions holds the functions of Gorgonia that can be spelled.
var functions = map[string]any{
	"Abs":                 G.Abs,
	"Add":                 G.Add,
	"At":                  G.At,
	"AveragePool2D":       G.AveragePool2D,
	"BatchNorm":           G.BatchNorm,
	"BatchedMatMul":       G.BatchedMatMul,
	"BroadcastAdd":        G.BroadcastAdd,
	"ByIndices":           G.ByIndices,
	"CTCLoss":             G.CTCLoss,
	"Ceil":                G.Ceil,
	"Concat":              G.Concat,
	"Cos":                 G.Cos,
	"Cube":                G.Cube,
	"DiagFlat":            G.DiagFlat,
	"Dropout":             G.Dropout,
	"Exp":                 G.Exp,
	"Expm1":               G.Expm1,
	"Floor":               G.Floor,
	"GlobalAveragePool2D": G.GlobalAveragePool2D,
	"GroupNorm":           G.GroupNorm,
	"HadamardDiv":         G.HadamardDiv,
	"HadamardProd":        G.HadamardProd,
	"Im2Col":              G.Im2Col,
	"Inverse":             G.Inverse,
	"InverseSqrt":         G.InverseSqrt,
	"Log":                 G.Log,
	"Log1p":               G.Log1p,
	"Log2":                G.Log2,
	"LogSoftMax":          G.LogSoftMax,
	"Max":                 G.Max,
	"MaxBetween":          G.MaxBetween,
	"MaxPool2D":           G.MaxPool2D,
	"MinBetween":          G.MinBetween,
	"Mul":                 G.Mul,
	"Neg":                 G.Neg,
	"OuterProd":           G.OuterProd,
	"Pow":                 G.Pow,
	"Reshape":             G.Reshape,
	"Sigmoid":             G.Sigmoid,
	"Sign":                G.Sign,
	"Sin":                 G.Sin,
	"Slice":               G.Slice,
	"SoftMax":             G.SoftMax,
	"Softplus":            G.Softplus,
	"Sparsemax":           G.Sparsemax,
	"Sqrt":                G.Sqrt,
	"Square":              G.Square,
	"Sub":                 G.Sub,
	"Sum":                 G.Sum,
	"Tanh":                G.Tanh,
	"Tensordot":           G.Tensordot,
	"Transpose":           G.Transpose,
	"Upsample2D":          G.Upsample2D,
}

// batchNormSource makes one expression of a call of G.BatchNorm, which has more results than two.
const batchNormSource = `func() (*G.Node, error) {
y, _, _, op, err := %s
if err != nil {
return nil, err
}
return y, op.Reset() // running statistics of 0 and 1
}()`

// source writes the call, with in for the operands.
func (c call) source(in []string) string {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		switch arg := arg.(type) {
		case operand:
			args[i] = in[arg]
		case call:
			args[i] = "G.Must(" + arg.source(in) + ")"
		case span:
			args[i] = fmt.Sprintf("G.S(%d, %d, %d)", arg.start, arg.end, arg.step)
		case wholeAxis:
			args[i] = "nil"
		case []byte:
			args[i] = "[]byte{" + strings.Trim(fmt.Sprintf("%d", arg), "[]") + "}" // at most one axis
		case tensor.Shape:
			args[i] = "tensor.Shape{" + values.List(arg) + "}"
		case G.Reduction:
			args[i] = fmt.Sprintf("G.Reduction(%d)", arg)
		default:
			args[i] = fmt.Sprintf("%#v", arg)
		}
	}
	source := fmt.Sprintf("G.%s(%s)", c.function, strings.Join(args, ", "))
	if c.function == "BatchNorm" {
		return fmt.Sprintf(batchNormSource, source)
	}
	return source
}

// build makes the call, with in for the operands.
func (c call) build(in G.Nodes) (*G.Node, error) {
	args := make([]reflect.Value, len(c.args))
	for i, arg := range c.args {
		switch arg := arg.(type) {
		case operand:
			args[i] = reflect.ValueOf(in[arg])
		case call:
			args[i] = reflect.ValueOf(G.Must(arg.build(in)))
		case span:
			args[i] = reflect.ValueOf(G.S(arg.start, arg.end, arg.step))
		case wholeAxis:
			args[i] = reflect.Zero(reflect.TypeFor[tensor.Slice]())
		default:
			args[i] = reflect.ValueOf(arg)
		}
	}
	results := reflect.ValueOf(functions[c.function]).Call(args)
	node := results[0].Interface().(*G.Node)
	err, _ := results[len(results)-1].Interface().(error)
	if c.function == "BatchNorm" && err == nil {
		err = results[3].Interface().(*G.BatchNormOp).Reset()
	}
	return node, err
}
