package verify

import (
	"context"
	"fmt"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestThePromisedErrorFailsAndATenthOfItPasses(t *testing.T) {
	for _, c := range []struct {
		vector   func(...float64) G.Value
		promised float64
	}{{vector, 1e-6}, {vector32, 1e-3}} {
		for _, size := range []int{5, largeSize} {
			x := c.vector(random(1, size)...)
			for share, right := range map[float64]bool{0: true, 0.1: true, 1: false, -1: false} {
				in := verified(t, chain(t, x, custom(testop.Scale(1+share*c.promised)), G.Sin)).Inputs[0]
				what := fmt.Sprintf("%d of %v, off by %v", size, x.Dtype(), share*c.promised)
				wantVerdict(t, what, in, right)
				wantNear(t, what, in.Promised, c.promised*in.Norm, 1e-12)
				if share == 0 && (in.Resolution > in.Promised || in.Resolution < in.Promised/5) {
					t.Errorf("%s: the resolution is %v, for a promise of %v", what, in.Resolution, in.Promised)
				}
			}
		}
	}
}

func TestAUsersToleranceReplacesTheDefault(t *testing.T) {
	for _, size := range []int{3, largeSize} {
		for tolerance, right := range map[Tolerance]bool{
			{Abs: 0.05}: true, {Abs: 0.03}: false, {Rel: 0.02}: true, {Rel: 0.005}: false,
		} {
			// Every slope is 4, and is given as 4.04.
			c := chain(t, vector(random(1, size)...), custom(testop.Scale(1.01)))
			c.Job.Weights = EqualWeights(c.Program.WeightForms(), 4)
			c.Tolerance = &tolerance
			in := verified(t, c).Inputs[0]
			wantVerdict(t, fmt.Sprintf("%d elements, %+v", size, tolerance), in, right)
			wantNear(t, "the promise", in.Promised, 0, 0)
		}
	}
}

func TestAUsersToleranceAllowsNoRounding(t *testing.T) {
	c := chain(t, vector32(7, 8), G.Tanh) // 1 − y² has lost most of its digits
	in := verified(t, c).Inputs[0]
	wantVerdict(t, "the default", in, true)
	if in.IsCoarse() || in.Rounded <= in.Promised || in.Cause != c.Program.Outputs[0] {
		t.Errorf("want rounding that is shown to be tanh's, got %v because of node %d", in.Rounded, in.Cause)
	}
	c.Tolerance = &Tolerance{Rel: 1e-4}
	wantVerdict(t, "a user's tolerance", verified(t, c).Inputs[0], false)
}

func TestWhereThereIsNoSlopeTheInputIsInDoubt(t *testing.T) {
	zero := func(float64) float64 { return 0 }
	var calls float64
	drifting := testop.Unary("drifting", func(x float64) float64 { calls++; return x + calls }, zero)
	for want, op := range map[Doubt]testop.Op{Jump: testop.Unary("floor", math.Floor, zero), Nondeterministic: drifting} {
		c := chain(t, vector(0.5, 1, 2), custom(op))
		in := verified(t, c).Inputs[0]
		if in.Wrong || in.Doubt != want || in.Cause != c.Program.Outputs[0] || want == Jump && in.Where != 1 {
			t.Errorf("%s: wrong %v, doubt %v at %d because of node %d", op.Name, in.Wrong, in.Doubt, in.Where, in.Cause)
		}
	}
}

func TestASlopeBeyondTheDtypeIsInDoubt(t *testing.T) {
	if in := verified(t, chain(t, vector32(1e-25, 1), G.Inverse)).Inputs[0]; in.Doubt != Overflow {
		t.Errorf("got the doubt %v", in.Doubt)
	}
}

func TestANaNInTheGradientFails(t *testing.T) {
	for _, size := range []int{5, largeSize} {
		in := verified(t, chain(t, vector(random(1, size)...), custom(offBy(math.NaN(), 3)))).Inputs[0]
		if !in.Wrong || !in.NonFinite {
			t.Errorf("%d elements: wrong %v, not finite %v", size, in.Wrong, in.NonFinite)
		}
		wantEqual(t, "the wrong elements", positionsOf(in.Worst()), 3)
		wantNear(t, "the norm of the others", in.Norm, math.Sqrt(float64(size-1)), 1e-12)
	}
}

func TestAnUnusedInputIsRightAndMarked(t *testing.T) {
	model := func(in G.Nodes) G.Nodes { return G.Nodes{G.Must(G.Sin(in[0]))} }
	for k, in := range verified(t, checkOf(t, model, vector(1, 2), vector(3, 4))).Inputs {
		if !in.Right() || in.Unreached != (k == 1) || in.NumericIsZero != (k == 1) {
			t.Errorf("input %d: right %v, unreached %v, vanishes %v", k, in.Right(), in.Unreached, in.NumericIsZero)
		}
	}
}

func TestProgressRisesToItsTotal(t *testing.T) {
	model := func(in G.Nodes) G.Nodes { return G.Nodes{G.Must(G.Sin(in[0])), G.Must(G.Sin(in[1]))} }
	c := checkOf(t, model, vector(1, 2, 3), vector(random(1, largeSize)...))
	var reports [][2]int
	c.Progress = func(done, total int) { reports = append(reports, [2]int{done, total}) }
	verified(t, c)
	wantEqual(t, "the reports", reports, [2]int{1, 4}, [2]int{2, 4}, [2]int{3, 4}, [2]int{4, 4})
}

func TestACancelledCheckPassesNothing(t *testing.T) {
	for _, size := range []int{3, largeSize} {
		ctx, cancel := context.WithCancel(context.Background())
		pt := prepared(t, sumOfSines(t, size, testop.Scale(1)))
		cancel()
		if in := Verify(ctx, pt).Inputs[0]; in.Wrong || in.Doubt != Cancelled || len(in.Elements) > 0 {
			t.Errorf("%d elements: wrong %v, doubt %v, %d compared", size, in.Wrong, in.Doubt, len(in.Elements))
		}
	}
}

func TestACancelledCheckKeepsWhatItFound(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := chain(t, vector(1, 2, 3), custom(testop.Scale(2)))
	c.Progress = func(int, int) { cancel() }
	if in := Verify(ctx, prepared(t, c)).Inputs[0]; !in.Wrong || in.Doubt != Cancelled || len(in.Elements) != 1 {
		t.Errorf("wrong %v, doubt %v, %d compared", in.Wrong, in.Doubt, len(in.Elements))
	}
}

func TestPlan(t *testing.T) {
	for _, c := range []struct {
		reason                 string
		size                   int
		cost, spent, direction float64
		want                   bool
	}{
		{"a tiny input has the larger budget", 64, 1e7, 1e7, 1e3, true},
		{"which others use up", 64, 1e7, 1.1e7, 1e3, false},
		{"a small one has the smaller", 65, 1e6, 1e6, 1e3, false},
		{"and fits in it", 1024, 1e6, 0, 1e3, true},
		{"a large one never fits", 1025, 1, 0, 1e3, false},
		{"in a large graph a direction is cheaper", 4, 1e6, 0, 4e6, false},
		{"unless the input is near the end", 4, 1e5, 0, 4e6, true},
	} {
		if got := fitsBudget(c.size, c.cost, c.spent, c.direction); got != c.want {
			t.Errorf("%s: got %v", c.reason, got)
		}
	}
	c := chain(t, vector(random(1, largeSize)...), G.Sin)
	c.Exhaustive = true
	if in := verified(t, c).Inputs[0]; len(in.Elements) != largeSize || in.Directions != 0 {
		t.Errorf("an exhaustive check took %d elements and %d directions", len(in.Elements), in.Directions)
	}
}

func TestGradientTakesTheMiddleOfAKinkAndRefusesAJump(t *testing.T) {
	got, _, err := chain(t, vector(-2, 0, 3), G.Abs).Gradient(context.Background(), 0)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the gradient of |x|", got, -1, 0, 1)

	got, in, err := chain(t, vector(-2, 0, 3), G.Sign).Gradient(context.Background(), 0)
	if got != nil || in.Doubt != Jump || in.Where != 1 || err != nil {
		t.Errorf("sign(x): got %v, the doubt %v at %d, and the error %v", got, in.Doubt, in.Where, err)
	}
}

func TestAGradientThroughFloat32HasItsPrecision(t *testing.T) {
	f64 := values.Form{Dtype: G.Float64}
	f32 := values.Form{Dtype: G.Float32}
	p := &graph.Program{Nodes: []graph.Node{{Form: f64}, {Form: f32, Operands: []int{0}}, {Form: f64, Operands: []int{1}}}}
	wantEqual(t, "the marks", reachedThroughFloat32(p, []bool{true, true, true}), true, true, false)
}
