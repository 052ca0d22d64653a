package proof

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// wantReport requires a verdict, and just these kinds among the warnings and the notes on cancellation.
func wantReport(t *testing.T, r *gradcheck.Report, err error, want gradcheck.Verdict, kinds ...string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range r.Findings {
		if f.Kind == "terms-cancel" || slices.Contains(r.Warnings, f.Text) {
			got = append(got, f.Kind)
		}
	}
	if r.Verdict != want || !slices.Equal(got, kinds) {
		t.Errorf("want %v with %q, got\n%v", want, kinds, r)
	}
}

func checkOneOp(op testop.Op, x G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
	return gradcheck.Check(gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return op.Apply(x) }), []G.Value{x}, opts...)
}

func tensorOf(dtype tensor.Dtype, data []float64, shape ...int) G.Value {
	return values.Form{Dtype: dtype, Shape: shape}.New(slices.Clone(data))
}

// arithmetics are the ways in which a custom op can be run.
var arithmetics = []struct {
	dtype  tensor.Dtype
	only32 bool
}{{G.Float64, false}, {G.Float32, false}, {G.Float32, true}}

func TestAnOpThatIsSteepElsewhereGetsNoAllowanceForThat(t *testing.T) {
	for _, eps := range []float64{1e-8, 1e-12} {
		for name, c := range map[string]struct{ f, df func(float64) float64 }{
			"reciprocal":   {func(x float64) float64 { return 1 / (x + eps) }, func(x float64) float64 { return -math.Pow(x+eps, -2) }},
			"inverse root": {func(x float64) float64 { return 1 / math.Sqrt(x+eps) }, func(x float64) float64 { return -0.5 * math.Pow(x+eps, -1.5) }},
			"logarithm":    {func(x float64) float64 { return math.Log(x + eps) }, func(x float64) float64 { return 1 / (x + eps) }},
		} {
			for _, a := range arithmetics {
				for _, factor := range []float64{1, -1, 0, 1.01} {
					for _, size := range []float64{1, 1e4} {
						t.Run(fmt.Sprint(name, eps, a, factor, size), func(t *testing.T) {
							op := testop.Unary(name, c.f, func(x float64) float64 { return factor * c.df(x) })
							op.Only32 = a.only32
							r, err := checkOneOp(op, tensorOf(a.dtype, []float64{0.5 * size, size, 2 * size}, 3))
							if factor == 1 {
								wantReport(t, r, err, gradcheck.Pass)
							} else {
								wantReport(t, r, err, gradcheck.Fail)
							}
						})
					}
				}
			}
		}
	}
}

// Float32 rounds these slopes by far more than the mistakes, which show only in float64.
func TestAMistakeBelowFloat32sRoundingIsFoundInFloat64(t *testing.T) {
	for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.2: gradcheck.Fail} {
		op := testop.Unary("tanh", math.Tanh, func(x float64) float64 { return factor * (1 - math.Pow(math.Tanh(x), 2)) })
		op.Backward32 = func(x [][]float64, up []float64) [][]float64 {
			return [][]float64{testop.Map(x[0], func(i int, v float64) float64 {
				y := float32(math.Tanh(v))
				return up[i] * factor * float64(1-float32(y*y))
			})}
		}
		r, err := checkOneOp(op, tensorOf(G.Float32, []float64{7.5, -7.7, 8, 8.2}, 4))
		if want == gradcheck.Pass {
			wantReport(t, r, err, want, "rounded-gradient")
		} else {
			wantReport(t, r, err, want)
		}
	}
}

func TestABackwardThatIsWrongOnlyInFloat32Fails(t *testing.T) {
	reciprocal := func(factor float64) testop.Op {
		return testop.Unary("reciprocal", func(x float64) float64 { return 1 / (x + 1e-8) },
			func(x float64) float64 { return -factor / ((x + 1e-8) * (x + 1e-8)) })
	}
	op := reciprocal(1)
	op.Backward32 = reciprocal(1.002).Backward
	r, err := checkOneOp(op, tensorOf(G.Float32, []float64{0.5, 1, 2}, 3))
	wantReport(t, r, err, gradcheck.Fail)
}

// The slope 1 − 1/(1 + eˣ) is exactly 0 at these points, though the forward keeps its digits.
func TestASlopeThatIsStuckOnAStairIsRounding(t *testing.T) {
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	x := tensorOf(G.Float64, []float64{-38, -40, -45}, 3)
	r, err := checkOneOp(testop.Unary("softplus", softplus, func(x float64) float64 { return 1 - 1/(1+math.Exp(x)) }), x)
	wantReport(t, r, err, gradcheck.Pass, "low-resolution")
	if strings.Contains(r.Warnings[0], "float64") {
		t.Errorf("float64 is advised for float64: %s", r.Warnings[0])
	}
	r, err = checkOneOp(testop.Unary("softplus", softplus, func(float64) float64 { return 0 }), x)
	wantReport(t, r, err, gradcheck.Fail)
}

