package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Model builds outputs from inputs, in the inputs' graph. The inputs hold copies of the
// values given, and are named input0, input1 and so on. An output may be nil.
type Model func(inputs G.Nodes) (G.Nodes, error)

// Unary returns the model that applies f to its one input.
func Unary(f func(x *G.Node) (*G.Node, error)) Model {
	return modelOf("Unary", 1, f == nil, func(in G.Nodes) (*G.Node, error) { return f(in[0]) })
}

// Binary returns the model that applies f to its two inputs.
func Binary(f func(x, y *G.Node) (*G.Node, error)) Model {
	return modelOf("Binary", 2, f == nil, func(in G.Nodes) (*G.Node, error) { return f(in[0], in[1]) })
}

func modelOf(name string, arity int, isNil bool, apply func(G.Nodes) (*G.Node, error)) Model {
	return func(in G.Nodes) (G.Nodes, error) {
		if isNil {
			return nil, failure.BadInput("%s was given nil; pass a function that builds a node", name)
		}
		if len(in) != arity {
			return nil, failure.BadInput("a model made by %s takes %s, but was given %d; "+
				"pass a value for each argument of its function", name, words.Count(arity, "input"), len(in))
		}
		y, err := apply(in)
		return G.Nodes{y}, err
	}
}

// Learnables returns the inputs of cost that have a gradient, in the order in which they
// were made: those given to G.Grad or, failing that, those that hold a gradient value, as
// after G.WithGrad or a LispMachine's run. If none has, it returns all float inputs of cost.
func Learnables(cost *G.Node) G.Nodes { return live.Learnables(cost) }

// RunModel runs a model on the chosen machine and returns its outputs. A nil output
// stays nil, in its place. Random draws are frozen by the seed, as in a check.
func RunModel(model Model, inputs []G.Value, opts ...Option) ([]G.Value, error) {
	cfg, err := configureAndLog(verbRunModel, opts)
	if err != nil {
		return nil, err
	}
	return check.Forward(cfg.ctx, cfg.check, model, inputs)
}

// BuildGradModel returns a model whose outputs are the gradients of the sum of all of
// forward's outputs, one for each input. [WithUpstreams] weights that sum. The gradient
// is nil for an input that is not a float or that no output reaches.
//
// The gradients are symbolic on either machine. They are G.Grad's, except for the ops in
// registry, which may be nil. A [Check] of the result checks forward's second derivatives.
// Errors are returned when the model is called.
func BuildGradModel(forward Model, registry *GradientRegistry, opts ...Option) Model {
	return func(inputs G.Nodes) (G.Nodes, error) {
		cfg, err := configureAndLog(verbBuildGradModel, opts)
		if err != nil {
			return nil, err
		}
		if registry != nil {
			cfg.check.Overrides = registry.overrides()
		}
		if forward == nil {
			return nil, failure.BadInput("the forward model is nil; pass a function that builds the outputs")
		}
		for k, n := range inputs {
			if n == nil || n.Graph() == nil {
				return nil, failure.BadInput("input %d is nil or in no graph; pass input nodes", k)
			}
		}
		if len(inputs) == 0 {
			return nil, failure.BadInput("there is no input to differentiate by; pass at least one")
		}
		return check.SymbolicGradients(cfg.check, forward, inputs)
	}
}
