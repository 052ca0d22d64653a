package gradcheck_test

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
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var product = testop.Op{
	Name: "product",
	Forward: func(x [][]float64) []float64 {
		return testop.Map(x[0], func(i int, v float64) float64 { return v * x[1][i] })
	},
	Backward: func(x [][]float64, up []float64) [][]float64 {
		times := func(i int, v float64) float64 { return v * up[i] }
		return [][]float64{testop.Map(x[1], times), testop.Map(x[0], times)}
	},
}

// twoSided has the SymDiff of one op and the DoDiff of another.
type twoSided struct {
	*testop.Op
	lisp G.ADOp
}

func (o twoSided) DoDiff(ctx G.ExecutionContext, in G.Nodes, out *G.Node) error {
	return o.lisp.DoDiff(ctx, in, out)
}

type symbolicOnly struct{ G.SDOp }

type eagerOnly struct{ G.ADOp }

// inPlace is sine, written over its operand. It may admit that in OverwritesInput.
type inPlace struct {
	*testop.Op
	overwrites int
}

func (o inPlace) OverwritesInput() int { return o.overwrites }
func (inPlace) ReturnsPtr() bool       { return true }

func (o inPlace) UnsafeDo(in ...G.Value) (G.Value, error) {
	y, err := o.Do(in...)
	G.ZeroValue(in[0])
	values.AddTo(in[0], values.Floats(y))
	return in[0], err
}

// accumulating adds its result to the buffer that it should fill.
type accumulating struct{ *testop.Op }

func (o accumulating) UsePreallocDo(buffer G.Value, in ...G.Value) (G.Value, error) {
	y, err := o.Do(in...)
	values.AddTo(buffer, values.Floats(y))
	return buffer, err
}

// staleBackward is an identity whose gradient op is right only the first time that it runs.
type staleBackward struct{ *testop.Op }

func (staleBackward) SymDiff(_ G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	var total []float64
	sums := testop.Scale(1)
	sums.Forward = func(x [][]float64) []float64 {
		total = append(total, make([]float64, len(x[0])-len(total))...)
		total = testop.Map(total, func(i int, v float64) float64 { return v + x[0][i] })
		return slices.Clone(total)
	}
	grad, err := sums.Apply(upstream)
	return G.Nodes{grad}, err
}

func TestCheckOpPassesRightOps(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		g := G.NewGraph()
		x, labels := s.variable(g, "x", 2, 3), gradcheck.NewTensor([]int{1, 0, 1})
		for _, c := range []struct {
			op     G.Op
			inputs []G.Value
		}{
			{sine.Bound(1), s.waves(1)},
			{sine.Bound(1), s.waves(1, 2, 3)},
			{product.Bound(2), s.waves(2, 2, 3)},
			{inPlace{sine.Bound(1), 0}, s.waves(1, 3)},
			{G.Must(G.Exp(x)).Op(), s.waves(1, 2, 3)},
			{G.Must(G.HadamardProd(x, x)).Op(), s.waves(2, 2, 3)},
			{G.Must(ops_extra.GELU(x)).Op(), s.waves(1, 2, 3)},
			{G.Must(ops_extra.Gather(x, G.NodeFromAny(g, labels, G.WithName("labels")))).Op(), []G.Value{s.wave(0, 2, 3), labels}},
		} {
			t.Run(c.op.String(), func(t *testing.T) {
				r, err := gradcheck.CheckOp(c.op, c.inputs)
				wantNoWarning(t, wantVerdict(t, pass, r, err))
				wantWords(t, r.String(), "LispMachine")
			})
		}
	})
}

