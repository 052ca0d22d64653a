package verify

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestFewWeightsDifferFromEachOtherAndFromOne(t *testing.T) {
	forms := []values.Form{{Dtype: G.Float32, Shape: []int{4}}}
	for seed := range draw.Seed(50) {
		weights := RandomWeights(forms, seed)[0]
		if floats.Min(weights) > 0 || floats.Max(weights) < 0 {
			t.Errorf("%v have one sign", weights)
		}
		sizes := testop.Map(weights, func(_ int, weight float64) float64 { return math.Abs(weight) })
		sizes = append(sizes, 0.45, 1) // the first keeps them away from 0
		slices.Sort(sizes)
		for i := 1; i < len(sizes); i++ {
			if sizes[i]-sizes[i-1] < 0.1 || sizes[0] != 0.45 {
				t.Errorf("%v are too close", weights)
			}
		}
	}
}

func TestALoneRandomWeightDoesNotShowInTheSlopes(t *testing.T) {
	c := chain(t, G.NewF64(1), G.Sin)
	c.Job.Weights = RandomWeights(c.Program.WeightForms(), 1)
	for isRandom, factor := range map[bool]float64{true: 1, false: c.Job.Weights[0][0]} {
		c.RandomWeights = isRandom
		element := verified(t, c).Inputs[0].Elements[0]
		wantNear(t, "analytic", element.Analytic, factor*math.Cos(1), 1e-12)
		wantNear(t, "numeric", element.Numeric, factor*math.Cos(1), 1e-12)
	}
}

func TestSupplyWeights(t *testing.T) {
	forms := []values.Form{{Dtype: G.Float32, Shape: []int{2}}, {}}
	weights := EqualWeights(forms, 1)
	if err := SupplyWeights(weights, forms, []G.Value{vector(0.1, 0), nil}); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "rounded to the output's dtype", weights[0], float64(float32(0.1)), 0)
	if AllZero(weights) || !AllZero(EqualWeights(forms, 0)) {
		t.Error("only weights that are all zero should be refused")
	}

	for reason, upstreams := range map[string][]G.Value{
		"too few":               {vector(1, 2)},
		"another shape":         {vector(1, 2, 3), nil},
		"for a nil output":      {nil, vector(1, 2)},
		"too large for float32": {vector(1, 1e300), nil},
		"not a float":           {tensor.New(tensor.WithBacking([]int{1, 2})), nil},
	} {
		if err := SupplyWeights(EqualWeights(forms, 1), forms, upstreams); !errors.Is(err, failure.ErrBadInput) {
			t.Errorf("%s: got the error %v", reason, err)
		}
	}
}
