package oprule_test

import (
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/oprule"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

// sine is a right op, apart from what its do function does.
type sine struct {
	*testop.Op
	do         func(x, right G.Value) G.Value // gets the input and the right result
	overwrites bool                           // it declares that it overwrites its input
}

func newSine(do func(x, right G.Value) G.Value) sine {
	return sine{Op: testop.Unary("sine", math.Sin, math.Cos).Bound(1), do: do}
}

func (o sine) Do(in ...G.Value) (G.Value, error) {
	right, err := o.Op.Do(in...)
	return o.do(in[0], right), err
}

func (o sine) OverwritesInput() int {
	if o.overwrites {
		return 0
	}
	return -1
}

// wrongShortcut has an UnsafeDo that does nothing.
type wrongShortcut struct{ sine }

func (wrongShortcut) UnsafeDo(in ...G.Value) (G.Value, error) { return values.Clone(in[0]), nil }

func vector(elements ...float64) G.Value { return tensor.New(tensor.WithBacking(elements)) }

func keepsTheRules(_, right G.Value) G.Value { return right }

func clearsItsInput(x, right G.Value) G.Value {
	G.ZeroValue(x)
	return right
}

// reusingOneBuffer returns a do function that writes every result to the same memory.
func reusingOneBuffer() func(x, right G.Value) G.Value {
	buffer := vector(0, 0, 0)
	return func(_, right G.Value) G.Value {
		copy(buffer.Data().([]float64), values.Floats(right))
		return buffer
	}
}

// read returns the program and the values of a function of one vector.
func read(t *testing.T, f func(x *G.Node) *G.Node) (*graph.Program, []G.Value) {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) { return G.Nodes{f(in[0])}, nil }
	p, err := new(graph.Reader).FromModel(model, []G.Value{vector(0.5, -1, 2)})
	if err != nil {
		t.Fatal(err)
	}
	base := make([]G.Value, len(p.Nodes))
	base[p.Inputs[0]] = p.Nodes[p.Inputs[0]].Value
	return p, base
}

func breachesOf(t *testing.T, op G.Op) []oprule.Breach {
	t.Helper()
	p, base := read(t, func(x *G.Node) *G.Node { return G.Must(G.ApplyOp(op, x)) })
	result, err := oprule.Find(scoped.Context(t), p, base, p.Outputs[0], oprule.Scope{Tape: true, Lisp: true})
	if err != nil {
		t.Fatal(err)
	}
	return result.Breaches
}

func TestFindObservesEachBreach(t *testing.T) {
	declaring := newSine(clearsItsInput)
	declaring.overwrites = true
	for name, c := range map[string]struct {
		op   G.Op
		want oprule.Breach // its Text is the start of the real one
	}{
		"changed input":    {newSine(clearsItsInput), oprule.Breach{Text: "Do changes its input 0", InPlace: true}},
		"declared change":  {declaring, oprule.Breach{Text: "Do changes its input 0", InPlace: true, Declared: true}},
		"returned input":   {newSine(func(x, _ G.Value) G.Value { return x }), oprule.Breach{Text: "Do returns its input 0"}},
		"reused buffer":    {newSine(reusingOneBuffer()), oprule.Breach{Text: "Do returns the same memory"}},
		"wrong shortcut":   {wrongShortcut{newSine(keepsTheRules)}, oprule.Breach{Text: "UnsafeDo gives a different result"}},
		"undeclared shape": {newSine(func(_, _ G.Value) G.Value { return vector(1, 2) }), oprule.Breach{Text: "Do returns float64 (2)", Stops: true}},
	} {
		found := breachesOf(t, c.op)
		if len(found) != 1 || !strings.HasPrefix(found[0].Text, c.want.Text) {
			t.Errorf("%s: got %+v, want one that starts with %q", name, found, c.want.Text)
			continue
		}
		c.want.Text = found[0].Text
		c.want.Op = "sine"
		if found[0] != c.want {
			t.Errorf("%s: got %+v, want %+v", name, found[0], c.want)
		}
	}
	if found := breachesOf(t, newSine(keepsTheRules)); len(found) > 0 {
		t.Errorf("a right op has the breaches %+v", found)
	}
}

func TestAReusedBufferMattersOnlyIfTheOpIsAppliedTwice(t *testing.T) {
	do := reusingOneBuffer()
	apply := func(x *G.Node) *G.Node { return G.Must(G.ApplyOp(newSine(do), x)) }
	twice := func(x *G.Node) *G.Node { return G.Must(G.HadamardProd(apply(x), apply(G.Must(G.Cos(x))))) }
	breach := breachesOf(t, newSine(do))[0]
	job := backprop.Job{Weights: [][]float64{{1, 2, 3}}}
	for want, f := range map[bool]func(*G.Node) *G.Node{false: apply, true: twice} {
		p, _ := read(t, f)
		if got := oprule.Matters(scoped.Context(t), p, job, breach); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
