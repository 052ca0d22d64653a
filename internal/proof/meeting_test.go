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
	"github.com/gradcheck/gradcheck/ops_extra"
)

const (
	kinksMeet    = "kinks-meet"
	slopeOutside = "slope-outside-kinks"
)

// stableCrossEntropy is Σ relu(z) − z·t + log(1 + exp(−|z|)). It is smooth, with the slope σ(z) − t.
func stableCrossEntropy(relu layer, z, t *G.Node) *G.Node {
	tail := must(chain(G.Abs, G.Neg, G.Exp, G.Log1p)(z))
	return must(G.Sum(must(G.Add(must(G.Sub(must(relu(z)), must(G.HadamardProd(z, t)))), tail))))
}

func withL1(cost *G.Node, weight float64, w *G.Node) *G.Node {
	sumOfSizes := must(G.Sum(must(G.Abs(w))))
	return must(G.Add(cost, must(times(weight)(sumOfSizes))))
}

func crossEntropyModel(relu layer) gradcheck.Model {
	return func(in G.Nodes) (G.Nodes, error) { return G.Nodes{stableCrossEntropy(relu, in[0], in[1])}, nil }
}

func zerosOf(dt tensor.Dtype, shape ...int) G.Value { return normal(seeded(0), dt, 0, shape...) }

// alternatingLabels returns 1, 0, 1, 0, …
func alternatingLabels(dt tensor.Dtype, shape ...int) G.Value {
	labels := make([]float64, tensor.Shape(shape).TotalSize())
	for i := 0; i < len(labels); i += 2 {
		labels[i] = 1
	}
	return value(dt, labels, shape...)
}

// wantMeeting fails the test unless the report blames no op, and its findings on kinks that meet are all
// of one kind; "" for none. It returns the text of the first.
func wantMeeting(t *testing.T, r *gradcheck.Report, kind string) (text string) {
	t.Helper()
	problems := 0
	for _, f := range slices.Backward(r.Findings) {
		if f.Kind == kinksMeet {
			problems++
		}
		switch f.Kind {
		case kind:
			text = f.Text
		case kinksMeet, slopeOutside:
			t.Errorf("want no finding %s:\n%v", f.Kind, r)
		}
	}
	if kind != "" && text == "" {
		t.Errorf("want the finding %s:\n%v", kind, r)
	}
	if len(r.Culprits) > 0 || len(r.Problems) != problems {
		t.Errorf("want no other cause:\n%v", r)
	}
	return text
}

func TestTheStableCrossEntropyFailsAtZero(t *testing.T) {
	for name, relu := range map[string]layer{"Rectify": G.Rectify, "ops_extra": ops_extra.Relu} {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			oneZero := draws(1, 3000)
			oneZero[1234] = 0
			for _, z := range [][]float64{{0, 0}, make([]float64, 3000), oneZero} {
				inputs := []G.Value{value(dt, z), alternatingLabels(dt, len(z))}
				r := expect(t, gradcheck.Fail, crossEntropyModel(relu), inputs, machine)
				if text := wantMeeting(t, r, kinksMeet); !strings.Contains(text, "G.Abs") {
					t.Errorf("the kinks are not named: %s", text)
				}
				if len(r.Inputs[0].Mismatches) == 0 || r.Inputs[1].Verdict != gradcheck.Pass {
					t.Errorf("want only z to fail, at some elements:\n%v", r)
				}
				for _, m := range r.Inputs[0].Mismatches {
					want := float64(m.Index[0]%2) - 0.5
					if z[m.Index[0]] != 0 || math.Abs(m.Numeric-want) > 1e-6 {
						t.Errorf("got %+v, want the slope %v at a zero", m, want)
					}
				}
			}
		})
	}
}

func TestTheStableCrossEntropyPassesWhereItsGradientIsRight(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for _, size := range []int{2, 3000} {
			labels := alternatingLabels(dt, size)
			offTheKink := []G.Value{normal(seeded(1), dt, 1e-3, size), labels}
			wantMeeting(t, expect(t, gradcheck.Pass, crossEntropyModel(G.Rectify), offTheKink, machine), "")

			// With the slope ½ at 0, the choices do add up.
			onTheKink := []G.Value{zerosOf(dt, size), labels}
			wantMeeting(t, expect(t, gradcheck.Pass, crossEntropyModel(myRelu(0.5)), onTheKink, machine), "")
		}
	})
}

