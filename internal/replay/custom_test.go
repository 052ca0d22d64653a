package replay

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

func reversed(x []float64) []float64 {
	y := slices.Clone(x)
	slices.Reverse(y)
	return y
}

func TestAnOpRunsInFloat64OnlyIfItComputesTheSame(t *testing.T) {
	for _, c := range []struct {
		name        string
		in32        func(float64) float64
		only32      bool
		wantFloat32 bool
	}{
		{name: "the same", in32: math.Sin},
		{name: "no float64", in32: math.Sin, only32: true, wantFloat32: true},
		{name: "another value", in32: func(x float64) float64 { return 1.0001 * math.Sin(x) }, wantFloat32: true},
		{
			name:        "the same value and another slope",
			in32:        func(x float64) float64 { return math.Sin(x) + 1e-3*math.Sin(math.Pi*x) },
			wantFloat32: true,
		},
		{
			name:        "a dead zone",
			in32:        func(x float64) float64 { return math.Sin(x) * min(math.Floor(1e7*math.Abs(x)), 1) },
			wantFloat32: true,
		},
	} {
		op := testop.Unary("f", math.Sin, nil)
		op.Forward32 = testop.Unary("f", c.in32, nil).Forward
		op.Only32 = c.only32
		r := replayOf(t, apply(op), vector(G.Float32, 0, 1, -2))
		got := len(r.Float32Nodes()) > 0
		if got != c.wantFloat32 || r.Crash() != nil {
			t.Errorf("%s: differenced in float32 is %v, and the crash is %v", c.name, got, r.Crash())
		}
	}
}

// In float32, rounding the angle costs sin(1000x) hundreds of units in the last place. It is still the same function.
func TestAnIllConditionedOpRunsInFloat64(t *testing.T) {
	op := testop.Unary("f", func(x float64) float64 { return math.Sin(1000 * x) }, nil)
	op.Forward32 = testop.Unary("f", func(x float64) float64 { return math.Sin(float64(float32(1000 * x))) }, nil).Forward
	r := replayOf(t, apply(op), vector(G.Float32, 0.7, 1.1, -2.3))
	if len(r.Float32Nodes()) > 0 {
		t.Error("it is differenced in float32")
	}
}

func TestAnOpIsElementwiseOnlyIfNoElementReachesAnother(t *testing.T) {
	for _, size := range []int{2, 33, 37, 3000, 3001, 3002, 3003, 3004} {
		for _, coupling := range []float64{0, 1} {
			for _, pair := range [][2]int{{0, size - 1}, {size - 1, 0}} {
				from, to := pair[0], pair[1]
				coupled := customVector(func(x []float64) []float64 {
					y := slices.Clone(x)
					y[to] += coupling * x[from]
					return y
				})
				r := replayOf(t, coupled, vector(G.Float64, random(2)(size)...))
				got := r.slope(Change{Start: from, Values: []float64{1}}, Options{}).Value
				if math.Abs(got-1-coupling) > 1e-8 || r.HasMixingOp() != (coupling != 0) {
					t.Errorf("element %d reaches %d by %v: got the slope %v", from, to, coupling, got)
				}
			}
		}
	}
}

// At a tie, the slopes of max(a, b) by each operand do not add up to its slope along a direction.
func TestAKinkBetweenTwoOperandsIsDifferencedAlongEachDirection(t *testing.T) {
	op := testop.Op{Name: "max", Forward: func(x [][]float64) []float64 {
		return testop.Map(x[0], func(i int, a float64) float64 { return max(a, x[1][i]) })
	}}
	f := with(func(a, b *G.Node) (*G.Node, error) { return op.Apply(a, b) }, G.Square)
	r := replayOf(t, f, vector(G.Float64, 1, 3))
	got := []float64{r.slope(change(1), Options{Side: Ahead}).Value, r.slope(change(1), Options{Side: Behind}).Value}
	expectNear(t, "the two slopes", got, []float64{2, 1}, 1e-8)
}

func TestErrorBoundsCoverTheTruth(t *testing.T) {
	coarse := func(x float64) float64 { return (1e6 + math.Sin(x)) - 1e6 }
	coarseReversed := func(x []float64) []float64 {
		return testop.Map(reversed(x), func(_ int, x float64) float64 { return coarse(x) })
	}
	x := random(2)(40)
	c := Change{Start: 5, Values: random(3)(30)}
	for name, f := range map[string]function{
		"elementwise": customUnary(coarse),
		"mixing":      chain(customVector(reversed), customVector(coarseReversed)),
	} {
		r := replayOf(t, f, vector(G.Float64, x...))
		s := r.lastStep(c)
		for offset, got := range s.Out.Values {
			position := s.Out.Start + offset
			want := math.Cos(x[position]) * c.At(position)
			bound := s.ErrorBounds[offset]
			if math.Abs(got-want) > bound || bound > 1e-5 {
				t.Errorf("%s, result %d: got %v ± %v, want %v", name, position, got, bound, want)
			}
		}
		relative := r.slope(c, Options{}).RelativeError
		if relative < 1e-10 || relative > 1e-5 {
			t.Errorf("%s: the relative error is %v", name, relative)
		}
	}
}

func TestPerturbingMovesASlopeByItsErrorBound(t *testing.T) {
	x := vector(G.Float64, 1, 2)
	r := replayOf(t, customUnary(math.Sin), x)
	shift := r.slope(change(1), Options{PerturbSeed: 7}).Value - r.slope(change(1), Options{}).Value
	ratio := math.Abs(shift) / r.lastStep(change(1)).ErrorBounds[0]
	if !(ratio > 0.49 && ratio < 1.51) {
		t.Errorf("a custom op's slope moved by %v of its bound", ratio)
	}
	r = replayOf(t, G.Sin, x)
	if r.slope(change(1), Options{PerturbSeed: 7}).Value != r.slope(change(1), Options{}).Value {
		t.Error("an exact slope moved")
	}
}

// At the corner of the domain, a direction of mixed signs leaves it on both sides.
func TestASlopeAtTheCornerOfADomain(t *testing.T) {
	f := customVector(func(x []float64) []float64 {
		if slices.Min(x) < 0 {
			return []float64{math.NaN(), math.NaN()}
		}
		return []float64{x[0] + 3*x[1], x[0]}
	})
	r := replayOf(t, f, vector(G.Float64, 0, 0))
	k := newMixing(r.newCustom(r.output()))
	s := applyKernel(k, []Change{change(1, -1)})
	expectNear(t, "the slopes", s.Out.Values, []float64{-2, 1}, 1e-9)
	if len(s.jumps) > 0 || s.jumpCause != diff.Smooth {
		t.Errorf("got the jumps %v", s.jumps)
	}
}

func TestTheStepsAlongADirectionSuitItsSmallestElement(t *testing.T) {
	f := customVector(func(x []float64) []float64 { return []float64{x[1], math.Log(x[0])} })
	s := replayOf(t, f, vector(G.Float64, 1e-30, 5)).lastStep(change(2, 1))
	expectNear(t, "the logarithm's slope", s.Out.Values[1:], []float64{2e30}, 1e-7)
}

func TestAnOpThatMayHoldStateRunsExclusively(t *testing.T) {
	r := replayOf(t, customVector(reversed), vector(G.Float64, 1, 2))
	lock := customOf(r.kernels[r.output()]).lock
	r.Exclusively(func() {
		if lock == nil || lock.TryLock() {
			t.Error("the op can run at the same time")
		}
	})
}
