package adapter

import (
	"reflect"
	"strings"

	G "gorgonia.org/gorgonia"
)

// Kind is the type of an op. Gorgonia exports few of those types, so they are known by name.
type Kind int

// The kinds.
const (
	OpCustom   Kind = iota // an op that is not Gorgonia's, or nil
	OpOther                // one of Gorgonia's that needs no special treatment
	OpGradient             // one that Gorgonia makes only inside a gradient

	OpScalarConstant
	OpTensorConstant
	OpRandom
	OpRead
	OpSet

	OpUnary  // a function of each element
	OpBinary // arithmetic on each pair of elements, or their comparison
	OpMaxBetween
	OpMinBetween
	OpProduct // of matrices or vectors
	OpTensordot

	OpAt
	OpByIndices
	OpConcat
	OpConvType
	OpDiagFlat
	OpIdentity
	OpRepeat // a broadcast along one axis
	OpReshape
	OpSize
	OpSlice
	OpTranspose

	OpMax
	OpSum

	OpAveragePool
	OpBatchNorm
	OpCTCLoss
	OpDropout
	OpGlobalAveragePool
	OpGroupNorm
	OpIm2Col
	OpMaxPool
	OpSoftmax
	OpSparsemax
	OpUpsample
	OpYolo
)

// opType is what the name of an op's type tells.
type opType struct {
	kind     Kind
	function string // that applies the op, if only one does
}

var opTypes = map[string]opType{
	"atOp":                {OpAt, "At"},
	"avgPoolOp":           {OpAveragePool, "AveragePool2D"},
	"BatchNormOp":         {OpBatchNorm, "BatchNorm"},
	"byIndicesOp":         {OpByIndices, "ByIndices"},
	"col2imOp":            {OpGradient, ""},
	"concatOp":            {OpConcat, "Concat"},
	"constantScalar":      {OpScalarConstant, ""},
	"constantTensor":      {OpTensorConstant, ""},
	"ctcLossOp":           {OpCTCLoss, "CTCLoss"},
	"diagFlatOp":          {OpDiagFlat, "DiagFlat"},
	"dropoutOp":           {OpDropout, "Dropout"},
	"dtConvOp":            {OpConvType, "ConvType"},
	"elemBinOp":           {OpBinary, ""},
	"elemUnaryOp":         {OpUnary, ""},
	"globalAveragePoolOp": {OpGlobalAveragePool, "GlobalAveragePool2D"},
	"GroupNormOp":         {OpGroupNorm, "GroupNorm"},
	"im2colOp":            {OpIm2Col, "Im2Col"},
	"Iop":                 {OpIdentity, ""},
	"letOp":               {OpSet, ""},
	"linAlgBinOp":         {OpProduct, "Mul"},
	"maxBetween":          {OpMaxBetween, "MaxBetween"},
	"maxOp":               {OpMax, "Max"},
	"maxPoolOp":           {OpMaxPool, "MaxPool2D"},
	"minBetween":          {OpMinBetween, "MinBetween"},
	"randomOp":            {OpRandom, ""},
	"readOp":              {OpRead, ""},
	"repeatOp":            {OpRepeat, "Broadcast"},
	"reshapeOp":           {OpReshape, "Reshape"},
	"sizeOp":              {OpSize, "SizeOf"},
	"sliceOp":             {OpSlice, "Slice"},
	"softmaxOp":           {OpSoftmax, "SoftMax"},
	"sparsemaxOp":         {OpSparsemax, "Sparsemax"},
	"sumOp":               {OpSum, "Sum"},
	"tensordotOp":         {OpTensordot, "Tensordot"},
	"transposeOp":         {OpTranspose, "Transpose"},
	"upsampleOp":          {OpUpsample, "Upsample2D"},
	"yoloOp":              {OpYolo, ""},
}

// KindOf returns the Kind that [Decode] would, without reading the arguments.
func KindOf(op G.Op) Kind { return lookUp(reflect.TypeOf(Unwrap(op))).kind }

// GradientOf names the function whose gradient op computes, as [Decode] would name it. It is empty
// unless op is one of Gorgonia's gradient ops and embeds its forward op.
func GradientOf(op G.Op) string {
	if !IsGradientOp(op) {
		return ""
	}
	t := pointee(reflect.TypeOf(Unwrap(op)))
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return ""
	}
	return lookUp(t.Field(0).Type).function
}

func lookUp(t reflect.Type) opType {
	if t == nil {
		return opType{kind: OpCustom}
	}
	t = pointee(t)
	if t.PkgPath() != gorgoniaPath {
		return opType{kind: OpCustom}
	}
	if known, ok := opTypes[t.Name()]; ok {
		return known
	}
	if strings.Contains(t.Name(), "Diff") {
		return opType{kind: OpGradient}
	}
	return opType{kind: OpOther}
}

var gorgoniaPath = reflect.TypeFor[G.Node]().PkgPath()

// pointee returns what t points to, or t if it is no pointer.
func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// IsGorgoniasSolver reports whether solver is one of Gorgonia's own.
func IsGorgoniasSolver(solver G.Solver) bool {
	return pointee(reflect.TypeOf(solver)).PkgPath() == gorgoniaPath
}

// IsFromOpsExtra reports whether op is one of package ops_extra.
func IsFromOpsExtra(op G.Op) bool {
	t := reflect.TypeOf(Unwrap(op))
	return t.Kind() == reflect.Pointer && strings.HasSuffix(t.Elem().PkgPath(), "/gradcheck/ops_extra")
}

// Wrapper is an op that Repair has put round another, to change its gradient. This package looks
// through it, so a check knows as much of the Wrapper as of the op inside.
type Wrapper interface {
	// AmendedOp returns the op inside.
	AmendedOp() G.Op
	// AmendAlike returns the same Wrapper round another op.
	AmendAlike(op G.Op) G.Op
}

// Unwrap returns the op inside a [Wrapper], and any other op as it is.
func Unwrap(op G.Op) G.Op {
	if wrapper, ok := op.(Wrapper); ok {
		return wrapper.AmendedOp()
	}
	return op
}
