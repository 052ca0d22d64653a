package graph

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Evaluate computes every node op by op, in its own dtype and with no machine.
func (p *Program) Evaluate(ctx context.Context) ([]G.Value, error) {
	all := make([]G.Value, len(p.Nodes))
	if err := evaluate(ctx, p.Nodes, all, nil); err != nil {
		return nil, err
	}
	return all, nil
}

// Reevaluate is Evaluate with another value in one leaf. It computes only the nodes between that and
// the outputs, and takes the others from base.
func (p *Program) Reevaluate(ctx context.Context, base []G.Value, leaf int, v G.Value) ([]G.Value, error) {
	all := slices.Clone(base)
	for i, below := range p.Between(leaf) {
		if below {
			all[i] = nil
		}
	}
	all[leaf] = v
	return all, evaluate(ctx, p.Nodes, all, nil)
}

// evaluate fills in the values that all lacks: those that are needed, or every one for nil.
func evaluate(ctx context.Context, nodes []Node, all []G.Value, needed []bool) error {
	var ops copier
	for i := range nodes {
		n := &nodes[i]
		if all[i] != nil || needed != nil && !needed[i] {
			continue
		}
		if all[i] = n.Value; n.Kind != Apply {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		operands := make([]G.Value, len(n.Operands))
		for k, operand := range n.Operands {
			operands[k] = lend(n, all[operand])
		}
		v, err := funcOf(ops.runnable(n))(operands)
		if err == nil {
			err = n.CheckResult(v)
		}
		if err != nil {
			return n.Crashed("forward", err)
		}
		all[i] = v
	}
	return nil
}

// isPure reports whether the op keeps nothing from one run for its gradient to read.
func isPure(op G.Op) bool {
	return Trusted(op) && (typeName(op) == "" || reflect.TypeOf(Unamended(op)).Kind() != reflect.Pointer)
}

// sparing lists the ops whose Do leaves its operands alone, though a machine may run them in place.
var sparing = []string{"elemBinOp", "elemUnaryOp", "reshapeOp", "transposeOp", "repeatOp", "sizeOp", "im2colOp", "maxPoolOp"}

// lend returns v in a form that n's op may be given with no harm to v.
func lend(n *Node, v G.Value) G.Value {
	if size := values.Size(v.Shape()); OnlyReads(n, size) || size > 1024 && slices.Contains(sparing, typeName(n.Op)) {
		return values.View(v)
	}
	return values.Clone(v)
}

// OnlyReads reports whether n's Do can be spared a copy of an operand of some size.
// Small ones are always copied: Gorgonia works in place on a single element.
func OnlyReads(n *Node, size int) bool { return IsProduct(n) && size > 1024 }

// IsProduct reports whether n is a product of matrices or vectors, whose Do writes
// only to a result of its own.
func IsProduct(n *Node) bool { return typeName(n.Op) == "linAlgBinOp" }

// Func runs an op on operands that it may overwrite. A panic is an error.
type Func func(operands []G.Value) (G.Value, error)

// Func returns a function that runs a private copy of n's op.
func (n *Node) Func() Func { return funcOf(new(copier).runnable(n)) }

// WideFunc is like Func for operands in float64. It returns nil if the op says
// that it takes only float32. The result can still fail or be in float32.
func (n *Node) WideFunc() Func {
	var op G.Op
	_ = failure.Catch(func() error {
		if w, ok := n.Op.(widener); ok {
			op = w.Widen()
		} else if wide := (&copier{widen: true}).runnable(n); !mentionsFloat32(wide.Type()) && typeName(wide) != "yoloOp" &&
			(typeName(wide) != "" || !holdsTypedOp(reflect.ValueOf(wide), 4)) {
			op = wide
		}
		return nil
	})
	if op == nil {
		return nil
	}
	return funcOf(op)
}

// holdsTypedOp reports whether v wraps one of Gorgonia's ops that keep state in a dtype.
// Given the other dtype, those panic in a goroutine of their own.
func holdsTypedOp(v reflect.Value, depth int) bool {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct || depth == 0 {
		return false
	}
	if isGorgonias(v.Type()) {
		return slices.Contains([]string{"BatchNormOp", "GroupNormOp", "ctcLossOp"}, v.Type().Name())
	}
	for i := range v.NumField() {
		if holdsTypedOp(v.Field(i), depth-1) {
			return true
		}
	}
	return false
}

func mentionsFloat32(t hm.Type) bool {
	switch t := t.(type) {
	case tensor.Dtype:
		return t == tensor.Float32
	case *hm.FunctionType:
		return mentionsFloat32(t.Arg()) || mentionsFloat32(t.Ret(false))
	case G.TensorType:
		return mentionsFloat32(t.Of)
	case *G.TensorType:
		return mentionsFloat32(t.Of)
	}
	return false
}

func funcOf(op G.Op) Func {
	return func(operands []G.Value) (v G.Value, err error) {
		err = failure.Catch(func() error {
			if v, err = op.Do(operands...); err != nil {
				return err
			}
			if err := values.Validate(v); err != nil {
				return fmt.Errorf("its result %w", err)
			}
			if Trusted(op) {
				v = values.Plain(v)
			} else {
				v = values.Clone(v) // the op may reuse its buffer
			}
			return nil
		})
		return v, err
	}
}

// ErrMisshapen marks a result that is not what the graph declares for it.
var ErrMisshapen = errors.New("its result is not what its InferShape and Type declare")

// CheckResult stops a result that the next op would misread. Some of Gorgonia's
// ops would do so in a goroutine of their own, and kill the process.
func (n *Node) CheckResult(v G.Value) error {
	if err := values.Validate(v); err != nil {
		return fmt.Errorf("its result %w", err)
	}
	if values.Size(v.Shape()) != n.Form.Size() || v.Dtype() != n.Form.Dtype {
		return fmt.Errorf("%w: %v %s for %v %s", ErrMisshapen,
			v.Dtype(), values.ShapeString(v.Shape()), n.Form.Dtype, values.ShapeString(n.Form.Shape))
	}
	return nil
}

// Crashed returns the error for a failure of the op in a pass, "forward" or "backward".
func (n *Node) Crashed(pass string, err error) error {
	return failure.Crash("%s failed in the %s pass; check the op and its operands' shapes and dtypes: %w", n.OpLabel(), pass, err)
}
