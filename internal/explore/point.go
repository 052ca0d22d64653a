package explore

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Point is the inputs of one check. They are never written to.
type Point struct {
	Inputs []G.Value
	Layout Layout // how the op is to be handed them
}

// SameShapes reports whether the inputs of two points have equal shapes.
func (p Point) SameShapes(q Point) bool {
	return slices.EqualFunc(p.Inputs, q.Inputs, func(a, b G.Value) bool { return slices.Equal(a.Shape(), b.Shape()) })
}

// SameDtypes reports whether the inputs of two points have equal dtypes.
func (p Point) SameDtypes(q Point) bool {
	return slices.EqualFunc(p.Inputs, q.Inputs, func(a, b G.Value) bool { return a.Dtype() == b.Dtype() })
}

func (p Point) sameForm(q Point) bool {
	return p.Layout == q.Layout && p.SameShapes(q) && p.SameDtypes(q)
}

func (p Point) hash() uint64 {
	h := fnv.New64a()
	for _, v := range p.Inputs {
		_, _ = fmt.Fprint(h, p.Layout, v.Dtype(), v.Shape())
		_ = binary.Write(h, binary.LittleEndian, values.Floats(v)) // a hash never fails
	}
	return h.Sum64()
}

// draft is a point that is being edited.
type draft struct {
	forms  []values.Form
	data   [][]float64
	layout Layout
}

func (p Point) draft() draft {
	d := draft{layout: p.Layout}
	for _, v := range p.Inputs {
		d.forms = append(d.forms, values.FormOf(v))
		d.data = append(d.data, slices.Clone(values.Floats(v)))
	}
	return d
}

func (d draft) point() Point {
	p := Point{Layout: d.layout}
	for k, form := range d.forms {
		p.Inputs = append(p.Inputs, form.New(d.data[k]))
	}
	return p
}

// floats returns, for each float input, pointers to the elements that may change. An
// infinity is part of a mask, and stays.
func (d draft) floats() (inputs [][]*float64) {
	for k, form := range d.forms {
		if !values.IsFloat(form.Dtype) {
			continue
		}
		var elements []*float64
		for i, x := range d.data[k] {
			if math.Abs(x) <= math.MaxFloat64 {
				elements = append(elements, &d.data[k][i])
			}
		}
		if len(elements) > 0 {
			inputs = append(inputs, elements)
		}
	}
	return inputs
}

// allFloats is floats for all inputs in one list.
func (d draft) allFloats() []*float64 { return slices.Concat(d.floats()...) }

func (p Point) mapFloats(f func(float64) float64) Point {
	d := p.draft()
	for _, x := range d.allFloats() {
		*x = f(*x)
	}
	return d.point()
}

// otherDtype swaps float32 and float64.
func (d draft) otherDtype() {
	for k, form := range d.forms {
		switch form.Dtype {
		case tensor.Float32:
			d.forms[k].Dtype = tensor.Float64
		case tensor.Float64:
			d.forms[k].Dtype = tensor.Float32
		}
	}
}

// Describe writes the point out, with the k-th input called name(k).
func (p Point) Describe(name func(k int) string) string {
	inputs := make([]string, len(p.Inputs))
	for k, v := range p.Inputs {
		inputs[k] = fmt.Sprintf("%s = %s, %v", name(k), elements(v), v.Dtype())
		if len(v.Shape()) > 0 {
			inputs[k] += " of shape " + values.ShapeString(v.Shape())
		}
	}
	if p.Layout != RowMajor {
		inputs = append(inputs, "each as "+p.Layout.String())
	}
	return strings.Join(inputs, "; ")
}

// elements lists a value's elements, with a long run of one number as 1×40.
func elements(v G.Value) string {
	const (
		shortestRun = 9
		mostWords   = 48
	)
	var words []string
	for data := values.Floats(v); len(data) > 0; {
		if len(words) == mostWords {
			words = append(words, "…")
			break
		}
		word := values.Format(data[0], v.Dtype())
		run := 1
		for run < len(data) && data[run] == data[0] {
			run++
		}
		if run < shortestRun {
			run = 1
		} else {
			word += fmt.Sprint("×", run)
		}
		words = append(words, word)
		data = data[run:]
	}
	if len(v.Shape()) == 0 {
		return words[0]
	}
	return "[" + strings.Join(words, " ") + "]"
}

// Coarseness returns the gap between neighbouring numbers at the point's largest element.
func (p Point) Coarseness() (gap float64) {
	for _, v := range p.Inputs {
		epsilon := map[tensor.Dtype]float64{tensor.Float32: 0x1p-23, tensor.Float64: 0x1p-52}[v.Dtype()]
		for _, x := range values.Floats(v) {
			if math.Abs(x) <= math.MaxFloat64 {
				gap = max(gap, epsilon*math.Abs(x))
			}
		}
	}
	return gap
}