func TestCheckOpNamesEachBrokenRule(t *testing.T) {
	wrongSine := testop.Unary("sine", math.Sin, math.Sin)
	replacing := product
	replacing.Overwrites = true
	doing := func(do func(x, y G.Value) G.Value) G.Op {
		op := sine.Bound(1)
		return misbehaving{op, func(x G.Value) (G.Value, error) {
			y, err := op.Do(x)
			return do(x, y), err
		}}
	}
	reshaping := func(dims ...int) G.Op {
		return doing(func(_, y G.Value) G.Value {
			return setting{dtype: y.Dtype()}.value(values.Floats(y)[:values.Size(dims)], dims...)
		})
	}
	for _, c := range []struct {
		name       string
		op         G.Op
		says, lies []string // words that the problems must have, and must not have
	}{
		{"SymDiff is wrong", twoSided{wrongSine.Bound(1), sine.Bound(1)}, []string{"TapeMachine"}, []string{"LispMachine"}},
		{"DoDiff is wrong", twoSided{sine.Bound(1), wrongSine.Bound(1)}, []string{"LispMachine"}, []string{"TapeMachine"}},
		{"both are wrong", wrongSine.Bound(1), []string{"TapeMachine", "LispMachine"}, nil},
		{"no DoDiff", symbolicOnly{sine.Bound(1)}, []string{"LispMachine"}, []string{"TapeMachine"}},
		{"no SymDiff", eagerOnly{sine.Bound(1)}, []string{"TapeMachine", "SymDiff"}, []string{"LispMachine"}},
		{"DoDiff replaces a gradient", replacing.Bound(2), []string{"LispMachine", "add to"}, []string{"TapeMachine"}},
		{"wrong on a second run", staleBackward{testop.Scale(1).Bound(1)}, []string{"second run"}, []string{"LispMachine"}},
		{"Do changes its input", doing(func(x, y G.Value) G.Value { G.ZeroValue(x); return y }), []string{"changes its input 0", "OverwritesInput"}, nil},
		{"UnsafeDo does, and does not say so", inPlace{sine.Bound(1), -1}, []string{"UnsafeDo changes its input 0"}, nil},
		{"UsePreallocDo adds to its buffer", accumulating{sine.Bound(1)}, []string{"UsePreallocDo"}, nil},
		{"another shape", reshaping(3, 2), []string{"InferShape", "(3, 2)", "(2, 3)"}, nil},
		{"another size", reshaping(4), []string{"InferShape", "(4)", "(2, 3)"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBothDtypes(t, func(t *testing.T, s setting) {
				leavesNoTrace(t)
				inputs := s.waves(c.op.Arity(), 2, 3)
				r, err := gradcheck.CheckOp(c.op, inputs)
				problems := strings.Join(wantVerdict(t, fail, r, err).Problems, "\n")
				wantWords(t, problems, c.says...)
				for _, word := range c.lies {
					if strings.Contains(problems, word) {
						t.Errorf("%q is in:\n%s", word, problems)
					}
				}
				if len(r.Inputs) != len(inputs) || bits(inputs[0]) != bits(s.wave(0, 2, 3)) {
					t.Errorf("the input is now %v, and the report is\n%v", inputs[0], r)
				}
			})
		})
	}
}

func TestCheckOpSaysThatDoDiffIsMissing(t *testing.T) {
	r, err := gradcheck.CheckOp(symbolicOnly{sine.Bound(1)}, tape64.waves(1, 3))
	wantWords(t, wantVerdict(t, fail, r, err).String(), "no DoDiff")
}

// byNode keeps one gradient for each node, so it loses one if a node is both operands.
type byNode struct{ *testop.Op }

func (o byNode) SymDiff(in G.Nodes, out, upstream *G.Node) (G.Nodes, error) {
	grads, err := o.Op.SymDiff(in, out, upstream)
	if in[0] == in[1] {
		grads[1] = G.Must(G.Sub(upstream, upstream))
	}
	return grads, err
}

func TestCheckOpUsesAnInputTwice(t *testing.T) {
	r, err := gradcheck.CheckOp(byNode{product.Bound(2)}, tape64.waves(2, 3))
	wantWords(t, strings.Join(wantVerdict(t, fail, r, err).Problems, "\n"), "both its input 0 and its input 1")

	// An op need not be smooth where its inputs are equal.
	x := tape64.variable(G.NewGraph(), "x", 3)
	distance := ops_extra.NewOp("LogDistance",
		func(a ops_extra.Args) error {
			copy(a.Out, testop.Map(a.In[0], func(i int, v float64) float64 { return math.Log(math.Abs(v - a.In[1][i])) }))
			return nil
		},
		func(a ops_extra.Args) error {
			for i, up := range a.Upstream {
				a.Grads[0][i], a.Grads[1][i] = up/(a.In[0][i]-a.In[1][i]), up/(a.In[1][i]-a.In[0][i])
			}
			return nil
		})
	r, err = gradcheck.CheckOp(G.Must(distance.Apply(x, x)).Op(), tape64.waves(2, 3))
	wantVerdict(t, pass, r, err)
}

func TestCheckOpAtAJumpIsInconclusive(t *testing.T) {
	r, err := gradcheck.CheckOp(floor.Bound(1), []G.Value{tape64.value(numbers{1, 2}, 2)})
	wantVerdict(t, gradcheck.Inconclusive, r, err)
}

func TestCheckOpTakesUpstreams(t *testing.T) {
	r, err := gradcheck.CheckOp(sine.Bound(1), tape64.waves(1, 4), gradcheck.WithUpstreams(tape64.value(oneToFour, 4)))
	wantVerdict(t, pass, r, err)
}

