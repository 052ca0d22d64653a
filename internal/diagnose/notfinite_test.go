package diagnose_test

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
	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// layer is a part of a graph. Its constants take the dtype of x.
type layer func(x *G.Node) *G.Node

// chain applies some layers in order.
func chain(layers ...layer) layer {
	return func(x *G.Node) *G.Node {
		for _, next := range layers {
			x = next(x)
		}
		return x
	}
}

func must(f func(*G.Node) (*G.Node, error)) layer {
	return func(x *G.Node) *G.Node { return G.Must(f(x)) }
}

func vector(dt tensor.Dtype, elements ...float64) G.Value {
	return values.Form{Dtype: dt, Shape: []int{len(elements)}}.New(slices.Clone(elements))
}

// withScalar returns the layer op(x, c).
func withScalar(op func(a, b *G.Node) (*G.Node, error), c float64) layer {
	return func(x *G.Node) *G.Node {
		return G.Must(op(x, G.NewConstant(values.Form{Dtype: x.Dtype(), Scalar: true}.New([]float64{c}))))
	}
}

// withVector returns the layer op(x, elements).
func withVector(op func(a, b *G.Node) (*G.Node, error), elements ...float64) layer {
	return func(x *G.Node) *G.Node { return G.Must(op(x, G.NewConstant(vector(x.Dtype(), elements...)))) }
}

func clip(low, high float64) layer {
	return func(x *G.Node) *G.Node { return G.Must(ops_extra.Clip(x, low, high)) }
}

func dividedBy(divisor layer) layer {
	return func(x *G.Node) *G.Node { return G.Must(G.HadamardDiv(x, divisor(x))) }
}

func sum(x *G.Node) *G.Node      { return G.Must(G.Sum(x)) }
func mean(x *G.Node) *G.Node     { return G.Must(G.Mean(x)) }
func centre(x *G.Node) *G.Node   { return G.Must(G.Sub(x, mean(x))) }
func norm(x *G.Node) *G.Node     { return G.Must(G.Norm(x, 0, 2)) }
func softmax(x *G.Node) *G.Node  { return G.Must(ops_extra.SoftMax(x, 0)) }
func spread(x *G.Node) *G.Node   { return G.Must(ops_extra.BroadcastTo(x, tensor.Shape{3})) }
func firstTwo(x *G.Node) *G.Node { return G.Must(G.Slice(x, G.S(0, 2))) }

func crossEntropy(p *G.Node) *G.Node {
	return G.Must(G.BinaryXent(p, G.NodeFromAny(p.Graph(), vector(p.Dtype(), 1, 0, 0), G.WithName("labels"))))
}

var (
	root      = must(G.Sqrt)
	logarithm = must(G.Log)
	exp       = must(G.Exp)
	squares   = chain(must(G.Square), sum)
	variance  = chain(centre, must(G.Square), mean)
	epsilon   = withScalar(G.Add, 1e-8)
	maskLast  = withVector(G.HadamardProd, 1, 1, 0)
)

// The words by which the tests know each cure.
const (
	underTheRoot = "ε under the root"
	offZero      = "Keep the divisor away from 0"
	inTheLog     = "log(x + 1e-8)"
	limitIt      = "Limit its operand with ops_extra.Clip"
	limitItFirst = "Limit its operand first"
	positiveOnly = "Make the operand positive first"
)

var allCures = []string{underTheRoot, offZero, inTheLog, limitIt, limitItFirst, positiveOnly}

