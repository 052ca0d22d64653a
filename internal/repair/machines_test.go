package repair_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var drawn = flag.Int("drawn", 40, "how many random contractions, and failed calls of G.Grad, to repair")

func TestPredictingWithASubgraphLeavesTheWeightsAlone(t *testing.T) {
	data := []float64{0.1, 0.2, 0.3, 0.4}
	for _, afterGrad := range []bool{false, true} {
		g := G.NewGraph()
		w, a, b := variable(g, "w", data), variable(g, "A", []float64{1, 0, 0, 1}, 2, 2), variable(g, "B", []float64{2, 0, 0, 2}, 2, 2)
		r := must(G.Reshape(w, tensor.Shape{2, 2}))
		p := must(G.Mul(must(G.Add(r, must(G.Tanh(must(G.Mul(r, a)))))), b))
		setting{gradcheck.Tape, afterGrad}.prepare(t, sum(must(G.Square(p))), G.Nodes{w, a, b}, 1)
		var want []float64
		for _, v := range data {
			want = append(want, 2*(v+math.Tanh(v)))
		}
		for range 2 {
			runTape(t, g.SubgraphRoots(p))
			wantValue(t, "w", w.Value(), data...)
			wantValue(t, "the prediction", p.Value(), want...)
		}
	}
}

func TestASumOfASumRunsAgain(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		w := wave(G.NewGraph(), G.Float64, "w", 2, 3, 4, 5)
		c := wave(w.Graph(), G.Float64, "c", 2, 5)
		var want []float64
		for i := range 120 {
			want = append(want, values.Floats(c.Value())[i/60*5+i%5])
		}
		s.repairAll(t, sum(must(G.HadamardProd(must(G.Sum(must(G.Sum(w, 1)), 1)), c))), w)
		s.runTwice(t, G.Nodes{w}, func() { wantGradient(t, w, want...) })
	})
}

func TestWhatARewriteLeavesIsNoSecondCost(t *testing.T) {
	sigmoid := func(z float64) float64 { return 1 / (1 + math.Exp(-z)) }
	type step = func(*G.Node) (*G.Node, error)
	crossEntropyWithOnes := func(p *G.Node) (*G.Node, error) {
		ones := values.Form{Dtype: G.Float64, Shape: p.Shape(), Scalar: p.IsScalar()}.New(slices.Repeat([]float64{1}, p.DataSize()))
		return G.BinaryXent(p, G.NodeFromAny(p.Graph(), ones, G.WithName("labels")))
	}
	for _, c := range []struct {
		name  string
		steps []step
		z     float64
		slope float64
	}{
		{"Log of Sigmoid", []step{G.Sigmoid, G.Log}, 0.5, 1 - sigmoid(0.5)},
		{"Log of Sigmoid of Neg", []step{G.Neg, G.Sigmoid, G.Log}, 0.5, -sigmoid(0.5)},
		{"Log1p of Exp", []step{G.Exp, G.Log1p}, 0.5, sigmoid(0.5)},
		{"Log1p of an Exp that overflows", []step{G.Exp, G.Log1p}, 900, 1},
		{"Log1p of Neg of Sigmoid", []step{G.Sigmoid, G.Neg, G.Log1p}, 0.5, -sigmoid(0.5)},
		{"a squared log-likelihood", []step{G.Sigmoid, G.Log, G.Neg, G.Square}, 0.5, 2 * math.Log(sigmoid(0.5)) * (1 - sigmoid(0.5))},
		{"Square of Neg of Neg", []step{G.Neg, G.Neg, G.Square}, 0.75, 1.5},
		{"BinaryXent of Sigmoid", []step{G.Sigmoid, crossEntropyWithOnes}, 0.5, sigmoid(0.5) - 1},
	} {
		for _, shape := range [][]int{nil, {2}} {
			t.Run(fmt.Sprint(c.name, shape), func(t *testing.T) {
				inEverySetting(t, func(t *testing.T, s setting) {
					form := values.Form{Dtype: G.Float64, Shape: shape, Scalar: shape == nil}
					z := G.NodeFromAny(G.NewGraph(), form.New(slices.Repeat([]float64{c.z}, form.Size())), G.WithName("z"))
					y := z
					for _, f := range c.steps {
						y = must(f(y))
					}
					s.repairAll(t, sum(y), z)
					s.runTwice(t, G.Nodes{z}, func() { wantGradient(t, z, slices.Repeat([]float64{c.slope}, form.Size())...) })
				})
			})
		}
	}
}

