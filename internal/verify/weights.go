package verify

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// RandomWeights returns weights for outputs of some forms: of both signs and of
// unequal sizes, none near 0. A plain sum would pass a softmax whose gradient is
// zero, and any op that ignores or reorders its upstream.
func RandomWeights(forms []values.Form, seed draw.Seed) [][]float64 {
	weights := make([][]float64, len(forms))
	for k, form := range forms {
		if form.Dtype.Type == nil {
			continue
		}
		seed := seed.Sub(draw.ForWeights).Sub(k)
		if weights[k] = seed.Fill(make([]float64, form.Size())); form.Size() <= 64 {
			spread(weights[k], seed)
		}
	}
	return weights
}

// spread makes sure of what chance gives only to many weights: that they differ
// clearly from each other and from 1, and have both signs.
func spread(w []float64, seed draw.Seed) {
	n := len(w)
	for rank, j := range seed.Rand().Perm(n) {
		size := 0.5 + 0.8*(float64(rank)+0.3+0.4*seed.Uniform(j))/float64(n)
		if size > 0.9 {
			size += 0.2
		}
		if rank%2 == 1 {
			size = -size
		}
		w[j] = float64(float32(size))
	}
}

// EqualWeights returns the same weight for every element.
func EqualWeights(forms []values.Form, weight float64) [][]float64 {
	weights := make([][]float64, len(forms))
	for k, form := range forms {
		if form.Dtype.Type != nil {
			weights[k] = slices.Repeat([]float64{weight}, form.Size())
		}
	}
	return weights
}

// SupplyWeights puts the user's upstreams in place of the default weights. A nil
// upstream keeps the default.
func SupplyWeights(weights [][]float64, forms []values.Form, upstreams []G.Value) error {
	if !slices.ContainsFunc(weights, func(w []float64) bool { return w != nil }) {
		return failure.BadInput("the model has no float32 or float64 output, so there is nothing to differentiate; return at least one")
	}
	if upstreams != nil && len(upstreams) != len(forms) {
		return failure.BadInput("WithUpstreams has %d values for %d outputs; give one for each, nil for the default", len(upstreams), len(forms))
	}
	for k, v := range upstreams {
		if values.IsNil(v) {
			continue
		}
		if err := values.Validate(v); err != nil {
			return failure.BadInput("upstream %d %v", k, err)
		}
		switch w := values.Floats(v); {
		case weights[k] == nil:
			return failure.BadInput("upstream %d is for an output that is nil or not a float; pass nil in its place", k)
		case !values.IsFloat(v.Dtype()):
			return failure.BadInput("upstream %d has dtype %v; make it float32 or float64", k, v.Dtype())
		case !values.SameLayout(v.Shape(), forms[k].Shape):
			return failure.BadInput("upstream %d has shape %v, but its output has shape %s; make them the same", k, v.Shape(), values.ShapeString(forms[k].Shape))
		default:
			weights[k] = values.Floats(forms[k].New(slices.Clone(w))) // rounded as backprop will see it
			if at := values.FirstNonFinite(weights[k]); at >= 0 {
				return failure.BadInput("upstream %d holds %v; give it values that are finite in %v", k, w[at], forms[k].Dtype)
			}
		}
	}
	return nil
}

// Blind reports whether all weights are zero, so that any gradient would be.
func Blind(weights [][]float64) bool {
	return !slices.ContainsFunc(weights, func(w []float64) bool {
		return slices.ContainsFunc(w, func(x float64) bool { return x != 0 })
	})
}