// zeroHead is a network of a hidden layer with some units on their kinks, and a head at zero with an L1
// penalty. Its inputs are the hidden weights, the head's weights and the head's bias.
func zeroHead(dt tensor.Dtype, relu layer, width int, l1 float64) (gradcheck.Model, []G.Value) {
	const rows, features = 6, 5
	data := draws(2, rows*features)
	clear(data[:features]) // a row of padding
	model := func(in G.Nodes) (G.Nodes, error) {
		x := G.NewConstant(value(dt, data, rows, features), G.WithName("x"), G.In(in[0].Graph()))
		t := G.NewConstant(alternatingLabels(dt, rows, 2), G.WithName("t"), G.In(in[0].Graph()))
		hidden := must(G.LeakyRelu(must(G.Mul(x, in[0])), 0.1))
		cost := stableCrossEntropy(relu, must(ops_extra.BiasAdd(must(G.Mul(hidden, in[1])), in[2])), t)
		if l1 > 0 {
			cost = withL1(cost, l1, in[1])
		}
		return G.Nodes{cost}, nil
	}
	hiddenWeights := draws(3, features*width)
	for row := range features {
		hiddenWeights[row*width] = 0 // a unit that starts at zero
	}
	return model, []G.Value{value(dt, hiddenWeights, features, width), zerosOf(dt, width, 2), zerosOf(dt, 2)}
}

func TestAHeadThatStartsAtZero(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		for _, width := range []int{4, 600} {
			// The largest penalty makes any slope of the head's weights valid, but not of its bias.
			for l1, weights := range map[float64]gradcheck.Verdict{0: gradcheck.Fail, 0.1: gradcheck.Fail, 100: gradcheck.Pass} {
				model, inputs := zeroHead(dt, G.Rectify, width, l1)
				r := expect(t, gradcheck.Fail, model, inputs, machine)
				got := []gradcheck.Verdict{r.Inputs[0].Verdict, r.Inputs[1].Verdict, r.Inputs[2].Verdict}
				if !slices.Equal(got, []gradcheck.Verdict{gradcheck.Pass, weights, gradcheck.Fail}) {
					t.Errorf("width %d, L1 %v: got the verdicts %v:\n%v", width, l1, got, r)
				}
				if text := wantMeeting(t, r, kinksMeet); strings.Count(text, "#") != 2 {
					t.Errorf("width %d, L1 %v: want only the two kinks of the loss named: %s", width, l1, text)
				}
			}
			model, inputs := zeroHead(dt, myRelu(0.5), width, 0.1)
			wantMeeting(t, expect(t, gradcheck.Pass, model, inputs, machine), "")
		}
	})
}

// With zero biases, a row of padding puts the hidden units on their kinks and the logits on theirs.
func TestPaddingRowsBehindZeroBiases(t *testing.T) {
	eachSetting(t, "", nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
		data := draws(2, 4*3)
		clear(data[:3])
		model := func(in G.Nodes) (G.Nodes, error) {
			hidden := must(G.Rectify(must(ops_extra.BiasAdd(must(G.Mul(in[0], in[1])), in[2]))))
			z := must(ops_extra.BiasAdd(must(G.Mul(hidden, in[3])), in[4]))
			return G.Nodes{stableCrossEntropy(G.Rectify, z, in[5])}, nil
		}
		for seed := range uint64(3) {
			rng := seeded(seed)
			inputs := []G.Value{
				value(dt, data, 4, 3), normal(rng, dt, 1, 3, 5), zerosOf(dt, 5),
				normal(rng, dt, 1, 5, 2), zerosOf(dt, 2), alternatingLabels(dt, 4, 2),
			}
			r := expect(t, gradcheck.Fail, model, inputs, machine, gradcheck.WithSeed(seed))
			wantMeeting(t, r, kinksMeet)
			if r.Inputs[4].Verdict != gradcheck.Fail || r.Inputs[1].Verdict != gradcheck.Pass {
				t.Errorf("want the head's bias to fail, and the hidden weights to pass:\n%v", r)
			}
		}
	})
}

