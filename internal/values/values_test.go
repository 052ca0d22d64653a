package values_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

type numbers = []float64

func TestEveryFormRoundTrips(t *testing.T) {
	for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32, tensor.Int, tensor.Int32, tensor.Int64, tensor.Uint8, tensor.Bool} {
		for _, form := range []values.Form{{Scalar: true}, {}, {Shape: []int{1}}, {Shape: []int{1, 1}}, {Shape: []int{3}}, {Shape: []int{3, 1}}} {
			form = form.As(dt)
			want := numbers{1, 0, 1}[:form.Size()]
			v := form.New(slices.Clone(want))
			for _, v := range []G.Value{v, values.Clone(v), values.View(v)} {
				got := values.FormOf(v)
				if values.Validate(v) != nil || fmt.Sprint(got) != fmt.Sprint(form) || !slices.Equal(values.Floats(v), want) {
					t.Errorf("%v of %v came back as %v of %v", form, want, got, values.Floats(v))
				}
			}
		}
	}
}

// counting returns a tensor whose elements are their own row-major positions.
func counting(dims ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(dims...), tensor.WithBacking(tensor.Range(tensor.Float64, 0, values.Size(dims))))
}

func TestViewsAreReadInRowMajorOrder(t *testing.T) {
	slice := func(d *tensor.Dense, by ...tensor.Slice) *tensor.Dense {
		v, err := d.Slice(by...)
		if err != nil {
			t.Fatal(err)
		}
		return v.(*tensor.Dense)
	}
	transpose := func(d *tensor.Dense, axes ...int) *tensor.Dense {
		if err := d.T(axes...); err != nil {
			t.Fatal(err)
		}
		return d
	}
	for _, c := range []struct {
		name string
		view *tensor.Dense
		want numbers
	}{
		{"a row", slice(counting(2, 3), G.S(1)), numbers{3, 4, 5}},
		{"a column", slice(counting(3, 2), nil, G.S(1)), numbers{1, 3, 5}},
		{"one element", slice(counting(3, 2), G.S(2), G.S(1)), numbers{5}},
		{"a stepped vector", slice(counting(6), G.S(0, 6, 2)), numbers{0, 2, 4}},
		{"a block", slice(counting(3, 3), G.S(1, 3), G.S(1, 3)), numbers{4, 5, 7, 8}},
		{"a transposed matrix", transpose(counting(2, 3)), numbers{0, 3, 1, 4, 2, 5}},
		{"a transposed column", transpose(counting(3, 1)), numbers{0, 1, 2}},
		{"a transposed row", transpose(counting(1, 3)), numbers{0, 1, 2}},
		{"rotated axes", transpose(counting(2, 2, 2), 1, 2, 0), numbers{0, 4, 1, 5, 2, 6, 3, 7}},
		{"a row of a transpose", slice(transpose(counting(3, 2)), G.S(1)), numbers{1, 3, 5}},
		{"column-major", tensor.New(tensor.WithShape(2, 3), tensor.AsFortran(counting(6).Data())), numbers{0, 1, 2, 3, 4, 5}},
	} {
		if got := values.Floats(c.view); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
		for _, plain := range []G.Value{values.View(c.view), values.Clone(c.view)} {
			if len(c.want) > 1 && !reflect.DeepEqual(plain.Data(), c.want) || !slices.Equal(plain.Shape(), c.view.Shape()) {
				t.Errorf("%s: its copy has shape %v and holds %v, want %v", c.name, plain.Shape(), plain.Data(), c.want)
			}
		}
	}
}

// This fault of the tensor package is why strides are followed by hand.
func TestMaterializeKeepsColumnMajorOrder(t *testing.T) {
	got := tensor.New(tensor.WithShape(2, 3), tensor.AsFortran(counting(6).Data())).Materialize().Data()
	if !reflect.DeepEqual(got, numbers{0, 3, 1, 4, 2, 5}) {
		t.Errorf("got %v; see whether elements can now use Materialize", got)
	}
}

func TestAddToACloneLeavesTheOriginal(t *testing.T) {
	for _, dt := range []tensor.Dtype{tensor.Float64, tensor.Float32} {
		for _, form := range []values.Form{{Scalar: true}, {}, {Shape: []int{1}}, {Shape: []int{2}}} {
			n := form.Size()
			v := form.As(dt).New(numbers{1, 2}[:n])
			clone := values.Clone(v)
			values.AddTo(clone, numbers{10, 20}[:n])
			if !slices.Equal(values.Floats(clone), numbers{11, 22}[:n]) || !slices.Equal(values.Floats(v), numbers{1, 2}[:n]) {
				t.Errorf("%v: the clone is %v and the original %v", form.As(dt), clone, v)
			}
		}
	}
}

func TestTransposingAViewLeavesTheOriginal(t *testing.T) {
	v := counting(2, 3)
	if err := values.View(v).(*tensor.Dense).T(); err != nil || !v.Eq(counting(2, 3)) {
		t.Errorf("got %v, and the original is now\n%v", err, v)
	}
}

func TestCloneKeepsIntegersThatNoFloatHolds(t *testing.T) {
	want := []int64{math.MaxInt64, math.MaxInt64 - 1}
	if got := values.Clone(tensor.New(tensor.WithBacking(want))).Data(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		value G.Value
		word  string
	}{
		{nil, "nil"},
		{(*tensor.Dense)(nil), "nil"},
		{new(tensor.Dense), "empty"},
		{tensor.New(tensor.WithBacking([]complex64{1, 2})), "complex64"},
	} {
		if err := values.Validate(c.value); err == nil || !strings.Contains(err.Error(), c.word) {
			t.Errorf("got %v, want an error that says %q", err, c.word)
		}
	}
}

func TestFirstNonFinite(t *testing.T) {
	for want, data := range map[int]numbers{-1: {0, -math.MaxFloat64}, 0: {math.NaN()}, 1: {1, math.Inf(-1), math.NaN()}, 2: {1, 2, math.Inf(1)}} {
		if got := values.FirstNonFinite(data); got != want {
			t.Errorf("FirstNonFinite(%v) = %d, want %d", data, got, want)
		}
	}
}
