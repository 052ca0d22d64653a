package verify

import "github.com/gradcheck/gradcheck/internal/evidence"

const (
	// illustratedInputs is how many of the first wrong inputs get time for their pictures. The
	// last one does too, since it is the cheapest.
	illustratedInputs = 2
	// sampleBudgetShare is the share of a picture's time that the sample may take.
	sampleBudgetShare = 0.25
)

// illustrate compares more elements of the large inputs that are wrong, to explain the verdict: a
// sample, which shows a pattern, and a block around the worst element, for a picture.
func (v *verifier) illustrate(large []int) {
	var wrong []int
	for _, k := range large {
		in := v.input(k)
		if in.Directions > 0 && len(in.Worst()) > 0 {
			wrong = append(wrong, k)
		}
	}
	for rank, k := range wrong {
		var budget float64
		if rank < illustratedInputs || rank == len(wrong)-1 {
			budget = v.extraBudget()
		}
		v.illustrateInput(k, budget)
	}
}

func (v *verifier) illustrateInput(k int, nanoseconds float64) {
	in := v.input(k)
	samples := v.affordableElements(in, sampleSize, sampleBudgetShare*nanoseconds)
	if len(in.Elements) < samples {
		v.inspectSample(k, samples)
	}

	shape := v.point.Program.Nodes[in.node].Form.Shape
	blockSize := v.affordableElements(in, evidence.MaxElements, nanoseconds)
	block := evidence.Around(shape, in.Worst()[0].Position, blockSize)
	v.inspectElements(in, block.Positions(shape))
	in.Block = &block
}