// Its slope does not respond to the last places either, and is a million times steeper beyond the kink.
func TestASmallLeakIsNotTakenForAStair(t *testing.T) {
	const leak = 1e-6
	for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.5: gradcheck.Fail} {
		op := testop.Unary("leaky", func(x float64) float64 { return max(x, leak*x) }, func(x float64) float64 {
			if x > 0 {
				return 1
			}
			return factor * leak
		})
		op.Only32 = true
		r, err := checkOneOp(op, tensorOf(G.Float32, []float64{-0.5, -1, -2}, 3))
		wantReport(t, r, err, want)
	}
}

// unitRows scales each row to x/√(Σx² + 1e-12). Its backward has a share of the projection term.
func unitRows(columns int, projection float64) testop.Op {
	dot := func(a, b []float64, position int) (sum float64) {
		start := position / columns * columns
		for i := start; i < start+columns; i++ {
			sum += a[i] * b[i]
		}
		return sum
	}
	return testop.Op{
		Name: "unit rows",
		Forward: func(x [][]float64) []float64 {
			return testop.Map(x[0], func(i int, v float64) float64 { return v / math.Sqrt(dot(x[0], x[0], i)+1e-12) })
		},
		Backward: func(x [][]float64, up []float64) [][]float64 {
			return [][]float64{testop.Map(x[0], func(i int, v float64) float64 {
				squares := dot(x[0], x[0], i) + 1e-12
				return (up[i] - projection*v*dot(x[0], up, i)/squares) / math.Sqrt(squares)
			})}
		},
	}
}

func TestPaddingRowsHideNoErrorInTheOthers(t *testing.T) {
	const columns = 4
	for _, c := range []struct{ rows, padding int }{{3, 1}, {4, 3}, {300, 1}, {300, 220}} {
		for _, a := range arithmetics {
			for projection, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 0: gradcheck.Fail, 0.95: gradcheck.Fail} {
				t.Run(fmt.Sprint(c, a, projection), func(t *testing.T) {
					data := values.Floats(gradcheck.RandomInputs(a.dtype, []int{c.rows, columns})[0])
					clear(data[:c.padding*columns])
					op := unitRows(columns, projection)
					op.Only32 = a.only32
					r, err := checkOneOp(op, tensorOf(a.dtype, data, c.rows, columns))
					wantReport(t, r, err, want)
				})
			}
		}
	}
}

func TestAnInputWhoseTermsCancelGetsANote(t *testing.T) {
	beforeBatchNorm := func(in G.Nodes) (G.Nodes, error) {
		y, _, _, _, err := G.BatchNorm(G.Must(G.BroadcastAdd(in[0], in[1], nil, []byte{0})), in[2], in[3], 0.9, 1e-5)
		return G.Nodes{y}, err
	}
	onKeys := func(in G.Nodes) (G.Nodes, error) {
		keys := G.Must(G.BroadcastAdd(in[0], in[1], nil, []byte{0}))
		y, err := G.SoftMax(G.Must(G.Mul(G.Must(G.Square(G.Must(G.Sigmoid(G.Must(G.Add(in[2], in[3])))))), G.Must(G.Transpose(keys)))))
		return G.Nodes{y}, err
	}
	for name, model := range map[string]gradcheck.Model{"before BatchNorm": beforeBatchNorm, "on keys": onKeys} {
		for _, dtype := range []tensor.Dtype{G.Float32, G.Float64} {
			for _, width := range []int{3, 80} {
				t.Run(fmt.Sprint(name, dtype, width), func(t *testing.T) {
					row := []int{1, width}
					r, err := gradcheck.Check(model, gradcheck.RandomInputs(dtype, []int{6, width}, row, row, row),
						gradcheck.WithNames("x", "bias", "a", "b"))
					wantReport(t, r, err, gradcheck.Pass, "terms-cancel")
					if !strings.Contains(r.String(), "gradient of bias cancel") || strings.Contains(r.String(), "float64") {
						t.Errorf("got\n%v", r)
					}
				})
			}
		}
	}
}

func TestASmallGradientIsNotTakenForOneThatCancels(t *testing.T) {
	r, err := gradcheck.Check(gradcheck.Unary(G.Tanh), []G.Value{tensorOf(G.Float32, []float64{12, 30}, 2)})
	wantReport(t, r, err, gradcheck.Pass, "rounded-gradient")
	r, err = gradcheck.Check(gradcheck.Unary(G.Rectify), []G.Value{tensorOf(G.Float32, []float64{-1, -2}, 2)})
	wantReport(t, r, err, gradcheck.Pass, "zero-gradient")
}

// Two last places of float32 change the slope of atanh here by several percent, and a mistake must not hide in that.
func TestAMistakeBesideAPoleFailsInFloat32(t *testing.T) {
	x := tensorOf(f32, []float64{1 - 0x1p-18}, 1)
	for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.02: gradcheck.Fail} {
		op := testop.Unary("atanh", math.Atanh, func(x float64) float64 { return factor / (1 - x*x) })
		r, err := checkOneOp(op, x)
		wantReport(t, r, err, want)
	}
}

