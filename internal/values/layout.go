package values

import (
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// elements returns v's elements as a row-major slice of its dtype. Gorgonia's
// ops misread views, and Materialize keeps column-major order, so the strides
// are followed here.
func elements(v G.Value) any {
	data := reflect.ValueOf(v.Data())
	if data.Kind() != reflect.Slice {
		return reflect.Append(reflect.Zero(reflect.SliceOf(data.Type())), data).Interface()
	}
	t := v.(*tensor.Dense)
	shape, size := t.Shape(), Size(t.Shape())
	strides := stridesOf(t)
	if isRowMajor(shape, strides) {
		return data.Slice(0, size).Interface()
	}
	out := reflect.MakeSlice(data.Type(), size, size)
	index, at := make([]int, len(shape)), 0
	for i := range size {
		out.Index(i).Set(data.Index(at))
		for axis := len(shape) - 1; axis >= 0; axis-- {
			at += strides[axis]
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			at -= strides[axis] * shape[axis]
			index[axis] = 0
		}
	}
	return out.Interface()
}

// stridesOf returns one stride an axis. Vector-like tensors may keep only one.
func stridesOf(t *tensor.Dense) []int {
	strides := t.Strides()
	if len(strides) == t.Dims() {
		return strides
	}
	stride := 1
	if len(strides) > 0 {
		stride = strides[0]
	}
	return slices.Repeat([]int{stride}, t.Dims())
}

func isRowMajor(shape, strides []int) bool {
	want := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] > 1 && strides[axis] != want {
			return false
		}
		want *= shape[axis]
	}
	return true
}

// ViewAs returns v in another form of its size. A single element is copied, because Gorgonia may
// work in place on one.
func ViewAs(v G.Value, form Form) G.Value {
	if form.Size() == 1 {
		return CloneAs(v, form)
	}
	return form.Wrap(View(v).Data())
}
