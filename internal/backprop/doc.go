// Package backprop is the analytic side of a check: it runs copies of a program on Gorgonia's two
// machines, as a user who trains it would.
//
// The TapeMachine runs gradient nodes that each op's SymDiff has added to the graph. The LispMachine
// has no such nodes, and calls each op's DoDiff after the forward pass.
//
// The terms used here:
//   - The upstream gradient of a node is the gradient of the cost with respect to that node's result.
//   - A seed is the upstream gradient that the caller gives to an output.
//   - A guard wraps one op, so that its failure becomes an error.
//   - A rig is a copy of a graph in which every op has a guard.
//   - An override is a gradient function that a user has registered in place of an op's own.
package backprop