// Gorgonia rewrites Log(w ⊙ SoftMax(x)), and Repair then reshapes the operands of the unread product.
func TestALeftoverWithASecondFault(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		x := variable(g, "x", []float64{0, math.Log(3)})
		w := variable(g, "w", []float64{2, 4}, 1, 2)
		s.repairAll(t, sum(must(G.Log(must(G.HadamardProd(w, must(G.SoftMax(x))))))), x, w)
		s.runTwice(t, G.Nodes{x, w}, func() {
			wantGradient(t, x, 0.5, -0.5) // 1 − 2·SoftMax(x)
			wantGradient(t, w, 0.5, 0.25)
		})
	})
}

func TestALeftoverKeepsItsValueAndCanBeACost(t *testing.T) {
	lisp := setting{machine: gradcheck.Lisp}
	z := G.NodeFromAny(G.NewGraph(), 0.0, G.WithName("z"))
	p := must(G.Sigmoid(z))
	var read G.Value
	G.Read(p, &read)
	cost := must(G.Log(p))
	lisp.prepare(t, cost, G.Nodes{z}, 1)
	lisp.runTwice(t, G.Nodes{z}, func() {
		wantGradient(t, z, 0.5)
		wantValue(t, "the probability", read, 0.5)
	})
	gradcheck.AssertGraph(t, cost, G.Nodes{z}, gradcheck.WithMachine(gradcheck.Lisp))
	lisp.run(t, z.Graph().SubgraphRoots(p))
	wantGradient(t, z, 0.25)
}

func TestACostThatLooksLikeALeftoverIsLeftAlone(t *testing.T) {
	for _, last := range []func(*G.Node) (*G.Node, error){G.Sigmoid, G.Exp, G.Neg} {
		cost := must(last(must(G.Softplus(sum(wave(G.NewGraph(), G.Float64, "x", 2))))))
		repair(t, cost.Graph(), 0, gradcheck.WithMachine(gradcheck.Lisp))
	}
}

func TestANegationThatMayBeTheCostIsLeftAlone(t *testing.T) {
	for name, build := range map[string]func(logLikelihood *G.Node){
		"named, beside a metric": func(x *G.Node) {
			G.WithName("cost")(must(G.Neg(x)))
			must(G.Exp(x))
		},
		"read, beside a metric": func(x *G.Node) {
			G.Read(must(G.Neg(x)), new(G.Value))
			must(G.Exp(x))
		},
		"beside a metric with no gradient": func(x *G.Node) {
			must(G.Neg(x))
			must(G.Gt(must(G.Exp(x)), G.NewConstant(0.5), true))
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := sum(wave(G.NewGraph(), G.Float64, "x", 2))
			build(x)
			repair(t, x.Graph(), 0, gradcheck.WithMachine(gradcheck.Lisp))
		})
	}
}

