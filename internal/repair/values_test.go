package repair_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var inf = math.Inf(1)

func typed(g *G.ExprGraph, dt tensor.Dtype, name string, data []float64, shape ...int) *G.Node {
	return G.NodeFromAny(g, values.Form{Dtype: dt, Shape: shape}.New(slices.Clone(data)), G.WithName(name))
}

// wantNear is wantValue for float32, and for elements that are not finite.
func wantNear(t *testing.T, what string, v G.Value, want []float64) {
	t.Helper()
	near := func(a, b float64) bool {
		if math.IsNaN(b) || math.IsInf(b, 0) {
			return fmt.Sprint(a) == fmt.Sprint(b)
		}
		return math.Abs(a-b) <= 1e-5*max(1, math.Abs(b))
	}
	if got := values.Floats(v); !slices.EqualFunc(got, want, near) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// runTwice calls check after each of two runs, and clears the gradients as a solver does.
func (s setting) runTwice(t *testing.T, wrt G.Nodes, check func()) {
	t.Helper()
	for range 2 {
		if s.machine == gradcheck.Tape {
			s.run(t, wrt[0].Graph(), G.BindDualValues(wrt...))
		} else {
			s.run(t, wrt[0].Graph())
		}
		check()
		for _, n := range wrt {
			G.ZeroValue(gradientOf(t, n))
		}
	}
}

func gradientOf(t *testing.T, n *G.Node) G.Value {
	t.Helper()
	v, err := n.Grad()
	ok(t, err)
	return v
}

// repairAll is setting.prepare for a graph whose number of faults differs from machine to machine.
func (s setting) repairAll(t *testing.T, cost *G.Node, wrt ...*G.Node) {
	t.Helper()
	if s.afterGrad {
		grad(t, cost, wrt...)
	}
	faults, err := gradcheck.Scan(cost.Graph(), gradcheck.WithMachine(s.machine))
	ok(t, err)
	repair(t, cost.Graph(), len(faults), gradcheck.WithMachine(s.machine))
	if s.machine == gradcheck.Tape && !s.afterGrad {
		grad(t, cost, wrt...)
	}
}

func TestSoftMaxOfRowsThatAreFarApart(t *testing.T) {
	weights := []float64{1, -2, 3, 5, -4, 2}
	for _, logits := range [][]float64{
		{0, 1, 2, 95, 1, 2}, {0, 1, 2, 900, 1, 2}, {900, 1, 2, 0, 1, 2}, {0, 1, 2, 3, -1e9, -1e9}, {-1e9, 1, 2, 3, -1e9, -1e9},
	} {
		// For the cost Σ c·p the gradient is p·(c − Σ c·p), and for Σ c·log p it is c − p·Σ c.
		var p, logP, dp, dLogP []float64
		for start := 0; start < 6; start += 3 {
			row, c := logits[start:start+3], weights[start:start+3]
			var total, mean float64
			for k, x := range row {
				total += math.Exp(x - slices.Max(row))
				mean += c[k] * math.Exp(x-slices.Max(row))
			}
			for k, x := range row {
				share := math.Exp(x-slices.Max(row)) / total
				p = append(p, share)
				logP = append(logP, x-slices.Max(row)-math.Log(total))
				dp = append(dp, share*(c[k]-mean/total))
				dLogP = append(dLogP, c[k]-share*(c[0]+c[1]+c[2]))
			}
		}
		for _, dt := range []tensor.Dtype{G.Float32, G.Float64} {
			inEverySetting(t, func(t *testing.T, s setting) {
				for _, c := range []struct {
					apply           func(*G.Node, ...int) (*G.Node, error)
					value, gradient []float64
				}{{G.SoftMax, p, dp}, {G.LogSoftMax, logP, dLogP}} {
					x := typed(G.NewGraph(), dt, "x", logits, 2, 3)
					y := must(c.apply(x))
					var value G.Value
					G.Read(y, &value)
					s.prepare(t, sum(must(G.HadamardProd(y, typed(x.Graph(), dt, "c", weights, 2, 3)))), G.Nodes{x}, 1)
					s.runTwice(t, G.Nodes{x}, func() {
						wantNear(t, "the value", value, c.value)
						wantNear(t, "the gradient", gradientOf(t, x), c.gradient)
					})
				}
			})
		}
	}
}

func TestASoftMaxThatCannotGoWrongIsLeftAlone(t *testing.T) {
	for _, c := range []struct{ shape, axes []int }{{[]int{3}, nil}, {[]int{1, 3}, nil}, {[]int{2, 3}, []int{0}}} {
		y := must(G.SoftMax(wave(G.NewGraph(), G.Float64, "x", c.shape...), c.axes...))
		repair(t, y.Graph(), 0)
	}
}

func TestSoftMaxKeepsItsRegisteredGradient(t *testing.T) {
	registry := new(gradcheck.GradientRegistry)
	x := variable(G.NewGraph(), "x", []float64{0, 0, 900, 0}, 2, 2)
	y := must(G.SoftMax(x))
	ok(t, registry.Register(gradcheck.UnaryOp(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }),
		func(_ G.Nodes, _, up *G.Node) (G.Nodes, error) { return G.Nodes{up}, nil }))
	cost := sum(y)
	setting{}.prepare(t, cost, G.Nodes{x}, 2, gradcheck.WithRegistry(registry))
	runTape(t, x.Graph())
	wantValue(t, "the cost", cost.Value(), 2)
	wantGradient(t, x, 1, 1, 1, 1)
}

