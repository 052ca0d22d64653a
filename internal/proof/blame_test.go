package proof

import (
	"flag"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/models"
)

var blameTries = flag.Int("blame.tries", 2, "faults to plant in each model")

// sabotaged is a model's own op with its backward spoiled.
type sabotaged struct {
	G.SDOp
	spoil testop.Op
}

func (s sabotaged) String() string { return "sabotaged " + s.SDOp.String() }

func (s sabotaged) SymDiff(in G.Nodes, out, upstream *G.Node) (G.Nodes, error) {
	return s.SDOp.SymDiff(in, out, must(s.spoil.Apply(upstream)))
}

func (s sabotaged) DoDiff(ctx G.ExecutionContext, in G.Nodes, out *G.Node) error {
	upstream, err := out.Grad()
	if err != nil {
		return err
	}
	spoiled := s.spoil.Forward([][]float64{values.Floats(upstream)})
	values.AddTo(G.ZeroValue(upstream), spoiled)
	return s.SDOp.(G.ADOp).DoDiff(ctx, in, out)
}

// plant rebuilds a model with one op sabotaged, chosen by pick from those that a gradient
// flows through, and names that node "planted".
func plant(model gradcheck.Model, pick func(n int) int, edit func([]float64)) gradcheck.Model {
	spoil := testop.Op{Name: "spoil", Forward: func(x [][]float64) []float64 {
		y := slices.Clone(x[0])
		edit(y)
		return y
	}}
	return func(in G.Nodes) (G.Nodes, error) {
		g, leaves := G.NewGraph(), make(G.Nodes, len(in))
		copies := map[*G.Node]*G.Node{}
		for k, x := range in {
			leaves[k] = G.NodeFromAny(g, x.Value(), G.WithName(x.Name()))
			copies[leaves[k]] = x
		}
		outputs, err := model(leaves)
		if err != nil {
			return nil, err
		}
		var candidates G.Nodes
		flows := map[*G.Node]bool{}
		var walk func(n *G.Node) bool
		walk = func(n *G.Node) bool {
			if _, seen := flows[n]; seen {
				return flows[n]
			}
			flows[n] = copies[n] != nil
			if op, ok := n.Op().(G.SDOp); ok && len(adapter.Operands(n)) > 0 {
				for k, open := range op.DiffWRT(len(adapter.Operands(n))) {
					flows[n] = open && walk(adapter.Operands(n)[k]) || flows[n]
				}
				if flows[n] {
					candidates = append(candidates, n)
				}
			}
			return flows[n]
		}
		for _, n := range outputs {
			walk(n)
		}
		victim := candidates[pick(len(candidates))]
		var rebuild func(n *G.Node) *G.Node
		rebuild = func(n *G.Node) *G.Node {
			if copies[n] != nil {
				return copies[n]
			}
			var operands G.Nodes
			for _, operand := range adapter.Operands(n) {
				operands = append(operands, rebuild(operand))
			}
			switch {
			case n == victim:
				copies[n] = must(G.ApplyOpWithName(sabotaged{n.Op().(G.SDOp), spoil}, "planted", operands...))
			case len(operands) > 0:
				copies[n] = must(G.ApplyOp(n.Op(), operands...))
			default:
				copies[n] = G.NodeFromAny(in[0].Graph(), n.Value(), G.WithName(n.Name()))
			}
			return copies[n]
		}
		for k, n := range outputs {
			outputs[k] = rebuild(n)
		}
		return outputs, nil
	}
}

func TestAPlantedFaultIsBlamedOnItsNode(t *testing.T) {
	for _, m := range models.All() {
		t.Run(m.Name, func(t *testing.T) {
			blamed := 0
			for try := range uint64(*blameTries) {
				rng := seeded(try)
				dt, machine := dtypes[rng.IntN(2)], machines[try%2]
				inputs, err := models.Inputs(m.Name, 2+rng.IntN(2), dt, try)
				if err != nil {
					t.Fatal(err)
				}
				factor := []float64{0, -1, 2, 1.01, math.NaN()}[rng.IntN(5)]
				model := plant(m.Model, rng.IntN, func(g []float64) { copy(g, testop.Map(g, func(_ int, v float64) float64 { return v * factor })) })
				r, err := gradcheck.Check(model, inputs, gradcheck.WithMachine(machine), gradcheck.WithSeed(try))
				if err == nil && len(r.Culprits) == 1 && r.Culprits[0].Node == "planted" {
					blamed++
				} else {
					t.Logf("try %d, %v, factor %v: %v %v", try, dt, factor, r, err)
				}
			}
			if t.Logf("blamed %d of %d", blamed, *blameTries); blamed < *blameTries-*blameTries/100 {
				t.Error("that is under 99%")
			}
		})
	}
}

