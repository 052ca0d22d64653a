package explore

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/values"
)

func counting(dt tensor.Dtype, shape ...int) G.Value {
	data := make([]float64, values.Size(shape))
	for i := range data {
		data[i] = float64(i + 1)
	}
	return values.Form{Dtype: dt, Shape: shape}.New(data)
}

func TestOperandsGoOnFitting(t *testing.T) {
	tried, progress := map[uint64]bool{}, 0
	r := Search{
		Given:  Point{Inputs: []G.Value{counting(tensor.Float32, 2, 3), counting(tensor.Float32, 3, 4), counting(tensor.Int, 2)}},
		Points: 200, Dtypes: true, Shapes: true, Progress: func(done, _ int) { progress = done },
		Try: func(p Point) Outcome {
			a, b, labels := p.Inputs[0], p.Inputs[1], p.Inputs[2]
			if a.Shape()[1] != b.Shape()[0] || a.Shape()[0] != labels.Shape()[0] || a.Dtype() != b.Dtype() || labels.Dtype() != tensor.Int {
				t.Errorf("got %s", p.Describe(func(int) string { return "x" }))
			}
			tried[p.hash()] = true
			return Passed
		},
	}.Run(scoped.Context(t), Passed)
	if r.Passed != 200 || len(tried) != 200 || progress != 200 {
		t.Errorf("got %+v from %d different points, with the progress at %d", r, len(tried), progress)
	}
}

func TestShrinkingKeepsWhatTheFailureNeeds(t *testing.T) {
	given := Point{Inputs: []G.Value{values.Form{Dtype: tensor.Float64, Shape: []int{2, 3}}.New([]float64{0.3, -271.8, 5.5, 0.7, -271.8, 9})}}
	r := Search{Given: given, Shapes: true, Try: func(p Point) Outcome {
		x := slices.Sorted(slices.Values(values.Floats(p.Inputs[0])))
		if len(x) > 1 && x[0] == x[1] && x[0] < -20 {
			return Failed
		}
		return Passed
	}}.Run(scoped.Context(t), Failed)
	if got := r.Failure.Describe(func(int) string { return "x" }); got != "x = [-100 1 1 -100], float64 of shape (4)" {
		t.Errorf("got %s", got)
	}
}

func TestViewsHoldTheSameElements(t *testing.T) {
	for _, layout := range []Layout{Transposed, Sliced} {
		for _, shape := range [][]int{{2, 3}, {2, 3, 4}, {2, 2}} {
			v := counting(tensor.Float64, shape...)
			view, err := layout.view(v)
			if err != nil {
				t.Fatal(err)
			}
			dense := view.(*tensor.Dense)
			if !slices.Equal(dense.Shape(), shape) || slices.Equal(dense.Float64s(), values.Floats(v)) || !slices.Equal(dense.Materialize().Data().([]float64), values.Floats(v)) {
				t.Errorf("%v of the shape %v is %v", layout, shape, view)
			}
		}
	}
}
