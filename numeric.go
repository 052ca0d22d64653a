package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
)

// NumericalGrad returns the gradient, by finite differences, of the sum of all the
// model's outputs with respect to inputs[index]. [WithUpstreams] weights that sum.
// The result has the input's shape and dtype.
//
// It chooses its own steps, and is good to about 1e-9 on smooth float64 functions. On
// a kink it gives the middle of the two slopes. Where no derivative exists or none can
// be told, as at a jump, it returns an [ErrBadInput] that names the element.
func NumericalGrad(model Model, inputs []G.Value, index int, opts ...Option) (G.Value, error) {
	cfg, err := configureAndLog(verbNumericalGrad, opts)
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(inputs) {
		return nil, failure.BadInput("index %d is out of range for %d inputs; count from 0", index, len(inputs))
	}
	return check.NumericGradient(cfg.ctx, cfg.check, model, inputs, index)
}