func TestPoolsWithFourPads(t *testing.T) {
	type pool = func(*G.Node, tensor.Shape, []int, []int) (*G.Node, error)
	for _, c := range []struct {
		name            string
		pool            pool
		image, kernel   []int
		pad             []int
		value, gradient []float64
	}{
		{"max, right", G.MaxPool2D, []int{1, 4}, []int{1, 2}, []int{0, 0, 0, 1}, []float64{2, 3, 4, 4}, []float64{0, 1, 1, 2}},
		{"max, left", G.MaxPool2D, []int{1, 4}, []int{1, 2}, []int{0, 0, 1, 0}, []float64{1, 2, 3, 4}, []float64{1, 1, 1, 1}},
		{"max, bottom", G.MaxPool2D, []int{4, 1}, []int{2, 1}, []int{0, 1, 0, 0}, []float64{2, 3, 4, 4}, []float64{0, 1, 1, 2}},
		{"mean, right", G.AveragePool2D, []int{1, 4}, []int{1, 2}, []int{0, 0, 0, 1}, []float64{1.5, 2.5, 3.5, 2}, []float64{0.5, 1, 1, 1}},
		{"mean, top", G.AveragePool2D, []int{4, 1}, []int{2, 1}, []int{1, 0, 0, 0}, []float64{0.5, 1.5, 2.5, 3.5}, []float64{1, 1, 1, 0.5}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s setting) {
				x := variable(G.NewGraph(), "x", []float64{1, 2, 3, 4}, 1, 1, c.image[0], c.image[1])
				y := must(c.pool(x, c.kernel, c.pad, []int{1, 1}))
				var value G.Value
				G.Read(y, &value)
				cost := must(ops_extra.Sum(y))
				s.prepare(t, cost, G.Nodes{x}, 1)
				gradcheck.AssertGraph(t, cost, G.Nodes{x}, gradcheck.WithMachine(s.machine))
				s.runTwice(t, G.Nodes{x}, func() {
					wantValue(t, "the value", value, c.value...)
					wantGradient(t, x, c.gradient...)
				})
			})
		})
	}
}

func TestAMaxPoolWindowThatIsMaskedCompletely(t *testing.T) {
	for dt, lowest := range map[tensor.Dtype]float64{G.Float32: -math.MaxFloat32, G.Float64: -math.MaxFloat64} {
		for _, pad := range [][]int{{0, 0}, {0, 0, 0, 1}} {
			t.Run(fmt.Sprint(dt, pad), func(t *testing.T) {
				inEverySetting(t, func(t *testing.T, s setting) {
					g := G.NewGraph()
					x := typed(g, dt, "x", []float64{1, 2, 3, 4, 5, 6}, 1, 1, 1, 6)
					mask := typed(g, dt, "mask", []float64{-inf, -inf, -inf, lowest, -inf, 0}, 1, 1, 1, 6)
					pooled := must(G.MaxPool2D(must(G.Add(x, mask)), tensor.Shape{1, 2}, pad, []int{1, 2}))
					var maxima G.Value
					G.Read(pooled, &maxima)
					s.prepare(t, sum(pooled), G.Nodes{x}, 1)
					s.runTwice(t, G.Nodes{x}, func() {
						wantNear(t, "the maxima", maxima, []float64{-inf, lowest, 6})
						wantGradient(t, x, 1, 0, 0, 1, 0, 1) // on a tie, the first element gets it
					})
				})
			})
		}
	}
}

