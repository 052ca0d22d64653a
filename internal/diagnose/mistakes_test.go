package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// byElement returns an op that applies f to each element. gradient gives the gradient of the i-th element.
func byElement(f func(x float64) float64, gradient func(a ops_extra.Args, i int) float64) *ops_extra.Op {
	return ops_extra.NewOp("op", func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Out[i] = f(x)
		}
		return nil
	}, func(a ops_extra.Args) error {
		for i := range a.In[0] {
			a.Grads[0][i] = gradient(a, i)
		}
		return nil
	})
}

// elementwise returns an op that applies f to each element, and claims a slope in terms of its input and output.
func elementwise(f func(x float64) float64, slope func(x, y float64) float64) *ops_extra.Op {
	return byElement(f, func(a ops_extra.Args, i int) float64 { return a.Upstream[i] * slope(a.In[0][i], a.Out[i]) })
}

// whole returns an op whose output has some shape, or that of its inputs if the shape is nil.
func whole(shape tensor.Shape, forward, backward func(a ops_extra.Args)) *ops_extra.Op {
	op := ops_extra.NewOp("op",
		func(a ops_extra.Args) error { forward(a); return nil },
		func(a ops_extra.Args) error { backward(a); return nil })
	if shape == nil {
		return op
	}
	return op.WithShape(func([]tensor.Shape) (tensor.Shape, error) { return shape, nil })
}

func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }
func swish(x float64) float64    { return x * sigmoid(x) }
func cube(x float64) float64     { return x * x * x }
func leaky(x float64) float64    { return max(x, 0.1*x) }
func hardTanh(x float64) float64 { return min(max(x, -1), 1) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func softmaxForward(a ops_extra.Args) {
	for i, x := range a.In[0] {
		a.Out[i] = math.Exp(x - floats.LogSumExp(a.In[0]))
	}
}

var picked = []int{2, 0, 2, 5, 0, 1}

func gatherForward(a ops_extra.Args) {
	for i, j := range picked {
		a.Out[i] = a.In[0][j]
	}
}

func smoothForward(a ops_extra.Args) {
	for i := range a.Out {
		a.Out[i] = a.In[0][i] + 3*a.In[0][i+1]
	}
}

// productForward multiplies two matrices of 3 by 3.
func productForward(a ops_extra.Args) {
	eachTermOfAProduct(func(row, inner, col int) { a.Out[3*row+col] += a.In[0][3*row+inner] * a.In[1][3*inner+col] })
}

func eachTermOfAProduct(visit func(row, inner, col int)) {
	for term := range 27 {
		visit(term/9, term/3%3, term%3)
	}
}

func culpritOf(t *testing.T, op *ops_extra.Op, seed draw.Seed, inputs ...G.Value) check.Culprit {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) {
		y, err := op.Apply(in...)
		return G.Nodes{y}, err
	}
	outcome, err := check.Model(scoped.Context(t), check.Settings{Seed: seed}, model, inputs)
	if err != nil {
		t.Fatal(err)
	}
	if len(outcome.Culprits) != 1 {
		t.Fatalf("got %d culprits", len(outcome.Culprits))
	}
	return outcome.Culprits[0]
}

type usualMistake struct {
	name   string
	op     *ops_extra.Op
	shapes [][]int // of the inputs; nil stands for one vector of 8
	want   string  // in the pattern or the remedy; "" if there must be neither
}

