package adapter

import (
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// The optional methods by which a custom op cooperates with a check.
type (
	// Freezer is a random op that can give a copy which repeats one draw.
	Freezer interface{ Freeze() G.Op }
	// Widener is a float32 op that can give its float64 form.
	Widener interface{ Widen() G.Op }
	// Reapplier is an op that can apply its like to operands of other shapes.
	Reapplier interface {
		Reapply(operands G.Nodes) (*G.Node, error)
	}
	// GoExpresser is an op that can write the Go expression that applies it.
	GoExpresser interface {
		GoExpr(operands []string) string
	}

	gradientStopper interface{ StopsGradient() bool }
	stateless       interface{ Stateless() bool }
)

// IsGorgonias reports whether op is one of Gorgonia's own. Some of those write to themselves or to
// their operands as they run.
func IsGorgonias(op G.Op) bool { return KindOf(op) != OpCustom }

// Trusted reports whether op is Gorgonia's or says that it is stateless. Such an op shares nothing
// with others, and gives the same result on every run.
func Trusted(op G.Op) bool {
	if IsGorgonias(op) {
		return true
	}
	declared, ok := op.(stateless)
	return ok && declared.Stateless()
}

// IsPure reports whether op keeps nothing from a run for its gradient to read. Those of Gorgonia's
// ops that do are pointers.
func IsPure(op G.Op) bool {
	if IsGorgonias(op) {
		return reflect.TypeOf(Unwrap(op)).Kind() != reflect.Pointer
	}
	return Trusted(op)
}

// HoldsConstant reports whether op's result is to be held constant.
func HoldsConstant(op G.Op) bool {
	if stopper, ok := op.(gradientStopper); ok && stopper.StopsGradient() {
		return true
	}
	return KindOf(op) == OpSize
}

// IsGradientOp reports whether op is one that Gorgonia makes only inside a gradient. Most embed
// their forward op and inherit its SymDiff and DoDiff, which then panic or give nonsense.
func IsGradientOp(op G.Op) bool { return KindOf(op) == OpGradient }

// DiffWRT says which operands of an op get a gradient. An op that cannot say is taken to promise
// one to all, so that its lack of one is reported.
func DiffWRT(op G.Op, operands int) []bool {
	var wrt []bool
	if symbolic, ok := op.(G.SDOp); ok && !IsGradientOp(op) {
		_ = failure.Catch(func() error { // after a panic wrt is too short
			wrt = symbolic.DiffWRT(operands)
			return nil
		})
	}
	if len(wrt) < operands {
		return slices.Repeat([]bool{true}, operands)
	}
	return wrt
}

// PassesGradient reports whether some operand of op gets a gradient.
func PassesGradient(op G.Op, operands int) bool { return slices.Contains(DiffWRT(op, operands), true) }

// RepeatsOnLisp reports whether op is known to leave nothing behind that corrupts the next run of
// a LispMachine.
func RepeatsOnLisp(op G.Op) bool {
	switch KindOf(op) {
	case OpUnary, OpBinary, OpProduct, OpSum, OpSize, OpRepeat:
		return true
	case OpCustom:
		return Trusted(op)
	}
	return false
}
