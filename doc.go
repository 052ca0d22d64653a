// Package gradcheck tells you whether the gradients of a Gorgonia model are right, names the op
// that is wrong, and repairs Gorgonia's own faulty ops.
//
// # Check: is this gradient right?
//
// A check runs Gorgonia's backprop, on Gorgonia's machine and in the model's dtype, and compares
// the result with finite differences. You do not have to choose a step size or a tolerance. In a test:
//
//	gradcheck.Assert(t, gradcheck.Unary(G.Tanh), gradcheck.RandomInputs(G.Float64, []int{3, 4}))
//	gradcheck.AssertGraph(t, cost, gradcheck.Learnables(cost))
//	gradcheck.AssertOp(t, op, inputs, gradcheck.Explore(100))
//
// [Check] takes a function, [CheckGraph] a graph that you have already built, and [CheckOp] a custom
// op. Each returns a [Report], which is available as text, HTML or JSON. [Explore] also looks for
// faults at other inputs. [RandomInputs] gives both signs, so use [NewTensor] for a function such
// as a logarithm.
//
// A check never changes the graph or the values that you give it, and checks may run concurrently.
//
// # Watch: does my training loop apply that gradient?
//
// [Watch] wraps a solver. It checks the gradients that the solver is about to apply, and returns an
// error before a wrong gradient, a NaN or an infinity reaches the weights:
//
//	watcher := gradcheck.Watch(solver, cost)
//
// The cost may be nil. Findings are also logged, and with [WarnOnly] they are only logged.
//
// # Repair: how do I get a right gradient?
//
// Several of Gorgonia's ops have wrong gradients. [Scan] lists the ones in a graph, and [Repair]
// replaces them in place, even if a library built the graph:
//
//	faults, err := gradcheck.Repair(cost.Graph())
//
// The package [github.com/gradcheck/gradcheck/ops_extra] has correct ops to call directly.
//
// # More
//
// The command [github.com/gradcheck/gradcheck/cmd/gradcheck] checks a program with no edit.
//
// [NumericalGrad], [BuildGradModel], [RunModel] and [CompareNumericalAndAutodiffGradients] are
// the equivalents of the functions in TensorFlow's gradient checker. A custom op can help a check by
// implementing [GradientStopper], [Freezer], [Widener], [StatelessOp], [GoExpresser] or [Reapplier].
package gradcheck