func TestAMaxPoolWindowOfPaddingIsListed(t *testing.T) {
	for _, c := range []struct {
		pad    []int
		stride int
		listed bool
	}{
		{[]int{0, 1}, 1, false},
		{[]int{0, 2}, 1, true},
		{[]int{0, 0, 0, 2}, 1, true},
		{[]int{0, 0, 0, 2}, 3, false}, // the last window starts inside the image
		{[]int{2, 0, 0, 0}, 1, true},
	} {
		x := wave(G.NewGraph(), G.Float64, "x", 1, 1, 2, 4)
		must(G.MaxPool2D(x, tensor.Shape{2, 2}, c.pad, []int{1, c.stride}))
		faults, err := gradcheck.Scan(x.Graph())
		ok(t, err)
		if listed := len(faults) == 1 && !faults[0].Repairable; listed != c.listed {
			t.Errorf("pad %v, stride %d: got %v", c.pad, c.stride, faults)
		}
	}
}

func TestPowAtZero(t *testing.T) {
	constant := func(x *G.Node, data ...float64) *G.Node {
		return x.Graph().AddNode(G.NewConstant(gradcheck.NewTensor(data), G.WithName("constant")))
	}
	for _, c := range []struct {
		name     string
		x        []float64
		power    func(x *G.Node) (*G.Node, error)
		gradient []float64 // of Σ power + x
	}{
		{"an exponent of 0", []float64{0, 1}, func(x *G.Node) (*G.Node, error) { return G.Pow(x, G.NewConstant(0.0)) }, []float64{1, 1}},
		{"exponents with a 0", []float64{0, 3}, func(x *G.Node) (*G.Node, error) { return G.Pow(x, constant(x, 0, 2)) }, []float64{1, 7}},
		{"bases with a 0", []float64{2, 1}, func(x *G.Node) (*G.Node, error) { return G.Pow(constant(x, 0, 2), x) }, []float64{1, 1 + 2*math.Ln2}},
		{"a base that underflows", []float64{-900, 0}, func(x *G.Node) (*G.Node, error) {
			return G.Pow(must(G.Exp(x)), must(G.Abs(x)))
		}, []float64{1, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s setting) {
				x := variable(G.NewGraph(), "x", c.x)
				s.prepare(t, sum(must(G.Add(must(c.power(x)), x))), G.Nodes{x}, 1)
				repair(t, x.Graph(), 0, gradcheck.WithMachine(s.machine)) // the gradient has a Pow of its own
				s.runTwice(t, G.Nodes{x}, func() { wantGradient(t, x, c.gradient...) })
			})
		})
	}
}

func TestASquareByPowIsLeftAlone(t *testing.T) {
	x := wave(G.NewGraph(), G.Float64, "x", 3)
	cost := sum(must(G.Pow(x, G.NewConstant(2.0))))
	repair(t, x.Graph(), 0)
	grad(t, cost, x)
	repair(t, x.Graph(), 0)
}

func TestDivisionByZero(t *testing.T) {
	for _, dt := range []tensor.Dtype{G.Float32, G.Float64} {
		g := G.NewGraph()
		y := must(G.HadamardDiv(typed(g, dt, "a", []float64{0, -1, 1, 6}, 4), typed(g, dt, "b", []float64{0, 0, 0, 2}, 4)))
		repair(t, g, 1)
		runTape(t, g)
		wantNear(t, "the quotient", y.Value(), []float64{math.NaN(), -inf, inf, 3})
	}
}

func TestADivisorThatCannotBeZeroIsLeftAlone(t *testing.T) {
	epsilon := func(x *G.Node) *G.Node { return must(G.Add(x, G.NewConstant(1e-5))) }
	for name, divisor := range map[string]func(x *G.Node) *G.Node{
		"a scalar":          sum,
		"an exponential":    func(x *G.Node) *G.Node { return must(G.Exp(x)) },
		"a root of squares": func(x *G.Node) *G.Node { return must(G.Sqrt(epsilon(must(G.HadamardProd(x, x))))) },
		"a constant":        func(x *G.Node) *G.Node { return x.Graph().Constant(gradcheck.NewTensor([]float64{-1, 2})) },
	} {
		t.Run(name, func(t *testing.T) {
			x := wave(G.NewGraph(), G.Float64, "x", 2)
			cost := sum(must(G.Log(must(G.HadamardDiv(x, divisor(x))))))
			repair(t, x.Graph(), 0)
			grad(t, cost, x) // which divides by much else
			repair(t, x.Graph(), 0)
		})
	}
}