func mistakesInASlope() []usualMistake {
	type args = ops_extra.Args
	noise := rand.New(rand.NewPCG(1, 2))
	return []usualMistake{
		{name: "sigmoid from x", op: elementwise(sigmoid, func(x, _ float64) float64 { return x * (1 - x) }),
			want: "input where its formula needs the output"},
		{name: "sine from y", op: elementwise(math.Sin, func(_, y float64) float64 { return math.Cos(y) }),
			want: "output where its formula needs the input"},
		{name: "no slope", op: elementwise(math.Tanh, func(_, _ float64) float64 { return 1 }), want: "slope is left out"},
		{name: "value for slope", op: elementwise(math.Sin, func(_, y float64) float64 { return y }), want: "output as its slope"},
		{name: "first term only", op: elementwise(swish, func(x, _ float64) float64 { return sigmoid(x) }), want: "Add the term x·h′(x)"},
		{name: "second term only", op: elementwise(swish, func(x, y float64) float64 { return y * (1 - sigmoid(x)) }),
			want: "Add the term h(x)"},
		{name: "reciprocal", op: elementwise(math.Atan, func(x, _ float64) float64 { return 1 + x*x }), want: "reciprocal"},
		{name: "exponent too high", op: elementwise(cube, func(_, y float64) float64 { return 3 * y }), want: "true gradient times the input"},
		{name: "exponent too low", op: elementwise(cube, func(x, _ float64) float64 { return 3 * x }), want: "divided by the input"},
		{name: "no residual term", op: elementwise(func(x float64) float64 { return x + math.Sin(x) },
			func(x, _ float64) float64 { return math.Cos(x) }), want: "a constant times the upstream gradient"},
		{name: "no sign", op: elementwise(func(x float64) float64 { return math.Sin(math.Abs(x)) },
			func(x, _ float64) float64 { return math.Cos(x) }), want: "wrong sign in some elements"},
		{name: "no leak", op: elementwise(leaky, func(x, _ float64) float64 { return oneIf(x > 0) }), want: "is wrong where the input is from -"},
		{name: "clip on one side", op: elementwise(hardTanh, func(x, _ float64) float64 { return oneIf(x < 1) }),
			want: "only where the true gradient is zero"},
		{name: "rounding", op: elementwise(math.Round, func(_, _ float64) float64 { return 1 }), want: "intended, use ops_extra.StraightThrough"},
		{name: "misplaced parenthesis", op: byElement(math.Tanh, func(a args, i int) float64 { return a.Upstream[i] - a.Out[i]*a.Out[i] }),
			want: "term without the upstream gradient"},
		{name: "sign of the upstream", op: byElement(leaky, func(a args, i int) float64 { return leaky(a.Upstream[i]) }),
			want: "not proportional to the upstream gradient"},
		{name: "a new draw", op: elementwise(math.Sin, func(_, _ float64) float64 { return noise.Float64() }), want: "from run to run"},
		{name: "short loop", op: byElement(cube, func(a args, i int) float64 { return 3 * a.In[0][i] * a.In[0][i] * a.Upstream[i] * oneIf(i < 7) }),
			want: "loop that ends one element early"},
		{name: "another function", op: elementwise(math.Sin, func(x, _ float64) float64 { return math.Exp(x) })},
		{name: "no square", op: elementwise(math.Tanh, func(_, y float64) float64 { return 1 - y })},
	}
}

func mistakesInASum() []usualMistake {
	type args = ops_extra.Args
	return []usualMistake{
		{name: "gather assigns", want: "write += in place of =", op: whole(tensor.Shape{6}, gatherForward, func(a args) {
			for i, j := range picked {
				a.Grads[0][j] = a.Upstream[i]
			}
		})},
		{name: "gather assigns in reverse", want: "term of the first one", op: whole(tensor.Shape{6}, gatherForward, func(a args) {
			for i, j := range slices.Backward(picked) {
				a.Grads[0][j] = a.Upstream[i]
			}
		})},
		{name: "filter assigns", want: "write += in place of =", op: whole(tensor.Shape{7}, smoothForward, func(a args) {
			for i, u := range a.Upstream {
				a.Grads[0][i] = u
				a.Grads[0][i+1] = 3 * u
			}
		})},
		{name: "filter skips an output", want: "lacks some terms", op: whole(tensor.Shape{7}, smoothForward, func(a args) {
			for i, u := range a.Upstream[:6] {
				a.Grads[0][i] += u
				a.Grads[0][i+1] += 3 * u
			}
		})},
		{name: "diagonal of a softmax", want: "lacks the terms of the other outputs", op: whole(nil, softmaxForward, func(a args) {
			for i, y := range a.Out {
				a.Grads[0][i] = a.Upstream[i] * y * (1 - y)
			}
		})},
		{name: "scan runs forwards", want: "forward direction", op: whole(nil,
			func(a args) { floats.CumSum(a.Out, a.In[0]) },
			func(a args) { floats.CumSum(a.Grads[0], a.Upstream) })},
		{name: "mean does not divide", want: "divide by 8", op: whole(tensor.ScalarShape(),
			func(a args) { a.Out[0] = floats.Dot(a.In[0], a.In[0]) / 8 },
			func(a args) { floats.ScaleTo(a.Grads[0], 2*a.Upstream[0], a.In[0]) })},
		{name: "norm does not divide", want: "The factor equals the output", op: whole(tensor.ScalarShape(),
			func(a args) { a.Out[0] = floats.Norm(a.In[0], 2) },
			func(a args) { floats.ScaleTo(a.Grads[0], a.Upstream[0], a.In[0]) })},
		{name: "product has no transpose", want: "transpose of input 1", shapes: [][]int{{3, 3}, {3, 3}},
			op: whole(nil, productForward, func(a args) {
				eachTermOfAProduct(func(row, inner, col int) {
					a.Grads[0][3*row+inner] += a.Upstream[3*row+col] * a.In[1][3*col+inner]
					a.Grads[1][3*inner+col] += a.Upstream[3*row+col] * a.In[0][3*row+inner]
				})
			})},
		{name: "product assigns", want: "write += in place of =", shapes: [][]int{{3, 3}, {3, 3}},
			op: whole(nil, productForward, func(a args) {
				eachTermOfAProduct(func(row, inner, col int) {
					a.Grads[0][3*row+inner] = a.Upstream[3*row+col] * a.In[1][3*inner+col]
					a.Grads[1][3*inner+col] += a.Upstream[3*row+col] * a.In[0][3*row+inner]
				})
			})},
	}
}

