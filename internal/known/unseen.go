package known

// unseenFaults leave no mark on a graph, so only the audit tells of them.
var unseenFaults = []*Fault{
	{
		Funcs: []string{"AveragePool1D"}, Effect: WrongValue,
		Cause: "Gorgonia's AveragePool1D takes the maximum.", Instead: "ops_extra.AveragePool2D",
		Unseen: "It builds the very node that MaxPool1D does.",
	},
	{
		Funcs: []string{"Norm"}, Effect: WrongValue,
		Cause: "For odd p, Gorgonia's Norm does not take absolute values.", Instead: "G.Abs before it",
		Unseen: "It builds Pow, Sum and Pow, which are right, and which someone may have meant.",
	},
	{
		Funcs: []string{"BinaryXent"}, Effect: WrongValue,
		Cause:   "Gorgonia's BinaryXent gives NaN for a probability of exactly 0 or 1.",
		Instead: "ops_extra.BinaryCrossEntropyWithLogits",
		Unseen:  "It builds logarithms and products, for which 0·log 0 is rightly NaN.",
	},
	{
		Funcs: []string{"Log"}, Effect: WrongValue,
		Cause:   "G.Log of a SoftMax turns that node into a LogSoftMax, for its other readers too.",
		Instead: "ops_extra.SoftMax before it",
		Unseen:  "It adds no node, and nothing tells which readers were meant to get probabilities.",
	},
	{
		Funcs: []string{"LogSoftMax"}, Effect: WrongValue,
		Cause:   "Gorgonia merges a SoftMax and a LogSoftMax of one input into the first of them.",
		Instead: "ops_extra.SoftMax for the softmax",
		Unseen:  "The second call adds no node.",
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
		Unseen: "After G.Grad it is the graph of a power of a LogSoftMax.",
	},
}