func TestAPenaltyOnTheLogitsLeavesNoDerivative(t *testing.T) {
	for l1, kind := range map[float64]string{0.1: slopeOutside, 1: ""} {
		model := func(in G.Nodes) (G.Nodes, error) {
			return G.Nodes{withL1(stableCrossEntropy(G.Rectify, in[0], in[1]), l1, in[0])}, nil
		}
		for _, size := range []int{2, 2000} {
			inputs := []G.Value{zerosOf(f64, size), alternatingLabels(f64, size)}
			wantMeeting(t, expect(t, gradcheck.Pass, model, inputs), kind)
		}
	}
}

// minus returns x ↦ f(x) − g(x).
func minus(f, g layer) layer {
	return func(x *G.Node) (*G.Node, error) { return G.Sub(must(f(x)), must(g(x))) }
}

func TestKinksThatMeetInOtherFormulas(t *testing.T) {
	mirrored := chain(G.Neg, G.Rectify)
	transposed := func(x *G.Node) (*G.Node, error) { return G.Transpose(x) }
	for _, c := range []struct {
		name    string
		f       layer
		verdict gradcheck.Verdict
		kind    string
	}{
		{"x as relu(x) − relu(−x)", minus(G.Rectify, mirrored), gradcheck.Fail, kinksMeet},
		{"the same across transposes", minus(G.Rectify, chain(transposed, mirrored, transposed)), gradcheck.Fail, kinksMeet},
		{"0 as relu(−relu(x))", chain(G.Rectify, mirrored), gradcheck.Fail, kinksMeet},
		{"a leaky ReLU of slope 1.1", minus(G.Rectify, chain(mirrored, times(0.1))), gradcheck.Pass, slopeOutside},
		{"|x| as relu(x) + relu(−x)", minus(G.Rectify, chain(mirrored, G.Neg)), gradcheck.Pass, ""},
		{"relu(relu(x))", chain(G.Rectify, G.Rectify), gradcheck.Pass, ""},
		{"|x|²", chain(G.Abs, G.Square), gradcheck.Pass, ""},
	} {
		eachSetting(t, c.name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			for _, side := range []int{2, 33} {
				r := expect(t, c.verdict, modelOf(c.f), []G.Value{zerosOf(dt, side, side)}, machine)
				wantMeeting(t, r, c.kind)
			}
		})
	}
}

func TestKinksThatMeetInADifference(t *testing.T) {
	logAddExp := func(in G.Nodes) (G.Nodes, error) {
		tail := must(chain(G.Abs, G.Neg, G.Exp, G.Log1p)(must(G.Sub(in[1], in[0]))))
		sum := must(G.Sum(must(G.Add(must(G.MaxBetween(in[0], in[1])), tail))))
		return G.Nodes{withL1(sum, 0.01, in[0])}, nil
	}
	r := expect(t, gradcheck.Fail, logAddExp, []G.Value{zerosOf(f64, 3), zerosOf(f64, 3)})
	wantMeeting(t, r, kinksMeet)
}

func TestAGradientModelWhereKinksMeet(t *testing.T) {
	exact := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{must(G.Sub(must(G.Sigmoid(in[0])), in[1])), must(G.Neg(in[0]))}, nil
	}
	for _, dt := range dtypes {
		for _, size := range []int{2, 3000} {
			inputs := []G.Value{zerosOf(dt, size), alternatingLabels(dt, size)}
			model := crossEntropyModel(G.Rectify)
			gradcheck.CompareNumericalAndAutodiffGradients(t, model, exact, inputs)
			wantModelToFail(t, model, inputs)
		}
		model, inputs := zeroHead(dt, G.Rectify, 4, 0.1)
		wantModelToFail(t, model, inputs)
	}
}

