package ops_extra

import (
	"math"

	G "gorgonia.org/gorgonia"
)

// InverseSqrt returns 1/√x. G.InverseSqrt has a wrong gradient.
func InverseSqrt(x *G.Node) (*G.Node, error) {
	return applyPointwise("InverseSqrt", derivatives{
		each(func(x float64) float64 { return 1 / math.Sqrt(x) }),
		each(func(x float64) float64 { return -0.5 / math.Sqrt(x) / x }),
		each(func(x float64) float64 { return 0.75 / math.Sqrt(x) / x / x }),
	}, x)
}
