package ops_extra_test

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

type freezer interface{ Freeze() G.Op }

func repeat(v float64, n int) []float64 { return slices.Repeat([]float64{v}, n) }

func TestDropoutDrawsAMaskEachRun(t *testing.T) {
	const n, p = 4000, 0.2
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		start := func(seed uint64) *golden.Graph {
			return build(t, dropout(p, seed), machine, []G.Value{vector(dtype, repeat(1, n)...)})
		}
		graph, twin := start(1), start(1)
		previous := runGraph(t, start(2)).Outputs[0].Data
		for range 3 {
			got := runGraph(t, graph)
			mask := got.Outputs[0].Data
			golden.Near(t, "the gradient", got.Gradients[0], mask, 0)
			golden.Near(t, "the mask of the same seed", runGraph(t, twin).Outputs[0].Data, mask, 0)
			var dropped, droppedTwice float64
			for i, v := range mask {
				if v == 0 {
					dropped++
					droppedTwice += 1 - previous[i]/1.25
				} else if v != 1.25 {
					t.Fatalf("a kept element is %v, want 1.25", v)
				}
			}
			for _, c := range []struct{ count, rate float64 }{{dropped, p}, {droppedTwice, p * p}} {
				if math.Abs(c.count-n*c.rate) > 4*math.Sqrt(n*c.rate*(1-c.rate)) {
					t.Errorf("%v of %d elements, want a rate of %.2f", c.count, n, c.rate)
				}
			}
			previous = mask
		}
	})
}

func TestDropoutPassesAllInEvalModeAndAtZero(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		inputs := func() []G.Value { return []G.Value{vector(dtype, repeat(3, 50)...)} }
		for _, graph := range []*golden.Graph{
			build(t, dropout(0.9, 1), machine, inputs(), G.EvalMode()),
			build(t, dropout(0, 1), machine, inputs()),
		} {
			got := runGraph(t, graph)
			golden.Near(t, "output", got.Outputs[0].Data, repeat(3, 50), 0)
			golden.Near(t, "gradient", got.Gradients[0], repeat(1, 50), 0)
		}
	})
}

func TestFreezeRepeatsTheNextDraw(t *testing.T) {
	x := zeros(tensor.Float64, 64)
	original := operands(G.Must(ops_extra.Dropout(golden.Nodes(x)[0], 0.5, 1)))[1].Op()
	draw := func(op G.Op) []float64 {
		v, err := op.Do(x)
		if err != nil {
			t.Fatal(err)
		}
		return golden.Elements(v)
	}
	setTraining := func(op G.Op, training bool) {
		if err := op.(G.TrainModeOp).SetTraining(training); err != nil {
			t.Fatal(err)
		}
	}

	first := draw(original)
	frozen := original.(freezer).Freeze()
	next := draw(frozen)
	if slices.Equal(next, first) {
		t.Error("the copy repeats the last draw, not the next")
	}
	setTraining(frozen, false)
	golden.Near(t, "the copy in eval mode", draw(frozen), repeat(1, 64), 0)

	setTraining(original, false)
	golden.Near(t, "a copy made in eval mode", draw(original.(freezer).Freeze()), draw(original), 0)
	setTraining(original, true)
	golden.Near(t, "the original's next draw", draw(original), next, 0)

	setTraining(frozen, true)
	golden.Near(t, "the copy after the original moved on", draw(frozen), next, 0)
}
