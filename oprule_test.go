package gradcheck_test

import (
	"fmt"
	"hash"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// bareOp is an op whose Do is a function of Gorgonia's values, so that it decides what memory to use.
type bareOp struct {
	name     string
	arity    int
	do       func(in ...G.Value) G.Value
	declares bool    // it says that it overwrites its input 0
	gradient *bareOp // of (upstream, x) or, if its arity is 1, of the upstream alone
}

func (o *bareOp) Arity() int            { return o.arity }
func (o *bareOp) String() string        { return o.name }
func (o *bareOp) ReturnsPtr() bool      { return o.declares }
func (o *bareOp) CallsExtern() bool     { return false }
func (o *bareOp) DiffWRT(int) []bool    { return []bool{true} }
func (o *bareOp) WriteHash(h hash.Hash) { _, _ = fmt.Fprint(h, o.name) }

func (o *bareOp) Do(in ...G.Value) (G.Value, error) { return o.do(in...), nil }

func (o *bareOp) OverwritesInput() int {
	if o.declares {
		return 0
	}
	return -1
}

func (o *bareOp) Hashcode() uint32 {
	h := fnv.New32a()
	o.WriteHash(h)
	return h.Sum32()
}

func (o *bareOp) Type() hm.Type {
	return hm.NewFnType(slices.Repeat([]hm.Type{hm.TypeVariable('a')}, o.arity+1)...)
}

func (o *bareOp) InferShape(in ...G.DimSizer) (tensor.Shape, error) {
	return in[0].(tensor.Shape).Clone(), nil
}

func (o *bareOp) SymDiff(in G.Nodes, _, upstream *G.Node) (G.Nodes, error) {
	grad, err := G.ApplyOp(o.gradient, G.Nodes{upstream, in[0]}[:o.gradient.arity]...)
	return G.Nodes{grad}, err
}

func (o *bareOp) DoDiff(_ G.ExecutionContext, in G.Nodes, out *G.Node) error {
	upstream, err := out.Grad()
	if err != nil {
		return err
	}
	held, err := in[0].Grad()
	if err != nil {
		return err
	}
	operands := []G.Value{upstream, in[0].Value()}[:o.gradient.arity]
	values.AddTo(held, values.Floats(o.gradient.do(operands...)))
	return nil
}

// buffered is a bareOp with a UsePreallocDo.
type buffered struct {
	*bareOp
	into func(buffer, x G.Value)
}

func (o buffered) UsePreallocDo(buffer G.Value, in ...G.Value) (G.Value, error) {
	o.into(buffer, in[0])
	return buffer, nil
}

func mapped(x G.Value, f func(float64) float64) G.Value {
	return values.FormOf(x).New(testop.Map(values.Floats(x), func(_ int, v float64) float64 { return f(v) }))
}

func productOf(a, b G.Value) G.Value {
	other := values.Floats(b)
	return values.FormOf(a).New(testop.Map(values.Floats(a), func(i int, v float64) float64 { return v * other[i] }))
}

func copyInto(to, from G.Value) G.Value {
	G.ZeroValue(to)
	values.AddTo(to, values.Floats(from))
	return to
}

func sineOf(x G.Value) G.Value            { return mapped(x, math.Sin) }
func sineGradient(in ...G.Value) G.Value  { return productOf(in[0], mapped(in[1], math.Cos)) }
func twiceOf(x G.Value) G.Value           { return mapped(x, func(v float64) float64 { return 2 * v }) }
func doubleInPlace(in ...G.Value) G.Value { return copyInto(in[0], twiceOf(in[0])) }

// bareSine is a right op, which each case then changes.
func bareSine() *bareOp {
	return &bareOp{
		name:     "mine",
		arity:    1,
		do:       func(in ...G.Value) G.Value { return sineOf(in[0]) },
		gradient: &bareOp{name: "mine'", arity: 2, do: sineGradient},
	}
}

// bareLinear is an op with a right gradient, for a do that multiplies by a factor.
func bareLinear(factor float64, do func(in ...G.Value) G.Value) *bareOp {
	scale := func(in ...G.Value) G.Value { return mapped(in[0], func(v float64) float64 { return factor * v }) }
	return &bareOp{name: "mine", arity: 1, do: do, gradient: &bareOp{name: "mine'", arity: 1, do: scale}}
}

func declaring(op *bareOp) *bareOp {
	op.declares = true
	return op
}

// reusing makes a function return its result in one buffer. Unless it clears that, results add up.
func reusing(do func(in ...G.Value) G.Value, clears bool) func(in ...G.Value) G.Value {
	var buffer G.Value
	return func(in ...G.Value) G.Value {
		result := do(in...)
		if buffer == nil || buffer.Dtype() != result.Dtype() {
			buffer = values.FormOf(result).Zero()
		}
		if clears {
			G.ZeroValue(buffer)
		}
		values.AddTo(buffer, values.Floats(result))
		return buffer
	}
}

// The graphs in which a broken rule does harm.

type opGraph func(op G.Op, x *G.Node) *G.Node

// Of the ops in these graphs, the TapeMachine runs G.Add in place, on its first operand.

func applied(op G.Op, x *G.Node) *G.Node { return G.Must(G.ApplyOp(op, x)) }

func withLaterReader(op G.Op, x *G.Node) *G.Node {
	h := G.Must(G.Sin(x))
	return G.Must(G.HadamardProd(G.Must(G.Add(applied(op, h), x)), h))
}

func atTwoNodes(op G.Op, x *G.Node) *G.Node {
	return G.Must(G.HadamardProd(applied(op, x), applied(op, G.Must(G.Cos(x)))))
}

// inProductOfTwo needs the gradient of one node while that of another is computed.
func inProductOfTwo(op G.Op, x *G.Node) *G.Node {
	h := G.Must(G.Sin(x))
	return G.Must(G.HadamardProd(applied(op, G.Must(G.Add(applied(op, h), h))), x))
}

func inResidual(op G.Op, x *G.Node) *G.Node {
	h := G.Must(G.Sin(x))
	return G.Must(G.Square(G.Must(G.Add(h, G.Must(G.Add(applied(op, h), G.Must(G.Cube(x))))))))
}

func beforeInPlaceOp(op G.Op, x *G.Node) *G.Node {
	return G.Must(G.Cube(G.Must(G.Add(applied(op, G.Must(G.Sin(x))), x))))
}

type ruleCase struct {
	name    string
	op      func() G.Op
	graph   opGraph
	machine gradcheck.Machine
	says    string
	// rightAlone says that CheckOp passes the op, since it declares what it does or needs a second node.
	rightAlone bool
}

var ruleCases = []ruleCase{
	{name: "works in place", graph: withLaterReader, says: "Do changes its input 0, which other nodes",
		op: func() G.Op { return bareLinear(2, doubleInPlace) }},
	{name: "works in place, on the LispMachine", graph: withLaterReader, machine: gradcheck.Lisp,
		says: "Do changes its input 0, which other nodes",
		op:   func() G.Op { return bareLinear(2, doubleInPlace) }},
	{name: "declares that, but its input is still needed", graph: withLaterReader, rightAlone: true,
		says: "a machine calls Do even if that value is still needed",
		op:   func() G.Op { return declaring(bareLinear(2, doubleInPlace)) }},
	{name: "returns its input", graph: withLaterReader, says: "Do returns its input 0 or a view",
		op: func() G.Op { return bareLinear(1, func(in ...G.Value) G.Value { return in[0] }) }},
	{name: "returns a view", graph: withLaterReader, says: "Do returns its input 0 or a view",
		op: func() G.Op { return bareLinear(1, func(in ...G.Value) G.Value { return values.View(in[0]) }) }},
	{name: "reuses a buffer", graph: atTwoNodes, says: "Do returns the same memory on every call, so",
		op: func() G.Op { op := bareSine(); op.do = reusing(op.do, true); return op }},
	{name: "reuses a buffer, on the LispMachine", graph: atTwoNodes, machine: gradcheck.Lisp,
		says: "Do returns the same memory on every call, so",
		op:   func() G.Op { op := bareSine(); op.do = reusing(op.do, true); return op }},
	{name: "adds to its buffer", graph: beforeInPlaceOp, says: "depends on what the last call left",
		op: func() G.Op { op := bareSine(); op.do = reusing(op.do, false); return op }},
	{name: "its gradient op reuses a buffer", graph: inProductOfTwo, says: "In its gradient op mine', Do returns the same memory",
		op: func() G.Op { op := bareSine(); op.gradient.do = reusing(sineGradient, true); return op }},
	{name: "its gradient op changes the upstream", graph: inResidual, says: "changes its input 0 (the upstream gradient)",
		op: func() G.Op {
			op := bareSine()
			op.gradient.do = func(in ...G.Value) G.Value { return copyInto(in[0], sineGradient(in...)) }
			return op
		}},
	{name: "its gradient op changes the operand", graph: onWeight, says: "In its gradient op mine', Do changes its input 1",
		op: func() G.Op { return changingOperand() }},
	{name: "its DoDiff changes the operand", graph: onWeight, machine: gradcheck.Lisp,
		says: "DoDiff changes the value of its input 0",
		op:   func() G.Op { return changingOperand() }},
	{name: "keeps its result for its gradient", graph: beforeInPlaceOp, says: "Do keeps the memory of its result",
		op: func() G.Op {
			var kept G.Value
			op := bareSine()
			op.do = func(in ...G.Value) G.Value { kept = mapped(in[0], math.Exp); return kept }
			op.gradient = &bareOp{name: "mine'", arity: 1, do: func(in ...G.Value) G.Value { return productOf(in[0], kept) }}
			return op
		}},
	{name: "keeps its input for its gradient", graph: inResidual, says: "Do keeps the memory of its input 0",
		op: func() G.Op { return savingSine(func(x G.Value) G.Value { return x }) }},
	{name: "saves state, and is at two nodes", graph: atTwoNodes, rightAlone: true,
		says: "the forward pass of another node replaces",
		op:   func() G.Op { return savingSine(values.Clone) }},
	{name: "saves state, on the LispMachine", graph: atTwoNodes, machine: gradcheck.Lisp, rightAlone: true,
		says: "the forward pass of another node replaces",
		op:   func() G.Op { return savingSine(values.Clone) }},
	{name: "clears a buffer that is its input", graph: beforeInPlaceOp, says: "UsePreallocDo, given as its buffer the input",
		op: clearingItsBuffer},
}

func clearingItsBuffer() G.Op {
	op := declaring(bareLinear(2, func(in ...G.Value) G.Value { return twiceOf(in[0]) }))
	return buffered{op, func(buffer, x G.Value) {
		G.ZeroValue(buffer)
		values.AddTo(buffer, values.Floats(twiceOf(x)))
	}}
}

// onWeight has readers of x whose backward passes come before and after the op's.
func onWeight(op G.Op, x *G.Node) *G.Node {
	return G.Must(G.HadamardProd(G.Must(G.Cube(x)), G.Must(G.HadamardProd(applied(op, x), G.Must(G.Sin(x))))))
}

func changingOperand() *bareOp {
	op := bareSine()
	op.gradient.do = func(in ...G.Value) G.Value { return productOf(in[0], copyInto(in[1], mapped(in[1], math.Cos))) }
	return op
}

// savingSine saves something of its input for its gradient.
func savingSine(save func(G.Value) G.Value) *bareOp {
	var saved G.Value
	op := bareSine()
	op.do = func(in ...G.Value) G.Value { saved = save(in[0]); return sineOf(in[0]) }
	op.gradient = &bareOp{name: "mine'", arity: 1, do: func(in ...G.Value) G.Value { return sineGradient(in[0], saved) }}
	return op
}

// findingsOf returns the texts of a report's findings of one kind.
func findingsOf(r *gradcheck.Report, kind string) []string {
	var texts []string
	for _, f := range r.Findings {
		if f.Kind == kind {
			texts = append(texts, f.Text)
		}
	}
	return texts
}

// wantRule requires that a report names a rule once, with its op, and blames nothing else.
func wantRule(t *testing.T, r *gradcheck.Report, says string) {
	t.Helper()
	rules := strings.Join(findingsOf(r, "op-rule"), "\n")
	if strings.Count(rules, says) != 1 || !strings.Contains(rules, "op mine") {
		t.Errorf("want the op and, once, %q:\n%v", says, r)
	}
	for _, lie := range []string{"Reshape", "right alone", "WithSummedGradients", "batch"} {
		if strings.Contains(r.String(), lie) {
			t.Errorf("%q is in:\n%v", lie, r)
		}
	}
	for _, culprit := range r.Culprits {
		if culprit.Op != "mine" {
			t.Errorf("%s is blamed:\n%v", culprit.Op, r)
		}
	}
}

func (c ruleCase) cost(s setting) (cost, w *G.Node) {
	w = s.variable(G.NewGraph(), "w", 2, 3)
	return G.Must(G.Sum(c.graph(c.op(), w))), w
}

// watchedSteps trains for two steps, and returns the report of the first that is refused, or of the last.
func watchedSteps(t *testing.T, s setting, cost, w *G.Node) *gradcheck.Report {
	t.Helper()
	var tape G.VM
	if s.machine == gradcheck.Tape {
		_, err := G.Grad(cost, w)
		must(t, err)
		tape = G.NewTapeMachine(cost.Graph(), G.BindDualValues(w))
	}
	watcher := gradcheck.Watch(G.NewVanillaSolver(G.WithLearnRate(0.01)), cost, s.with(gradcheck.WithLogger(nil))...)
	for range 2 {
		if tape != nil {
			tape.Reset()
			must(t, tape.RunAll())
		} else {
			must(t, G.NewLispMachine(cost.Graph()).RunAll())
		}
		if watcher.Step(G.NodesToValueGrads(G.Nodes{w})) != nil {
			break
		}
	}
	return watcher.Report()
}

func TestEveryVerbNamesABrokenRule(t *testing.T) {
	for _, c := range ruleCases {
		for _, dtype := range []tensor.Dtype{G.Float64, G.Float32} {
			s := setting{c.machine, dtype}
			run := func(verb string, test func(t *testing.T)) { t.Run(fmt.Sprint(c.name, "/", dtype, "/", verb), test) }
			run("Check", func(t *testing.T) {
				op := c.op()
				model := unary(func(x *G.Node) (*G.Node, error) { return c.graph(op, x), nil })
				wantRule(t, s.check(t, fail, model, s.waves(1, 2, 3)), c.says)
			})
			run("CheckGraph", func(t *testing.T) {
				cost, w := c.cost(s)
				wantRule(t, s.checkGraph(t, fail, cost, G.Nodes{w}), c.says)
			})
			run("CheckOp", func(t *testing.T) {
				r, err := gradcheck.CheckOp(c.op(), s.waves(1, 2, 3))
				if c.rightAlone {
					wantNoWarning(t, wantVerdict(t, pass, r, err))
					return
				}
				wantRule(t, wantVerdict(t, fail, r, err), c.says)
			})
			run("Watch", func(t *testing.T) {
				cost, w := c.cost(s)
				wantRule(t, wantVerdict(t, fail, watchedSteps(t, s, cost, w), nil), c.says)
			})
		}
	}
}

// The gradient of the first run is right here.
func TestCheckGraphNamesAnOpThatLetsAWeightBeOverwritten(t *testing.T) {
	w := tape64.variable(G.NewGraph(), "w", 2, 3)
	identity := bareLinear(1, func(in ...G.Value) G.Value { return in[0] })
	cost := G.Must(G.Sum(G.Must(G.Add(applied(identity, w), tape64.variable(w.Graph(), "b", 2, 3)))))
	r := tape64.checkGraph(t, fail, cost, G.Nodes{w})
	wantRule(t, r, "Do returns its input 0")
	wantWords(t, r.String(), "overwrites the value of w")
}

func TestAnOpThatDestroysAWeightFailsThoughItsGradientIsRight(t *testing.T) {
	const says = "Do changes its input 0"
	onBothMachines(t, func(t *testing.T, s setting) {
		wantRule(t, s.check(t, fail, unary(applyOp(bareLinear(2, doubleInPlace))), s.waves(1, 3)), says)
		for _, op := range []G.Op{bareLinear(2, doubleInPlace), declaring(bareLinear(2, doubleInPlace))} {
			c := ruleCase{op: func() G.Op { return op }, graph: applied}
			cost, w := c.cost(s)
			wantRule(t, s.checkGraph(t, fail, cost, G.Nodes{w}), says)
			wantRule(t, wantVerdict(t, fail, watchedSteps(t, s, G.Must(G.Square(cost)), w), nil), says)
		}
	})
}

// The machine computes Cube(x) in place of Cube(−x), and the two have one slope.
func TestABrokenRuleThatChangesOnlyTheValue(t *testing.T) {
	model := unary(func(x *G.Node) (*G.Node, error) {
		return G.Cube(G.Must(G.Add(applied(clearingItsBuffer(), G.Must(G.Neg(x))), x)))
	})
	r := tape64.check(t, pass, model, tape64.waves(1, 3))
	wantWords(t, strings.Join(findingsOf(r, "machine-value"), "\n"), "op mine", "UsePreallocDo, given as its buffer the input")
}

func TestOpsThatKeepTheRulesGetNoFinding(t *testing.T) {
	for name, op := range map[string]func() G.Op{
		"plain":        func() G.Op { return bareSine() },
		"saves a copy": func() G.Op { return savingSine(values.Clone) },
		"declares its buffer": func() G.Op {
			op := declaring(bareSine())
			op.do = reusing(op.do, true)
			return op
		},
		"in place where it may": func() G.Op {
			return buffered{declaring(bareSine()), func(buffer, x G.Value) { copyInto(buffer, sineOf(x)) }}
		},
		"its gradient op uses up what Do saved": func() G.Op {
			var slope G.Value
			op := bareSine()
			op.do = func(in ...G.Value) G.Value { slope = mapped(in[0], math.Cos); return sineOf(in[0]) }
			op.gradient = &bareOp{name: "mine'", arity: 1, do: func(in ...G.Value) G.Value {
				return copyInto(slope, productOf(in[0], slope))
			}}
			return op
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := gradcheck.CheckOp(op(), tape64.waves(1, 2, 3))
			wantNoWarning(t, wantVerdict(t, pass, r, err))

			// Beside another fault, it is not named either.
			for _, fault := range []unaryFunc{G.Log2, sharingReshape} {
				r = tape64.check(t, fail, unary(applyOp(op()), fault), tape64.waves(1, 4))
				if len(findingsOf(r, "op-rule")) > 0 {
					t.Errorf("want no broken rule:\n%v", r)
				}
			}
		})
	}
}