func TestDropoutDropsAnInfinity(t *testing.T) {
	x := variable(G.NewGraph(), "x", slices.Repeat([]float64{-inf}, 64))
	y := must(G.Dropout(x, 0.5))
	repair(t, x.Graph(), 1, gradcheck.WithSeed(1))
	runTape(t, x.Graph())
	got := slices.Compact(slices.Sorted(slices.Values(values.Floats(y.Value()))))
	if !slices.Equal(got, []float64{-inf, 0}) {
		t.Errorf("the elements are %v, want -Inf and 0", got)
	}
}

func TestAVectorWithAMatrixOfOneRow(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		y, e := variable(g, "y", []float64{3, 0, 6}, 1, 3), variable(g, "e", []float64{1, 2, 3})
		cost := must(G.Mean(must(G.HadamardProd(y, must(G.Log(must(G.HadamardDiv(e, sum(e)))))))))
		s.repairAll(t, cost, e)
		// The gradient is (y/e − Σy/Σe)/3.
		s.runTwice(t, G.Nodes{e}, func() { wantGradient(t, e, 0.5, -0.5, 1.0/6) })
	})
}

func TestAVectorWithBothARowAndAColumn(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		v := variable(g, "v", []float64{1, 2})
		row := variable(g, "row", []float64{3, 5}, 1, 2)
		column := variable(g, "column", []float64{7, 11}, 2, 1)
		cost := must(G.Add(sum(must(G.Square(must(G.Sub(row, v))))), sum(must(G.Square(must(G.Sub(column, v)))))))
		if s.afterGrad {
			if _, err := G.Grad(cost, v, row, column); err == nil {
				t.Fatal("G.Grad did not fail")
			}
			s.afterGrad = false // the second call comes after Repair
		}
		s.repairAll(t, cost, v, row, column)
		s.runTwice(t, G.Nodes{v, row, column}, func() {
			wantGradient(t, v, -16, -24)
			wantGradient(t, row, 4, 6)
			wantGradient(t, column, 12, 18)
		})
	})
}

func TestAVectorOfOneElementWithAMatrixOfOne(t *testing.T) {
	for _, s := range []setting{{machine: gradcheck.Tape}, {machine: gradcheck.Lisp}} {
		g := G.NewGraph()
		x, p := variable(g, "x", []float64{3}, 1, 1), variable(g, "p", []float64{2}, 1)
		s.repairAll(t, must(G.Add(sum(must(G.HadamardProd(must(G.Square(x)), p))), sum(p))), x, p)
		s.runTwice(t, G.Nodes{x, p}, func() {
			wantGradient(t, x, 12)
			wantGradient(t, p, 10)
		})
	}
}

func TestAPowOfMixedRanksHasBothFaultsRepaired(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		x, y := variable(g, "x", []float64{0, 2}), variable(g, "y", []float64{2, 3}, 2, 1)
		s.prepare(t, sum(must(G.Pow(x, y))), G.Nodes{x, y}, 2)
		s.runTwice(t, G.Nodes{x, y}, func() {
			wantGradient(t, x, 0, 12)
			wantGradient(t, y, 0, 8*math.Ln2)
		})
	})
}

