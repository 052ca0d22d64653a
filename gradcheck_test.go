package gradcheck_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/models"
	"github.com/gradcheck/gradcheck/ops_extra"
)

const (
	pass = gradcheck.Pass
	fail = gradcheck.Fail
)

// doubled passes its operand on, and doubles the gradient.
var doubled = apply(testop.Scale(2))

func TestEveryModelPasses(t *testing.T) {
	for _, m := range models.All() {
		t.Run(m.Name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				inputs, err := models.Inputs(m.Name, 3, s.dtype, 1)
				must(t, err)
				r := s.check(t, pass, m.Model, inputs)
				wantNoWarning(t, r)
				if r.Machine != s.machine || len(r.Inputs) != len(inputs) {
					t.Errorf("want %d inputs on the %v, got\n%v", len(inputs), s.machine, r)
				}
			})
		})
	}
}

func TestGorgoniasOwnFaults(t *testing.T) {
	type pool = func(*G.Node, tensor.Shape, []int, []int) (*G.Node, error)
	pooling := func(f pool) gradcheck.Model {
		return unary(func(x *G.Node) (*G.Node, error) { return f(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}) })
	}
	for _, c := range []struct {
		name       string
		model      gradcheck.Model
		n          int
		dims       []int
		tape, lisp gradcheck.Verdict
	}{
		{"Log2", unary(G.Log2), 1, []int{4}, fail, pass},
		{"ops_extra.Log2", unary(ops_extra.Log2), 1, []int{4}, pass, pass},
		{"AveragePool2D", pooling(G.AveragePool2D), 1, []int{1, 1, 4, 4}, fail, fail},
		{"ops_extra.AveragePool2D", pooling(ops_extra.AveragePool2D), 1, []int{1, 1, 4, 4}, pass, pass},
		{"MaxBetween", binary(G.MaxBetween), 2, []int{2, 3}, pass, fail},
	} {
		t.Run(c.name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				want := map[gradcheck.Machine]gradcheck.Verdict{gradcheck.Tape: c.tape, gradcheck.Lisp: c.lisp}[s.machine]
				r := s.check(t, want, c.model, s.waves(c.n, c.dims...))
				if want == fail && (len(r.Culprits) != 1 || r.Culprits[0].Advice == "") {
					t.Errorf("want one culprit, with advice, got\n%v", r)
				}
			})
		})
	}
}

func TestAnyRank(t *testing.T) {
	for _, dims := range [][]int{{}, {3}, {2, 3}, {2, 3, 2}, {2, 1, 3, 2}, {2, 2, 1, 2, 3}, {1}, {1, 1}, {3, 1}, {1, 3}, {1, 1, 1}, {1, 1, 1, 1, 1}} {
		t.Run(fmt.Sprint(dims), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				for _, model := range []gradcheck.Model{unary(G.Exp), unary(apply(sine)), unary(ops_extra.GELU), binary(G.HadamardProd)} {
					s.check(t, pass, model, s.waves(2, dims...))
				}
				lastIsWrong := testop.Hook("last", func(grad []float64) { grad[len(grad)-1] *= 2 })
				in := s.check(t, fail, unary(apply(lastIsWrong)), s.waves(1, dims...)).Inputs[0]
				last := values.Index(dims, values.Size(dims)-1)
				if !slices.Equal(in.Shape, dims) || in.Checked != values.Size(dims) || in.Wrong != 1 || !slices.Equal(in.Mismatches[0].Index, last) {
					t.Errorf("want element %v alone to be wrong, got %+v", last, in)
				}
			})
		})
	}
}

func TestTensorOfNoDimensions(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		got := s.check(t, fail, unary(G.Exp, doubled), []G.Value{tensor.New(tensor.FromScalar(2.0))})
		wantSameText(t, got, s.check(t, fail, unary(G.Exp, doubled), []G.Value{G.NewF64(2)}))
	})
}

