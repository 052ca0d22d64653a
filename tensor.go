package gradcheck

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	val "github.com/gradcheck/gradcheck/internal/values"
)

// NewTensor makes a value from a copy of a number or of a row-major slice. The element
// type, such as float32, float64 or int, gives the dtype. Without dims, a number makes a
// scalar and a slice makes a vector.
//
// Like mat.NewDense, it panics if values and dims disagree. It also panics on an empty
// slice, and on a type that is not a float, an integer or bool.
func NewTensor(values any, dims ...int) G.Value {
	data := reflect.ValueOf(values)
	if !data.IsValid() {
		panic("gradcheck: NewTensor was given nil; pass a number or a slice of numbers")
	}
	form := val.Form{Shape: slices.Clone(dims)}
	if data.Kind() == reflect.Slice {
		data = reflect.AppendSlice(reflect.Zero(reflect.SliceOf(data.Type().Elem())), data)
		if len(dims) == 0 {
			form.Shape = []int{data.Len()}
		}
	} else {
		data, form.Scalar = reflect.Append(reflect.Zero(reflect.SliceOf(data.Type())), data), len(dims) == 0
	}
	form.Dtype = tensor.Dtype{Type: data.Type().Elem()}
	if !val.Supported(form.Dtype) || form.Dtype.PkgPath() != "" {
		panic(fmt.Sprintf("gradcheck: NewTensor cannot take a %T; pass a float, an integer or a bool, or a slice of them", values))
	}
	if data.Len() != form.Size() || slices.ContainsFunc(form.Shape, func(d int) bool { return d <= 0 }) {
		panic(fmt.Sprintf("gradcheck: NewTensor has %d values for the shape %s; give a positive size for each axis and one value for each element",
			data.Len(), val.ShapeString(form.Shape)))
	}
	return form.Wrap(data.Interface())
}

// defaultAbsError is TensorFlow's tolerance for CheckTensorValue.
const defaultAbsError = 1e-2

// CheckTensorValue fails the test unless got has the shape dims and, row-major, the values
// want. No dims means a scalar. want is rounded to got's dtype. The default tolerance is
// TensorFlow's, an absolute 1e-2; [WithAbsError] and [WithRelError] replace it, and a
// tolerance of 0 asks for equality. NaN equals nothing.
func CheckTensorValue(t TB, got G.Value, want []float64, dims []int, opts ...Option) {
	t.Helper()
	if err := compareValues(got, want, dims, opts); err != nil {
		t.Errorf("%v", err)
	}
}

func compareValues(got G.Value, want []float64, dims []int, opts []Option) error {
	cfg, err := configure(opts)
	if err != nil {
		return err
	}
	if err := val.Validate(got); err != nil {
		return failure.BadInput("the value to check %v", err)
	}
	if len(want) != val.Size(dims) {
		return failure.BadInput("want has %d values for the shape %s; give one for each element", len(want), val.ShapeString(dims))
	}
	if !slices.Equal([]int(got.Shape()), dims) {
		return fmt.Errorf("gradcheck: got shape %s, want %s", val.ShapeString(got.Shape()), val.ShapeString(dims))
	}
	abs, rel := defaultAbsError, 0.0
	if cfg.tolerance != nil {
		abs, rel = cfg.tolerance.Abs, cfg.tolerance.Rel
	}
	const shown = 8
	wrong, lines := 0, ""
	for i, x := range val.Floats(got) {
		w := want[i]
		if got.Dtype() == tensor.Float32 {
			w = float64(float32(w))
		} else if !val.IsFloat(got.Dtype()) {
			w = math.Round(w)
		}
		if x == w || math.Abs(x-w) <= abs+rel*math.Abs(w) && !math.IsInf(w, 0) {
			continue
		}
		if wrong++; wrong <= shown {
			lines += fmt.Sprintf("\n  %v: got %s, want %s", val.Index(dims, i), val.Format(x, got.Dtype()), val.Format(w, got.Dtype()))
		}
	}
	if wrong > shown {
		lines += fmt.Sprintf("\n  and %d more", wrong-shown)
	}
	if wrong > 0 {
		return fmt.Errorf("gradcheck: %d of %d elements differ (absolute tolerance %v, relative %v)%s", wrong, len(want), abs, rel, lines)
	}
	return nil
}
