package evidence

// OwnError is one derivative that a culprit's backward pass gets wrong. It is measured on the op alone,
// so it does not depend on the rest of the graph.
type OwnError struct {
	// Text states the error in one sentence: "At x = 0.7 your backward gives slope 0.396, and the true
	// slope is 0.635."
	Text string
	// Given and True are the two numbers in Text. Given may be NaN or infinite.
	Given float64
	True  float64
	// Slopes is nil unless the op is elementwise, and its slope depends on one operand only.
	Slopes *Slopes
}

// Slopes is the slope of an elementwise op against its operand, at values that the op really got. The
// slices have one length, from 2 to MaxSlopes, and hold only finite numbers.
type Slopes struct {
	X     []float64 // ascending
	Given []float64 // by the op's backward pass
	True  []float64 // by differences of its forward pass
}

// MaxSlopes is the most points in a plot of slopes.
const MaxSlopes = 64