func TestEachInputHasItsOwnVerdict(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(G.Exp(in[0])), G.Must(doubled(in[2])), G.Must(floor.Apply(in[3]))}, nil
	}
	everywhere(t, func(t *testing.T, s setting) {
		r := s.check(t, fail, model, []G.Value{s.wave(0, 2), gradcheck.NewTensor([]int{1, 2}), s.wave(1, 2, 3), s.value(numbers{1, 2}, 2)})
		wantVerdicts(t, r, pass, gradcheck.Skipped, fail, gradcheck.Inconclusive)
		for k, in := range r.Inputs {
			if want := fmt.Sprint("input", k); in.Name != want {
				t.Errorf("input %d is named %q, want %q", k, in.Name, want)
			}
		}
		wantWords(t, r.Inputs[1].Reason, "int")
		wantWords(t, r.Inputs[3].Reason, "jump")
	})
}

func TestInputsThatAreNotFloatsAreSkipped(t *testing.T) {
	for _, other := range []any{3, int32(3), true, []int{1, 2}, []int8{1, 2}, []int64{1, 2}, []uint8{1, 2}, []uint16{1, 2}, []bool{true, false}, int16(3), uint64(3)} {
		t.Run(fmt.Sprintf("%T", other), func(t *testing.T) {
			onBothMachines(t, func(t *testing.T, s setting) {
				r := s.check(t, pass, unary(G.Exp), []G.Value{s.wave(0, 2), gradcheck.NewTensor(other)})
				wantVerdicts(t, r, pass, gradcheck.Skipped)
			})
		})
	}
}

func TestBothDtypesInOneModel(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{G.Must(G.Exp(in[0])), G.Must(doubled(in[1]))}, nil }
	onBothMachines(t, func(t *testing.T, s setting) {
		wantVerdicts(t, s.check(t, fail, model, []G.Value{tape32.wave(0, 3), tape64.wave(1, 3)}), pass, fail)
		wantVerdicts(t, s.check(t, fail, model, []G.Value{tape64.wave(0, 3), tape32.wave(1, 3)}), pass, fail)
	})
}

func TestOutputs(t *testing.T) {
	for name, outputs := range map[string]func(x, y *G.Node) G.Nodes{
		"twice":                 func(_, y *G.Node) G.Nodes { return G.Nodes{y, y} },
		"among nils":            func(_, y *G.Node) G.Nodes { return G.Nodes{nil, y, nil} },
		"beside the input":      func(x, y *G.Node) G.Nodes { return G.Nodes{x, y, x} },
		"read by another":       func(_, y *G.Node) G.Nodes { return G.Nodes{y, G.Must(G.Exp(y))} },
		"of different ranks":    func(_, y *G.Node) G.Nodes { return G.Nodes{G.Must(G.Sum(y)), G.Must(G.Sum(y, 0)), y} },
		"beside a constant":     func(x, y *G.Node) G.Nodes { return G.Nodes{x.Graph().Constant(G.NewF64(3)), y} },
		"beside a loose one":    func(_, y *G.Node) G.Nodes { return G.Nodes{G.NewConstant(3.0), y} },
		"beside a comparison":   func(x, y *G.Node) G.Nodes { return G.Nodes{G.Must(G.Gt(x, y, false)), y} },
		"beside an unused node": func(x, y *G.Node) G.Nodes { G.Must(G.Exp(x)); return G.Nodes{y} },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				for want, f := range map[gradcheck.Verdict]unaryFunc{pass: G.Sin, fail: apply(testop.Unary("sine", math.Sin, math.Sin))} {
					s.check(t, want, func(in G.Nodes) (G.Nodes, error) { return outputs(in[0], G.Must(f(in[0]))), nil }, s.waves(1, 2, 3))
				}
			})
		})
	}
}

func TestIdentityModel(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		wantNoWarning(t, s.check(t, pass, func(in G.Nodes) (G.Nodes, error) { return in, nil }, []G.Value{s.wave(0), s.wave(1, 2, 3)}))
	})
}