// nanCases are graphs with a NaN or an infinity in their gradient. Each of cured follows the cure in one way.
var nanCases = []struct {
	name   string
	x      []float64
	faulty layer
	cure   string // "" if no cure fits
	cured  []layer
}{
	{"root", []float64{1, 2, 0}, root, underTheRoot, []layer{chain(epsilon, root)}},
	{"power", []float64{1, -1, 0}, chain(sum, withScalar(G.Pow, 0.3)), underTheRoot, []layer{chain(sum, epsilon, withScalar(G.Pow, 0.3))}},
	{"inverse root", []float64{1, 2, 0}, must(ops_extra.InverseSqrt), underTheRoot, []layer{chain(epsilon, must(ops_extra.InverseSqrt))}},
	{"norm", []float64{0, 0, 0}, norm, underTheRoot, []layer{chain(squares, epsilon, root)}},
	{"deviation", []float64{1, 1, 1}, chain(variance, root), underTheRoot, []layer{chain(variance, epsilon, root)}},
	{"unit length", []float64{0, 0, 0}, dividedBy(norm), underTheRoot, []layer{dividedBy(chain(squares, epsilon, root))}},
	{
		"broadcast norm", []float64{0, 0, 0}, dividedBy(chain(norm, spread)),
		underTheRoot, []layer{dividedBy(chain(squares, epsilon, root, spread))},
	},
	{
		"ε after the root", []float64{0, 0, 0}, dividedBy(chain(norm, epsilon)),
		underTheRoot, []layer{dividedBy(chain(squares, epsilon, root))},
	},
	{"division", []float64{0, 0, 0}, dividedBy(sum), offZero, []layer{dividedBy(chain(sum, epsilon))}},
	{"logarithm", []float64{1, 2, 0}, logarithm, inTheLog, []layer{chain(epsilon, logarithm)}},
	{"masked logarithm", []float64{1, 2, 0}, chain(logarithm, maskLast), inTheLog, []layer{chain(epsilon, logarithm, maskLast)}},
	{"clipped logarithm", []float64{1, 2, 0}, chain(logarithm, clip(-9, 9)), inTheLog, []layer{chain(epsilon, logarithm, clip(-9, 9))}},
	{
		"logarithm of a softmax", []float64{1, 2, 900}, chain(softmax, logarithm),
		inTheLog, []layer{chain(softmax, epsilon, logarithm), chain(softmax, clip(1e-6, 1-1e-6), logarithm)},
	},
	{"cross-entropy", []float64{0.5, 0.2, 1}, crossEntropy, inTheLog, []layer{chain(clip(1e-6, 1-1e-6), crossEntropy)}},
	{
		"own softmax", []float64{1, 2, 900}, chain(exp, dividedBy(sum)),
		limitIt, []layer{chain(clip(-30, 30), exp, dividedBy(sum)), softmax},
	},
	{
		"masked overflow", []float64{1, 2, 900}, chain(exp, maskLast),
		limitItFirst, []layer{chain(maskLast, exp, maskLast), chain(clip(-30, 30), exp, maskLast)},
	},
	{"clipped overflow", []float64{1, 2, 900}, chain(exp, clip(0, 5)), limitItFirst, []layer{chain(clip(-30, 30), exp, clip(0, 5))}},
	{"sliced overflow", []float64{1, 2, 900}, chain(exp, firstTwo), limitItFirst, []layer{chain(clip(-30, 30), exp, firstTwo)}},
	{
		"masked negative root", []float64{1, 2, -1}, chain(root, maskLast), positiveOnly,
		[]layer{chain(maskLast, withVector(G.Add, 0, 0, 1), root, maskLast), chain(clip(0.1, 9), root, maskLast)},
	},
	{"overflow that the mask keeps", []float64{900, 2, 1}, chain(exp, maskLast), limitIt, []layer{chain(clip(-30, 30), exp, maskLast)}},
	{"negative root", []float64{1, 2, -1}, root, "", nil},
	{"negative logarithm that the mask keeps", []float64{-1, 2, 1}, chain(logarithm, maskLast), "", nil},
}

// trainingStep runs a layer and its gradient on a plain TapeMachine. It returns the variable and the cost.
func trainingStep(t *testing.T, f layer, value G.Value) (x, cost *G.Node) {
	t.Helper()
	x = G.NodeFromAny(G.NewGraph(), values.FormOf(value).New(slices.Clone(values.Floats(value))), G.WithName("x"))
	cost = f(x)
	if !cost.IsScalar() {
		cost = sum(cost)
	}
	if _, err := G.Grad(cost, x); err != nil {
		t.Fatal(err)
	}
	if err := G.NewTapeMachine(x.Graph(), G.BindDualValues(x)).RunAll(); err != nil {
		t.Fatal(err)
	}
	return x, cost
}

func isFiniteInGorgonia(t *testing.T, f layer, value G.Value) bool {
	t.Helper()
	x, cost := trainingStep(t, f, value)
	gradient, err := x.Grad()
	if err != nil {
		t.Fatal(err)
	}
	return values.IsFinite(gradient) && values.IsFinite(cost.Value())
}

// adviceOfCheck returns all that a check of the layer tells the user to do.
func adviceOfCheck(t *testing.T, f layer, value G.Value, lisp bool) string {
	model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{f(in[0])}, nil }
	outcome, err := check.Model(scoped.Context(t), check.Settings{Lisp: lisp}, model, []G.Value{value})
	if err != nil {
		return err.Error()
	}
	advice := outcome.Reason(0)
	for _, culprit := range outcome.Culprits {
		advice += " " + culprit.Remedy + culprit.Advice
	}
	return advice
}

func wantCure(t *testing.T, source, text, cure string) {
	t.Helper()
	for _, other := range allCures {
		if strings.Contains(text, other) != (other == cure) {
			t.Errorf("%s gives %q, want the cure %q and no other", source, text, cure)
			return
		}
	}
}

