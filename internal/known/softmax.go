package known

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/values"
)

// normalisesSeveralRows reports whether a softmax works along the last axis, and has a second row.
func normalisesSeveralRows(s Site) bool {
	info := s.node().Describe()
	last := len(s.shape()) - 1
	return info.Class == adapter.Softmax && info.Axes[0] == last && s.form().Size() > s.shape()[last]
}

// rightSoftMax keeps the op's gradient, which reads only the result and is right.
func rightSoftMax(s Site) amend.Amendment {
	length := s.shape()[len(s.shape())-1]
	isLog := s.caller() == "LogSoftMax"
	forward := func(_ G.Op, in []G.Value) (G.Value, error) {
		x := values.Plain(in[0])
		form := values.FormOf(x)
		if data, isFloat32 := x.Data().([]float32); isFloat32 {
			return form.Wrap(softMaxRows(data, length, isLog)), nil
		}
		return form.Wrap(softMaxRows(values.Floats(x), length, isLog)), nil
	}
	return amend.Amendment{Forward: forward, FixesValue: true}
}

// softMaxRows gives exp(x − m)/Σ exp(x − m), or its logarithm, for each row x with its maximum m.
func softMaxRows[T float32 | float64](data []T, length int, isLog bool) []T {
	result := make([]T, len(data))
	for start := 0; start < len(data); start += length {
		row := data[start:][:length]
		out := result[start:][:length]
		largest := row[0]
		for _, x := range row {
			if x > largest {
				largest = x
			}
		}
		var sum float64
		for k, x := range row {
			power := math.Exp(float64(x) - float64(largest))
			out[k] = T(power)
			sum += power
		}
		if isLog {
			logSum := T(math.Log(sum))
			for k, x := range row {
				out[k] = (x - largest) - logSum
			}
			continue
		}
		scale := T(1 / sum)
		for k := range out {
			out[k] *= scale
		}
	}
	return result
}
