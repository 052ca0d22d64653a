package proof

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/corpus"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// extreme is an op of the corpus at operands of the kind that Explore tries.
type extreme struct {
	reason string
	op     string
	form   corpus.Form
	seed   uint64 // of the op's data; the check's is the next
	inputs [][]float64
}

// onesBut returns the 12 elements of a small operand: ones, except from some position on.
func onesBut(position int, others ...float64) []float64 {
	elements := slices.Repeat([]float64{1}, 12)
	copy(elements[position:], others)
	return elements
}

var extremes = []extreme{
	{"a narrow bend under a parabola", "SpringChain", corpus.Op64, 12,
		[][]float64{{0, 0, 0, 0, 0, 0, 0, -1e-9, 0, 0, 0, 0}, {-1e-8}}},
	{"a narrow bend in a tiny result", "RMSNorm", corpus.OnlyFloat32, 12,
		[][]float64{onesBut(4, 1e-5, 0, -3e-4, 0), {0.001, 0, 0.001, 0}}},
	{"operands far below ε", "Householder", corpus.Op32, 12,
		[][]float64{{0, 0, 0, 0, 0, 0, -1e-8, -1e-7, 0, 0, 2e-11, 1e-8}, {0, 0, -6.4e-12, -1e-10}}},
	{"a kink too close for the slope before it to show", "VolumeRendering", corpus.Op32, 12,
		[][]float64{onesBut(2, 1e-14, 2), onesBut(0, -0.54549, -1, -0.49, -0.7)}},
	{"a slope on a tie that is only rounding", "MinMaxScale", corpus.Op64, 12,
		[][]float64{onesBut(8, 3.2115378844096543, 3.2115378844096543, 1, -1.6888)}},
	{"a tie that float32 turns into a jump", "MinMaxScale", corpus.OnlyFloat32, 13,
		[][]float64{onesBut(11, -0.486)}},
	{"a mean that rounds at some values only", "Covariance", corpus.Op32, 12,
		[][]float64{slices.Repeat([]float64{1.5171225}, 12)}},
	{"ties that stay at the point nearby", "TopTwoGate", corpus.OnlyFloat32, 13,
		[][]float64{onesBut(8, 0, 1e-7, -1e-6, 1e-7)}},
	{"stairs from a large operand that does not move", "TripletLoss", corpus.Op64, 13,
		[][]float64{onesBut(10, 1e11), onesBut(0, 2), onesBut(0)}},
	{"stairs that a power magnifies", "KumaraswamySample", corpus.OnlyFloat32, 13,
		[][]float64{onesBut(11, 1e-4), onesBut(11, 0.03)}},
	{"tall stairs on a slope", "SquashedLogDensity", corpus.OnlyFloat32, 13,
		[][]float64{onesBut(1, 1.13), onesBut(1, 1.13)}},
	{"a softmax whose last places change nothing", "TemperedSoftmax", corpus.Op32, 13,
		[][]float64{{1, 0, 0, 0, 0, 0.1, 0, 0, 1, 1, 1, 10}, {0.01}}},
	{"an ε of a few last places", "Cholesky", corpus.Op32, 13,
		[][]float64{{1.4, 1, 1, 1, 1.4, 1.4, 1, 1, 1.4, 1.4, 1.4, 1, 1.4, 1.4, 1.4, 1.4}}},
	{"a weak bend at the scale of minute operands", "GlobalResponseNorm", corpus.Op64, 41,
		[][]float64{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1e-6}, {1, 1, 1, 1e-7}}},
	{"rounding that the last places do not change", "TemperedSoftmax", corpus.Op64, 41,
		[][]float64{onesBut(0, 29680, 1, 1, 29700), {1}}},
	{"a bump some hundred last places high", "TripletLoss", corpus.Op64, 51,
		[][]float64{onesBut(8, 0, 0, 0, 0), onesBut(5, 0, 1, 1, 0, 0, 0, 0), onesBut(4, 0, 0, 0, 0, 0, 0, 0, -1e-13)}},
	{"a slope that float32 swallows whole", "KumaraswamySample", corpus.Op32, 51,
		[][]float64{onesBut(3, 1e-4), onesBut(3, 0.03)}},
	{"stairs from a huge second operand", "TruncatedNormalSample", corpus.Op64, 51,
		[][]float64{onesBut(0), onesBut(11, 1e10)}},
	{"stairs of a saturated term, on a slope", "SquashedLogDensity", corpus.OnlyFloat32, 51,
		[][]float64{onesBut(0), onesBut(0)}},
	{"a knee under the noise of a huge term", "HuberLoss", corpus.Op64, 52,
		[][]float64{{0.4640614374329043, -1e11, 1, -0.01, -0.58, 1, 1, 1, -0.6, 0.29142, -4e10, 1}}},
	{"a side that levels off opposite a clip", "GaussianLoss", corpus.OnlyFloat32, 52,
		[][]float64{onesBut(11, 0), onesBut(9, 0, 1, 0.0014)}},
	{"long steps that agree by chance", "Pendulum", corpus.OnlyFloat32, 52,
		[][]float64{onesBut(3, -231.76)}},
	{"a tie that the points nearby are still too close to", "GraphAttention", corpus.OnlyFloat32, 41,
		[][]float64{{0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1}, make([]float64, 8)}},
	{"a kink between the float32 and the float64 branch", "ISTA", corpus.Op32, 54,
		[][]float64{slices.Repeat([]float64{1}, 16), {1, 1, 0.4, 1}}},
	{"two estimates that contradict each other", "GramSchmidt", corpus.Op64, 54,
		[][]float64{{164.21143589134374, 1.4016680520973623, -931.182111869633, -0.049924, -0.01, -1.0867207233154148,
			-618.6376122436074, -1, 1000, 1, 1, 2}}},
	{"a term that a large norm swallows", "RodriguesRotation", corpus.OnlyFloat32, 71,
		[][]float64{{1, 1, 1, 18810.805, 1, 1, 1, 1, 1}, slices.Repeat([]float64{1}, 9)}},
	{"results that have cancelled to 0", "EnergyNorm", corpus.Op32, 72,
		[][]float64{{10, 1, 1, 1, 10, 1, 1, 1, 10, 1, 1, 1}, {10}}},
	{"rounding that looks like a tie", "RodriguesRotation", corpus.OnlyFloat32, 73,
		[][]float64{{0, -1025.6, 1, 1, 1, 1, 1, 1, 1}, {0, 0, -10000, 1, 1, 0, 1, 1, -10}}},
	{"a stair that is wider than the first steps", "SquashedLogDensity", corpus.Op64, 72,
		[][]float64{onesBut(0), onesBut(10, 2)}},
	{"increments that a large operand swallows", "Pendulum", corpus.OnlyFloat32, 71,
		[][]float64{onesBut(4, -1e5)}},
	{"a softmax that swallows its smaller weight", "GraphAttention", corpus.OnlyFloat32, 71,
		[][]float64{{1.4, 0.2, 0.1, 1, 1, 0, 1, 1, 1.53, 0.76, 1, 1}, {1, 1, 200, -100, -160, -180, 44, 1}}},
}

