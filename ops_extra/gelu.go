package ops_extra

import G "gorgonia.org/gorgonia"

// GELU returns x·Φ(x), where Φ is the standard normal distribution function.
// This is the exact form, not the approximation by tanh.
func GELU(x *G.Node) (*G.Node, error) {
	return applyPointwise("GELU", derivatives{gelu, geluSlope, geluCurvature}, x)
}

func gelu(out, x []float64) {
	normalPDFs(out, x)
	for i, v := range x {
		out[i] = weigh(normalCDF(v, out[i]), v)
	}
}

func geluSlope(out, x []float64) {
	normalPDFs(out, x)
	for i, v := range x {
		out[i] = normalCDF(v, out[i]) + weigh(out[i], v)
	}
}

func geluCurvature(out, x []float64) {
	normalPDFs(out, x)
	for i, v := range x {
		out[i] = weigh(out[i], 2-v*v)
	}
}
