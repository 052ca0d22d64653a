package values

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func TestNormAndDistanceAtEveryScale(t *testing.T) {
	for dt, scales := range map[tensor.Dtype][]float64{tensor.Float32: {0, 1e-30, 1, 1e30}, tensor.Float64: {0, 1e-200, 1, 1e200}} {
		form := Form{Dtype: dt, Shape: []int{2}}
		for _, s := range scales {
			v := form.New([]float64{3 * s, -4 * s})
			var before Snapshot
			before.Take(form.New([]float64{6 * s, 0}))
			for _, got := range []float64{Norm(v), before.Distance(v)} {
				if math.Abs(got-5*s) > 1e-6*s || !IsFinite(v) || IsZero(v) != (s == 0) {
					t.Errorf("%v at scale %v: got %v", dt, s, got)
				}
			}
		}
	}
	if got := Norm(G.NewF32(-2)); got != 2 {
		t.Errorf("the norm of a scalar is %v", got)
	}
}

func TestWhatIsNotFinite(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for want, data := range [][]float64{{-inf, 1, -inf}, {-inf, inf, inf}, {inf, -inf, nan}} {
		v := Form{Dtype: tensor.Float32, Shape: []int{3}}.New(data)
		if got := LeastFinite(data); got != want || IsFinite(v) || Norm(v) <= math.MaxFloat64 {
			t.Errorf("%v: the least finite is %d, and the norm %v", data, got, Norm(v))
		}
	}
	if got := LeastFinite([]float64{1, math.MaxFloat64}); got != -1 {
		t.Errorf("got %d for finite numbers", got)
	}
}