// Each cost is Σ x·f(x) with no gradient through f, so its gradient is f(x).
func TestAnInfiniteSlopeThatNoGradientReaches(t *testing.T) {
	isNegative := func(x *G.Node) *G.Node { return must(G.Lt(x, G.NewConstant(0.0), true)) }
	for _, c := range []struct {
		name string
		f    func(x *G.Node) *G.Node
		want []float64 // at 2, 0 and -1
	}{
		{"a division by 0", func(x *G.Node) *G.Node {
			return isNegative(must(G.HadamardDiv(x, variable(x.Graph(), "zeros", []float64{0, 0, 0}))))
		}, []float64{0, 0, 1}},
		{"a logarithm of 0 and of -1", func(x *G.Node) *G.Node {
			return isNegative(must(G.Log2(x)))
		}, []float64{0, 1, 0}},
		{"a root of 0", func(x *G.Node) *G.Node {
			return must(ops_extra.StopGradient(must(G.Sqrt(must(G.Square(x))))))
		}, []float64{2, 0, 1}},
		{"a product with an infinity", func(x *G.Node) *G.Node {
			power := must(G.Exp(must(G.HadamardProd(must(G.Log(must(G.Abs(x)))), must(G.Cos(x))))))
			return must(ops_extra.StopGradient(power))
		}, []float64{math.Pow(2, math.Cos(2)), 0, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s setting) {
				x := variable(G.NewGraph(), "x", []float64{2, 0, -1})
				s.repairAll(t, sum(must(G.HadamardProd(x, c.f(x)))), x)
				s.runTwice(t, G.Nodes{x}, func() { wantGradient(t, x, c.want...) })
			})
		})
	}
}

func TestAFiniteSlopeThatNoGradientReachesIsLeftAlone(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{2, 0, -1})
	scale := must(G.Sqrt(must(G.Exp(x))))
	sum(must(G.HadamardProd(must(G.Log(x)), must(ops_extra.StopGradient(scale)))))
	repair(t, x.Graph(), 0, gradcheck.WithMachine(gradcheck.Lisp))
}

func TestRandomContractions(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s setting) {
		testContraction(t, s, []int{2, 3, 4, 5}, []int{5, 3}, []int{3}, []int{0})
		for seed := range uint64(*drawn) {
			random := rand.New(rand.NewPCG(seed, 3))
			shapes := [2][]int{make([]int, 1+random.IntN(5)), make([]int, 1+random.IntN(5))}
			for _, shape := range shapes {
				for axis := range shape {
					shape[axis] = 2 + random.IntN(4)/3
				}
			}
			count := random.IntN(1 + min(len(shapes[0]), len(shapes[1])))
			if len(shapes[0])+len(shapes[1])-2*count > 5 {
				continue
			}
			axesA, axesB := random.Perm(len(shapes[0]))[:count], random.Perm(len(shapes[1]))[:count]
			for k := range count {
				shapes[1][axesB[k]] = shapes[0][axesA[k]]
			}
			testContraction(t, s, shapes[0], shapes[1], axesA, axesB)
		}
	})
}

// testContraction compares the gradients of Σ c·Tensordot(a, b) with a sum over all pairs of elements.
func testContraction(t *testing.T, s setting, shapeA, shapeB, axesA, axesB []int) {
	t.Run(fmt.Sprint(shapeA, shapeB, axesA, axesB), func(t *testing.T) {
		g := G.NewGraph()
		a, b := wave(g, G.Float64, "a", shapeA...), wave(g, G.Float64, "b", shapeB...)
		y := must(G.Tensordot(slices.Clone(axesA), slices.Clone(axesB), a, b))
		weights := []float64{1}
		cost := y
		if !y.IsScalar() {
			c := wave(g, G.Float64, "c", y.Shape()...)
			weights = slices.Clone(values.Floats(c.Value()))
			cost = sum(must(G.HadamardProd(y, c)))
		}
		dataA, dataB := values.Floats(a.Value()), values.Floats(b.Value())
		wantA, wantB := make([]float64, len(dataA)), make([]float64, len(dataB))
		for i := range dataA {
			for j := range dataB {
				contractedA, position := splitIndex(shapeA, axesA, i, 0)
				contractedB, position := splitIndex(shapeB, axesB, j, position)
				if slices.Equal(contractedA, contractedB) {
					wantA[i] += weights[position] * dataB[j]
					wantB[j] += weights[position] * dataA[i]
				}
			}
		}
		s.repairAll(t, must(G.Add(cost, G.NewConstant(1.0))), a, b)
		s.runTwice(t, G.Nodes{a, b}, func() {
			wantGradient(t, a, wantA...)
			wantGradient(t, b, wantB...)
		})
	})
}