func (e extreme) check(t *testing.T, mistake corpus.Mistake) *gradcheck.Report {
	t.Helper()
	c := corpusOp(e.op).Case(corpus.Setting{Form: e.form, Size: corpus.Small, Mistake: mistake, Seed: e.seed})
	inputs := c.Inputs()
	for k, elements := range e.inputs {
		inputs[k] = values.FormOf(inputs[k]).New(slices.Clone(elements))
	}
	r, err := gradcheck.Check(c.Model, inputs, gradcheck.WithSeed(e.seed+1))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestExtremeOperandsRaiseNoFalseAlarmAndExcuseNoMistake(t *testing.T) {
	skipIfShort(t)
	for _, e := range extremes {
		t.Run(e.reason, func(t *testing.T) {
			if r := e.check(t, corpus.Right); r.Verdict == gradcheck.Fail {
				t.Errorf("the right gradient fails:\n%v", r)
			}
			if r := e.check(t, "flipped-sign"); r.Verdict == gradcheck.Pass {
				t.Errorf("the negated gradient passes:\n%v", r)
			}
		})
	}
}

func scaledSine(factor float64) layer {
	return opaque("sine", math.Sin, func(x float64) float64 { return factor * math.Cos(x) })
}

func TestAWrongOpBehindAGradientOfZeroIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		around func(op layer) layer
		kind   string
	}{
		"a layer of zeros":  {func(op layer) layer { return chain(op, times(0)) }, "zero-gradient"},
		"terms that cancel": {func(op layer) layer { return chain(op, softmax, sum) }, "terms-cancel"},
	} {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			inputs := []G.Value{value(dt, []float64{0.3, -1.2, 2})}
			r, err := gradcheck.Check(modelOf(c.around(scaledSine(1))), inputs, machine)
			wantReport(t, r, err, gradcheck.Pass, c.kind)

			r, err = gradcheck.Check(modelOf(c.around(scaledSine(2))), inputs, machine)
			wantReport(t, r, err, gradcheck.Pass, "hidden-fault", c.kind)
			if !strings.Contains(r.Warnings[0], "sine") {
				t.Errorf("the warning does not name the op: %s", r.Warnings[0])
			}
		})
	}
}

