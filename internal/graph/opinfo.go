package graph

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// The optional methods by which an op cooperates with a check.
type (
	gradientStopper interface{ StopsGradient() bool }
	freezer         interface{ Freeze() G.Op }
	widener         interface{ Widen() G.Op }
	stateless       interface{ Stateless() bool }
	reapplier       interface {
		Reapply(operands G.Nodes) (*G.Node, error)
	}
	goExpresser interface {
		GoExpr(operands []string) string
	}
)

var gorgoniaPath = reflect.TypeFor[G.Node]().PkgPath()

func isGorgonias(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == gorgoniaPath
}

// typeName returns the name of the type of one of Gorgonia's ops, or "".
func typeName(op G.Op) string {
	t := reflect.TypeOf(Unamended(op))
	if t == nil || !isGorgonias(t) {
		return ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Name()
}

// OpName returns op.String(), or its type if that panics.
func OpName(op G.Op) string {
	name := fmt.Sprintf("%T", op)
	_ = failure.Catch(func() error { name = op.String(); return nil })
	return name
}

// Key identifies a kind of op in a registry: its type and its String, less the mode
// that Dropout puts there and the input's shape that the pools do.
func Key(op G.Op) string {
	op = Unamended(op)
	name := OpName(op)
	switch typeName(op) {
	case "dropoutOp":
		name = ""
	case "maxPoolOp", "avgPoolOp":
		_, name, _ = strings.Cut(name, "}")
	}
	return fmt.Sprintf("%T %s", op, name)
}

// HasState reports whether a Trusted op may write to itself or to its operands,
// as some of Gorgonia's do.
func HasState(op G.Op) bool { return typeName(op) != "" }

// Trusted reports whether the op is Gorgonia's or says that it is stateless. Such
// an op shares nothing with others, and gives the same result on every run.
func Trusted(op G.Op) bool {
	s, ok := op.(stateless)
	return typeName(op) != "" || ok && s.Stateless()
}

// HoldsConstant reports whether the op's output is to be held constant.
func HoldsConstant(op G.Op) bool {
	s, ok := op.(gradientStopper)
	return ok && s.StopsGradient() || typeName(op) == "sizeOp"
}

// IsGradientOp reports whether op is one that Gorgonia makes only inside a
// gradient. Most embed their forward op and inherit its SymDiff and DoDiff,
// which then panic or give nonsense.
func IsGradientOp(op G.Op) bool {
	name := typeName(op)
	return strings.Contains(name, "Diff") || name == "col2imOp"
}

// DiffWRT says which operands of an op get a gradient. An op that cannot say is
// taken to promise one to all, so that its lack of one is reported.
func DiffWRT(op G.Op, operands int) []bool {
	if sd, ok := op.(G.SDOp); ok && !IsGradientOp(op) {
		var wrt []bool
		_ = failure.Catch(func() error { wrt = sd.DiffWRT(operands); return nil })
		if len(wrt) >= operands {
			return wrt
		}
	}
	return slices.Repeat([]bool{true}, operands)
}

// Class says how an op's output depends on its operands.
type Class int

// The classes. Every op that is not Gorgonia's is Opaque.
const (
	Opaque   Class = iota
	Unary          // a function of each element; Info.Func names it
	Binary         // a function of each pair of elements; Info.Func names it
	Reshape        // the same elements in the same order
	Linear         // linear in its first operand, or in all together if Info.Func is "all"
	Bilinear       // linear in each of two operands
	MatMul         // a product of two matrices
	Softmax        // along Info.Axes[0]; Info.Func is "log" for its logarithm
	Max            // the largest element along Info.Axes
	MaxPool        // the largest element in each Info.Window
	Dropout        // a product with a mask
	Norm           // Info.Norm normalises groups of elements
)

// Info describes an op to those who do not run it.
type Info struct {
	Class          Class
	Func           string
	TransA, TransB bool
	Axes           []int
	Window         Window
	Norm           Normalisation
}

// Normalisation gives each group of elements mean 0 and variance 1. A group is a run of
// channels, which are axis 1, in one sample or in all.
type Normalisation struct {
	Groups    int
	PerSample bool
	Epsilon   float64
	Variances []float64 // if not nil, each group is divided by these fixed ones instead
}

// Window is the geometry of a pool, as height and width.
type Window struct{ Size, Stride, Pad [2]int }

// Describe returns what is known of n's op.
func Describe(n *Node) Info {
	op := Unamended(n.Op)
	switch typeName(op) {
	case "elemUnaryOp":
		return Info{Class: Unary, Func: op.String()}
	case "elemBinOp":
		return Info{Class: Binary, Func: strings.Fields(op.String())[0]}
	case "maxBetween":
		return Info{Class: Binary, Func: "max"}
	case "minBetween":
		return Info{Class: Binary, Func: "min"}
	case "reshapeOp", "Iop":
		return Info{Class: Reshape}
	case "sumOp":
		return Info{Class: Linear, Func: "sum"}
	case "repeatOp", "sliceOp", "transposeOp", "im2colOp", "byIndicesOp":
		return Info{Class: Linear}
	case "concatOp":
		return Info{Class: Linear, Func: "all"}
	case "tensordotOp":
		return Info{Class: Bilinear}
	case "linAlgBinOp":
		if linAlgFunc(op) != "MatMul" {
			return Info{Class: Bilinear}
		}
		return Info{Class: MatMul, TransA: opField(op, "transA").Bool(), TransB: opField(op, "transB").Bool()}
	case "softmaxOp":
		return describeSoftmax(n)
	case "maxOp":
		return Info{Class: Max, Axes: opInts(op, "along")}
	case "maxPoolOp":
		// With four pads Gorgonia starts its windows by the south and east ones.
		return Info{Class: MaxPool, Window: Window{
			Size:   [2]int{opInt(op, "h"), opInt(op, "w")},
			Stride: [2]int{opInt(op, "strideH"), opInt(op, "strideW")},
			Pad:    [2]int{opInt(op, "padSouth"), opInt(op, "padEast")},
		}}
	case "dropoutOp":
		return Info{Class: Dropout}
	case "GroupNormOp":
		return Info{Class: Norm, Norm: Normalisation{Groups: opInt(op, "numGroups"), PerSample: true, Epsilon: opField(op, "epsilon").Float()}}
	case "BatchNormOp":
		norm := Normalisation{Groups: n.Form.Shape[1], Epsilon: opField(op, "epsilon").Float()}
		if _, variances := op.(*G.BatchNormOp).Stats(); !opField(op, "training").Bool() {
			norm.Variances = values.Floats(variances)
		}
		return Info{Class: Norm, Norm: norm}
	}
	return Info{}
}

func linAlgFunc(op G.Op) string {
	return [...]string{"MatMul", "MatVecMul", "Dot", "OuterProd", "BatchedMatMul"}[opField(op, "āBinaryOperator").Uint()]
}

func describeSoftmax(n *Node) Info {
	shape, axis := n.Form.Shape, opInt(n.Op, "axis")
	if axis == -1 && len(shape) == 2 && shape[1] == 1 {
		axis = 0 // Gorgonia takes a column for a vector
	}
	if axis < 0 {
		axis += len(shape)
	}
	if axis < 0 || axis >= len(shape) {
		return Info{}
	}
	info := Info{Class: Softmax, Axes: []int{axis}}
	if opField(n.Op, "isLog").Bool() {
		info.Func = "log"
	}
	return info
}
