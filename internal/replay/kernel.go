package replay

// kernel computes the change in one node. It is shared by goroutines, so it keeps all that
// depends on the direction in the step.
type kernel interface {
	// apply sets s.Out from s.In, and records error bounds, kinks and jumps in s.
	apply(s *Step)
	// depth implements Step.Depth.
	depth(s *Step) float64
	// cost returns about the nanoseconds of apply.
	cost() float64
}

// kernelWithTerms is a kernel whose op's backward may add terms that are larger than their sum.
type kernelWithTerms interface {
	// terms implements Step.Terms.
	terms(s *Step) []float64
}

// kernelWithTies is a kernel whose op may choose among equal elements.
type kernelWithTies interface {
	// tiedResults implements Replay.Ties.
	tiedResults() []int
}

// The costs, in nanoseconds, from which a check decides how much it can afford.
const (
	costPerStage      = 40   // of one node in a walk, besides its elements
	costPerHeavyStage = 160  // the same for a kernel that has more to set up
	costPerElement    = 1.5  // of one pass over an element
	costPerAddition   = 0.5  // in a plain sum
	costPerProduct    = 0.3  // of two numbers, in a product of matrices
	costPerRun        = 2000 // of running an op, besides its elements
	costPerRunElement = 15   // of each element of that op's operands and result
)

// identity passes its operand's change on, as a reshape does.
type identity struct{}

func (identity) apply(s *Step)       { s.Out = s.In[0] }
func (identity) depth(*Step) float64 { return 1 }
func (identity) cost() float64       { return costPerStage }
