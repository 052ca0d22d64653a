// Package spell writes an op as the Go source that applies it, and applies it as that source would.
package spell

import (
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Spelling is how a user applies an op: as Go source, and as a function that does just what the
// source says.
type Spelling struct {
	Func     string // Gorgonia's function, such as "Log2"; "" if there is none
	Operands int    // how many of the op's operands it takes; extra inputs follow them
	Extra    []values.Form
	Eval     bool // the op is in eval mode
	// Rigid marks an op that operands of other shapes or integers can make panic in a goroutine
	// of its own.
	Rigid bool

	// Source gives an expression of type (*G.Node, error). It is nil if the op's source is unknown.
	Source func(in []string) string
	Build  func(in G.Nodes) (*G.Node, error)
}

// String returns the source with operands left blank, or "" if it is unknown.
func (s Spelling) String() string {
	if s.Source == nil {
		return ""
	}
	return s.Source(make([]string, s.Operands+len(s.Extra)))
}

// Of returns how to apply n's op to operands whose shapes went through resize.
func Of(n *graph.Node, resize func(shape []int) []int) Spelling {
	op := adapter.Decode(n.Op)
	result := values.Form{Dtype: n.Form.Dtype, Shape: resize(n.Form.Shape)}
	c := callOf(op, n, result)
	if c.function == "" {
		return ofCustomOp(n)
	}
	s := Spelling{
		Func:     c.function,
		Operands: len(n.Operands),
		Eval:     op.Eval,
		Rigid:    op.Kind == adapter.OpGroupNorm || op.Kind == adapter.OpCTCLoss,
		Source:   c.source,
		Build:    c.build,
	}
	switch op.Kind {
	case adapter.OpRepeat: // a broadcast is spelled as a sum with an input of its result's shape
		s.Operands = 1
		s.Extra = []values.Form{result}
	case adapter.OpBatchNorm, adapter.OpGroupNorm: // these also scale and shift their result
		s.Extra = []values.Form{result, result}
	}
	return s
}

// ofCustomOp uses what the op says of itself. It also serves those of Gorgonia's ops that no
// function applies alone.
func ofCustomOp(n *graph.Node) Spelling {
	s := Spelling{Operands: len(n.Operands)}
	s.Build = func(in G.Nodes) (*G.Node, error) { return G.ApplyOp(new(adapter.Copier).Copy(n.Op), in...) }
	if reapplier, ok := n.Op.(adapter.Reapplier); ok {
		s.Build = reapplier.Reapply
	}
	if expresser, ok := n.Op.(adapter.GoExpresser); ok && expresser.GoExpr(make([]string, s.Operands)) != "" {
		s.Source = expresser.GoExpr
	}
	return s
}

// Reapply tells whether n's op is Gorgonia's own. Those are made for one dtype and shape, so it
// also returns the function that makes its like for others, or nil if there is no safe one.
func Reapply(n *graph.Node) (build func(G.Nodes) (*G.Node, error), gorgonias bool) {
	if !adapter.IsGorgonias(n.Op) {
		return nil, false
	}
	s := Of(n, slices.Clone)
	if s.Func == "" || s.Rigid || len(s.Extra) > 0 {
		return nil, true
	}
	return s.Build, true
}

// callOf returns the call that applies n's op to give a result of some form, or the zero call.
func callOf(op adapter.Decoded, n *graph.Node, result values.Form) call {
	const x, y, z = operand(0), operand(1), operand(2)
	operands := make([]any, len(n.Operands))
	for k := range operands {
		operands[k] = operand(k)
	}
	var args []any
	switch op.Kind {
	case adapter.OpUnary, adapter.OpBinary, adapter.OpMaxBetween, adapter.OpMinBetween,
		adapter.OpGlobalAveragePool, adapter.OpDiagFlat:
		args = operands
	case adapter.OpProduct:
		args = productArgs(op)
	case adapter.OpTensordot:
		args = []any{op.Axes, op.OtherAxes, x, y}
	case adapter.OpSum, adapter.OpMax, adapter.OpTranspose, adapter.OpAt,
		adapter.OpByIndices, adapter.OpSoftmax, adapter.OpSparsemax:
		args = appendEach(operands, op.Axes)
	case adapter.OpConcat:
		args = append([]any{op.Axes[0]}, operands...)
	case adapter.OpReshape:
		args = []any{x, tensor.Shape(result.Shape)}
		if result.Size() != n.Form.Size() { // the operand was resized in another way than the result
			args = []any{x, tensor.Shape{-1}}
		}
	case adapter.OpRepeat:
		return call{"BroadcastAdd", []any{x, y, []byte{byte(op.Axes[0])}, []byte{}}}
	case adapter.OpSlice:
		args = appendEach(operands, make([]wholeAxis, op.Axes[0]))
		args = append(args, sliceArg(op.Slice))
	case adapter.OpDropout:
		args = append(operands, op.Probability)
	case adapter.OpIm2Col:
		pad := tensor.Shape{op.Pad.North, op.Pad.West}
		args = appendEach(operands, []tensor.Shape{op.Kernel, pad, op.Stride, op.Dilation})
	case adapter.OpMaxPool, adapter.OpAveragePool:
		pad := []int{op.Pad.North, op.Pad.West}
		if op.Pad.Explicit {
			pad = []int{op.Pad.North, op.Pad.South, op.Pad.West, op.Pad.East}
		}
		args = []any{x, tensor.Shape(op.Kernel), pad, op.Stride}
	case adapter.OpUpsample:
		args = append(operands, op.Scale)
	case adapter.OpBatchNorm:
		args = []any{x, y, z, op.Momentum, op.Epsilon}
	case adapter.OpGroupNorm:
		args = []any{x, y, z, op.Groups, op.Channels, op.Epsilon}
	case adapter.OpCTCLoss:
		args = append(operands, op.Reduction)
	}
	if functions[op.Func] == nil {
		return call{}
	}
	return call{op.Func, args}
}

func productArgs(op adapter.Decoded) []any {
	const x, y = operand(0), operand(1)
	switch {
	case op.Product == adapter.OuterProduct:
		return []any{x, y}
	case op.Product == adapter.BatchedProduct:
		return []any{x, y, op.TransA, op.TransB}
	case op.Product == adapter.MatrixVectorProduct && op.TransA: // what G.Mul makes of a vector and a matrix
		return []any{y, x}
	}
	args := []any{x, y}
	if op.TransA {
		args[0] = call{"Transpose", []any{x}}
	}
	if op.TransB {
		args[1] = call{"Transpose", []any{y}}
	}
	return args
}

func sliceArg(s tensor.Slice) any {
	if s == nil {
		return wholeAxis{}
	}
	return span{s.Start(), s.End(), s.Step()}
}

func appendEach[T any](args []any, more []T) []any {
	for _, arg := range more {
		args = append(args, arg)
	}
	return args
}