// undifferentiated says that its operand gets no gradient.
type undifferentiated struct{ *testop.Op }

func (undifferentiated) DiffWRT(int) []bool                                { return []bool{false} }
func (undifferentiated) DoDiff(G.ExecutionContext, G.Nodes, *G.Node) error { return nil }

func TestMissingGradientIsAClaimOfZero(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		wantVerdicts(t, s.check(t, pass, unary(G.Exp), s.waves(2, 3)), pass, pass)

		r := s.check(t, fail, unary(applyOp(undifferentiated{sine.Bound(1)})), s.waves(1, 3))
		if m := r.Inputs[0].Mismatches[0]; m.Analytic != 0 || m.Numeric == 0 {
			t.Errorf("want a claim of 0 against a slope, got %+v", m)
		}
	})
}

func TestNonFiniteGradientFails(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		t.Run(fmt.Sprint(bad), func(t *testing.T) {
			model := unary(apply(testop.Hook("poison", func(grad []float64) { grad[1] = bad })))
			everywhere(t, func(t *testing.T, s setting) {
				for _, opts := range [][]gradcheck.Option{nil, {gradcheck.WithAbsError(1e30)}} {
					in := s.check(t, fail, model, s.waves(1, 3), opts...).Inputs[0]
					if in.Wrong != 1 || in.Mismatches[0].Index[0] != 1 || fmt.Sprint(in.Mismatches[0].Analytic) != fmt.Sprint(bad) {
						t.Errorf("want element 1 alone to be wrong, got %+v", in)
					}
				}
			})
		})
	}
}

// A plain sum of the outputs would pass each of these.
func TestDefaultWeightsShowWhatASumHides(t *testing.T) {
	zero := apply(testop.Scale(0))
	softmax := func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 0) }
	for name, model := range map[string]gradcheck.Model{
		"an ignored upstream":      unary(apply(testop.Hook("ignores", func(grad []float64) { copy(grad, fourOnes) }))),
		"a reversed upstream":      unary(apply(testop.Hook("reverses", slices.Reverse))),
		"a softmax with no slopes": unary(softmax, zero),
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				s.check(t, fail, model, s.waves(1, 4))
				s.check(t, pass, model, s.waves(1, 4), gradcheck.WithUpstreams(s.value(fourOnes, 4)))
			})
		})
	}
}

func TestWithUpstreams(t *testing.T) {
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(doubled(in[0])), nil, G.Must(doubled(in[1]))}, nil
	}
	everywhere(t, func(t *testing.T, s setting) {
		r := s.check(t, fail, model, s.waves(2, 3), gradcheck.WithUpstreams(tape64.value(numbers{1, 0, -3}, 3), nil, nil))
		got := r.Inputs[0].Mismatches
		if len(got) != 2 || got[0].Analytic != -6 || got[1].Analytic != 2 {
			t.Errorf("want the claims -6 and 2, worst first, got %+v", got)
		}
		for _, m := range got {
			if math.Abs(m.Numeric-m.Analytic/2) > m.Uncertainty || m.Uncertainty > 1e-4 {
				t.Errorf("%+v does not pin down the slope %v", m, m.Analytic/2)
			}
		}
		// A nil upstream keeps the default weights.
		if got, want := r.Inputs[1].Mismatches, s.check(t, fail, model, s.waves(2, 3)).Inputs[1].Mismatches; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTolerances(t *testing.T) {
	abs, rel := gradcheck.WithAbsError, gradcheck.WithRelError
	// The true slopes are 1 and 100, and the claims are off by 0.01 and 1.
	onePercent := unary(apply(testop.Scale(1.01)))
	for _, c := range []struct {
		reason string
		opts   []gradcheck.Option
		wrong  int
	}{
		{"the default sees both", nil, 2},
		{"absolute, below both", []gradcheck.Option{abs(0.009)}, 2},
		{"absolute, between", []gradcheck.Option{abs(0.011)}, 1},
		{"absolute, above both", []gradcheck.Option{abs(1.1)}, 0},
		{"relative, below", []gradcheck.Option{rel(0.009)}, 2},
		{"relative, above", []gradcheck.Option{rel(0.011)}, 0},
		{"the two add up", []gradcheck.Option{abs(0.6), rel(0.006)}, 0},
		{"the later one counts", []gradcheck.Option{abs(2), abs(0.5)}, 1},
		{"zero", []gradcheck.Option{exact}, 2},
	} {
		t.Run(c.reason, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				want := map[bool]gradcheck.Verdict{true: pass, false: fail}[c.wrong == 0]
				r := s.check(t, want, onePercent, s.waves(1, 2), append(slices.Clone(c.opts), gradcheck.WithUpstreams(s.value(numbers{1, 100}, 2)))...)
				if r.Inputs[0].Wrong != c.wrong {
					t.Errorf("want %d wrong, got\n%v", c.wrong, r)
				}
			})
		})
	}
}

