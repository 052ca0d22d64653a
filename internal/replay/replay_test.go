package replay

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

type function = func(x *G.Node) (*G.Node, error)

// replayOf returns the replay of f at x, with seeded weights, or ones if plain.
func replayOf(t *testing.T, f function, x G.Value, plain bool) *Replay {
	t.Helper()
	p, err := new(graph.Reader).FromModel(func(in G.Nodes) (G.Nodes, error) {
		y, err := f(in[0])
		return G.Nodes{y}, err
	}, []G.Value{x})
	if err != nil {
		t.Fatal(err)
	}
	base, err := p.Evaluate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	weights := slices.Repeat([]float64{1}, p.WeightForms()[0].Size())
	if !plain {
		draw.Seed(1).Fill(weights)
	}
	return New(t.Context(), p, base, [][]float64{weights}, 1, Goals{1e-8, 1e-6})
}

func (r *Replay) slope(c Change, opts Options) Slope {
	return r.NewWalker().Walk([]Move{{Node: r.program.Inputs[0], Change: c}}, opts)
}

func vector(dt tensor.Dtype, x ...float64) G.Value {
	return values.Form{Dtype: dt, Shape: []int{len(x)}}.New(x)
}

// with applies f to x and a function of x.
func with(f func(a, b *G.Node) (*G.Node, error), g function) function {
	return func(x *G.Node) (*G.Node, error) { return f(x, G.Must(g(x))) }
}

func flat(x *G.Node) *G.Node { return G.Must(G.Reshape(x, tensor.Shape{8, 8})) }

// The truth is a central difference of the ops' own forward.
func TestEachKernelGivesItsOpsSlope(t *testing.T) {
	exact := map[string]function{
		"add": with(G.Add, G.Sin), "sub": with(G.Sub, G.Cos), "product": with(G.HadamardProd, G.Exp), "quotient": with(G.HadamardDiv, G.Log1p),
		"power": with(G.Pow, G.Tanh), "larger": with(G.MaxBetween, G.Square), "smaller": with(G.MinBetween, G.Cube), "scalar": with(G.Sub, func(x *G.Node) (*G.Node, error) { return G.Sum(x) }),
		"abs": G.Abs, "neg": G.Neg, "log": G.Log, "log2": G.Log2, "expm1": G.Expm1, "sqrt": G.Sqrt, "inverse": G.Inverse, "inverse root": G.InverseSqrt,
		"sigmoid": G.Sigmoid, "softplus": G.Softplus, "floor": with(G.Add, G.Floor),
		"matrices":   func(x *G.Node) (*G.Node, error) { return G.Mul(flat(x), flat(G.Must(G.Sin(x)))) },
		"batches":    func(x *G.Node) (*G.Node, error) { return G.BatchedMatMul(x, G.Must(G.Sin(x)), true, false) },
		"transpose":  func(x *G.Node) (*G.Node, error) { return G.Transpose(x, 0, 3, 1, 2) },
		"slice":      func(x *G.Node) (*G.Node, error) { return G.Slice(flat(x), nil, G.S(2, 5)) },
		"concat":     func(x *G.Node) (*G.Node, error) { return G.Concat(1, x, G.Must(G.Sin(x))) },
		"sum":        func(x *G.Node) (*G.Node, error) { return G.Sum(flat(x), 1) },
		"max":        func(x *G.Node) (*G.Node, error) { return G.Max(flat(x), 0) },
		"softmax":    func(x *G.Node) (*G.Node, error) { return G.SoftMax(flat(x), 0) },
		"logsoftmax": func(x *G.Node) (*G.Node, error) { return G.LogSoftMax(flat(x), 1) },
		"dropout":    func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.3) },
		"pool":       func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{1, 1}) },
		"convolution": func(x *G.Node) (*G.Node, error) {
			return G.Conv2d(x, G.Must(G.Sin(x)), tensor.Shape{4, 4}, []int{1, 1}, []int{1, 1}, []int{1, 1})
		},
		"batch norm": func(x *G.Node) (*G.Node, error) {
			y, _, _, _, err := G.BatchNorm(x, x, x, 0.9, 1e-5)
			return y, err
		},
	}
	differenced := map[string]function{"elementwise": ops_extra.GELU, "mixing": func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 2) }}
	form := values.Form{Dtype: G.Float64, Shape: []int{2, 2, 4, 4}}
	x := testop.Map(make([]float64, form.Size()), func(i int, _ float64) float64 { return math.Abs(draw.Seed(2).Weight(i)) })
	for isCustom, functions := range map[bool]map[string]function{false: exact, true: differenced} {
		for name, f := range functions {
			r := replayOf(t, f, form.New(x), false)
			if got := slices.ContainsFunc(r.kernels, func(k kernel) bool { return customOf(k) != nil }); got != isCustom {
				t.Errorf("%s: differenced is %v", name, got)
			}
			for _, c := range []Change{{0, draw.Seed(3).Fill(make([]float64, len(x)))}, {21, []float64{1}}, {5, draw.Seed(3).Fill(make([]float64, 20))}} {
				at := func(h float64) float64 {
					moved := testop.Map(x, func(i int, v float64) float64 { return v + h*c.At(i) })
					all, err := r.program.Reevaluate(t.Context(), r.base, r.program.Inputs[0], form.New(moved))
					if err != nil {
						t.Fatal(err)
					}
					return floats.Dot(r.weights[0], values.Floats(all[r.program.Outputs[0]]))
				}
				if got, want := r.slope(c, Options{}).Value, (at(1e-6)-at(-1e-6))/2e-6; !(math.Abs(got-want) < 1e-6*(1+math.Abs(want))) {
					t.Errorf("%s, moving %d elements: got %v, want %v", name, len(c.V), got, want)
				}
			}
		}
	}
}

