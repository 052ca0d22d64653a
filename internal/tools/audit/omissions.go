package audit

// omission is exported functions that return a node, and why they are not audited.
type omission struct {
	reason string
	names  []string
}

var omissions = []omission{
	{"They have no gradient, by design.", []string{"DiagFlat", "SizeOf", "YOLOv3"}},
	{"Each is `Broadcast` and then a comparison, which are audited, and has no gradient.",
		[]string{"BroadcastEq", "BroadcastGt", "BroadcastGte", "BroadcastLt", "BroadcastLte", "BroadcastNe"}},
	{"They make a leaf, which has no input to differentiate.", []string{
		"BinomialRandomNode", "GaussianRandomNode", "NewConstant", "NewMatrix", "NewScalar", "NewTensor", "NewUniqueNode",
		"NewVector", "NodeFromAny", "OneHotVector", "UniformRandomNode",
	}},
	{"They make a statement, which has no value.", []string{"Read", "Set"}},
	{"They apply an op or a function that the caller gives.", []string{"ApplyOp", "ApplyOpWithName", "Lift1", "Lift1Axial", "Lift2", "Lift2Broadcast"}},
	{"They differentiate, so every check on the TapeMachine tests them.", []string{"Backpropagate", "Grad"}},
	{"They pass on or list nodes that exist.", []string{"LiftResult", "Must", "NodesFromInputs", "Sort", "TransformResult", "UnstableSort", "WalkGraph", "Compile", "CompileFunction"}},
}