func TestToleranceAppliesToEachElementOfALargeInput(t *testing.T) {
	shifted := func(by float64, n int) gradcheck.Model {
		return unary(apply(testop.Hook("shifted", func(grad []float64) {
			for i := range min(n, len(grad)) {
				grad[i] += by
			}
		})))
	}
	inputs := tape64.waves(1, 50, 60)
	tape64.check(t, pass, shifted(0.009, 3000), inputs, gradcheck.WithAbsError(0.01))
	tape64.check(t, fail, shifted(0.02, 1), inputs, gradcheck.WithAbsError(0.01))
}

func TestZeroTolerancePassesAnExactGradient(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) { s.check(t, pass, binary(G.Sub), s.waves(2, 3), exact) })
}

func TestAPassStatesItsResolution(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		off := func(by float64) gradcheck.Model { return unary(G.Exp, apply(testop.Scale(1+by))) }
		resolution := s.check(t, pass, off(0), s.waves(1, 2, 3)).Inputs[0].Resolution
		if limit := map[tensor.Dtype]float64{tensor.Float64: 1e-6, tensor.Float32: 1e-3}[s.dtype]; resolution <= 0 || resolution > limit {
			t.Errorf("the resolution is %v, want it above 0 and at most %v", resolution, limit)
		}
		s.check(t, fail, off(1.1*resolution), s.waves(1, 2, 3))
	})
}

func TestExhaustive(t *testing.T) {
	const n = 3000
	inputs, model := tape64.waves(1, n), unary(G.Exp, doubled)
	if in := tape64.check(t, fail, model, inputs).Inputs[0]; in.Directions == 0 || in.Checked >= n {
		t.Errorf("by default: %d directions and %d elements, want directions and few elements", in.Directions, in.Checked)
	}
	in := tape64.check(t, fail, model, inputs, gradcheck.Exhaustive()).Inputs[0]
	if in.Directions != 0 || in.Checked != n || in.Wrong != n || len(in.Mismatches) != 100 {
		t.Errorf("%d directions, %d checked, %d wrong, %d listed; want 0, %d, %d, 100", in.Directions, in.Checked, in.Wrong, len(in.Mismatches), n, n)
	}
}

func TestSeed(t *testing.T) {
	check := func(opts ...gradcheck.Option) *gradcheck.Report {
		return tape64.check(t, fail, unary(doubled), tape64.waves(1, 5), opts...)
	}
	first, other := check(), check(gradcheck.WithSeed(math.MaxUint64))
	wantSameText(t, check(), first)
	wantSameText(t, check(gradcheck.WithSeed(first.Seed)), first)
	wantSameText(t, check(gradcheck.WithSeed(other.Seed)), other)
	if first.Inputs[0].Mismatches[0].Analytic == other.Inputs[0].Mismatches[0].Analytic {
		t.Errorf("two seeds gave the same weights:\n%v\n%v", first, other)
	}
}

