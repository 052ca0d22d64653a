package gradcheck_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
)

func TestNewTensor(t *testing.T) {
	for _, c := range []struct {
		values      any
		dims, shape []int
		dtype       tensor.Dtype
		scalar      bool
	}{
		{2.5, nil, nil, tensor.Float64, true},
		{float32(2.5), nil, nil, tensor.Float32, true},
		{2, nil, nil, tensor.Int, true},
		{true, nil, nil, tensor.Bool, true},
		{numbers{1, 2, 3}, nil, []int{3}, tensor.Float64, false},
		{numbers{1}, nil, []int{1}, tensor.Float64, false},
		{[]float32{1, 2, 3, 4, 5, 6}, []int{2, 3}, []int{2, 3}, tensor.Float32, false},
		{[]int64{1, math.MaxInt64}, []int{1, 2, 1}, []int{1, 2, 1}, tensor.Int64, false},
		{[]uint8{1, 2}, nil, []int{2}, tensor.Uint8, false},
	} {
		got := gradcheck.NewTensor(c.values, c.dims...)
		_, scalar := got.(G.Scalar)
		if got.Dtype() != c.dtype || !slices.Equal(got.Shape(), c.shape) || scalar != c.scalar || !reflect.DeepEqual(got.Data(), c.values) {
			t.Errorf("NewTensor(%#v, %v) is a %T of %v %v holding %v", c.values, c.dims, got, got.Dtype(), got.Shape(), got.Data())
		}
	}
	gradcheck.CheckTensorValue(t, gradcheck.NewTensor(2.0, 1, 1), numbers{2}, []int{1, 1}, exact)
}

func TestNewTensorCopies(t *testing.T) {
	data, dims := numbers{1, 2}, []int{2, 1}
	got := gradcheck.NewTensor(data, dims...)
	data[0], dims[0] = 7, 7
	gradcheck.CheckTensorValue(t, got, numbers{1, 2}, []int{2, 1}, exact)
}

func TestNewTensorPanics(t *testing.T) {
	type celsius float64
	for _, c := range []struct {
		values any
		dims   []int
		word   string
	}{
		{nil, nil, "nil"},
		{numbers{}, nil, "0 values"},
		{numbers{1, 2, 3}, []int{2, 2}, "3 values for the shape (2, 2)"},
		{numbers{1, 2}, []int{-1, -2}, "(-1, -2)"},
		{numbers{}, []int{0, 2}, "(0, 2)"},
		{2.0, []int{2}, "shape (2)"},
		{"two", nil, "string"},
		{[]complex128{1}, nil, "complex128"},
		{[]numbers{{1}, {2}}, nil, "[][]float64"},
		{[]any{1.0}, nil, "interface"},
		{[]celsius{1}, nil, "celsius"},
	} {
		t.Run(c.word, func(t *testing.T) {
			defer func() { wantWords(t, fmt.Sprint(recover()), "gradcheck: NewTensor", c.word) }()
			gradcheck.NewTensor(c.values, c.dims...)
		})
	}
}

func TestCheckTensorValue(t *testing.T) {
	of, abs, rel, inf := gradcheck.NewTensor, gradcheck.WithAbsError, gradcheck.WithRelError, math.Inf(1)
	for _, c := range []struct {
		reason string
		got    G.Value
		want   numbers
		dims   []int
		opt    gradcheck.Option
		says   string // "" if it passes
	}{
		{"within TensorFlow's 1e-2", of(1.009), numbers{1}, nil, nil, ""},
		{"beyond TensorFlow's 1e-2", of(1.011), numbers{1}, nil, nil, "got 1.011, want 1"},
		{"a wider tolerance", of(1.4), numbers{1}, nil, abs(0.5), ""},
		{"a relative tolerance", of(1005.0), numbers{1000}, nil, rel(0.01), ""},
		{"a relative tolerance replaces the default", of(0.002), numbers{0.001}, nil, rel(0.01), "got 0.002"},
		{"0 is exact", of(math.Nextafter(1, 2)), numbers{1}, nil, exact, "got 1.0000000000000002"},
		{"want is rounded to float32", of(float32(0.1)), numbers{0.1}, nil, exact, ""},
		{"float32 is shown as it was written", of(float32(0.1)), numbers{0.2}, nil, nil, "got 0.1, want 0.2"},
		{"integers", of([]int{1, 2}), numbers{1, 2}, []int{2}, exact, ""},
		{"the index is given", of(oneToFour, 2, 2), numbers{1, 2, 0, 4}, []int{2, 2}, nil, "[1 0]: got 3, want 0"},
		{"a long list is cut", of(make(numbers, 20)), slices.Repeat(numbers{1}, 20), []int{20}, nil, "and 12 more"},
		{"NaN equals nothing", of(math.NaN()), numbers{math.NaN()}, nil, abs(1e300), "NaN"},
		{"infinity equals itself", of(inf), numbers{inf}, nil, exact, ""},
		{"no number is near infinity", of(1e308), numbers{inf}, nil, rel(0.5), "want +Inf"},
		{"another shape", of(oneToFour, 2, 2), oneToFour, []int{4}, nil, "got shape (2, 2), want (4)"},
		{"a column is not a vector", of(oneToFour, 4, 1), oneToFour, []int{4}, nil, "got shape (4, 1), want (4)"},
		{"one element is not a scalar", of(numbers{1}), numbers{1}, nil, nil, "got shape (1), want ()"},
		{"want does not fit dims", of(oneToFour), numbers{1}, []int{4}, nil, "shape (4)"},
		{"nil", nil, numbers{1}, nil, nil, "nil"},
		{"a bad option", of(1.0), numbers{1}, nil, abs(-1), "WithAbsError"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			var opts []gradcheck.Option
			if c.opt != nil {
				opts = append(opts, c.opt)
			}
			assertion := func(tb gradcheck.TB) { gradcheck.CheckTensorValue(tb, c.got, c.want, c.dims, opts...) }
			if c.says == "" {
				assertion(t)
			} else {
				wantWords(t, failureOf(t, assertion), c.says)
			}
		})
	}
}
