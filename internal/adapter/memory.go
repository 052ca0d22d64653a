package adapter

import G "gorgonia.org/gorgonia"

// This file is the one account of what ops do to their operands' memory. Each question has a sure
// answer, on which Repair changes a graph, and a cautious one, on which a check runs the whole
// graph to see.

// Sharing says whether an op's result is its first operand's memory, unknown to the TapeMachine.
type Sharing int

// The answers.
const (
	NeverShares Sharing = iota
	MayShare
	AlwaysShares
)

// SharingOf returns the Sharing of op, which may be nil, on so many operands.
func SharingOf(op G.Op, operands int) Sharing {
	switch KindOf(op) {
	case OpReshape:
		return AlwaysShares
	case OpConcat:
		if operands == 1 {
			return AlwaysShares
		}
	case OpSlice, OpTranspose, OpIdentity:
		return MayShare
	case OpCustom:
		if op != nil && !Trusted(op) {
			return MayShare
		}
	}
	return NeverShares
}

// MayOverwrite reports whether op might write its result over an operand. Some of Gorgonia's ops
// claim an operand in OverwritesInput and leave it alone.
func MayOverwrite(op G.Op) bool {
	switch KindOf(op) {
	case OpReshape, OpSum, OpMax, OpRepeat:
		return false
	}
	return op.OverwritesInput() >= 0
}

// WritesOver returns the operand whose memory the TapeMachine hands op for its result, if nothing
// reads that operand later, or -1. The machine works in place only through UsePreallocDo.
func WritesOver(op G.Op) int {
	_, takesBuffer := op.(G.UsePreallocDoer)
	if !takesBuffer || !op.ReturnsPtr() || op.CallsExtern() {
		return -1
	}
	return op.OverwritesInput()
}

// DoKeepsOperands reports whether op's Do is known to leave operands of several elements as they
// are, although a machine may run the op in place by another method.
func DoKeepsOperands(op G.Op) bool {
	switch KindOf(op) {
	case OpUnary, OpBinary, OpProduct, OpReshape, OpTranspose, OpRepeat, OpSize, OpIm2Col, OpMaxPool:
		return true
	}
	return false
}