// In x + w·f(v·x) with w = 0, the gradient of x is informative and has a path through f. But nothing flows along it.
func TestAWrongOpInAResidualBranchOfZerosIsNamed(t *testing.T) {
	residual := func(f layer) gradcheck.Model {
		return func(in G.Nodes) (G.Nodes, error) {
			branch := must(f(must(G.HadamardProd(in[0], in[1]))))
			return G.Nodes{must(G.Add(in[0], must(G.HadamardProd(branch, in[2]))))}, nil
		}
	}
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		inputs := []G.Value{value(dt, draws(1, 3)), value(dt, draws(2, 3)), value(dt, make([]float64, 3))}
		r, err := gradcheck.Check(residual(scaledSine(1)), inputs, machine)
		wantReport(t, r, err, gradcheck.Pass, "zero-gradient")
		r, err = gradcheck.Check(residual(scaledSine(2)), inputs, machine)
		wantReport(t, r, err, gradcheck.Pass, "hidden-fault", "zero-gradient")
	})
}

// The results of (1 + x/64)⁶⁴ are 64 times as noisy as float32's last place.
func TestTheLeastPromisedErrorFailsInANoisyFloat32Op(t *testing.T) {
	base := func(x float64) float64 { return round32(1 + x/64) }
	for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 1.0012: gradcheck.Fail} {
		op := testop.Unary("fast exp",
			func(x float64) float64 { return math.Pow(base(x), 64) },
			func(x float64) float64 { return factor * math.Pow(base(x), 63) })
		op.Only32 = true
		r, err := checkOneOp(op, value(f32, draws(3, 8)))
		wantReport(t, r, err, want)
	}
}

func TestOneRealRowAmongPaddingHidesNoMistake(t *testing.T) {
	x := make([]float64, 30*4)
	copy(x, draws(1, 4))
	for projection, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 0: gradcheck.Fail} {
		r, err := checkOneOp(unitRows(4, projection), value(f32, x, 30, 4))
		wantReport(t, r, err, want)
	}
}

// sign(x)·log(1 + |x|) has the slope 1 at 0, where backprop gives 0.
func TestOneZeroAmongManyElementsShowsKinksThatCancel(t *testing.T) {
	signedLog := func(x *G.Node) (*G.Node, error) {
		return G.HadamardProd(must(G.Sign(x)), must(G.Log1p(must(G.Abs(x)))))
	}
	x := draws(1, 3000)
	expect(t, gradcheck.Pass, modelOf(signedLog), []G.Value{value(f64, x)})
	x[5] = 0
	expect(t, gradcheck.Fail, modelOf(signedLog), []G.Value{value(f64, x)})
}

// Half of the kinks of Σ clip(x, 0, 1) bend up and half down, so few random points have the gradient of those inside.
func TestOppositeKinksInOneSumAllowEveryValidSlope(t *testing.T) {
	x := value(f64, slices.Repeat([]float64{0, 1}, 10))
	for slope, want := range map[float64]gradcheck.Verdict{0: gradcheck.Pass, 0.5: gradcheck.Pass, 1: gradcheck.Pass, 1.1: gradcheck.Fail} {
		forward := func(a ops_extra.Args) error {
			for _, v := range a.In[0] {
				a.Out[0] += min(max(v, 0), 1)
			}
			return nil
		}
		backward := func(a ops_extra.Args) error {
			for i, v := range a.In[0] {
				switch {
				case v == 0 || v == 1:
					a.Grads[0][i] = slope * a.Upstream[0]
				case v > 0 && v < 1:
					a.Grads[0][i] = a.Upstream[0]
				}
			}
			return nil
		}
		scalar := func([]tensor.Shape) (tensor.Shape, error) { return tensor.ScalarShape(), nil }
		op := ops_extra.NewOp("clipped sum", forward, backward).WithShape(scalar)
		expect(t, want, modelOf(func(x *G.Node) (*G.Node, error) { return op.Apply(x) }), []G.Value{x})
	}
}

func TestAGrossErrorBesideAPaddingRowIsNotCalledAnApproximation(t *testing.T) {
	r, err := checkOneOp(unitRows(4, 0.8), value(f64, append(draws(1, 8), 0, 0, 0, 0), 3, 4))
	wantReport(t, r, err, gradcheck.Fail)
	if hasFinding(r, "small-error") {
		t.Errorf("got the note small-error:\n%v", r)
	}
}

// The gradient of a padding row is huge, and the op bends sharply there. That is no tie.
func TestAMistakeOnAPaddingRowAloneFails(t *testing.T) {
	x := append(draws(1, 8), 0, 0, 0, 0)
	for factor, want := range map[float64]gradcheck.Verdict{1: gradcheck.Pass, 0.99: gradcheck.Fail} {
		op := unitRows(4, 1)
		op.Only32 = true
		right := op.Backward
		op.Backward = func(x [][]float64, upstream []float64) [][]float64 {
			gradients := right(x, upstream)
			floats.Scale(factor, gradients[0][8:])
			return gradients
		}
		r, err := checkOneOp(op, value(f32, x, 3, 4))
		wantReport(t, r, err, want)
	}
}