func TestUsualMistakesGetTheirOwnPattern(t *testing.T) {
	for _, m := range slices.Concat(mistakesInASlope(), mistakesInASum()) {
		if m.shapes == nil {
			m.shapes = [][]int{{8}}
		}
		for seed, dt := range []tensor.Dtype{G.Float64, G.Float32} {
			t.Run(fmt.Sprint(m.name, " in ", dt), func(t *testing.T) {
				culprit := culpritOf(t, m.op, draw.Seed(seed+1), gradcheck.RandomInputs(dt, m.shapes...)...)
				got := strings.TrimSpace(culprit.Pattern + " " + culprit.Remedy)
				if !strings.Contains(got, m.want) || m.want == "" && got != "" {
					t.Errorf("got %q, want %q", got, m.want)
				}
			})
		}
	}
}

// At these inputs, the wrong elements alone would suggest the other mistake.
func TestAnErrorByValueIsToldFromOneByPosition(t *testing.T) {
	noLeak := elementwise(leaky, func(x, _ float64) float64 { return oneIf(x > 0) })
	culprit := culpritOf(t, noLeak, 1, vector(G.Float64, 1, 2, 3, -1))
	if want := "is wrong where the input is -1, and right where it is from 1 to 3"; culprit.Pattern != want || strings.Contains(culprit.Remedy, "loop") {
		t.Errorf("got %q and %q, want %q", culprit.Pattern, culprit.Remedy, want)
	}

	firstHalf := byElement(math.Exp, func(a ops_extra.Args, i int) float64 { return a.Upstream[i] * a.Out[i] * oneIf(i < 3) })
	culprit = culpritOf(t, firstHalf, 1, vector(G.Float64, -3, -2, -1, 1, 2, 3))
	if want := "is right in some elements and wrongly zero in the others"; culprit.Pattern != want || culprit.Remedy != "" {
		t.Errorf("got %q and %q, want %q", culprit.Pattern, culprit.Remedy, want)
	}
}

// The tolerance follows the wrong gradient here, and is larger than the true one.
func TestAMeanOfManyElementsThatDoesNotDivideIsRecognised(t *testing.T) {
	const size = 20_000
	meanSquare := whole(tensor.ScalarShape(),
		func(a ops_extra.Args) { a.Out[0] = floats.Dot(a.In[0], a.In[0]) / size },
		func(a ops_extra.Args) { floats.ScaleTo(a.Grads[0], 2*a.Upstream[0], a.In[0]) })
	culprit := culpritOf(t, meanSquare, 1, gradcheck.RandomInputs(G.Float32, []int{size})...)
	if !strings.Contains(culprit.Remedy, "divide by 20000") {
		t.Errorf("got %q and %q", culprit.Pattern, culprit.Remedy)
	}
}