func TestModelIsCalledOnce(t *testing.T) {
	onBothMachines(t, func(t *testing.T, s setting) {
		for want, f := range map[gradcheck.Verdict]unaryFunc{pass: G.Tanh, fail: doubled} {
			calls := 0
			s.check(t, want, func(in G.Nodes) (G.Nodes, error) {
				calls++
				w := G.NewMatrix(in[0].Graph(), s.dtype, G.WithShape(3, 2), G.WithName("w"), G.WithInit(G.GlorotN(1)))
				return G.Nodes{G.Must(f(G.Must(G.Mul(in[0], w))))}, nil
			}, s.waves(1, 2, 3))
			if calls != 1 {
				t.Errorf("a check that gave %v called the model %d times", want, calls)
			}
		}
	})
}

// views returns 3×3 tensors that are not laid out row by row.
func views(t *testing.T, s setting) map[string]*tensor.Dense {
	dense := func(dims ...int) *tensor.Dense { return s.wave(0, dims...).(*tensor.Dense) }
	slice := func(d *tensor.Dense, by ...tensor.Slice) *tensor.Dense {
		v, err := d.Slice(by...)
		must(t, err)
		return v.(*tensor.Dense)
	}
	transpose := func(d *tensor.Dense, axes ...int) *tensor.Dense {
		must(t, d.T(axes...))
		return d
	}
	return map[string]*tensor.Dense{
		"rows":                    slice(dense(5, 3), G.S(1, 4)),
		"columns":                 slice(dense(3, 5), nil, G.S(1, 4)),
		"every other column":      slice(dense(3, 6), nil, G.S(0, 6, 2)),
		"a plane":                 slice(dense(3, 2, 3), nil, G.S(1)),
		"transposed":              transpose(dense(3, 3)),
		"sliced, then transposed": transpose(slice(dense(4, 5), G.S(1, 4), G.S(2, 5))),
		"transposed, then sliced": slice(transpose(dense(4, 5)), G.S(2, 5), G.S(1, 4)),
		"column-major":            tensor.New(tensor.WithShape(3, 3), tensor.AsFortran(dense(9).Data())),
	}
}

// cleanCopy reads a 3×3 view through At, which follows its strides.
func cleanCopy(t *testing.T, s setting, view *tensor.Dense) G.Value {
	clean := s.value(make(numbers, 9), 3, 3).(*tensor.Dense)
	for i := range 9 {
		x, err := view.At(i/3, i%3)
		must(t, err)
		clean.Set(i, x)
	}
	return clean
}

func TestViewsGiveTheResultOfCleanCopies(t *testing.T) {
	// Gorgonia's MatMul and SoftMax both misread views.
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(doubled(G.Must(G.Mul(in[0], G.Must(G.SoftMax(in[1]))))))}, nil
	}
	everywhere(t, func(t *testing.T, s setting) {
		for name, view := range views(t, s) {
			t.Run(name, func(t *testing.T) {
				clean, before := cleanCopy(t, s, view), fmt.Sprint(view.Data(), view.Strides(), view.Shape())
				got := s.check(t, fail, model, []G.Value{view, view}, gradcheck.WithUpstreams(view))
				wantSameText(t, got, s.check(t, fail, model, []G.Value{clean, values.Clone(clean)}, gradcheck.WithUpstreams(clean)))
				gradcheck.CheckTensorValue(t, view, values.Floats(clean), []int{3, 3}, exact)
				if after := fmt.Sprint(view.Data(), view.Strides(), view.Shape()); after != before {
					t.Errorf("the view changed from %s to %s", before, after)
				}
			})
		}
	})
}

func TestOneTensorPassedTwice(t *testing.T) {
	model := binary(func(x, y *G.Node) (*G.Node, error) { return G.HadamardDiv(x, G.Must(doubled(y))) })
	everywhere(t, func(t *testing.T, s setting) {
		for _, dims := range [][]int{{}, {2, 3}} {
			x := s.wave(0, dims...)
			got := s.check(t, fail, model, []G.Value{x, x})
			wantVerdicts(t, got, pass, fail)
			wantSameText(t, got, s.check(t, fail, model, []G.Value{x, s.wave(0, dims...)}))
		}
	})
}