// splitIndex returns an element's coordinates along some axes, and a position extended by the others.
func splitIndex(shape, axes []int, element, position int) (contracted []int, extended int) {
	index := values.Index(shape, element)
	for _, axis := range axes {
		contracted = append(contracted, index[axis])
	}
	for axis, length := range shape {
		if !slices.Contains(axes, axis) {
			position = position*length + index[axis]
		}
	}
	return contracted, position
}

// The oracle is the same graph, repaired before any G.Grad. A check confirms that one.
func TestGradWorksAfterItFailedAnywhere(t *testing.T) {
	failed := 0
	for seed := range uint64(*drawn) {
		cost, wrt := sharedOuterProd(seed)
		if _, err := G.Grad(cost, wrt...); err == nil {
			continue
		}
		failed++
		_, err := gradcheck.Repair(cost.Graph())
		ok(t, err)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			grads := grad(t, cost, wrt...)
			runTape(t, cost.Graph())

			rightCost, rightWRT := sharedOuterProd(seed)
			setting{}.repairAll(t, rightCost, rightWRT...)
			runTape(t, rightCost.Graph())
			for k := range wrt {
				wantValue(t, wrt[k].Name(), grads[k].Value(), values.Floats(gradientOf(t, rightWRT[k]))...)
			}
			if seed < 3 {
				gradcheck.AssertGraph(t, rightCost, rightWRT)
			}
		})
	}
	if failed < *drawn/2 {
		t.Errorf("G.Grad failed only %d times", failed)
	}
}

func TestGradWorksAfterItPanickedOnItsLastVariable(t *testing.T) {
	g := G.NewGraph()
	a, b := variable(g, "a", []float64{2}, 1), variable(g, "b", []float64{3}, 1, 1)
	shifted := must(G.Add(b, a))
	cost := must(G.Add(sum(must(G.Square(shifted))), must(G.Mul(a, variable(g, "c", []float64{7}, 1)))))
	if failure.Catch(func() error { _, err := G.Grad(cost, g.Inputs()...); return err }) == nil {
		t.Fatal("G.Grad did not fail")
	}
	_, err := gradcheck.Repair(g)
	ok(t, err)
	grad(t, cost, g.Inputs()...)
	runTape(t, g)
	wantGradient(t, a, 17)
	wantGradient(t, b, 10)
}

// sharedOuterProd builds a cost with an OuterProd of vectors of two lengths, which have other readers.
func sharedOuterProd(seed uint64) (cost *G.Node, wrt G.Nodes) {
	random, g := rand.New(rand.NewPCG(seed, 5)), G.NewGraph()
	fresh := func(shape ...int) *G.Node {
		wrt = append(wrt, wave(g, G.Float64, fmt.Sprint("w", len(wrt)), shape...))
		return wrt[len(wrt)-1]
	}
	var terms, vectors G.Nodes
	readAgain := func(x *G.Node) {
		switch random.IntN(5) {
		case 0:
			terms = append(terms, sum(must(G.Square(x))))
		case 1:
			terms = append(terms, must(G.Mul(x, fresh(x.DataSize()))))
		case 2:
			terms = append(terms, sum(must(G.Sin(must(G.Mul(fresh(2, x.DataSize()), x))))))
		}
	}
	for _, length := range random.Perm(2) {
		x := fresh(2 + length)
		if random.IntN(2) == 0 {
			x = must(G.Tanh(x))
		}
		readAgain(x)
		vectors = append(vectors, x)
	}
	// G.Grad cannot pass over the gradient op of a SoftMax that an earlier call has left.
	cost = sum(must(G.Sin(must(G.SoftMax(must(G.OuterProd(vectors[0], vectors[1])))))))
	readAgain(vectors[0])
	readAgain(vectors[1])
	for _, term := range terms {
		cost = must(G.Add(cost, term))
	}
	return cost, wrt
}
