// Package ops_extra holds ops that Gorgonia lacks or gets wrong, and [NewOp],
// which makes an op from two Go functions.
//
// Every op runs on the TapeMachine and the LispMachine, in float32 and float64,
// and accepts sliced and transposed views. It never changes an operand. The
// float operands of one op must share a dtype. Labels and indices may be int,
// int32, int64 or uint8.
//
// A bad shape, axis or dtype is an error when the graph is built. A label or
// index out of range is an error when the graph runs.
//
// The package does not import the gradient checker, so using it adds nothing
// but these ops to a program.
package ops_extra
