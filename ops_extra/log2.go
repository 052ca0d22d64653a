package ops_extra

import (
	"math"

	G "gorgonia.org/gorgonia"
)

// Log2 returns the base-2 logarithm of x. G.Log2 has a wrong gradient on the TapeMachine.
func Log2(x *G.Node) (*G.Node, error) {
	return applyPointwise("Log2", derivatives{
		each(log2),
		each(func(x float64) float64 { return math.Log2E / x }),
		each(func(x float64) float64 { return -math.Log2E / x / x }),
	}, x)
}

func log2(x float64) float64 {
	if x > 1 && x < 2 { // math.Log2 adds 1 to nearly -1 here, and loses digits
		return math.Log(x) * math.Log2E
	}
	return math.Log2(x)
}