func wantModelToFail(t *testing.T, model gradcheck.Model, inputs []G.Value) {
	t.Helper()
	log := &failureLog{TB: t}
	gradcheck.CompareNumericalAndAutodiffGradients(log, model, gradcheck.BuildGradModel(model, nil), inputs)
	if len(log.failures) != 1 || !strings.Contains(log.failures[0], "meet and cancel") {
		t.Errorf("want one failure that tells of the kinks, got %q", log.failures)
	}
}

func TestAUsersGraphWhereKinksMeet(t *testing.T) {
	for _, dt := range dtypes {
		for _, m := range machines {
			model, inputs := zeroHead(dt, G.Rectify, 4, 0.1)
			g := G.NewGraph()
			var weights G.Nodes
			for k, v := range inputs {
				weights = append(weights, G.NodeFromAny(g, v, G.WithName(fmt.Sprint("w", k))))
			}
			outputs, _ := model(weights)
			cost := outputs[0]

			r, err := gradcheck.CheckGraph(cost, weights, gradcheck.WithMachine(m))
			if err != nil {
				t.Fatal(err)
			}
			wantMeeting(t, r, kinksMeet)

			runOnce(t, m, cost, weights)
			watcher := gradcheck.Watch(G.NewVanillaSolver(), cost, gradcheck.WithMachine(m), gradcheck.WithLogger(nil))
			if watcher.Step(G.NodesToValueGrads(weights)) == nil {
				t.Errorf("%v, %v: the step was applied", dt, m)
			}
			wantMeeting(t, watcher.Report(), kinksMeet)
		}
	}
}

// runOnce runs a forward and a backward pass on a machine of the user's own.
func runOnce(t *testing.T, m gradcheck.Machine, cost *G.Node, weights G.Nodes) {
	t.Helper()
	var machine G.VM
	if m == gradcheck.Lisp {
		machine = G.NewLispMachine(cost.Graph().SubgraphRoots(cost))
	} else {
		if _, err := G.Grad(cost, weights...); err != nil {
			t.Fatal(err)
		}
		machine = G.NewTapeMachine(cost.Graph(), G.BindDualValues(weights...))
	}
	t.Cleanup(func() { _ = machine.Close() })
	if err := machine.RunAll(); err != nil {
		t.Fatal(err)
	}
}

// tiedNet is a convnet with overlapping pools and two dense layers. Each of its inputs is all zeros, made
// of a few whole numbers, or all negative, as the seed has it.
func tiedNet(dt tensor.Dtype, relu layer, seed uint64) (gradcheck.Model, []G.Value) {
	rng := seeded(seed)
	var inputs []G.Value
	for _, shape := range [][]int{{2, 1, 4, 4}, {2, 1, 3, 3}, {2}, {18, 3}, {3}, {3, 2}, {2}} {
		style := rng.IntN(4)
		elements := testop.Map(draws(rng.Uint64(), tensor.Shape(shape).TotalSize()), func(_ int, u float64) float64 {
			return []float64{0, 0, math.Round(u), -math.Abs(u)}[style]
		})
		inputs = append(inputs, value(dt, elements, shape...))
	}
	return func(in G.Nodes) (G.Nodes, error) {
		h := must(G.Conv2d(in[0], in[1], tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		h = must(relu(must(ops_extra.BiasAddChannelsFirst(h, in[2]))))
		h = must(G.MaxPool2D(h, tensor.Shape{2, 2}, []int{0, 0}, []int{1, 1}))
		h = must(relu(must(ops_extra.Reshape(h, tensor.Shape{2, 18}))))
		h = must(relu(must(ops_extra.BiasAdd(must(G.Mul(h, in[3])), in[4]))))
		return G.Nodes{must(relu(must(ops_extra.BiasAdd(must(G.Mul(h, in[5])), in[6]))))}, nil
	}, inputs
}

func TestNetworksOfRelusAndPoolsHaveNoKinksThatMeet(t *testing.T) {
	for _, name := range []string{"Rectify", "ops_extra", "leaky"} {
		for seed := range uint64(*seedCount / 50) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				model, inputs := tiedNet(dtypes[seed%2], relus[name], seed)
				wantMeeting(t, expect(t, gradcheck.Pass, model, inputs, gradcheck.WithSeed(seed)), "")
			})
		}
	}
}
