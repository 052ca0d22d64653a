package diagnose

// suspect is one of Gorgonia's ops that has been found wrong.
type suspect struct {
	function string // as engine.Spelling names it
	lisp     bool
	shared   bool // only where its operand has another reader
	shapes   [][]int
}

// knownFault is a fault of Gorgonia v0.9.18. The list only words the advice: an
// op is found wrong by differences or not at all.
type knownFault struct {
	function string
	applies  func(suspect) bool
	advice   string
}

func always(suspect) bool     { return true }
func onTape(s suspect) bool   { return !s.lisp }
func onLisp(s suspect) bool   { return s.lisp && !s.shared }
func ofRank4(s suspect) bool  { return len(s.shapes[0]) == 4 }
func isShared(s suspect) bool { return s.shared }

var knownFaults = []knownFault{
	{"Log2", onTape, "Gorgonia's Log2 multiplies its gradient by ln 2 where it should divide. Use ops_extra.Log2."},
	{"Dropout", always, "Gorgonia's Dropout divides its gradient by p, not by 1-p, does so in eval mode too, and gives none where the input is 0. Use ops_extra.Dropout."},
	{"AveragePool2D", always, "Gorgonia's AveragePool2D sends each window's gradient to one element of it. Use ops_extra.AveragePool2D."},
	{"Sum", ofRank4, "Gorgonia sums wrongly along axis 2 of a 4-D tensor. Reshape to three dimensions first."},
	{"BroadcastAdd", ofRank4, "The gradient of a broadcast is a sum, and Gorgonia sums wrongly along axis 2 of a 4-D tensor. Use ops_extra.BiasAdd, or reshape to three dimensions first."},
	{"Max", onLisp, "Gorgonia's Max has no DoDiff, so the LispMachine gives it a gradient of 0. Use the TapeMachine."},
	{"Max", onTape, "Gorgonia's Max gives the whole upstream to each of several tied elements. MaxPool2D is right on ties."},
	{"MaxBetween", onLisp, "On the LispMachine, Gorgonia's MaxBetween swaps its two gradients. Use the TapeMachine."},
	{"Upsample2D", onLisp, "Gorgonia's Upsample2D has no DoDiff, so the LispMachine gives it a gradient of 0. Use the TapeMachine."},
	{"Reshape", isShared, "On the LispMachine, Gorgonia's Reshape replaces its input's gradient. Use the TapeMachine, or give that input no other reader."},
}

func advice(s suspect) string {
	for _, fault := range knownFaults {
		if fault.function == s.function && fault.applies(s) {
			return fault.advice
		}
	}
	return ""
}
