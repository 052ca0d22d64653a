package randgraph

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestASeedGivesOneCase(t *testing.T) {
	for _, generate := range []func(uint64) *Case{Right, Wrong} {
		if a, b, other := generate(3).String(), generate(3).String(), generate(4).String(); a != b || a == other {
			t.Errorf("seed 3 gave\n%s\nand\n%s\nand seed 4 gave\n%s", a, b, other)
		}
	}
}

// If a backward formula had a mistake, its graphs would be drawn again and never tested.
func TestRightGraphsAreSeldomDrawnAgain(t *testing.T) {
	var redrawn []error
	for seed := range uint64(150) {
		redrawn = append(redrawn, Right(seed).Redrawn...)
	}
	redrawn = slices.DeleteFunc(redrawn, func(err error) bool { return errors.Is(err, errKinksMeet) })
	if len(redrawn) > 1 {
		t.Errorf("graphs were drawn again because: %v", redrawn)
	}
}

func TestGraphsAreVaried(t *testing.T) {
	var text strings.Builder
	var shared, several, large int
	for seed := range uint64(300) {
		g := grow(seeded(seed), true, traitOf(seed))
		for _, n := range g.nodes {
			if n.op != nil {
				text.WriteString(n.op.name + "\n")
			}
		}
		shared += int(indicator(slices.ContainsFunc(g.nodes, func(n *node) bool {
			return len(slices.DeleteFunc(slices.Clone(g.nodes), func(r *node) bool { return !slices.Contains(r.operands, n) })) > 1
		})))
		several += int(indicator(len(g.outputs) > 1))
		large += int(indicator(len(g.inputs[0].values) > 500))
	}
	if shared < 100 || several < 50 || large < 5 {
		t.Errorf("of 300 graphs, %d share a node, %d have several outputs and %d are large", shared, several, large)
	}
	for _, want := range []string{"G.Mul", "G.BatchNorm", "G.Conv2d", "hardshrink", "asin", "ripple", "NewOp", "Stateless", "float32 only", "float32 arithmetic", "1/(x+1e-"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no graph has %s", want)
		}
	}
}

// single returns the graph of the sum of one custom op.
func single(c custom, x ...float64) (*graph, *node) {
	b := &builder{graph: graph{dtype: tensor.Float64}}
	y := b.apply(op{
		name: c.name, formula: func(v [][]num) []num { return c.run(v, len(x)) },
		build: func(v G.Nodes, f fault) (*G.Node, error) { return c.applyAsOp(c.name, v, f, style{}) },
	}, b.leaf([]int{1, len(x)}, x))
	b.outputs, b.upstreams = []*node{y}, [][]float64{slices.Repeat([]float64{1}, len(x))}
	return &b.graph, y
}

func TestAWrongFormulaIsNotTakenForRight(t *testing.T) {
	g, _ := single(pointwise("sin", num.Sin, func(x num, _ fault) num { return x.Cos().Times(1 + 1e-12) }), 0.3, 1)
	if _, err := g.measure(g.point()); !errors.Is(err, errDisagrees) {
		t.Errorf("got %v, want %v", err, errDisagrees)
	}
}

