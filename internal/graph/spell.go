package graph

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Spelling is how a user applies an op: as Go source, and as a function that does
// just what the source says.
type Spelling struct {
	Func     string // Gorgonia's function, such as "Log2"; "" for another's op
	Operands int    // how many of the op's operands it takes; extra inputs follow them
	Extra    []values.Form
	Eval     bool // the op is in eval mode
	// Rigid marks an op that operands of other shapes or integers can make panic in a
	// goroutine of its own.
	Rigid bool

	// Source is an expression of type (*G.Node, error).
	Source func(in []string) string // nil if the op's source is unknown
	Build  func(in G.Nodes) (*G.Node, error)
}

// String returns the source with operands left blank, or "" if it is unknown.
func (s Spelling) String() string {
	if s.Source == nil {
		return ""
	}
	return s.Source(make([]string, s.Operands+len(s.Extra)))
}

// call is a call of one of Gorgonia's functions. Its arguments are literals,
// operands and other calls.
type call struct {
	fn   any
	args []any
}

// operand stands for the op's operand with that number.
type operand int

// slice stands for G.S of its three numbers, and noSlice for a nil slice.
type (
	slice   [3]int
	noSlice struct{}
)

func (c call) name() string {
	name := runtime.FuncForPC(reflect.ValueOf(c.fn).Pointer()).Name()
	return name[strings.LastIndex(name, ".")+1:]
}

func (c call) source(in []string) string {
	words := make([]string, len(c.args))
	for i, arg := range c.args {
		switch arg := arg.(type) {
		case operand:
			words[i] = in[arg]
		case call:
			words[i] = "G.Must(" + arg.source(in) + ")"
		case slice:
			words[i] = fmt.Sprintf("G.S(%s)", values.List(arg[:]))
		case noSlice:
			words[i] = "nil"
		case []byte:
			words[i] = "[]byte{" + strings.Trim(fmt.Sprintf("%d", arg), "[]") + "}" // at most one axis
		case tensor.Shape:
			words[i] = "tensor.Shape{" + values.List(arg) + "}"
		case G.Reduction:
			words[i] = fmt.Sprintf("G.Reduction(%d)", arg)
		default:
			words[i] = fmt.Sprintf("%#v", arg)
		}
	}
	source := fmt.Sprintf("G.%s(%s)", c.name(), strings.Join(words, ", "))
	if c.name() == "BatchNorm" {
		return "func() (*G.Node, error) {\ny, _, _, op, err := " + source + "\nif err != nil {\nreturn nil, err\n}\n" +
			"return y, op.Reset() // running statistics of 0 and 1\n}()"
	}
	return source
}

func (c call) build(in G.Nodes) (*G.Node, error) {
	args := make([]reflect.Value, len(c.args))
	for i, arg := range c.args {
		switch arg := arg.(type) {
		case operand:
			args[i] = reflect.ValueOf(in[arg])
		case call:
			args[i] = reflect.ValueOf(G.Must(arg.build(in)))
		case slice:
			args[i] = reflect.ValueOf(G.S(arg[0], arg[1], arg[2]))
		case noSlice:
			args[i] = reflect.Zero(reflect.TypeFor[tensor.Slice]())
		default:
			args[i] = reflect.ValueOf(arg)
		}
	}
	results := reflect.ValueOf(c.fn).Call(args)
	err, _ := results[len(results)-1].Interface().(error)
	if c.name() == "BatchNorm" && err == nil {
		err = results[3].Interface().(*G.BatchNormOp).Reset()
	}
	return results[0].Interface().(*G.Node), err
}

var elementwiseFuncs = map[string]any{
	"abs": G.Abs, "sign": G.Sign, "ceil": G.Ceil, "floor": G.Floor, "sin": G.Sin, "cos": G.Cos, "exp": G.Exp,
	"ln": G.Log, "log2": G.Log2, "neg": G.Neg, "square": G.Square, "sqrt": G.Sqrt, "inv": G.Inverse,
	"invSqrt": G.InverseSqrt, "cube": G.Cube, "tanh": G.Tanh, "sigmoid": G.Sigmoid, "log1p": G.Log1p,
	"expm1": G.Expm1, "softplus": G.Softplus,
	"+": G.Add, "-": G.Sub, "⊙": G.HadamardProd, "÷": G.HadamardDiv, "^": G.Pow, "max": G.MaxBetween, "min": G.MinBetween,
}

// Spell returns how to apply n's op to operands whose shapes went through resize.
func Spell(n *Node, resize func(shape []int) []int) Spelling {
	s := Spelling{Operands: len(n.Operands)}
	c := s.gorgonias(n, resize)
	if c.fn != nil {
		s.Func, s.Source, s.Build = c.name(), c.source, c.build
		return s
	}
	s.Build = func(in G.Nodes) (*G.Node, error) { return G.ApplyOp(new(copier).op(n.Op), in...) }
	if r, ok := n.Op.(reapplier); ok {
		s.Build = r.Reapply
	}
	if e, ok := n.Op.(goExpresser); ok && e.GoExpr(make([]string, len(n.Operands))) != "" {
		s.Source = e.GoExpr
	}
	return s
}

func with[T any](args []any, more []T) []any {
	for _, arg := range more {
		args = append(args, arg)
	}
	return args
}