func TestACheckNamesTheFaultBehindANaN(t *testing.T) {
	softMax := gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) })
	logOfAPool := gradcheck.Unary(func(x *G.Node) (*G.Node, error) {
		return G.Log(must(G.MaxPool2D(x, tensor.Shape{1, 2}, []int{0, 0, 0, 1}, []int{1, 1})))
	})
	logAfterAll := gradcheck.Unary(func(x *G.Node) (*G.Node, error) {
		return G.Log(must(G.Sub(must(G.SoftMax(x)), G.NewConstant(2.0))))
	})
	for _, c := range []struct {
		name  string
		model gradcheck.Model
		input G.Value
		want  string // the op that is blamed; empty for the inputs
	}{
		{"large logits", softMax, gradcheck.NewTensor([]float32{0, 1, 2, 95, 1, 2}, 2, 3), "G.SoftMax"},
		{"a finite wrong value", logOfAPool, gradcheck.NewTensor([]float64{-1, 2}, 1, 1, 1, 2), "G.MaxPool2D"},
		{"a row that is all masked", softMax, gradcheck.NewTensor([]float64{0, 1, -inf, -inf}, 2, 2), ""},
		{"a NaN that the right value gives too", logAfterAll, gradcheck.NewTensor([]float64{0, 1, 900, 1}, 2, 2), ""},
	} {
		_, err := gradcheck.Check(c.model, []G.Value{c.input})
		if !errors.Is(err, gradcheck.ErrNotFinite) {
			t.Fatalf("%s: got %v", c.name, err)
		}
		blamesInputs := strings.Contains(err.Error(), "choose inputs") || strings.Contains(err.Error(), "bad input")
		namesFault := strings.Contains(err.Error(), "The forward value of "+c.want) && strings.Contains(err.Error(), "gradcheck.Repair")
		if blamesInputs != (c.want == "") || namesFault != (c.want != "") {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestWatchNamesTheFaultBehindANaN(t *testing.T) {
	power := func(exponent float64) func(*G.Node) (*G.Node, error) {
		return func(x *G.Node) (*G.Node, error) {
			return G.Pow(x, x.Graph().Constant(gradcheck.NewTensor([]float64{exponent, 0, 2, 2}, 2, 2)))
		}
	}
	for _, c := range []struct {
		name  string
		layer func(*G.Node) (*G.Node, error)
		want  string // empty if no known fault explains it
	}{
		{"large logits", func(x *G.Node) (*G.Node, error) { return G.SoftMax(x) }, "Gorgonia's SoftMax"},
		{"0 to the power 0", power(0), "are both 0"},
		{"the root of 0", power(0.5), ""},
	} {
		x := variable(G.NewGraph(), "x", []float64{0, 1, 900, 1}, 2, 2)
		cost := sum(must(G.Square(must(G.Add(must(c.layer(x)), G.NewConstant(1.0))))))
		grad(t, cost, x)
		solver := gradcheck.Watch(G.NewVanillaSolver(), cost, gradcheck.WithLogger(nil))
		runTape(t, x.Graph(), G.BindDualValues(x))
		err := solver.Step(G.NodesToValueGrads(G.Nodes{x}))
		if err == nil {
			t.Fatalf("%s: the step was applied", c.name)
		}
		text := solver.Report().String()
		if !strings.Contains(text, c.want) || strings.Contains(text, "gradcheck.Repair") != (c.want != "") {
			t.Errorf("%s: got %s", c.name, text)
		}
	}
}

func TestAMaskedSoftMaxThatIsRightGetsNoWarning(t *testing.T) {
	model := gradcheck.Unary(func(x *G.Node) (*G.Node, error) {
		mask := x.Graph().Constant(gradcheck.NewTensor([]float64{0, 0, -inf, 0, 0, -inf}, 2, 3))
		return G.Exp(must(G.LogSoftMax(must(G.Add(x, mask)))))
	})
	report, err := gradcheck.Check(model, []G.Value{gradcheck.NewTensor([]float64{0, 1, 2, 3, 1, 2}, 2, 3)})
	ok(t, err)
	if report.Verdict != gradcheck.Pass || len(report.Warnings) > 0 {
		t.Error(report)
	}
}

func TestScanSaysWhetherAFaultIsCertain(t *testing.T) {
	x := wave(G.NewGraph(), G.Float64, "x", 2, 3)
	must(G.SoftMax(must(G.Log2(x))))
	must(G.Add(must(G.Ravel(x)), G.NewConstant(1.0)))
	faults := repair(t, x.Graph(), 3)
	for k, wantCertain := range []bool{true, false, false} {
		for _, text := range []string{faults[k].Advice, faults[k].String()} {
			if strings.Contains(text, "not certain") == wantCertain {
				t.Errorf("certain is %v, and the text is %s", wantCertain, text)
			}
		}
	}
}

func TestAFaultIsOneLineOfVisibleCharacters(t *testing.T) {
	y := must(G.Log2(wave(G.NewGraph(), G.Float64, "x", 2)))
	G.WithName("a\n\x1b[31mb")(y)
	for _, fault := range append(repair(t, y.Graph(), 1), gradcheck.Fault{Node: "a\n\x1b[31mb", Advice: "c\nd"}) {
		if text := fault.String(); strings.ContainsAny(text, "\n\x1b") || !strings.Contains(text, "[31mb") {
			t.Errorf("got %q", text)
		}
	}
}
