// Package gradcheck tells whether the gradients of a Gorgonia model are right, names the op
// that is wrong, and repairs it. It has a verb for each of three questions.
//
// # Check: is this gradient right?
//
// A check runs Gorgonia's backprop, on Gorgonia's machine and in the model's dtype, and compares
// the result with finite differences. There is no step or tolerance to tune. In a test:
//
//	gradcheck.Assert(t, gradcheck.Unary(G.Tanh), gradcheck.RandomInputs(G.Float64, []int{3, 4}))
//	gradcheck.AssertGraph(t, cost, gradcheck.Learnables(cost))
//	gradcheck.AssertOp(t, op, inputs, gradcheck.Explore(100))
//
// [Check] takes a function, [CheckGraph] a graph that you have already, and [CheckOp] an op of
// your own. Each returns a [Report], as text, HTML or JSON. [Explore] looks for faults at other
// inputs than those given.
//
// # Watch: is my training loop applying that gradient?
//
// [Watch] wraps a solver. It checks the gradients that the solver is about to apply, and stops
// the loop before a wrong one, a NaN or an infinity reaches the weights:
//
//	solver = gradcheck.Watch(solver, cost)
//
// The cost may be nil. Findings are also logged, and with [WarnOnly] they are only logged.
//
// # Repair: how do I get a right one?
//
// Several of Gorgonia's ops have wrong gradients. [Scan] lists those that a graph holds, and
// [Repair] replaces them in place, also in a graph that a library built:
//
//	faults, err := gradcheck.Repair(cost.Graph())
//
// # What else there is
//
// [NumericalGrad], [BuildGradModel], [RunModel] and [CompareNumericalAndAutodiffGradients] are
// the pieces of TensorFlow's gradient checker. An op can help a check by being a
// [GradientStopper], [Freezer], [Widener], [StatelessOp], [GoExpresser] or [Reapplier].
//
// A check never changes the graph or the values that it is given, and checks may run side by
// side. A panic in an op becomes an error that names the op, unless it happens in a goroutine
// that the op itself started: nothing can catch that.
package gradcheck
