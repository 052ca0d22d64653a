package ops_extra

import "gorgonia.org/tensor"

// layout returns t's shape with one stride for each axis. Only the strides are
// trusted: the flags that mark a view are lost when it is cloned.
func layout(t *tensor.Dense) (shape, strides []int) {
	shape, strides = t.Shape(), t.Strides()
	n := t.Shape().TotalSize()
	switch {
	case n == 1:
		return nil, nil
	case len(strides) == 1: // a row or a column may keep a single stride
		return []int{n}, strides
	}
	return shape, strides
}

// rowMajor reports whether t's elements lie in order at the start of its storage.
func rowMajor(t *tensor.Dense) bool {
	shape, strides := layout(t)
	want := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] != 1 && strides[axis] != want {
			return false
		}
		want *= shape[axis]
	}
	return true
}

// eachOffset visits the row-major index and the storage offset of every element.
func eachOffset(t *tensor.Dense, visit func(i, offset int)) {
	shape, strides := layout(t)
	at := make([]int, len(shape))
	offset := 0
	for i := range t.Shape().TotalSize() {
		visit(i, offset)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			at[axis]++
			offset += strides[axis]
			if at[axis] < shape[axis] {
				break
			}
			offset -= at[axis] * strides[axis]
			at[axis] = 0
		}
	}
}
