package verify

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// withModel returns c with a gradient model, which applies some ops to x.
func withModel(t *testing.T, c Check, ops ...apply) Check {
	t.Helper()
	x := c.Program.Nodes[c.Program.Inputs[0]].Value
	c.Source = GradientModel{Program: chain(t, x, ops...).Program}
	return c
}

// computing returns an op for a gradient model, whose own gradient is never used.
func computing(f func(x []float64) []float64) apply {
	return custom(testop.Op{Name: "gradient", Forward: func(x [][]float64) []float64 { return f(x[0]) }})
}

func TestAGivenGradientIsJudgedAndNoOpBlamedForIt(t *testing.T) {
	for factor, right := range map[float64]bool{1: true, 2: false} {
		c := chain(t, vector(1, 2), G.Sin)
		c.Source = Given{vector(factor*math.Cos(1), factor*math.Cos(2))}
		r := verified(t, c)
		wantVerdict(t, fmt.Sprint("the factor ", factor), r.Inputs[0], right)
		wantEqual(t, "the suspects", suspectNames(r))
	}
}

func TestAGivenGradientIsNotUsedNearby(t *testing.T) {
	c := chain(t, vector(0, 2), G.Abs)
	c.Source = Given{vector(0, 1)}
	wantVerdict(t, "|x|", verified(t, c).Inputs[0], true)
}

func TestAGradientModelIsJudgedWhateverTheOpsDo(t *testing.T) {
	for _, size := range []int{3, largeSize} {
		c := chain(t, vector(random(1, size)...), custom(testop.Scale(2)), G.Sin)
		wantVerdict(t, "cos", verified(t, withModel(t, c, G.Cos)).Inputs[0], true)
		wantVerdict(t, "−cos", verified(t, withModel(t, c, G.Cos, G.Neg)).Inputs[0], false)
	}
}

func TestAGradientModelMayRoundAsBackpropWould(t *testing.T) {
	oneMinus := func(x *G.Node) (*G.Node, error) { return G.Sub(G.NewConstant(float32(1)), x) }
	c := withModel(t, chain(t, vector32(6, 7), G.Tanh), G.Tanh, G.Square, oneMinus)
	wantVerdict(t, "1 − tanh²", verified(t, c).Inputs[0], true)
}

func TestOnlyAGradientModelMustGiveTheVeryShape(t *testing.T) {
	c := chain(t, vector(1, 2), G.Sin)
	column := func(x *G.Node) (*G.Node, error) { return G.Reshape(x, []int{2, 1}) }
	in := verified(t, withModel(t, c, G.Cos, column)).Inputs[0]
	wantVerdict(t, "a model's column", in, false)
	wantEqual(t, "its shape", in.Misshapen, 2, 1)

	c.Source = Given{values.Form{Dtype: G.Float64, Shape: []int{2, 1}}.New([]float64{math.Cos(1), math.Cos(2)})}
	wantVerdict(t, "a machine's column", verified(t, c).Inputs[0], true)
	c.Source = Given{vector(1, 2, 3)}
	wantEqual(t, "a machine's wrong size", verified(t, c).Inputs[0].Misshapen, 3)
}

func TestAGradientModelMayTakeAnySubgradient(t *testing.T) {
	for slope, right := range map[float64]bool{-1: true, 0.5: true, 1.5: false, -1.5: false} {
		model := computing(func(x []float64) []float64 {
			if x[0] == 0 {
				return []float64{slope, 1}
			}
			return []float64{math.Copysign(1, x[0]), 1}
		})
		c := withModel(t, chain(t, vector(0, 2), G.Abs), model)
		wantVerdict(t, fmt.Sprint("the slope ", slope), verified(t, c).Inputs[0], right)
	}
}

func TestWhereKinksMeetAGradientModelIsJudgedNearby(t *testing.T) {
	c := chain(t, vector(0, 0), G.Abs, G.Abs)
	wantVerdict(t, "sign(x)", verified(t, withModel(t, c, G.Sign)).Inputs[0], true)
	wantVerdict(t, "−sign(x)", verified(t, withModel(t, c, G.Sign, G.Neg)).Inputs[0], false)
}

func TestAGradientModelMustShareATie(t *testing.T) {
	for share, right := range map[float64]bool{0.5: true, 1: false} {
		model := computing(func(x []float64) []float64 {
			if x[0] == x[1] {
				return []float64{share, share}
			}
			gradient := make([]float64, 2)
			gradient[floats.MaxIdx(x)] = 1
			return gradient
		})
		in := verified(t, withModel(t, chain(t, vector(2, 2), maxOf), model)).Inputs[0]
		wantVerdict(t, fmt.Sprint("the share ", share), in, right)
		if (in.Tie == nil) != right {
			t.Errorf("the share %v: got the tie %v", share, in.Tie)
		}
	}
}
