package values

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"
)

func TestNormAndIdenticalSeeEveryElement(t *testing.T) {
	const size = 2500 // two blocks and a part of one
	for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
		form := Form{Dtype: dtype, Shape: []int{size}}
		// The squares of the last two are out of float32's range.
		for _, element := range []float64{0.5, 0, 0x1p-100, 0x1p100} {
			data := slices.Repeat([]float64{element}, size)
			v := form.New(data)
			want := element * math.Sqrt(size)
			if norm, identical := NormAndIdentical(v, Clone(v)); !(math.Abs(norm-want) <= 1e-12*want) || !identical {
				t.Errorf("%v of %g: got %g and %v, want %g and true", dtype, element, norm, identical, want)
			}
			for _, at := range []int{0, 1023, 1024, size - 1} {
				edited := slices.Clone(data)
				edited[at] = math.NaN()
				if norm, identical := NormAndIdentical(form.New(edited), v); !math.IsNaN(norm) || identical {
					t.Errorf("%v of %g with a NaN at %d: got %g and %v", dtype, element, at, norm, identical)
				}
			}
		}

		pair := Form{Dtype: dtype, Shape: []int{2}}
		withZero := pair.New([]float64{3, 0})
		if _, identical := NormAndIdentical(withZero, pair.New([]float64{3, math.Copysign(0, -1)})); !identical {
			t.Errorf("%v: 0 and −0 differ", dtype)
		}
		if norm, identical := NormAndIdentical(withZero, form.Zero()); norm != 3 || identical {
			t.Errorf("%v beside another size: got %g and %v", dtype, norm, identical)
		}
	}
}
