package gradcheck_test

import (
	"math"
	"regexp"
	"strconv"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// iterated solves y = cos(y)/2 + x by iteration to a tolerance, and has the exact implicit gradient.
func iterated(tolerance float64) testop.Op {
	solve := func(x float64) float64 {
		y := x
		for math.Abs(math.Cos(y)/2+x-y) > tolerance*max(1, math.Abs(x)) {
			y = math.Cos(y)/2 + x
		}
		return y
	}
	return testop.Unary("iterated", solve, func(x float64) float64 { return 1 / (1 + math.Sin(solve(x))/2) })
}

// newtonRoot is the square root by Newton's method, with the exact implicit gradient.
func newtonRoot(tolerance float64) testop.Op {
	solve := func(x float64) float64 {
		y := 1.0
		for range 100 {
			if math.Abs(y*y-x) <= tolerance {
				break
			}
			y = (y + x/y) / 2
		}
		return y
	}
	return testop.Unary("newton", solve, func(x float64) float64 { return 0.5 / solve(x) })
}

// tanhGELU is GELU's approximation by tanh, with the gradient of the exact one. That crosses 0.
var tanhGELU = testop.Unary("gelu",
	func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) },
	func(x float64) float64 {
		return (1+math.Erf(x/math.Sqrt2))/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
	})

// advisedOptions returns the options that a report's note on a small error names.
func advisedOptions(t *testing.T, r *gradcheck.Report) []gradcheck.Option {
	t.Helper()
	notes := findingsOf(r, "small-error")
	if len(notes) != 1 {
		t.Fatalf("want one note on a small error:\n%v", r)
	}
	wantWords(t, notes[0], r.Culprits[0].Op, "off by only", "stopping tolerance", "WithRelError(")
	var options []gradcheck.Option
	for _, match := range regexp.MustCompile(`With(Rel|Abs)Error\((.+?)\)`).FindAllStringSubmatch(notes[0], -1) {
		tolerance, err := strconv.ParseFloat(match[2], 64)
		must(t, err)
		if match[1] == "Rel" {
			options = append(options, gradcheck.WithRelError(tolerance))
		} else {
			options = append(options, gradcheck.WithAbsError(tolerance))
		}
	}
	return options
}

func TestFollowingTheAdviceOnASmallErrorPasses(t *testing.T) {
	type verb func(op testop.Op, x G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error)
	verbs := map[string]verb{
		"Check": func(op testop.Op, x G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.Check(unary(apply(op), G.Sin), []G.Value{x}, opts...)
		},
		"CheckOp": func(op testop.Op, x G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			return gradcheck.CheckOp(op.Bound(1), []G.Value{x}, opts...)
		},
		"CheckGraph": func(op testop.Op, x G.Value, opts ...gradcheck.Option) (*gradcheck.Report, error) {
			w := G.NodeFromAny(G.NewGraph(), x, G.WithName("w"))
			return gradcheck.CheckGraph(sumOfSquares(G.Must(op.Apply(w))), G.Nodes{w}, opts...)
		},
	}
	aroundZero := testop.Map(make([]float64, 600), func(i int, _ float64) float64 { return float64(i)/100 - 3 })
	for _, c := range []struct {
		name string
		op   testop.Op
		x    G.Value
	}{
		{"Newton's method", newtonRoot(1e-6), tape64.value(numbers{0.5, 1.002, 1.09, 2, 3.7}, 5)},
		{"Newton's method on a scalar", newtonRoot(1e-6), tape64.value(numbers{1.09})},
		{"an iteration on a large input", iterated(1e-6), tape64.wave(0, 20, 15)},
		{"an iteration in float32", iterated(1e-3), tape32.wave(0, 7)},
		{"a slope that crosses 0", tanhGELU, tape64.value(aroundZero, len(aroundZero))},
	} {
		for name, check := range verbs {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				r, err := check(c.op, c.x)
				advised := advisedOptions(t, wantVerdict(t, fail, r, err))
				t.Log(findingsOf(r, "small-error"))
				r, err = check(c.op, c.x, advised...)
				wantVerdict(t, pass, r, err)
			})
		}
	}
}

func TestTheAdvisedToleranceHoldsForAllThatExploreTries(t *testing.T) {
	model := unary(apply(tanhGELU))
	r := tape64.check(t, fail, model, tape64.waves(1, 3), gradcheck.Explore(20))
	tape64.check(t, pass, model, tape64.waves(1, 3), append(advisedOptions(t, r), gradcheck.Explore(20))...)
}

func TestATighterStoppingTolerancePasses(t *testing.T) {
	tape64.check(t, pass, unary(apply(newtonRoot(1e-14))), []G.Value{tape64.value(numbers{0.5, 1.002, 1.09, 2, 3.7}, 5)})
}

func TestAPlainMistakeGetsNoAdviceOnTolerances(t *testing.T) {
	slope := func(df func(float64) float64) unaryFunc { return apply(testop.Unary("wrong", math.Sin, df)) }
	dropsSmallSlopes := slope(func(x float64) float64 {
		if math.Abs(math.Cos(x)) < 1e-3 {
			return 0
		}
		return math.Cos(x)
	})
	inSmallBranch := func(x *G.Node) (*G.Node, error) {
		return G.Add(x, G.Must(G.Mul(G.Must(slope(math.Sin)(x)), G.NewConstant(1e-5))))
	}
	for name, model := range map[string]gradcheck.Model{
		"a factor close to 1":             unary(slope(func(x float64) float64 { return 1.0001 * math.Cos(x) })),
		"a small slope that is dropped":   unary(dropsSmallSlopes),
		"a gross error in a small branch": unary(inSmallBranch),
		"an op of Gorgonia's":             unary(G.Log2),
		"that and an approximation":       unary(G.Log2, apply(tanhGELU)),
	} {
		r := tape64.check(t, fail, model, []G.Value{tape64.value(numbers{0.3, 0.9, 1.5707, 2.2}, 4)})
		if len(findingsOf(r, "small-error")) > 0 {
			t.Errorf("%s: want no note:\n%v", name, r)
		}
	}
}
