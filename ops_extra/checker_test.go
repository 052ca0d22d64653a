package ops_extra_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func onMachine(m golden.Machine) gradcheck.Option {
	if m == golden.Lisp {
		return gradcheck.WithMachine(gradcheck.Lisp)
	}
	return gradcheck.WithMachine(gradcheck.Tape)
}

func TestEveryCasePassesTheChecker(t *testing.T) {
	eachCase(t, func(t *testing.T, c golden.Case, model golden.Model) {
		golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
			inputs := c.Values(dtype, golden.Plain)
			if c.Name != "DivNoNan/by 0" {
				gradcheck.Assert(t, model, inputs, onMachine(machine))
				return
			}
			// The divisor sits on a pole, where there is no derivative to compare with.
			report, err := gradcheck.Check(model, inputs, onMachine(machine))
			if err != nil || report.Inputs[0].Verdict != gradcheck.Pass || report.Inputs[1].Verdict != gradcheck.Inconclusive {
				t.Errorf("want Pass for the dividend and Inconclusive for the divisor, got %v\n%v", err, report)
			}
		})
	})
}

func TestACheckDoesNotAdvanceDropout(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		// masks returns the first three, with or without a check before each.
		masks := func(checked bool) (all [][]float64) {
			var x *G.Node
			graph := build(t, unary(func(in *G.Node) (*G.Node, error) {
				x = in
				return ops_extra.Dropout(x, 0.5, 3)
			}), machine, []G.Value{vector(dtype, slices.Repeat([]float64{1}, 64)...)})
			for range 3 {
				if checked {
					gradcheck.AssertGraph(t, graph.Cost, G.Nodes{x}, onMachine(machine))
				}
				all = append(all, runGraph(t, graph).Outputs[0].Data)
			}
			return all
		}
		want := masks(false)
		if slices.Equal(want[0], want[1]) {
			t.Fatal("two runs drew one mask")
		}
		for i, got := range masks(true) {
			golden.Near(t, "a mask after a check", got, want[i], 0)
		}
	})
}
