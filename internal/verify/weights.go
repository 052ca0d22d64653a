package verify

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

// The function that is checked is a weighted sum of the outputs. Its weights are the upstream
// gradients that backprop starts from: one slice for each output, nil for one that is not a float.

// fewWeights is the size up to which chance cannot be trusted to give an output varied weights.
const fewWeights = 64

// RandomWeights returns weights for outputs of some forms: of both signs and of
// unequal sizes, none near 0. A plain sum would pass a softmax whose gradient is
// zero, and any op that ignores or reorders its upstream.
func RandomWeights(forms []values.Form, seed draw.Seed) [][]float64 {
	weights := make([][]float64, len(forms))
	for output, form := range forms {
		if form.Dtype.Type == nil {
			continue
		}
		outputSeed := seed.Sub(draw.ForWeights).Sub(output)
		if form.Size() <= fewWeights {
			weights[output] = stratifiedWeights(form.Size(), outputSeed)
		} else {
			weights[output] = outputSeed.Fill(make([]float64, form.Size()))
		}
	}
	return weights
}

// stratifiedWeights returns n weights that differ clearly from each other and from 1, and have both
// signs. It cuts a range of sizes into n strata, and draws one size from the middle of each.
func stratifiedWeights(n int, seed draw.Seed) []float64 {
	const (
		minSize   = 0.5
		sizeRange = 0.8

		// The part of a stratum that is drawn from.
		middleStart = 0.3
		middleWidth = 0.4

		// Sizes skip the gap around 1, where an op that ignores its upstream would be right.
		gapStart = 0.9
		gapWidth = 0.2
	)
	weights := make([]float64, n)
	for stratum, position := range seed.Rand().Perm(n) {
		place := float64(stratum) + middleStart + middleWidth*seed.Uniform(position)
		weight := minSize + sizeRange*place/float64(n)
		if weight > gapStart {
			weight += gapWidth
		}
		if stratum%2 == 1 {
			weight = -weight
		}
		weights[position] = float64(float32(weight)) // exact in either dtype
	}
	return weights
}

// EqualWeights returns the same weight for every element.
func EqualWeights(forms []values.Form, weight float64) [][]float64 {
	weights := make([][]float64, len(forms))
	for output, form := range forms {
		if form.Dtype.Type != nil {
			weights[output] = slices.Repeat([]float64{weight}, form.Size())
		}
	}
	return weights
}

// SupplyWeights puts the user's upstreams in place of the default weights. A nil
// upstream keeps the default.
func SupplyWeights(weights [][]float64, forms []values.Form, upstreams []G.Value) error {
	hasFloatOutput := slices.ContainsFunc(weights, func(w []float64) bool { return w != nil })
	if !hasFloatOutput {
		return failure.BadInput(
			"the model has no float32 or float64 output, so there is nothing to differentiate; return at least one")
	}
	if upstreams != nil && len(upstreams) != len(forms) {
		return failure.BadInput("WithUpstreams has %d values for %d outputs; give one for each, nil for the default",
			len(upstreams), len(forms))
	}
	for output, upstream := range upstreams {
		if values.IsNil(upstream) {
			continue
		}
		if err := values.Validate(upstream); err != nil {
			return failure.BadInput("upstream %d %v", output, err)
		}
		if weights[output] == nil {
			return failure.BadInput("upstream %d is for an output that is nil or not a float; pass nil in its place", output)
		}
		supplied, err := upstreamWeights(output, forms[output], upstream)
		if err != nil {
			return err
		}
		weights[output] = supplied
	}
	return nil
}

// upstreamWeights returns a user's upstream for an output, rounded as backprop will see it.
func upstreamWeights(output int, form values.Form, upstream G.Value) ([]float64, error) {
	if !values.IsFloat(upstream.Dtype()) {
		return nil, failure.BadInput("upstream %d has dtype %v; make it float32 or float64", output, upstream.Dtype())
	}
	if !values.SameLayout(upstream.Shape(), form.Shape) {
		return nil, failure.BadInput("upstream %d has shape %v, but its output has shape %s; make them the same",
			output, upstream.Shape(), values.ShapeString(form.Shape))
	}
	given := values.Floats(upstream)
	rounded := values.Floats(form.New(slices.Clone(given)))
	if at := values.FirstNonFinite(rounded); at >= 0 {
		return nil, failure.BadInput("upstream %d holds %v; give it values that are finite in %v",
			output, given[at], form.Dtype)
	}
	return rounded, nil
}

// AllZero reports whether all weights are zero, so that any gradient would be.
func AllZero(weights [][]float64) bool {
	for _, ofOutput := range weights {
		if slices.ContainsFunc(ofOutput, func(weight float64) bool { return weight != 0 }) {
			return false
		}
	}
	return true
}
