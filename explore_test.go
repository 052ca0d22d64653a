package gradcheck_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var hundred = gradcheck.Explore(100)

// squareWrongWhere is x², with a wrong slope where wrong says so.
func squareWrongWhere(wrong func(x float64) bool) testop.Op {
	return testop.Unary("square", func(x float64) float64 { return x * x }, func(x float64) float64 {
		if wrong(x) {
			return 3*x + math.Copysign(1, x)
		}
		return 2 * x
	})
}

func TestExploreShrinksAFailure(t *testing.T) {
	for _, c := range []struct {
		wrong        func(float64) bool
		model, alone string // the inputs in the reports of Check and CheckOp
	}{
		{func(x float64) bool { return x < 0 }, "-1", "[-1]"},
		{func(x float64) bool { return x == 0 }, "0", "[0]"},
		{func(x float64) bool { return x > 500 }, "1000", "[1000]"},
		{func(x float64) bool { return x > 0 && x < 3e-5 }, "1e-05", "[1e-05]"},
	} {
		op, inputs := squareWrongWhere(c.wrong), tape64.waves(1, 2, 3)
		tape64.check(t, pass, unary(apply(op)), inputs)
		r := tape64.check(t, fail, unary(apply(op)), inputs, hundred)
		list, _, _ := strings.Cut(strings.SplitN(r.Inputs[0].Reason, "[", 2)[1], "]")
		if others := slices.DeleteFunc(strings.Fields(list), func(s string) bool { return s == "1" }); !slices.Equal(others, []string{c.model}) {
			t.Errorf("want ones and one %s in\n%v", c.model, r)
		}
		wantWords(t, r.Culprits[0].Reproducer, c.model)

		r, err := gradcheck.CheckOp(op.Bound(1), inputs, hundred, gradcheck.WithNames("x"))
		wantWords(t, wantVerdict(t, fail, r, err).String(), "at x = "+c.alone+", float64", "Explore met a failure")
		wantWords(t, r.Culprits[0].Reproducer, "[]float64{"+c.model+"}")
	}
}

func TestExploreShrinksAFailureOfTheGivenInputs(t *testing.T) {
	r := tape64.check(t, fail, unary(doubled), tape64.waves(1, 20), hundred)
	wantWords(t, r.String(), "[1×20]", "The given inputs fail")
}

// formed is a square whose backward op may look at its operand's form.
type formed struct {
	*testop.Op
	wrong func(x G.Value) bool
}

func (o formed) SymDiff(in G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	back := product.Bound(2)
	grad, err := G.ApplyOp(twoOperands{back, func(in ...G.Value) (G.Value, error) {
		factor := 2.0
		if o.wrong(in[0]) {
			factor = 3
		}
		y, err := back.Do(in...)
		return values.FormOf(y).New(testop.Map(values.Floats(y), func(_ int, v float64) float64 { return factor * v })), err
	}}, in[0], upstream)
	return G.Nodes{grad}, err
}

type twoOperands struct {
	*testop.Op
	do func(in ...G.Value) (G.Value, error)
}

func (o twoOperands) Do(in ...G.Value) (G.Value, error) { return o.do(in...) }

func TestExploreTriesOtherForms(t *testing.T) {
	square := squareWrongWhere(func(float64) bool { return false })
	isView := func(x G.Value) bool { d, ok := x.(*tensor.Dense); return ok && d.IsMaterializable() }
	for words, wrong := range map[string]func(x G.Value) bool{
		"float32":                 func(x G.Value) bool { return x.Dtype() == G.Float32 },
		"of shape (1, 1, 1)":      func(x G.Value) bool { return x.Shape().Dims() == 3 },
		"[1×65]":                  func(x G.Value) bool { return x.Size() > 64 },
		"= 1, float64":            func(x G.Value) bool { return x.Shape().Dims() == 0 },
		"gradient is wrong for a": isView,
	} {
		r, err := gradcheck.CheckOp(formed{square.Bound(1), wrong}, tape64.waves(1, 2, 3), hundred)
		wantWords(t, wantVerdict(t, fail, r, err).String(), words)
	}

	ignoringStrides := misbehaving{square.Bound(1), func(x G.Value) (G.Value, error) {
		if d, ok := x.(*tensor.Dense); ok && d.Dtype() == G.Float64 {
			x = values.FormOf(x).New(d.Float64s()[:values.Size(x.Shape())])
		}
		return square.Bound(1).Do(x)
	}}
	r, err := gradcheck.CheckOp(ignoringStrides, tape64.waves(1, 2, 3), hundred)
	wantWords(t, wantVerdict(t, fail, r, err).String(), "Do gives another result for a", "view", "Materialize")
}

func TestExplorePassesOverWhatAnOpRefuses(t *testing.T) {
	strict := misbehaving{sine.Bound(1), func(x G.Value) (G.Value, error) {
		if d, ok := x.(*tensor.Dense); !ok || d.IsMaterializable() || d.Dims() != 2 || d.Dtype() != G.Float64 {
			return nil, errors.New("want a plain float64 matrix")
		}
		return sine.Bound(1).Do(x)
	}}
	r, err := gradcheck.CheckOp(strict, tape64.waves(1, 2, 3), gradcheck.Explore(30))
	wantNoWarning(t, wantVerdict(t, pass, r, err))
	wantWords(t, r.String(), "Explore tried 30 points", "drawn again")
}