func TestWhenAFaultCounts(t *testing.T) {
	rectify := pointwise("rectify", num.Relu, func(x num, f fault) num { return x.Const(f.constant(indicator(x.V >= 0))) })
	abs := pointwise("abs", num.Abs, func(x num, f fault) num { return x.Const(f.constant(2*indicator(x.V >= 0) - 1)) })
	tanh := pointwise("tanh", num.Tanh, func(x num, f fault) num { return oneMinus(x.Tanh().Square()).Times(f.constant(1)) })
	for _, c := range []struct {
		name   string
		op     custom
		x      []float64
		fault  fault
		counts bool
	}{
		{"just above the promised size", tanh, []float64{0.3, 1}, fault{kind: wrongConstant, size: 1.05e-6}, true},
		{"just below it", tanh, []float64{0.3, 1}, fault{kind: wrongConstant, size: 0.95e-6}, false},
		{"within the rounding of saturated units", tanh, []float64{15, 16}, fault{kind: wrongConstant, size: 1e-4}, false},
		{"far above that rounding", tanh, []float64{15, 16}, fault{kind: wrongConstant, size: 2}, true},
		{"one element that is too small to matter", tanh, []float64{0, 9}, fault{kind: oneElement, element: 1, size: 1}, false},
		{"another valid slope on a kink", rectify, []float64{0, 1}, fault{kind: atOneValue, size: -0.5}, false},
		{"a slope that is not valid there", rectify, []float64{0, 1}, fault{kind: atOneValue, size: 1}, true},
		{"valid on a kink, and wrong on one side", rectify, []float64{0, -1}, fault{kind: wrongConstant, size: -0.01}, false},
		{"valid on a kink, and wrong on both sides", abs, []float64{0, 0}, fault{kind: wrongConstant, size: -0.01}, true},
	} {
		g, y := single(c.op, c.x...)
		c.fault.node = y
		base, err := g.measure(g.point())
		if err != nil {
			t.Fatal(c.name, err)
		}
		wrong, err := g.backprop(base.at, c.fault)
		if err != nil {
			t.Fatal(c.name, err)
		}
		if got := g.counted(seeded(1), base, c.fault, wrong) != nil; got != c.counts {
			t.Errorf("%s: counts is %v, want %v", c.name, got, c.counts)
		}
	}
}

func TestKinksThatCancelAreFound(t *testing.T) {
	negate := times(-1)
	for _, c := range []struct {
		name    string
		build   func(b *builder, x *node) *node
		mislead bool
	}{
		{"one kink", func(b *builder, x *node) *node { return b.apply(relu, x) }, false},
		{"two that add up", func(b *builder, x *node) *node { return b.apply(add, b.apply(relu, x), b.apply(abs, x)) }, false},
		{"relu(x) − relu(−x)", func(b *builder, x *node) *node {
			return b.apply(subtract, b.apply(relu, x), b.apply(relu, b.apply(negate, x)))
		}, true},
		{"|x| − |x|, where backprop is right", func(b *builder, x *node) *node {
			return b.apply(subtract, b.apply(abs, x), b.apply(abs, b.apply(negate, x)))
		}, false},
		{"a tie of many", func(b *builder, x *node) *node { return b.maxPool(x) }, false},
	} {
		b := &builder{graph: graph{dtype: tensor.Float64}}
		y := c.build(b, b.leaf([]int{3, 3}, make([]float64, 9)))
		b.outputs = []*node{y}
		b.upstreams = [][]float64{{1, 2, 3, 4, 5, 6, 7, 8, 9}}
		base, err := b.measure(b.point())
		if err != nil {
			t.Fatal(c.name, err)
		}
		if got := b.kinksMislead(base); got != c.mislead {
			t.Errorf("%s: got %v, want %v", c.name, got, c.mislead)
		}
	}
}

func TestTraitsAreInTheirGraphs(t *testing.T) {
	for seed := range uint64(20) {
		first := grow(seeded(seed), false, padding).inputs[0]
		if lastRow := first.values[len(first.values)-first.shape[1]:]; largest(lastRow) != 0 {
			t.Errorf("seed %d: the last row is %v, want padding", seed, lastRow)
		}
		isZero := func(n *node) bool { return largest(n.values) == 0 }
		if !slices.ContainsFunc(grow(seeded(seed), false, zeroLayer).inputs, isZero) {
			t.Errorf("seed %d: no input is all zeros", seed)
		}
	}
}

func TestPlainDifferencesFindGrossFaultsAlone(t *testing.T) {
	for size, want := range map[float64]bool{0.01: true, 1e-5: false} {
		g, y := single(linear(3), 0.3, 1)
		base, err := g.measure(g.point())
		if err != nil {
			t.Fatal(err)
		}
		c := Case{graph: g, base: base}
		c.wrong, err = g.backprop(base.at, fault{node: y, kind: wrongConstant, size: size})
		if err != nil {
			t.Fatal(err)
		}
		if got := c.PlainFinds(0); got != want {
			t.Errorf("an error of %g: got %v, want %v", size, got, want)
		}
	}
}
