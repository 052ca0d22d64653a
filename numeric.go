package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// NumericalGrad returns the gradient, by finite differences, of the sum of all the
// model's outputs with respect to inputs[index]. [WithUpstreams] weights that sum.
// The result has the input's shape and dtype.
//
// It chooses its own steps, and is good to about 1e-9 on smooth float64 functions. On
// a kink it gives the middle of the two slopes. Where no derivative exists or none can
// be told, as at a jump, it returns an [ErrBadInput] that names the element.
func NumericalGrad(model Model, inputs []G.Value, index int, opts ...Option) (G.Value, error) {
	cfg, err := configure(opts)
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(inputs) {
		return nil, failure.BadInput("index %d is out of range for %d inputs; count from 0", index, len(inputs))
	}
	reader := cfg.newReader()
	defer reader.Close()
	c, err := cfg.checkOfSum(reader, model, inputs)
	if err != nil {
		return nil, err
	}
	form := values.FormOf(inputs[index])
	if !values.IsFloat(form.Dtype) {
		return nil, failure.BadInput("input %d has dtype %v, which has no gradient; choose a float32 or float64 input", index, form.Dtype)
	}
	var gradient []float64
	if _, err := cfg.await(func() (err error) {
		var in verify.Input
		if gradient, in, err = c.Gradient(cfg.ctx, index); err == nil && gradient == nil {
			return failure.BadInput("input %d has no numerical gradient. %s", index, diagnose.Reason(c.Program, index, in))
		}
		return err
	}); err != nil {
		return nil, err
	}
	return form.New(gradient), nil
}

// checkOfSum returns the check of a model whose outputs are summed, as in TensorFlow.
func (cfg *config) checkOfSum(r *graph.Reader, model Model, inputs []G.Value) (*verify.Check, error) {
	p, err := r.FromModel(cfg.named(model), inputs)
	if err != nil {
		return nil, err
	}
	return cfg.newCheck(p, verify.EqualWeights(p.WeightForms(), 1))
}
