package search

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/known"
)

// These faults leave no mark on a graph, so Scan cannot list them. The audit's page does.
var (
	averagePool1D    = onThePage("AveragePool1D")
	oddNorm          = onThePage("Norm")
	logOfSoftMax     = onThePage("Log")
	logOfProduct     = onThePage("HadamardProd")
	powerOfSoftMax   = onThePage("Pow")
	lastAxisOfColumn = onThePage("SoftMax")
	earlyOne         = onThePage("Sigmoid")
	hugeAngle        = onThePage("Sin")
	shortSoftplus    = onThePage("Softplus")
	freedNode        = onThePage("Sub")
	mergedSoftMax    = onThePage("LogSoftMax")
	mergedSparsemax  = onThePage("Sparsemax")
	mergedSlices     = onThePage("Unconcat")
	mergedPools      = onThePage("MaxPool2D")
	mergedDilations  = onThePage("Conv2d")
	mergedDropouts   = onThePage("Dropout")
	mergedBatchNorms = onThePage("BatchNorm")
	mergedGroupNorms = onThePage("GroupNorm")
)

// onThePage returns the unseen fault that the table has under a function's name. It panics if there is none.
func onThePage(function string) *known.Fault {
	table := known.All()
	return table[slices.IndexFunc(table, func(f *known.Fault) bool { return f.Unseen != "" && f.Funcs[0] == function })]
}