func TestExploreAndTheDomain(t *testing.T) {
	r := tape64.check(t, pass, unary(G.Log), tape64.waves(1, 4), hundred)
	if strings.Contains(r.Notes[0], " 0 outside") {
		t.Errorf("no point was outside the domain of Log:\n%v", r)
	}
	// Half of these inputs are negative.
	r = tape64.check(t, pass, unary(G.Log), gradcheck.RandomInputs(G.Float64, []int{4}), hundred)
	wantWords(t, r.String(), "Nothing could be told at the given inputs")

	narrow := testop.Unary("narrow", func(x float64) float64 { return math.Asin(1e3 * (x - 7.3)) }, func(x float64) float64 {
		return 1e3 / math.Sqrt(1-1e6*(x-7.3)*(x-7.3))
	})
	r = tape64.check(t, gradcheck.Inconclusive, unary(apply(narrow)), []G.Value{tape64.value(numbers{7.3001, 7.2998}, 2)}, hundred)
	wantWords(t, r.String(), "too few")
	wantError(t, errorAlone(gradcheck.Check(unary(apply(narrow)), tape64.waves(1, 2), hundred)), gradcheck.ErrBadInput, "domain")
}

func TestExploreAllowsForRoundingAtTheSizesItChose(t *testing.T) {
	// This is right on paper, and loses as many digits as x has before the point.
	slope := func(x float64) float64 { return (x + 0.3) - x }
	op := testop.Unary("scale", func(x float64) float64 { return 0.3 * x }, slope)
	tape64.check(t, fail, unary(apply(op)), []G.Value{tape64.value(numbers{1e12})})
	tape64.check(t, pass, unary(apply(op)), tape64.waves(1, 3), hundred)
}

func TestExploreKeepsAMask(t *testing.T) {
	masked := gradcheck.Binary(func(x, mask *G.Node) (*G.Node, error) { return ops_extra.SoftMax(G.Must(G.Add(x, mask)), 0) })
	tape64.check(t, pass, masked, []G.Value{tape64.wave(0, 3), tape64.value(numbers{0, math.Inf(-1), 0}, 3)}, hundred)
}

func TestExploreFailsABackwardPassThatPanics(t *testing.T) {
	op := squareWrongWhere(func(x float64) bool { return []bool{false}[int(max(0, -x))] })
	onBothMachines(t, func(t *testing.T, s setting) {
		wantWords(t, s.check(t, fail, unary(apply(op)), s.waves(1), hundred).String(), "index out of range", "input0 = -1,")
	})
	r, err := gradcheck.CheckOp(op.Bound(1), tape64.waves(1, 2), hundred)
	wantWords(t, wantVerdict(t, fail, r, err).String(), "index out of range")

	// In another form it may be a refusal, and is only warned of.
	only64 := formed{squareWrongWhere(func(float64) bool { return false }).Bound(1), func(x G.Value) bool { return map[bool][]bool{true: {false}}[x.Dtype() == G.Float64][0] }}
	r = tape64.check(t, pass, unary(applyOp(only64)), tape64.waves(1, 2), hundred)
	wantWords(t, strings.Join(r.Warnings, ""), "float32", "a run stops there")
}

func TestExploreRepeatsIndices(t *testing.T) {
	overwriting := ops_extra.NewOp("Take", func(a ops_extra.Args) error {
		copy(a.Out, testop.Map(a.In[1], func(_ int, i float64) float64 { return a.In[0][int(i)] }))
		return nil
	}, func(a ops_extra.Args) error {
		for j, i := range a.In[1] {
			a.Grads[0][int(i)] = a.Upstream[j]
		}
		return nil
	})
	inputs := []G.Value{tape64.wave(0, 3), gradcheck.NewTensor([]int{2, 0, 1})}
	gradcheck.AssertOp(t, overwriting, inputs)
	wantWords(t, failureOf(t, func(tb gradcheck.TB) { gradcheck.AssertOp(tb, overwriting, inputs, hundred) }), "Culprit: Take")
}

func TestExploreKeepsItsOptions(t *testing.T) {
	model, inputs := unary(apply(squareWrongWhere(func(x float64) bool { return x > 50 }))), tape64.waves(1, 3)
	wantSameText(t, tape64.check(t, fail, model, inputs, hundred), tape64.check(t, fail, model, inputs, hundred))
	if bits(inputs[0]) != bits(tape64.wave(0, 3)) {
		t.Errorf("the input is now %v", inputs[0])
	}
	wantError(t, errorAlone(gradcheck.Check(model, inputs, gradcheck.Explore(0))), gradcheck.ErrBadInput, "Explore(0)")
	wantError(t, errorAlone(gradcheck.Check(model, []G.Value{nil}, hundred)), gradcheck.ErrBadInput, "input 0")
	wantError(t, errorAlone(gradcheck.CheckOp(sine.Bound(1), []G.Value{nil}, hundred)), gradcheck.ErrBadInput, "input 0")

	ctx, cancel := context.WithCancel(scoped.Context(t))
	r, err := gradcheck.Check(unary(G.Tanh), inputs, hundred, gradcheck.WithContext(ctx), gradcheck.WithProgress(func(done, total int) {
		if done == 40 && total == 100 {
			cancel()
		}
	}))
	if !errors.Is(err, context.Canceled) || r.Verdict != gradcheck.Inconclusive || !strings.Contains(r.Notes[0], "tried 40 points") {
		t.Errorf("got %v, %v", r, err)
	}
}

func BenchmarkExplore(b *testing.B) {
	inputs := gradcheck.RandomInputs(G.Float64, []int{3, 4}, []int{3, 4})
	for name, check := range map[string]func(){
		"Check":   func() { gradcheck.Assert(b, gradcheck.Unary(G.Tanh), inputs[:1], hundred) },
		"CheckOp": func() { gradcheck.AssertOp(b, product.Bound(2), inputs, hundred) },
	} {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				check()
			}
		})
	}
}