func TestAKinkIsBlamedOnlyIfTheOpIsRightElsewhere(t *testing.T) {
	for want, slope := range map[string]func(x float64) float64{
		"has a flipped sign": func(x float64) float64 { return -0.1 - 0.9*oneIf(x > 0) },
		"is wrong on a kink": func(x float64) float64 { return 0.1 + 0.9*oneIf(x > 0) + 5*oneIf(x == 0) },
	} {
		// All outputs read one element of the second input, so the op is not elementwise.
		op := whole(nil, func(a ops_extra.Args) {
			for i, x := range a.In[0] {
				a.Out[i] = leaky(x) * a.In[1][0]
			}
		}, func(a ops_extra.Args) {
			for i, x := range a.In[0] {
				a.Grads[0][i] = a.Upstream[i] * slope(x) * a.In[1][0]
				a.Grads[1][0] += a.Upstream[i] * leaky(x)
			}
		})
		got := culpritOf(t, op, 1, vector(G.Float64, 1, 0, -2, 0, 3), vector(G.Float64, 2, 3, 4, 5, 6)).Pattern
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSwappedGradientsAreNumberedAsTheOpsInputs(t *testing.T) {
	difference := whole(nil, func(a ops_extra.Args) {
		floats.SubTo(a.Out, a.In[1], a.In[2])
		floats.Mul(a.Out, a.In[0])
	}, func(a ops_extra.Args) {
		floats.MulTo(a.Grads[2], a.Upstream, a.In[0])
		floats.ScaleTo(a.Grads[1], -1, a.Grads[2])
	})
	model := func(in G.Nodes) (G.Nodes, error) {
		y, err := difference.Apply(G.NodeFromAny(in[0].Graph(), vector(G.Float64, 1, 2, 3), G.WithName("data")), in[0], in[1])
		return G.Nodes{y}, err
	}
	outcome, err := check.Model(scoped.Context(t), check.Settings{}, model, gradcheck.RandomInputs(G.Float64, []int{3}, []int{3}))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := outcome.Culprits[0].Pattern, "is swapped between inputs 1 and 2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheOwnErrorOfAnElementwiseOpIsItsSlope(t *testing.T) {
	noSquare := elementwise(math.Tanh, func(_, y float64) float64 { return 1 - y })
	own := culpritOf(t, noSquare, 1, vector(G.Float64, 0.7)).OwnError
	if want := "At x = 0.7 your backward gives slope 0.396, and the true slope is 0.635."; own.Text != want || own.Slopes != nil {
		t.Errorf("got %+v, want %q and no plot of one point", own, want)
	}

	slopes := culpritOf(t, noSquare, 1, gradcheck.RandomInputs(G.Float64, []int{30, 40})...).OwnError.Slopes
	if len(slopes.X) < evidence.MaxSlopes-1 || len(slopes.X) > evidence.MaxSlopes || !slices.IsSorted(slopes.X) {
		t.Fatalf("got the points %v", slopes.X)
	}
	for k, x := range slopes.X {
		y := math.Tanh(x)
		if math.Abs(slopes.Given[k]-(1-y)) > 1e-12 || math.Abs(slopes.True[k]-(1-y*y)) > 1e-6 {
			t.Errorf("at %v got %v and %v, want %v and %v", x, slopes.Given[k], slopes.True[k], 1-y, 1-y*y)
		}
	}
}

func TestTheOwnErrorOfAnotherOpIsOneDerivative(t *testing.T) {
	onePathWrong := whole(tensor.Shape{7}, smoothForward, func(a ops_extra.Args) {
		for i, u := range a.Upstream {
			a.Grads[0][i] += u * (1 + oneIf(i == 4))
			a.Grads[0][i+1] += 3 * u
		}
	})
	own := culpritOf(t, onePathWrong, 1, gradcheck.RandomInputs(G.Float64, []int{8})...).OwnError
	want := "For the derivative of the output at [4] with respect to the input at [4], your backward gives 2, and the true value is 1."
	if own.Text != want || own.Slopes != nil {
		t.Errorf("got %+v, want %q and no plot", own, want)
	}
}

func TestACulpritHasItsPlace(t *testing.T) {
	wrong := elementwise(math.Sin, func(_, y float64) float64 { return y })
	model := func(in G.Nodes) (G.Nodes, error) {
		hidden := G.Must(wrong.Apply(G.Must(G.Tanh(G.Must(G.Mul(in[0], in[1]))))))
		return G.Nodes{G.Must(G.Mul(G.Must(G.Tanh(hidden)), in[2]))}, nil
	}
	settings := check.Settings{Names: []string{"x", "w1", "w2"}}
	outcome, err := check.Model(scoped.Context(t), settings, model, gradcheck.RandomInputs(G.Float64, []int{2, 3}, []int{3, 3}, []int{3, 2}))
	if err != nil {
		t.Fatal(err)
	}
	place := outcome.Culprits[0].Place.String()
	if !strings.HasPrefix(place, "defined at mistakes_test.go:") || !strings.HasSuffix(place, ", after w1, before w2") {
		t.Errorf("got %q", place)
	}
}