func TestPatterns(t *testing.T) {
	hook := func(edit func([]float64)) gradcheck.Model {
		return modelOf(chain(layerOf(testop.Hook("hook", edit)), G.Sin))
	}
	scale := func(f float64) gradcheck.Model { return modelOf(chain(layerOf(testop.Scale(f)), G.Sin)) }
	swapped := testop.Op{
		Name: "product",
		Forward: func(x [][]float64) []float64 {
			return testop.Map(x[0], func(i int, v float64) float64 { return v * x[1][i] })
		},
		Backward: func(x [][]float64, up []float64) [][]float64 {
			times := func(by []float64) []float64 {
				return testop.Map(up, func(i int, u float64) float64 { return u * by[i] })
			}
			return [][]float64{times(x[0]), times(x[1])}
		},
	}
	for _, c := range []struct {
		says  string
		model gradcheck.Model
	}{
		{"constant factor: 3 times", scale(3)},
		{"constant factor: 1.01 times", scale(1.01)},
		{"flipped sign", scale(-1)},
		{"all zeros", scale(0)},
		{"is transposed", hook(func(g []float64) {
			n := int(math.Sqrt(float64(len(g))))
			copy(g, testop.Map(g, func(i int, _ float64) float64 { return g[(i%n*n+i/n)%len(g)] }))
		})},
		{"misplaced", hook(slices.Reverse[[]float64])},
		{"ignores its upstream", hook(func(g []float64) { copy(g, slices.Repeat([]float64{1}, len(g))) })},
		{"one bad element", hook(func(g []float64) { g[1] *= 2 })},
		{"a few bad elements", hook(func(g []float64) { g[1], g[3] = 2*g[1], 3*g[3] })},
		{"first on the way back to be NaN or infinite", hook(func(g []float64) { g[0] = math.NaN() })},
		{"swapped", func(in G.Nodes) (G.Nodes, error) { return G.Nodes{must(swapped.Apply(in...))}, nil }},
	} {
		eachSetting(t, c.says, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			for _, side := range []int{4, 40} { // by element, and along directions
				r := expect(t, gradcheck.Fail, c.model, []G.Value{normal(seeded(1), dt, 1, side, side), normal(seeded(2), dt, 1, side, side)}, machine)
				if len(r.Culprits) != 1 || !strings.Contains(r.Culprits[0].Pattern, c.says) {
					t.Errorf("want one culprit with that pattern:\n%v", r)
				}
			}
		})
	}
}

func culprits(r *gradcheck.Report) (ops []string) {
	for _, c := range r.Culprits {
		ops = append(ops, c.Op)
	}
	return ops
}

func TestWhoIsBlamed(t *testing.T) {
	overwriting := testop.Unary("overwriting", math.Sin, math.Cos)
	overwriting.Overwrites = true
	clipping := layerOf(testop.Hook("clipping", func(g []float64) {
		copy(g, testop.Map(g, func(_ int, v float64) float64 { return max(-5, min(v, 5)) }))
	}))
	for _, c := range []struct {
		reason  string
		f       layer
		x       []float64
		machine gradcheck.Machine
		want    []string
	}{
		{"every faulty op", chain(G.Exp, G.Log2, G.Tanh, layerOf(testop.Scale(3))), ordinary, gradcheck.Tape, []string{"log2", "scaled"}},
		{"an op that is wrong only for the upstream that it got", chain(clipping, times(100)), ordinary, gradcheck.Tape, []string{"clipping"}},
		{"an op that overwrites what another reader gave", func(x *G.Node) (*G.Node, error) {
			return G.Add(must(overwriting.Apply(x)), x)
		}, ordinary, gradcheck.Lisp, []string{"overwriting"}},
		{"but not where there is no other reader", chain(layerOf(overwriting), layerOf(testop.Scale(3))), ordinary, gradcheck.Lisp, []string{"scaled"}},
		{"nor an op that is wrong only behind dead units", chain(layerOf(testop.Scale(3)), G.Rectify, func(x *G.Node) (*G.Node, error) {
			return G.Dropout(x, 0.5)
		}), []float64{1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6}, gradcheck.Tape, []string{"scaled"}},
		{"the op that starts a NaN, though it has no derivative to be wrong about", chain(G.Square, sum, G.Sqrt), []float64{0, 0}, gradcheck.Tape, []string{"sqrt"}},
	} {
		r := expect(t, gradcheck.Fail, modelOf(c.f), []G.Value{value(f64, c.x)}, gradcheck.WithMachine(c.machine))
		if !slices.Equal(culprits(r), c.want) {
			t.Errorf("%s: want %v:\n%v", c.reason, c.want, r)
		}
	}
}

// Reshape shares its operand's memory, and the TapeMachine then works on it in place.
func TestAMachineThatIsWrongThoughEveryOpIsRight(t *testing.T) {
	r := expect(t, gradcheck.Fail, modelOf(func(x *G.Node) (*G.Node, error) {
		h := must(G.Sin(x))
		flat := must(G.Exp(must(G.Reshape(h, []int{2, 2}))))
		return G.Add(must(G.Reshape(flat, []int{4})), must(G.Cube(h)))
	}), []G.Value{value(f64, ordinary)})
	if len(r.Culprits) > 0 || len(r.Problems) != 1 || !strings.Contains(r.Problems[0], "Every op is right alone") {
		t.Errorf("want the machine blamed:\n%v", r)
	}
}

// Blame runs LispMachines side by side. This is for the race detector.
func TestAddingScalarsOnManyLispMachinesAtOnce(t *testing.T) {
	f := chain(append(slices.Repeat([]layer{plus(0.5), G.Sin}, 40), layerOf(testop.Scale(2)))...)
	r := expect(t, gradcheck.Fail, modelOf(f), []G.Value{value(f64, ordinary)}, gradcheck.WithMachine(gradcheck.Lisp))
	if !slices.Equal(culprits(r), []string{"scaled"}) {
		t.Errorf("want only the hook blamed:\n%v", r)
	}
}
