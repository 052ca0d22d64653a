package proof

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

var (
	f64, f32 = tensor.Float64, tensor.Float32
	dtypes   = []tensor.Dtype{f64, f32}
	machines = []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp}
	must     = G.Must
)

// target is the relative error that must always be caught.
var target = map[tensor.Dtype]float64{f64: 1e-6, f32: 1e-3}

// layer is a function of one node.
type layer = func(x *G.Node) (*G.Node, error)

func chain(layers ...layer) layer {
	return func(x *G.Node) (*G.Node, error) {
		for _, l := range layers {
			x = must(l(x))
		}
		return x, nil
	}
}

func modelOf(l layer) gradcheck.Model {
	return func(in G.Nodes) (G.Nodes, error) {
		y, err := l(in[0])
		return G.Nodes{y}, err
	}
}

func layerOf(op testop.Op) layer { return func(x *G.Node) (*G.Node, error) { return op.Apply(x) } }

// onWeight is a hook for a network that applies l to one of its learnables.
func onWeight(position int, l layer) func(int, *G.Node) (*G.Node, error) {
	return func(k int, w *G.Node) (*G.Node, error) {
		if k != position {
			return w, nil
		}
		return l(w)
	}
}

func opaque(name string, f, df func(float64) float64) layer {
	return layerOf(testop.Unary(name, f, df))
}

// sumLoss returns an op whose first result is Σ f(x), and whose others are 0. Its backward claims the slope df.
func sumLoss(f, df func(float64) float64) testop.Op {
	return testop.Op{
		Name: "loss",
		Forward: func(x [][]float64) []float64 {
			y := make([]float64, len(x[0]))
			for _, element := range x[0] {
				y[0] += f(element)
			}
			return y
		},
		Backward: func(x [][]float64, upstream []float64) [][]float64 {
			return [][]float64{testop.Map(x[0], func(_ int, v float64) float64 { return upstream[0] * df(v) })}
		},
	}
}

func constant(like *G.Node, c float64) *G.Node {
	return G.NewConstant(values.Form{Dtype: like.Dtype(), Scalar: true}.New([]float64{c}))
}

func plus(c float64) layer {
	return func(x *G.Node) (*G.Node, error) { return G.Add(x, constant(x, c)) }
}

func times(c float64) layer {
	return func(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, constant(x, c)) }
}

// value makes a tensor, which is a vector if no shape is given.
func value(dt tensor.Dtype, data []float64, shape ...int) G.Value {
	if shape == nil {
		shape = []int{len(data)}
	}
	return values.Clone(values.Form{Dtype: dt, Shape: shape}.New(data))
}

// normal makes a tensor of normal numbers with some deviation.
func normal(rng *rand.Rand, dt tensor.Dtype, deviation float64, shape ...int) G.Value {
	data := make([]float64, values.Size(shape))
	for i := range data {
		data[i] = deviation * rng.NormFloat64()
	}
	return values.Form{Dtype: dt, Shape: shape}.New(data)
}

// draws returns n standard normal numbers.
func draws(seed uint64, n int) []float64 { return values.Floats(normal(seeded(seed), f64, 1, n)) }

// around returns n normal numbers.
func around(mean, deviation float64, n int) []float64 {
	return testop.Map(draws(1, n), func(_ int, u float64) float64 { return mean + deviation*u })
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// expect checks a model and fails the test unless the verdict is want.
func expect(t testing.TB, want gradcheck.Verdict, model gradcheck.Model, inputs []G.Value, opts ...gradcheck.Option) *gradcheck.Report {
	t.Helper()
	r, err := gradcheck.Check(model, inputs, opts...)
	if err != nil {
		t.Fatal(err)
	}
	if r.Verdict != want {
		t.Errorf("want %v, got:\n%v", want, r)
	}
	return r
}

// eachSetting runs a subtest for each machine and each of some dtypes; both if none is given.
func eachSetting(t *testing.T, name string, only []tensor.Dtype, test func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option)) {
	if only == nil {
		only = dtypes
	}
	for _, dt := range only {
		for _, m := range machines {
			t.Run(name+"/"+dt.String()+"/"+m.String(), func(t *testing.T) { test(t, dt, gradcheck.WithMachine(m)) })
		}
	}
}

func euclid(x []float64) float64 { return floats.Norm(x, 2) }

// hasFinding reports whether r has a finding of some kind.
func hasFinding(r *gradcheck.Report, kind string) bool {
	return slices.ContainsFunc(r.Findings, func(f gradcheck.Finding) bool { return f.Kind == kind })
}

// namesInput reports whether a finding of some kind names an input.
func namesInput(r *gradcheck.Report, kind string, input int) bool {
	name := regexp.MustCompile(`\b` + regexp.QuoteMeta(r.Inputs[input].Name) + `\b`)
	return slices.ContainsFunc(r.Findings, func(f gradcheck.Finding) bool { return f.Kind == kind && name.MatchString(f.Text) })
}

// unresolved reports whether a warning says that an error of the promised size could have
// passed in an input.
func unresolved(r *gradcheck.Report, input int) bool {
	return hasFinding(r, "hidden-fault") ||
		namesInput(r, "low-resolution", input) ||
		namesInput(r, "rounded-gradient", input) ||
		namesInput(r, "zero-gradient", input)
}

// flatIndex returns the row-major position of an element.
func flatIndex(index, shape []int) (position int) {
	for axis, i := range index {
		position = position*shape[axis] + i
	}
	return position
}

// blames reports whether r is a Fail that names an op.
func blames(r *gradcheck.Report, op string) bool {
	return r != nil && r.Verdict == gradcheck.Fail && slices.ContainsFunc(r.Culprits, func(c gradcheck.Culprit) bool { return c.Op == op })
}
