package ops_extra

import (
	"math"

	G "gorgonia.org/gorgonia"
)

// GELU returns x·Φ(x), where Φ is the standard normal distribution function.
// This is the exact form, not the approximation by tanh.
func GELU(x *G.Node) (*G.Node, error) {
	return applyPointwise("GELU", derivatives{
		func(x float64) float64 { return weigh(normalCDF(x), x) },
		func(x float64) float64 { return normalCDF(x) + weigh(normalPDF(x), x) },
		func(x float64) float64 { return weigh(normalPDF(x), 2-x*x) },
	}, x)
}

// normalCDF uses Erfc because 1+Erf cancels in the left tail.
func normalCDF(x float64) float64 { return 0.5 * math.Erfc(x*(-1/math.Sqrt2)) }

func normalPDF(x float64) float64 { return math.Exp(-0.5*x*x) * (1 / (math.Sqrt2 * math.SqrtPi)) }
