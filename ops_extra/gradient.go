package ops_extra

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
)

// A term is an op applied to terms, or with no op, a given of a rule.
type term struct {
	op   *op
	args []*term
}

// of returns the term that applies o to args.
func (o *op) of(args ...*term) *term { return &term{op: o, args: args} }

// A rule gives the gradient of each operand in terms of the operands, the output
// and the upstream gradient. A nil term is zero, or none for a fixed operand.
//
// The TapeMachine turns the terms into nodes and the LispMachine computes them
// at once, so one rule serves both. If the ops in the terms have rules too, the
// op has second derivatives.
type rule func(in []*term, out, up *term) []*term

// gradients evaluates o's rule over nodes or over values. The result is nil for
// a fixed operand.
func gradients[T any](o *op, in []T, out, up T, do func(*op, ...T) (T, error)) ([]T, error) {
	if o.gradient == nil {
		return nil, missingRule(o.name)
	}
	known := map[*term]T{}
	given := func(v T) *term {
		t := new(term)
		known[t] = v
		return t
	}
	var evaluate func(t *term) (T, error)
	evaluate = func(t *term) (v T, err error) {
		if v, ok := known[t]; ok {
			return v, nil
		}
		args := make([]T, len(t.args))
		for i, arg := range t.args {
			if args[i], err = evaluate(arg); err != nil {
				return v, err
			}
		}
		known[t], err = do(t.op, args...)
		return known[t], err
	}

	operands := make([]*term, len(in))
	for i, v := range in {
		operands[i] = given(v)
	}
	grads := make([]T, len(in))
	for i, t := range o.gradient(operands, given(out), given(up)) {
		if slices.Contains(o.fixed, i) {
			continue
		}
		if t == nil {
			t = zerosOp(o.in[i]).of(operands[i])
		}
		var err error
		if grads[i], err = evaluate(t); err != nil {
			return nil, err
		}
	}
	return grads, nil
}

// missingRule is the error for differentiating the named op, which has no rule.
type missingRule string

func (name missingRule) Error() string {
	return fmt.Sprintf("ops_extra: %s has no gradient of its own, so derivatives of this order cannot be formed through it; build that step from simpler ops", string(name))
}

// Unwrap gives Gorgonia's own error for that, by which a checker tells it from a crash.
func (missingRule) Unwrap() error { return G.AutoDiffError{} }

// noGradient is the rule of a one-operand op whose output does not vary with it.
func noGradient([]*term, *term, *term) []*term { return []*term{nil} }

func (o *op) DiffWRT(operands int) []bool {
	wrt := make([]bool, operands)
	for i := range wrt {
		wrt[i] = !slices.Contains(o.fixed, i)
	}
	return wrt
}

// SymDiff builds the gradient nodes that the TapeMachine runs.
func (o *op) SymDiff(in G.Nodes, out, up *G.Node) (G.Nodes, error) {
	return gradients(o, in, out, up, func(step *op, args ...*G.Node) (*G.Node, error) {
		return apply(step, args...)
	})
}

// DoDiff adds to the operands' gradients on the LispMachine.
func (o *op) DoDiff(_ G.ExecutionContext, in G.Nodes, out *G.Node) error {
	up, err := out.Grad()
	if err != nil {
		return fmt.Errorf("ops_extra: %s: reading the upstream gradient: %w", o.name, err)
	}
	if o.oftenUnused && allZero(up) {
		return nil
	}
	values := make([]G.Value, len(in))
	for i, n := range in {
		values[i] = n.Value()
	}
	grads, err := gradients(o, values, out.Value(), up, (*op).Do)
	if err != nil {
		return err
	}
	for i, grad := range grads {
		if grad == nil {
			continue
		}
		held, err := in[i].Grad()
		if err == nil {
			err = addInto(held, grad)
		}
		if err != nil {
			return fmt.Errorf("ops_extra: %s: adding to the gradient of operand %d: %w", o.name, i, err)
		}
	}
	return nil
}