func (s *Spelling) gorgonias(n *Node, resize func([]int) []int) call {
	const x, y, z = operand(0), operand(1), operand(2)
	op, info := n.Op, Describe(n)
	all := make([]any, len(n.Operands))
	for k := range all {
		all[k] = operand(k)
	}
	ints := func(names ...string) (list []int) {
		for _, name := range names {
			list = append(list, opInt(op, name))
		}
		return list
	}
	// The normalisations scale and shift their result, by inputs of its shape here.
	result := values.Form{Dtype: n.Form.Dtype, Shape: resize(n.Form.Shape)}
	if fn, ok := elementwiseFuncs[info.Func]; ok && (info.Class == Unary || info.Class == Binary) {
		return call{fn, all}
	}
	switch typeName(op) {
	case "linAlgBinOp":
		return spellLinAlg(op)
	case "tensordotOp":
		return call{G.Tensordot, []any{opInts(op, "aAxes"), opInts(op, "bAxes"), x, y}}
	case "sumOp":
		return call{G.Sum, with(all, opInts(op, "along"))}
	case "maxOp":
		return call{G.Max, with(all, opInts(op, "along"))}
	case "transposeOp":
		return call{G.Transpose, with(all, opInts(op, "pattern"))}
	case "concatOp":
		return call{G.Concat, with([]any{opInt(op, "axis")}, all)}
	case "reshapeOp":
		if result.Size() != n.Form.Size() {
			return call{G.Reshape, []any{x, tensor.Shape{-1}}}
		}
		return call{G.Reshape, []any{x, tensor.Shape(result.Shape)}}
	case "repeatOp":
		s.Operands, s.Extra = 1, []values.Form{result}
		return call{G.BroadcastAdd, []any{x, y, []byte{byte(opInt(op, "along"))}, []byte{}}}
	case "sliceOp":
		args := with(all, make([]noSlice, opInt(op, "along")))
		if sl := op.(interface{ IsSlice() tensor.Slice }).IsSlice(); sl != nil {
			return call{G.Slice, append(args, slice{sl.Start(), sl.End(), sl.Step()})}
		}
		return call{G.Slice, append(args, noSlice{})}
	case "atOp":
		return call{G.At, with(all, opInts(op, "coordinates"))}
	case "byIndicesOp":
		return call{G.ByIndices, append(all, opInt(op, "axis"))}
	case "softmaxOp":
		if opField(op, "isLog").Bool() {
			return call{G.LogSoftMax, append(all, opInt(op, "axis"))}
		}
		return call{G.SoftMax, append(all, opInt(op, "axis"))}
	case "sparsemaxOp":
		return call{G.Sparsemax, append(all, opInt(op, "axis"))}
	case "dropoutOp":
		s.Eval = !opField(op, "isTraining").Bool()
		return call{G.Dropout, append(all, opField(op, "probability").Float())}
	case "im2colOp":
		return call{G.Im2Col, with(all, []tensor.Shape{ints("h", "w"), ints("padH", "padW"), ints("strideH", "strideW"), ints("dilationH", "dilationW")})}
	case "maxPoolOp", "avgPoolOp":
		fn, pad := any(G.MaxPool2D), ints("padNorth", "padWest")
		if typeName(op) == "avgPoolOp" {
			fn = G.AveragePool2D
		}
		if opField(op, "explicitPadding").Bool() {
			pad = ints("padNorth", "padSouth", "padWest", "padEast")
		}
		return call{fn, []any{x, tensor.Shape(ints("h", "w")), pad, ints("strideH", "strideW")}}
	case "globalAveragePoolOp":
		return call{G.GlobalAveragePool2D, all}
	case "upsampleOp":
		return call{G.Upsample2D, append(all, opInt(op, "stride")+1)}
	case "diagFlatOp":
		return call{G.DiagFlat, all}
	case "BatchNormOp":
		s.Extra, s.Eval = []values.Form{result, result}, !opField(op, "training").Bool()
		return call{G.BatchNorm, []any{x, y, z, opField(op, "momentum").Float(), opField(op, "epsilon").Float()}}
	case "GroupNormOp":
		s.Extra, s.Rigid = []values.Form{result, result}, true
		return call{G.GroupNorm, []any{x, y, z, opInt(op, "numGroups"), opInt(op, "numChannels"), opField(op, "epsilon").Float()}}
	case "ctcLossOp":
		s.Rigid = true
		return call{G.CTCLoss, append(all, G.Reduction(opField(op, "reduction").Uint()))}
	}
	return call{}
}

func spellLinAlg(op G.Op) call {
	transA, transB := opField(op, "transA").Bool(), opField(op, "transB").Bool()
	args := []any{operand(0), operand(1)}
	switch linAlgFunc(op) {
	case "OuterProd":
		return call{G.OuterProd, args}
	case "BatchedMatMul":
		return call{G.BatchedMatMul, append(args, transA, transB)}
	case "MatVecMul":
		if transA {
			return call{G.Mul, []any{args[1], args[0]}}
		}
	}
	for k, transposed := range []bool{transA, transB} {
		if transposed {
			args[k] = call{G.Transpose, []any{args[k]}}
		}
	}
	return call{G.Mul, args}
}
