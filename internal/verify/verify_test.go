package verify

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// sumOfSines returns the check of Σₖ Σ sin(hookₖ(xₖ)), for inputs of some size.
func sumOfSines(t *testing.T, size int, hooks ...testop.Op) Check {
	var inputs []G.Value
	for k := range hooks {
		inputs = append(inputs, values.Form{Dtype: G.Float64, Shape: []int{size}}.New(draw.Seed(k).Fill(make([]float64, size))))
	}
	p, err := new(graph.Reader).FromModel(func(in G.Nodes) (outputs G.Nodes, _ error) {
		for k, hook := range hooks {
			outputs = append(outputs, G.Must(G.Sum(G.Must(G.Sin(G.Must(hook.Apply(in[k])))))))
		}
		return outputs, nil
	}, inputs)
	if err != nil {
		t.Fatal(err)
	}
	return Check{Program: p, Job: backprop.Job{Weights: EqualWeights(p.WeightForms(), 1)}}
}

func verified(t *testing.T, c Check) Result {
	pt, err := c.Prepare(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return Verify(t.Context(), pt)
}

func TestRightInputsShareOneDirection(t *testing.T) {
	r := verified(t, sumOfSines(t, 2000, slices.Repeat([]testop.Op{testop.Scale(1)}, 5)...))
	for k, in := range r.Inputs {
		if !in.Right() || in.Directions != 1 || len(in.Elements) > 0 || in.Resolution > in.Promised {
			t.Errorf("input %d: %d directions, %d elements, and the resolution %v", k, in.Directions, len(in.Elements), in.Resolution)
		}
	}
}

func TestOneWrongElementIsFoundAndItsOpSuspected(t *testing.T) {
	hooks := slices.Repeat([]testop.Op{testop.Scale(1)}, 5)
	hooks[3] = testop.Hook("wrong", func(g []float64) { g[1234] += 1e-4 })
	c := sumOfSines(t, 2000, hooks...)
	r := verified(t, c)
	for k, in := range r.Inputs {
		if in.Wrong != (k == 3) || in.Doubt != NoDoubt {
			t.Errorf("input %d: wrong %v, doubt %v", k, in.Wrong, in.Doubt)
		}
	}
	worst, want := r.Inputs[3].Worst(), math.Cos(draw.Seed(3).Weight(1234))
	if len(worst) != 1 || worst[0].Position != 1234 || math.Abs(worst[0].Numeric-want) > worst[0].Uncertainty+worst[0].Slack {
		t.Errorf("want element 1234 with the slope %v, got %+v", want, worst)
	}
	if len(r.Suspects) != 1 || c.Program.Nodes[r.Suspects[0].Node].Op.String() != "wrong" {
		t.Errorf("got the suspects %+v", r.Suspects)
	}
}

func TestAGivenGradientIsJudgedAndNoOpBlamedForIt(t *testing.T) {
	for factor, wrong := range map[float64]bool{1: false, 2: true} {
		c := sumOfSines(t, 3, testop.Scale(1))
		x := c.Program.Nodes[c.Program.Inputs[0]].Value
		c.Source = Given([]G.Value{values.FormOf(x).New(testop.Map(values.Floats(x), func(_ int, v float64) float64 { return factor * math.Cos(v) }))})
		if r := verified(t, c); r.Inputs[0].Wrong != wrong || len(r.Suspects) > 0 {
			t.Errorf("%v times the gradient: wrong %v, with the suspects %+v", factor, r.Inputs[0].Wrong, r.Suspects)
		}
	}
}
