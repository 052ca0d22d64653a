package known

// unseenFaults leave no mark on a graph, so Scan cannot list them. The audit describes them, and the
// gradcheck command finds some of them by watching the calls. Both look a row up by its first function.
var unseenFaults = []*Fault{
	{
		Funcs: []string{"AveragePool1D"}, Effect: WrongValue,
		Cause: "Gorgonia's AveragePool1D takes the maximum.", Instead: "ops_extra.AveragePool2D",
		Unseen: "It builds the same node as MaxPool1D.",
	},
	{
		Funcs: []string{"Norm"}, Effect: WrongValue,
		Cause: "For odd p, Gorgonia's Norm does not take absolute values.", Instead: "G.Abs before it",
		Unseen: "It builds Pow, Sum and Pow, and a user could have written the same on purpose.",
	},
	{
		Funcs: []string{"BinaryXent"}, Effect: WrongValue,
		Cause:   "Gorgonia's BinaryXent gives NaN for a probability of exactly 0 or 1.",
		Instead: "ops_extra.BinaryCrossEntropyWithLogits",
		Unseen:  "It builds logarithms and products, and NaN is the right value of 0·log 0.",
	},
	{
		Funcs: []string{"Log"}, Effect: WrongValue,
		Cause:   "G.Log of a SoftMax turns that node into a LogSoftMax, so the other ops that read it get logarithms too.",
		Instead: "ops_extra.SoftMax before it",
		Unseen:  "It adds no node, and the graph does not say which ops were meant to get probabilities.",
	},
	{
		Funcs: []string{"HadamardProd", "Log"}, Effect: WrongValue,
		Cause: "Gorgonia rewrites Log(a ⊙ LogSoftMax(x)) as Log(a) + LogSoftMax(x), which is right only for a " +
			"SoftMax.",
		Instead: "ops_extra.IdentityN on the product",
		Unseen:  "The graph is the same as for Log(a ⊙ SoftMax(x)).",
	},
	{
		Funcs: []string{"LogSoftMax"}, Effect: WrongValue,
		Cause:   "Gorgonia merges a SoftMax and a LogSoftMax of one input into the first of them.",
		Instead: "ops_extra.SoftMax for the softmax",
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"Unconcat"}, Effect: WrongValue,
		Cause: "Gorgonia merges slices of one tensor whose bounds are a multiple of 256 apart, as those of Unconcat " +
			"may be.",
		Instead: "ops_extra.ByIndices",
		Unseen:  "The second slice adds no node.",
	},
	{
		Funcs: []string{"Pow"}, On: Tape, Effect: WrongValue,
		Cause: "G.Grad has turned the SoftMax under a Pow into a LogSoftMax.", Instead: "Repair before G.Grad",
		Unseen: "After G.Grad, the graph is the same as for a power of a LogSoftMax.",
	},
	{
		Funcs: []string{"SoftMax"}, Effect: WrongValue,
		Cause:   "Given the axis -1, Gorgonia's SoftMax and LogSoftMax of shape (n,1) work along axis 0.",
		Instead: "the axis 1",
		Unseen:  "It builds the same node as a call with no axis, which treats a column as a vector.",
	},
	{
		Funcs: []string{"Sigmoid"}, Effect: WrongValue,
		Cause: "Gorgonia's Sigmoid is exactly 1 above 19, or above 15 in float32. That is off by less than 4e-7, " +
			"but the logarithm of 1 minus it is infinite.",
		Instead: "the Sigmoid of −x for 1 − Sigmoid(x)",
		Unseen:  dependsOnLostDigits,
	},
	{
		Funcs: []string{"Sin", "Cos"}, Effect: WrongValue,
		Cause: "In float32, Gorgonia's Sin and Cos are off by up to 7e-8 times the angle. From 2²⁶ on, which is " +
			"about 7e7, they can be far outside [-1, 1], or NaN.",
		Instead: "float64",
		Unseen:  "It depends on the values, and such angles are rare.",
	},
	{
		Funcs: []string{"Neg"}, On: Lisp,
		Cause: "If the cost itself is Neg(Neg(x)) or Neg(Log(Sigmoid(z))) of a scalar, Gorgonia leaves the inner Neg " +
			"as the graph's root, so a LispMachine of the whole graph gives the gradient the wrong sign.",
		Instead: "a machine of SubgraphRoots(cost)",
		Unseen:  "The graph is the same as for a cost of -x. Repair also leaves an inner Neg alone if it has a name or a G.Read.",
	},
	{
		Funcs: []string{"Softplus"}, Effect: WrongValue,
		Cause:   "Gorgonia's Softplus gives x itself above 16. In float64 that is too small by up to 1.2e-7.",
		Instead: "x + Softplus(-x) for large x",
		Unseen:  dependsOnLostDigits,
	},
	{
		Funcs: []string{"Rectify", "LeakyRelu"}, Effect: WrongValue,
		Cause:   "Gorgonia's Rectify and LeakyRelu give NaN for -Inf.",
		Instead: "a mask of -1e30",
		Unseen:  "They build a product with a comparison, and NaN is the right value of 0 times an infinity.",
	},
	{
		Funcs: []string{"MaxPool1D", "MaxPool2D"},
		Cause: "The gradient of a max pool panics on a window that holds only NaN or -Inf, as when training has " +
			"diverged or a mask is set after Repair.",
		Instead: "a mask of -1e30, or Repair after the mask is set",
		Unseen:  "A pool is listed only if an input or a constant before it already holds such a mask.",
	},
	{
		Funcs: []string{"Sub", "Add"}, Effect: WrongValue,
		Cause: "If a graph has Gorgonia's own constant 1, as it does after BinaryXent, Log(1 − x) and Log(1 + x) free " +
			"the inner node even if other ops read it. G.Grad of a Pow of that node does the same.",
		Instead: "a variable that holds the 1",
		Unseen:  "Scan and Repair give an error while the freed node is empty, but Gorgonia may already have reused it for another op.",
	},
	{
		Funcs: []string{"Dropout"}, Effect: WrongValue,
		Cause:   "Gorgonia merges two Dropouts of one input into the first, whatever their probabilities.",
		Instead: "ops_extra.Dropout with two seeds",
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"Sparsemax"}, Effect: WrongValue,
		Cause:   "Gorgonia merges two Sparsemax calls on one input into the first, whatever their axes.",
		Instead: "ops_extra.Sparsemax",
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"Conv2d", "Conv1d", "Im2Col"}, Effect: WrongValue,
		Cause: "Two convolutions of one input both get the first one's dilation, if their kernels, pads, strides " +
			"and output sizes are the same.",
		Instead: copyForTheSecond,
		Unseen:  "The second call adds no Im2Col node.",
	},
	{
		Funcs: []string{"MaxPool2D", "AveragePool2D"}, Effect: WrongValue,
		Cause: "Gorgonia merges two pools of one input into the first, if they differ only in the bottom or the " +
			"right pad and have one output shape.",
		Instead: copyForTheSecond,
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"BatchNorm"}, Effect: WrongValue,
		Cause: "Two BatchNorms of one input both get the first one's epsilon, momentum and statistics, unless those " +
			"arguments differ when rounded to one decimal.",
		Instead: copyForTheSecond,
		Unseen:  "The second call adds only its scale and bias.",
	},
	{
		Funcs: []string{"GroupNorm"}, Effect: WrongValue,
		Cause:   "Two GroupNorms of one input with the same groups both get the first one's epsilon.",
		Instead: copyForTheSecond,
		Unseen:  "The second call adds only its scale and bias.",
	},
	{
		Funcs: []string{"NewConstant", "OneHotVector"}, Effect: WrongValue,
		Cause: "Gorgonia merges two long unnamed constants that differ only in the middle, as OneHotVector 9 and 10 " +
			"of 20 do.",
		Instead: "G.WithName",
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"UniformRandomNode", "GaussianRandomNode", "BinomialRandomNode"}, Effect: WrongValue,
		Cause:   "Gorgonia merges two random nodes with equal arguments, so both give the same numbers.",
		Instead: "one larger random node and G.Slice",
		Unseen:  secondCallIsLost,
	},
	{
		Funcs: []string{"NewVector", "NewScalar", "NewMatrix", "NewTensor"}, Effect: WrongValue,
		Cause:   "Gorgonia merges two unnamed inputs of one type and shape.",
		Instead: "G.WithName",
		Unseen:  secondCallIsLost,
	},
}

const (
	secondCallIsLost    = "The second call adds no node."
	dependsOnLostDigits = "It depends on the values, and matters only if a later op needs the lost digits."
	copyForTheSecond    = "ops_extra.IdentityN on the second call's input"
)
