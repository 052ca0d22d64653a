package ops_extra_test

import (
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// These are compared relatively, down to 0, which the goldens' tolerance cannot do.
func TestExtremeValuesKeepTheirDigits(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		inf, tail, huge, step := math.Inf(1), math.Exp(-50), 0x1p1023, 0x1p-40
		if dtype == tensor.Float32 {
			huge, step = 0x1p127, 0x1p-20
		}
		v := func(data ...float64) G.Value { return vector(dtype, data...) }
		first := vector(tensor.Int, 0)
		for _, c := range []struct {
			reason, op       string
			inputs           []G.Value
			output, gradient []float64
		}{
			{"a confident row", "CrossEntropy", []G.Value{row(dtype, 50, 0), first}, []float64{tail}, []float64{-tail, tail}},
			{"a masked class", "CrossEntropy", []G.Value{row(dtype, 1, -inf, 1), first}, []float64{math.Ln2}, []float64{-0.5, 0, 0.5}},
			{"a confident logit", "BinaryCrossEntropy", []G.Value{v(50, -50), v(1, 0)}, []float64{tail, tail}, []float64{-tail, tail}},
			{"the largest logits", "BinaryCrossEntropy", []G.Value{v(huge, -huge), v(0, 0)}, []float64{huge, 0}, []float64{1, 0}},
			{"the largest terms", "LogSumExp0", []G.Value{v(huge, huge, -huge)}, []float64{huge}, []float64{0.5, 0.5, 0}},
			{"only masked terms", "LogSumExp0", []G.Value{v(-inf, -inf)}, []float64{-inf}, []float64{0.5, 0.5}},
			{"infinities", "GELU", []G.Value{v(-inf, inf, huge)}, []float64{0, inf, huge}, []float64{0, 1, 1}},
			{"infinities", "Relu", []G.Value{v(-inf, inf, 0)}, []float64{0, inf, 0}, []float64{0, 1, 0}},
			{"just above 1", "Log2", []G.Value{v(1 + step)}, []float64{math.Log1p(step) / math.Ln2}, []float64{math.Log2E / (1 + step)}},
			{"a division by 0", "DivNoNan", []G.Value{v(2, inf), v(0, 0)}, []float64{0, 0}, []float64{0, 0}},
			{"squares that overflow", "LayerNorm", []G.Value{v(huge, -huge), v(1, 1), v(0, 0)}, []float64{1, -1}, []float64{0, 0}},
			{"a constant row", "LayerNorm", []G.Value{v(huge, huge), v(1, 1), v(2, 3)}, []float64{2, 3}, []float64{0, 0}},
		} {
			got := run(t, ops[c.op], machine, c.inputs...)
			where := fmt.Sprintf("%s of %s", c.op, c.reason)
			nearRelatively(t, where+": output", got.Outputs[0].Data, c.output, golden.Tolerance(dtype))
			nearRelatively(t, where+": gradient", got.Gradients[0], c.gradient, golden.Tolerance(dtype))
		}
	})
}

func nearRelatively(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	for i, w := range want {
		if got[i] != w && !(math.Abs(got[i]/w-1) <= tolerance) {
			t.Errorf("%s is %v, want %v", what, got, want)
			return
		}
	}
}

func TestNaNIsNotHidden(t *testing.T) {
	nan := math.NaN()
	for _, name := range []string{"Relu", "Clip", "GELU", "Log2", "LogSumExp0", "SoftMax0"} {
		for _, data := range [][]float64{{nan}, {nan, 1}} {
			if got := run(t, ops[name], golden.Tape, vector(tensor.Float64, data...)).Outputs[0].Data; !math.IsNaN(got[0]) {
				t.Errorf("%s of %v is %v", name, data, got)
			}
		}
	}
}