// sharingReshape is wrong on the TapeMachine, though each of its ops is right.
func sharingReshape(x *G.Node) (*G.Node, error) {
	h := G.Must(G.Sin(x))
	square := G.Must(G.Exp(G.Must(G.Reshape(h, tensor.Shape{2, 2}))))
	return G.Add(G.Must(G.Reshape(square, tensor.Shape{4})), G.Must(G.Cube(h)))
}

func TestAnOpFromNewOpThatPassesValuesThroughAVariable(t *testing.T) {
	var slopes []float64
	op := ops_extra.NewOp("mine",
		func(a ops_extra.Args) error {
			slopes = testop.Map(a.In[0], func(_ int, x float64) float64 { return math.Cos(x) })
			copy(a.Out, testop.Map(a.In[0], func(_ int, x float64) float64 { return math.Sin(x) }))
			return nil
		},
		func(a ops_extra.Args) error {
			copy(a.Grads[0], testop.Map(slopes, func(i int, slope float64) float64 { return slope * a.Upstream[i] }))
			return nil
		})
	layer := func(x *G.Node) (*G.Node, error) { return op.Apply(x) }
	onBothMachines(t, func(t *testing.T, s setting) {
		wantRule(t, s.check(t, fail, unary(layer, layer), s.waves(1, 3)), "the forward pass of another node replaces")
	})
}

func TestAHarmlessBreachDoesNotFailARightGradient(t *testing.T) {
	identity := bareLinear(1, func(in ...G.Value) G.Value { return in[0] })
	wantNoWarning(t, tape64.check(t, pass, unary(G.Sin, applyOp(identity)), tape64.waves(1, 3)))
}

func TestTheOpBeforeASoftMaxIsNotBlamedForLaterSteps(t *testing.T) {
	g := G.NewGraph()
	w := lisp64.variable(g, "w", 2, 3)
	logits := G.Must(G.Add(w, lisp64.variable(g, "b", 2, 3)))
	cost := G.Must(G.Sum(G.Must(G.HadamardProd(G.Must(G.LogSoftMax(logits)), lisp64.variable(g, "r", 2, 3)))))
	warnings := strings.Join(findingsOf(lisp64.checkGraph(t, pass, cost, G.Nodes{w}), "fragile-run"), "\n")
	if !strings.Contains(warnings, "SoftMax") || strings.Contains(warnings, "G.Add") {
		t.Errorf("want the LogSoftMax named, and not the sum before it: %s", warnings)
	}
}