func TestARoughProductIsTheSameToFloat32(t *testing.T) {
	form := values.Form{Dtype: G.Float32, Shape: []int{1, 64, 64}}
	for _, transposed := range []bool{false, true} {
		r := replayOf(t, func(x *G.Node) (*G.Node, error) {
			a := G.Must(G.Reshape(x, tensor.Shape{64, 64}))
			if transposed { // which is how a convolution multiplies
				return G.Conv2d(G.Must(G.Reshape(x, tensor.Shape{64, 64, 1, 1})), G.Must(G.Reshape(G.Must(G.Sin(x)), tensor.Shape{64, 64, 1, 1})), tensor.Shape{1, 1}, nil, []int{1, 1}, nil)
			}
			return G.Mul(a, G.Must(G.Sin(a)))
		}, form.New(draw.Seed(2).Fill(make([]float64, form.Size()))), false)
		c := Change{V: draw.Seed(3).Fill(make([]float64, form.Size()))}
		if rough, want := r.slope(c, Options{Rough: true}).Value, r.slope(c, Options{}).Value; rough == want || math.Abs(rough-want) > 1e-2 {
			t.Errorf("transposed %v: got %v, want about %v", transposed, rough, want)
		}
	}
}

func TestKinksAndJumps(t *testing.T) {
	zero := func(*G.Node) (*G.Node, error) { return G.NewConstant(0.0), nil }
	compare := func(f func(a, b *G.Node, same bool) (*G.Node, error)) function {
		return with(func(a, b *G.Node) (*G.Node, error) { return f(a, b, true) }, zero)
	}
	for _, c := range []struct {
		reason        string
		f             function
		ahead, behind float64
		breaks        diff.Kind
	}{
		{"abs", G.Abs, 1, -1, diff.Smooth},
		{"a product undoes the jump of its comparison", G.Rectify, 1, 0, diff.Smooth},
		{"a custom op", ops_extra.Relu, 1, 0, diff.Smooth},
		{"x·(x ≠ 0) is x", with(G.HadamardProd, compare(G.Ne)), 1, 1, diff.Smooth},
		{"two jumps that cancel", func(x *G.Node) (*G.Node, error) { return G.Add(G.Must(compare(G.Gt)(x)), G.Must(compare(G.Lte)(x))) }, 0, 0, diff.Smooth},
		{"a jump that stays", with(G.Add, compare(G.Gt)), 1, 1, diff.Jump},
		{"an infinite slope", G.Sqrt, 0, 0, diff.Jump},
	} {
		r, one := replayOf(t, c.f, vector(G.Float64, 0, 2), true), Change{V: []float64{1}}
		ahead, behind := r.slope(one, Options{Side: Ahead}), r.slope(one, Options{Side: Behind})
		if math.Abs(ahead.Value-c.ahead)+math.Abs(behind.Value-c.behind) > 1e-12 || ahead.Break != c.breaks || (ahead.Sites > 0) != (c.ahead != c.behind) {
			t.Errorf("%s: got %+v and %+v", c.reason, ahead, behind)
		}
		if away := r.slope(Change{1, []float64{1}}, Options{}); away.Sites > 0 || away.Break != diff.Smooth {
			t.Errorf("%s, away from 0: got %+v", c.reason, away)
		}
	}
}

// byDtype is an op that computes another function in float32.
type byDtype struct {
	*testop.Op
	single *testop.Op
}

func (o byDtype) Do(x ...G.Value) (G.Value, error) {
	if x[0].Dtype() == G.Float32 {
		return o.single.Do(x...)
	}
	return o.Op.Do(x...)
}

func TestAnOpIsWidenedOnlyIfItComputesTheSame(t *testing.T) {
	for name, c := range map[string]struct {
		single func(float64) float64
		narrow bool
	}{
		"the same":                      {math.Sin, false},
		"the same value, another slope": {func(x float64) float64 { return math.Sin(x) + 1e-3*math.Sin(math.Pi*x) }, true},
		"a dead zone":                   {func(x float64) float64 { return math.Sin(x) * math.Min(math.Floor(1e7*math.Abs(x)), 1) }, true},
	} {
		op := byDtype{testop.Unary("f", math.Sin, nil).Bound(1), testop.Unary("f", c.single, nil).Bound(1)}
		r := replayOf(t, func(x *G.Node) (*G.Node, error) { return G.ApplyOp(op, x) }, vector(G.Float32, 0, 1, -2), true)
		if got := len(r.Narrow()) > 0; got != c.narrow {
			t.Errorf("%s: differenced in float32 is %v", name, got)
		}
	}
}

func TestAnOpIsElementwiseOnlyIfNoElementReachesAnother(t *testing.T) {
	for _, size := range []int{2, 37, 3000, 3001, 3002, 3003, 3004} {
		for _, coupling := range []float64{0, 1} {
			op := testop.Op{Name: fmt.Sprint(coupling), Forward: func(x [][]float64) []float64 {
				y := slices.Clone(x[0])
				y[size-1] += coupling * x[0][0]
				return y
			}}
			x := draw.Seed(2).Fill(make([]float64, size))
			r := replayOf(t, func(x *G.Node) (*G.Node, error) { return op.Apply(x) }, vector(G.Float64, x...), true)
			if got := r.slope(Change{V: []float64{1}}, Options{}).Value; math.Abs(got-1-coupling) > 1e-8 || r.HasBlackBox() != (coupling != 0) {
				t.Errorf("%d elements, coupled by %v: got the slope %v", size, coupling, got)
			}
		}
	}
}