func TestInputsAreNeverChanged(t *testing.T) {
	scribbler := sine
	scribbler.Forward = func(x [][]float64) []float64 { defer clear(x[0]); return sine.Forward(x) }
	for name, model := range map[string]gradcheck.Model{
		"by ops that work in place": unary(G.Neg, G.Exp),
		"by an op that scribbles":   unary(apply(scribbler)),
		"by a model that scribbles": func(in G.Nodes) (G.Nodes, error) { G.ZeroValue(in[0].Value()); return unary(G.Exp)(in) },
		"through a result":          unary(),
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				leavesNoTrace(t)
				inputs := s.waves(2, 2, 3)
				opts := s.with(gradcheck.WithUpstreams(inputs[1]))
				_, err := gradcheck.Check(model, inputs, opts...)
				must(t, err)
				_, err = gradcheck.NumericalGrad(model, inputs, 0, opts...)
				must(t, err)
				G.ZeroValue(s.run(t, model, inputs)[0])
				G.ZeroValue(s.run(t, gradcheck.BuildGradModel(model, nil, opts...), inputs)[0])
				for k, v := range inputs {
					gradcheck.CheckTensorValue(t, v, values.Floats(s.wave(k, 2, 3)), []int{2, 3}, exact)
				}
			})
		})
	}
}

// The race detector is this test's other judge.
func TestChecksRunSideBySide(t *testing.T) {
	for _, name := range []string{"MLP", "ConvNet", "LSTM"} {
		entry := models.All()[slices.IndexFunc(models.All(), func(e models.Entry) bool { return e.Name == name })]
		shared, err := models.Inputs(name, 2, tensor.Float32, 1)
		must(t, err)
		everywhere(t, func(t *testing.T, s setting) {
			t.Parallel()
			gradcheck.Assert(t, entry.Model, shared, s.with()...)
			s.check(t, fail, unary(G.Sigmoid, G.Sqrt, G.Cube, G.Rectify, G.Inverse, doubled), s.waves(1, 2, 3))
		})
	}
}

func TestResultsDoNotDependOnTheNumberOfCores(t *testing.T) {
	model := binary(func(x, w *G.Node) (*G.Node, error) { return doubled(G.Must(G.Sin(G.Must(G.Mul(x, w))))) })
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	inBothDtypes(t, func(t *testing.T, s setting) {
		for _, c := range []struct {
			n    int
			opts []gradcheck.Option
		}{{64, nil}, {16, []gradcheck.Option{gradcheck.Exhaustive()}}} {
			var want *gradcheck.Report
			for _, cores := range []int{1, 7} {
				runtime.GOMAXPROCS(cores)
				got := s.check(t, fail, model, s.waves(2, c.n, c.n), c.opts...)
				if want == nil {
					want = got
				}
				wantSameText(t, got, want)
			}
		}
	})
}

func TestUsersOpIsNeverRunConcurrently(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var running, overlaps atomic.Int32
	op := watched(func() {
		if running.Add(1) > 1 {
			overlaps.Add(1)
		}
		runtime.Gosched()
		running.Add(-1)
	})
	// Two nodes share the op's state, and each input reaches only one of them.
	model := func(in G.Nodes) (G.Nodes, error) {
		return G.Nodes{G.Must(doubled(G.Must(op.Apply(in[0])))), G.Must(op.Apply(in[1]))}, nil
	}
	onBothMachines(t, func(t *testing.T, s setting) {
		s.check(t, fail, model, s.waves(2, 16, 16), gradcheck.Exhaustive())
		s.check(t, pass, binary(func(x, y *G.Node) (*G.Node, error) { return G.Mul(G.Must(op.Apply(x)), G.Must(op.Apply(y))) }), s.waves(2, 100, 100))
		if n := overlaps.Load(); n > 0 {
			t.Errorf("the op was entered %d times while it ran", n)
		}
	})
}