func TestCheckOpErrors(t *testing.T) {
	one := tape64.waves(1, 3)
	for _, c := range []struct {
		name   string
		op     G.Op
		inputs []G.Value
		kind   error
		word   string
	}{
		{"nil", nil, one, gradcheck.ErrBadInput, "op is nil"},
		{"a nil pointer", (*testop.Op)(nil), one, gradcheck.ErrBadInput, "op is nil"},
		{"no input", sine.Bound(1), nil, gradcheck.ErrBadInput, "input"},
		{"too few inputs", product.Bound(2), one, gradcheck.ErrBadInput, "product"},
		{"too many inputs", sine.Bound(1), tape64.waves(2, 3), gradcheck.ErrBadInput, "sine"},
		{"a nil input", sine.Bound(1), []G.Value{nil}, gradcheck.ErrBadInput, "input 0"},
		{"no float input", sine.Bound(1), []G.Value{tensor.New(tensor.WithBacking([]int{1, 2}))}, gradcheck.ErrBadInput, "float"},
		{"no gradient at all", forwardOnly{sine.Bound(1)}, one, gradcheck.ErrNoGradient, "sine"},
		{"a panic", watched(func() { panic("boom") }).Bound(1), one, gradcheck.ErrCrash, "boom"},
	} {
		t.Run(c.name, func(t *testing.T) {
			leavesNoTrace(t)
			wantError(t, errorAlone(gradcheck.CheckOp(c.op, c.inputs)), c.kind, c.word)
		})
	}
}

// shortcuts is sine, with its two other ways of running replaced by one function.
type shortcuts struct {
	*testop.Op
	unsafe, prealloc func(y G.Value) (G.Value, error)
}

func (o shortcuts) UnsafeDo(in ...G.Value) (G.Value, error) {
	y, _ := o.Do(in...)
	return o.unsafe(y)
}

func (o shortcuts) UsePreallocDo(_ G.Value, in ...G.Value) (G.Value, error) {
	y, _ := o.Do(in...)
	return o.prealloc(y)
}

func TestCheckOpFailsAShortcutThatDoesNotWork(t *testing.T) {
	works := func(y G.Value) (G.Value, error) { return y, nil }
	gradcheck.AssertOp(t, shortcuts{sine.Bound(1), works, works}, tape64.waves(1, 2, 3))
	for cause, broken := range map[string]func(G.Value) (G.Value, error){
		"panic: boom": func(G.Value) (G.Value, error) { panic("boom") },
		"not yet":     func(G.Value) (G.Value, error) { return nil, errors.New("not yet") },
		"is nil":      func(G.Value) (G.Value, error) { return nil, nil },
		"(3, 2)":      func(y G.Value) (G.Value, error) { return tape64.value(values.Floats(y), 3, 2), nil },
	} {
		for way, op := range map[string]G.Op{"UnsafeDo": shortcuts{sine.Bound(1), broken, works}, "UsePreallocDo": shortcuts{sine.Bound(1), works, broken}} {
			r, err := gradcheck.CheckOp(op, tape64.waves(1, 2, 3))
			wantWords(t, wantVerdict(t, fail, r, err).Problems[0], way, cause)
		}
	}
}

func TestCheckOpTakesWhatNewOpReturns(t *testing.T) {
	scale := func(slope float64) *ops_extra.Op {
		return ops_extra.NewOp("Triple",
			func(a ops_extra.Args) error { a.Out[0] = 3 * a.In[0][0]; return nil },
			func(a ops_extra.Args) error { a.Grads[0][0] = slope * a.Upstream[0]; return nil })
	}
	gradcheck.AssertOp(t, scale(3), tape32.waves(1, 2))
	r, err := gradcheck.CheckOp(scale(2), tape64.waves(1, 2))
	wantWords(t, wantVerdict(t, fail, r, err).String(), "Culprit: Triple")
	wantError(t, errorAlone(gradcheck.CheckOp(scale(3), []G.Value{tape64.wave(0, 2), tape64.wave(0, 3)})), gradcheck.ErrBadInput, "WithShape")

	_, err = G.ApplyOp(scale(3), tape64.variable(G.NewGraph(), "x", 2))
	wantWords(t, fmt.Sprint(err), "its method Apply")
}

// The library's ops have all the optional methods that they can use.
func TestOptionalMethodsMatchTheirInterfaces(t *testing.T) {
	x := tape64.variable(G.NewGraph(), "x", 2)
	op := G.Must(ops_extra.GELU(x)).Op()
	if _, ok := op.(interface {
		gradcheck.GradientStopper
		gradcheck.StatelessOp
		gradcheck.GoExpresser
		gradcheck.Reapplier
	}); !ok {
		t.Errorf("%T lacks a method", op)
	}
}