// The float64 path lacks the ripple, so float32's values must be the ones that are differenced.
func TestAFastRippleInFloat32AloneIsNotTakenForRounding(t *testing.T) {
	const height, frequency = 5e-3, 15
	ripple := testop.Unary("ripple",
		func(x float64) float64 { return x + height*math.Sin(frequency*x) },
		func(x float64) float64 { return 1 + height*frequency*math.Cos(frequency*x) })
	op := testop.Scale(1)
	op.Forward32 = ripple.Forward
	op.Backward32 = ripple.Backward
	r, err := checkOneOp(op, tensorOf(f32, []float64{24.4364, 24.76, 23.871, 24.3233}, 4))
	if err != nil || r.Verdict != gradcheck.Pass {
		t.Errorf("want a Pass, got %v\n%v", err, r)
	}
}

// In float32 the op computes (1 + x/64)⁶⁴, whose rounding is about as large as its distance from eˣ. Its slope is
// 0.2% below that of eˣ here.
func TestANoisyApproximationInFloat32IsHeldToItsOwnSlope(t *testing.T) {
	const power = 64
	base := func(x float64) float64 { return float64(float32(1 + x/power)) }
	fast := testop.Unary("fast exp",
		func(x float64) float64 { return math.Pow(base(x), power) },
		func(x float64) float64 { return math.Pow(base(x), power-1) })
	for seed := range uint64(10) {
		x := tensorOf(f32, testop.Map(draws(seed, 3), func(_ int, u float64) float64 { return 0.13 + 0.01*u }), 3)
		op := testop.Unary("fast exp", math.Exp, math.Exp)
		op.Forward32 = fast.Forward
		r, err := checkOneOp(op, x)
		wantReport(t, r, err, gradcheck.Fail)

		op.Backward32 = fast.Backward
		r, err = checkOneOp(op, x)
		wantReport(t, r, err, gradcheck.Pass)
	}
}

// The LispMachine also records a gradient for the operand that is not checked, which has another size.
func TestAnElementwiseOpWithAFixedOperandOfAnotherSizeIsMeasured(t *testing.T) {
	op := testop.Op{
		Name: "gain",
		Forward: func(x [][]float64) []float64 {
			return testop.Map(x[0], func(_ int, v float64) float64 { return x[1][0] * v })
		},
		Backward: func(x [][]float64, upstream []float64) [][]float64 {
			forgetsGain := slices.Clone(upstream)
			return [][]float64{forgetsGain, {upstream[0], 0}}
		},
	}
	model := gradcheck.Unary(func(x *G.Node) (*G.Node, error) {
		gain := G.NodeFromAny(x.Graph(), tensorOf(G.Float64, []float64{3, 0}, 2), G.WithName("gain"))
		return op.Apply(x, gain)
	})
	inputs := []G.Value{tensorOf(G.Float64, []float64{1, -2, 0.5}, 3)}
	r, err := gradcheck.Check(model, inputs, gradcheck.WithMachine(gradcheck.Lisp), gradcheck.Ignore("own-variables"))
	wantReport(t, r, err, gradcheck.Fail)
}

// The element 5 crosses a jump when it moves in its last places.
func TestAJumpAtOneElementIsNoRoundingThatExcusesTheOthers(t *testing.T) {
	reversed := func(x []float64) []float64 {
		return testop.Map(x, func(i int, _ float64) float64 { return x[len(x)-1-i] })
	}
	op := testop.Op{
		Name: "stepped",
		Forward: func(x [][]float64) []float64 {
			return testop.Map(reversed(x[0]), func(_ int, v float64) float64 { return v + math.Floor(v/5) + math.Ceil(v/5) })
		},
		Backward: func(_ [][]float64, upstream []float64) [][]float64 {
			return [][]float64{testop.Map(reversed(upstream), func(_ int, u float64) float64 { return 1.01 * u })}
		},
	}
	r, err := checkOneOp(op, tensorOf(G.Float64, []float64{1, 5, -1.5, 2}, 4))
	if err != nil || !blames(r, "stepped") {
		t.Errorf("got the error %v, and\n%v", err, r)
	}
}

// The results are so near 1 that float32 cannot show the mistake. The same op in float64 does.
func TestASaturatedBackwardThatIsWrongOnlyInFloat32Fails(t *testing.T) {
	slope := func(x float64) float64 { return 1 / (math.Cosh(x) * math.Cosh(x)) }
	op := testop.Unary("tanh", math.Tanh, slope)
	op.Forward32 = op.Forward
	op.Backward32 = testop.Unary("tanh", math.Tanh, func(x float64) float64 { return 3 * slope(x) }).Backward
	r, err := checkOneOp(op, tensorOf(G.Float32, []float64{4.5, -5, 5.5}, 3))
	wantReport(t, r, err, gradcheck.Fail)
}
