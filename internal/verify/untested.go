package verify

import "slices"

// A gradient of 0 stays 0 under a wrong factor, and one that is only rounding stays so too. A layer that starts at zero
// hides every op before it in this way, until the first step of training. So the user's ops that no other gradient
// has passed through are checked alone.

// findHiddenFaults lists the ops that are wrong alone, among those that only uninformative gradients depend on.
func (v *verifier) findHiddenFaults(inputs []int) {
	var uninformative, informative []int // nodes
	for _, k := range inputs {
		in := v.input(k)
		if in.isUninformative() {
			uninformative = append(uninformative, in.node)
		} else {
			informative = append(informative, in.node)
		}
	}
	if len(uninformative) == 0 {
		return
	}

	program := v.point.Program
	isTested := program.Between(informative...)
	for node, isOnPath := range program.Between(uninformative...) {
		if isOnPath && !isTested[node] && v.isUsersOp(node) && v.isWrongAlone(node) {
			v.result.HiddenFaults = append(v.result.HiddenFaults, node)
		}
	}
}

// isUninformative reports whether an input has passed with a gradient that would pass at twice its size too.
func (in *Input) isUninformative() bool {
	return in.Right() && (in.Cancels || in.IsZero() || in.IsRounded() || in.Resolution >= in.Norm)
}

// isUsersOp reports whether a node's own gradient is under test, and does not come from a formula that is known.
func (v *verifier) isUsersOp(node int) bool {
	n := &v.point.Program.Nodes[node]
	return n.Op != nil && v.point.UsesOpGradients() && (v.replay.Custom(node) || v.point.hasUsersGradient(n))
}

// isWrongAlone checks a node's op at the operands that it has, under a random upstream gradient.
func (v *verifier) isWrongAlone(node int) bool {
	alone, _, err := v.point.Alone(v.ctx, node, nil, false)
	if err != nil {
		return false // the check of the whole has run the op, so only the end of the context stops this one
	}
	alone.VerdictOnly = true
	alone.Tolerance = v.point.Tolerance
	return slices.ContainsFunc(Verify(v.ctx, alone).Inputs, func(in Input) bool { return in.Wrong })
}