func TestCommonNaNsGetACureThatWorks(t *testing.T) {
	for _, c := range nanCases {
		for _, dt := range []tensor.Dtype{G.Float64, G.Float32} {
			t.Run(fmt.Sprint(c.name, " in ", dt), func(t *testing.T) {
				x := vector(dt, c.x...)
				if isFiniteInGorgonia(t, c.faulty, x) {
					t.Fatal("the case makes no NaN")
				}
				wantCure(t, "the TapeMachine's check", adviceOfCheck(t, c.faulty, x, false), c.cure)
				wantCure(t, "the LispMachine's check", adviceOfCheck(t, c.faulty, x, true), c.cure)
				for k, cured := range c.cured {
					if !isFiniteInGorgonia(t, cured, x) {
						t.Errorf("cure %d leaves a NaN", k)
					}
					wantCure(t, "the cured graph", adviceOfCheck(t, cured, x, false), "")
				}
			})
		}
	}
}

func TestWatchGivesTheCure(t *testing.T) {
	for _, c := range nanCases {
		x, cost := trainingStep(t, chain(withScalar(G.HadamardProd, 1), c.faulty), vector(G.Float64, c.x...))
		gradient, _ := x.Grad()
		if values.IsFinite(gradient) {
			continue // only the cost is not finite
		}
		err := gradcheck.Watch(G.NewVanillaSolver(), cost, gradcheck.WithLogger(nil)).Step(G.NodesToValueGrads(G.Nodes{x}))
		if !errors.Is(err, gradcheck.ErrNotFinite) {
			t.Fatalf("%s: got %v, want ErrNotFinite", c.name, err)
		}
		wantCure(t, c.name, strings.Join(strings.Fields(err.Error()), " "), c.cure)
	}
}

func TestTheSiteOfANaNIsThatOfTheOpWhichMakesIt(t *testing.T) {
	for name, c := range map[string]struct {
		f    layer
		want string
	}{
		"forward":           {chain(must(G.Neg), logarithm, exp), "G.Log"},
		"backward":          {chain(variance, root, exp), "G.Sqrt"},
		"discarded forward": {chain(exp, must(G.Square), clip(0, 5)), "G.Exp"},
		"finite":            {chain(root, logarithm), ""},
	} {
		model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{c.f(in[0])}, nil }
		p, err := new(graph.Reader).FromModel(model, []G.Value{vector(G.Float64, 900, 900)})
		if err != nil {
			t.Fatal(err)
		}
		for i := range p.Nodes {
			if n := &p.Nodes[i]; n.Kind == graph.Apply {
				n.Site.Call.File = n.FuncName()
			}
		}
		job, err := check.Spec{Program: p, Weight: 1}.Job()
		if err != nil {
			t.Fatal(err)
		}
		if got := diagnose.NonFiniteSite(scoped.Context(t), p, job).Call.File; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// A custom op may compute anything, so only its own backward pass can be blamed.
func TestACustomOpsNaNGetsNoCureForTheGraph(t *testing.T) {
	absolute := elementwise(math.Abs, func(x, _ float64) float64 { return x / math.Abs(x) })
	advice := adviceOfCheck(t, must(func(x *G.Node) (*G.Node, error) { return absolute.Apply(x) }), vector(G.Float64, 1, 0, -2), false)
	wantCure(t, "the check", advice, "")
	if !strings.Contains(advice, "Look in the backward pass for a division by 0") {
		t.Errorf("got %q", advice)
	}
}

func TestTheErrorForInputsOutsideTheDomainSaysHowToChooseThem(t *testing.T) {
	random := gradcheck.RandomInputs(G.Float64, []int{3, 4})
	_, err := gradcheck.Check(gradcheck.Unary(ops_extra.Log2), random)
	for _, want := range []string{"Log2 needs a positive operand", "RandomInputs gives both signs", "gradcheck.NewTensor(", "G.Exp"} {
		if !errors.Is(err, gradcheck.ErrBadInput) || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q in it", err, want)
		}
	}
	gradcheck.Assert(t, gradcheck.Unary(ops_extra.Log2), []G.Value{gradcheck.NewTensor([]float64{0.5, 1.2, 2})})
	gradcheck.Assert(t, gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return ops_extra.Log2(exp(x)) }), random)

	// RandomInputs is not the cause if the inputs are positive, or are a graph's own values.
	positive := adviceOfCheck(t, chain(must(G.Neg), logarithm), vector(G.Float64, 1, 2), false)
	x, cost := trainingStep(t, logarithm, vector(G.Float64, 1, -2))
	_, err = gradcheck.CheckGraph(cost, G.Nodes{x})
	for _, text := range []string{positive, fmt.Sprint(err)} {
		if strings.Contains(text, "RandomInputs") || !strings.Contains(text, "inside the model's domain") {
			t.Errorf("got %q", text)
		}
	}
}
