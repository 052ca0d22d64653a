package amend

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// ValidateGradients returns an error if a gradient function gave too few nodes for its inputs. One
// that a user registered must also give no more, each in the output's graph and of its input's
// shape and dtype. name is asked for the op's name only on an error.
func ValidateGradients(grads, inputs G.Nodes, output *G.Node, registered bool, name func() string) error {
	tooFew := len(grads) < len(inputs)
	tooMany := registered && len(grads) > len(inputs)
	if tooFew || tooMany {
		return failure.BadInput("the gradient function of %s returned %d gradients for %d inputs; "+
			"return one for each, nil for none", name(), len(grads), len(inputs))
	}
	if !registered {
		return nil
	}
	for k, in := range inputs {
		grad := grads[k]
		switch {
		case grad == nil:
			continue
		case grad.Graph() != nil && grad.Graph() != output.Graph():
			return failure.BadInput("the gradient function of %s returned a node of another graph; "+
				"build it from its arguments", name())
		case !values.SameLayout(grad.Shape(), in.Shape()), grad.Dtype() != in.Dtype():
			return failure.BadInput("the gradient function of %s returned %v %v for its input %d, which is %v %v; "+
				"make them the same", name(), grad.Dtype(), grad.Shape(), k, in.Dtype(), in.Shape())
		}
	}
	return nil
}
