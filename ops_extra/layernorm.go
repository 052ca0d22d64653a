package ops_extra

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// LayerNorm returns (x-mean)/√(variance+epsilon)·scale + bias. scale and bias
// have the shape of the last axis of x, or of its last few axes, and the mean
// and the biased variance are taken over those axes. epsilon is usually 1e-5.
//
// It has no second derivatives.
func LayerNorm(x, scale, bias *G.Node, epsilon float64) (*G.Node, error) {
	name := fmt.Sprintf("LayerNorm(epsilon=%v)", epsilon)
	if err := checkFloats(name, x, scale, bias); err != nil {
		return nil, err
	}
	if err := checkSameShape(name, scale, bias); err != nil {
		return nil, err
	}
	if !(epsilon > 0) || math.IsInf(epsilon, 1) {
		return nil, invalid(name, "epsilon must be positive and finite; try 1e-5")
	}
	shape, features := x.Shape(), scale.Shape()
	lead := len(shape) - len(features)
	if len(features) == 0 || lead < 0 || !slices.Equal(shape[lead:], features) {
		return nil, invalid(name, "scale and bias have shape %v; give them the shape of one or more last axes of %v", features, shape)
	}
	n := layerNorm{name, shape, features, lanes{shape[:lead].TotalSize(), features.TotalSize(), 1}, epsilon}
	return apply(&op{
		name: name, in: shapes(shape, features, features), out: shape,
		forward: total(n.forward), gradient: n.gradient,
		goFormat: "ops_extra.LayerNorm(%[1]s, %[2]s, %[3]s, " + goFloat(epsilon) + ")",
		again:    func(in G.Nodes) (*G.Node, error) { return LayerNorm(in[0], in[1], in[2], epsilon) },
	}, x, scale, bias)
}

type layerNorm struct {
	name            string
	shape, features tensor.Shape
	rows            lanes
	epsilon         float64
}

func (n layerNorm) forward(out []float64, in [][]float64) {
	scale, bias := in[1], in[2]
	eachLane(n.rows, out, in[:1], func(_ int, z []float64, row [][]float64) {
		standardize(z, row[0], n.epsilon)
		for k := range z {
			z[k] = z[k]*scale[k] + bias[k]
		}
	})
}

func (n layerNorm) gradient(in []*term, _, up *term) []*term {
	name := "gradient of " + n.name
	dx := &op{name: name, key: "x", in: shapes(n.shape, n.shape, n.features), out: n.shape, forward: total(n.inputGradient)}
	dscale := &op{name: name, key: "scale", in: shapes(n.shape, n.shape), out: n.features, forward: total(n.scaleGradient)}
	dbias := sumOp(lanes{1, n.rows.outer, n.rows.length}, n.shape, n.features)
	return []*term{dx.of(in[0], up, in[1]), dscale.of(in[0], up), dbias.of(up)}
}

// inputGradient takes x, the upstream and the scale.
func (n layerNorm) inputGradient(out []float64, in [][]float64) {
	scale := in[2]
	eachLane(n.rows, out, in[:2], func(_ int, z []float64, row [][]float64) {
		inverse, up := standardize(z, row[0], n.epsilon), row[1]
		var mean, along float64
		for k := range z {
			// The conversions prevent a fused multiply-add, so that equal products cancel exactly.
			mean += float64(up[k] * scale[k])
			along += up[k] * scale[k] * z[k]
		}
		mean /= float64(len(z))
		along /= float64(len(z))
		for k := range z {
			z[k] = (float64(up[k]*scale[k]) - mean - z[k]*along) * inverse
		}
	})
}

// scaleGradient takes x and the upstream.
func (n layerNorm) scaleGradient(out []float64, in [][]float64) {
	z := make([]float64, len(out))
	eachLane(n.rows, nil, in, func(_ int, _ []float64, row [][]float64) {
		standardize(z, row[0], n.epsilon)
		for k, up := range row[1] {
			out[k] += up * z[k]
		}
	})
}

// standardize sets z to (x-mean)·inverse, and returns inverse, which is
// 1/√(variance+epsilon).
func standardize(z, x []float64, epsilon float64) (inverse float64) {
	unit := 1.0
	variance := center(z, x, unit)
	if !(variance <= math.MaxFloat64) { // the squares overflowed, so work in smaller numbers
		unit = 0x1p-600
		variance = center(z, x, unit)
	}
	inverse = 1 / math.Sqrt(variance+epsilon*unit*unit)
	for k := range z {
		z[k] *= inverse
	}
	return inverse * unit
}

// center sets z to (x-mean)·unit and returns its variance. It measures from
// x[0], so that a large common offset costs no digits.
func center(z, x []float64, unit float64) (variance float64) {
	z = z[:len(x)]
	origin, mean := x[0]*unit, 0.0
	for k, v := range x {
		z[k] = v*unit - origin
		mean += z[k]
	}
	mean /= float64(len(z))
	for k := range z {
		z[k] -= mean
		variance += z[k] * z[k]
	}
	return variance / float64(len(z))
}
