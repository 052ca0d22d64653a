package audit

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// twoCalls makes two calls that ought to differ: the first on a and the second on b.
type twoCalls func(a, b *G.Node) (first, second *G.Node)

// merges show each merge on an input of shape (1,2,3,3), under the name of its row in the table.
var merges = map[string]twoCalls{
	"Dropout": func(a, b *G.Node) (*G.Node, *G.Node) {
		return G.Must(G.Dropout(a, 0.1)), G.Must(G.Dropout(b, 0.9))
	},
	"Sparsemax": func(a, b *G.Node) (*G.Node, *G.Node) {
		return G.Must(G.Sparsemax(a, 2)), G.Must(G.Sparsemax(b, 3))
	},
	"Conv2d": func(a, b *G.Node) (*G.Node, *G.Node) {
		filter := G.NewTensor(a.Graph(), G.Float64, 4, G.WithShape(1, 2, 2, 2), G.WithName("filter"))
		convolve := func(x *G.Node, dilation int) *G.Node {
			return G.Must(G.Conv2d(x, filter, tensor.Shape{2, 2}, none, []int{2, 2}, []int{dilation, dilation}))
		}
		return convolve(a, 1), convolve(b, 2)
	},
	"MaxPool2D": func(a, b *G.Node) (*G.Node, *G.Node) {
		pool := func(x *G.Node, right int) *G.Node {
			return G.Must(G.MaxPool2D(x, tensor.Shape{3, 3}, []int{0, 0, 0, right}, []int{3, 3}))
		}
		return pool(a, 0), pool(b, 1)
	},
	"BatchNorm": func(a, b *G.Node) (*G.Node, *G.Node) {
		normalize := func(x *G.Node, epsilon float64) *G.Node {
			y, _, _, _, err := G.BatchNorm(x, a, a, 0.9, epsilon)
			return G.Must(y, err)
		}
		return normalize(a, 1e-5), normalize(b, 1e-2)
	},
	"GroupNorm": func(a, b *G.Node) (*G.Node, *G.Node) {
		return G.Must(G.GroupNorm(a, a, a, 1, 2, 1e-5)), G.Must(G.GroupNorm(b, a, a, 1, 2, 1e-2))
	},
}

// leafMerges make two leaves that ought to differ.
var leafMerges = map[string]func(g *G.ExprGraph) (first, second *G.Node){
	"NewConstant": func(g *G.ExprGraph) (*G.Node, *G.Node) {
		return g.AddNode(G.OneHotVector(9, 20, G.Float64)), g.AddNode(G.OneHotVector(10, 20, G.Float64))
	},
	"UniformRandomNode": func(g *G.ExprGraph) (*G.Node, *G.Node) {
		return G.UniformRandomNode(g, G.Float64, 0, 1, 3), G.UniformRandomNode(g, G.Float64, 0, 1, 3)
	},
	"NewVector": func(g *G.ExprGraph) (*G.Node, *G.Node) {
		return G.NewVector(g, G.Float64, G.WithShape(3)), G.NewVector(g, G.Float64, G.WithShape(3))
	},
}

// wrongValues are calls whose first element is not what it ought to be.
var wrongValues = map[string]struct {
	op    unaryOp
	x     array
	dtype tensor.Dtype
	want  float64
}{
	"SoftMax": {
		op:    func(x *G.Node) (*G.Node, error) { return G.SoftMax(x, -1) },
		x:     array{Shape: shape{2, 1}, Data: []float64{1, 1}},
		dtype: G.Float64,
		want:  1,
	},
	"HadamardProd": {
		op:    func(x *G.Node) (*G.Node, error) { return G.Log(G.Must(G.HadamardProd(x, G.Must(G.LogSoftMax(x))))) },
		x:     vector(-1, -1),
		dtype: G.Float64,
		want:  math.Log(math.Ln2),
	},
	"Softplus": {op: G.Softplus, x: vector(17, 0), dtype: G.Float64, want: 17 + math.Log1p(math.Exp(-17))},
	"Rectify":  {op: G.Rectify, x: vector(math.Inf(-1), 0), dtype: G.Float64, want: 0},
	"MaxPool1D": {
		op:    func(x *G.Node) (*G.Node, error) { return G.MaxPool1D(x, 2, 0, 2) },
		x:     array{Shape: shape{1, 1, 1, 4}, Data: []float64{math.Inf(-1), math.Inf(-1), 0, 0}},
		dtype: G.Float64,
		want:  math.Inf(-1),
	},
	"Sigmoid": {op: G.Sigmoid, x: vector(20, 0), dtype: G.Float64, want: 1 / (1 + math.Exp(-20))},
	"Sin":     {op: G.Sin, x: vector(1e9, 0), dtype: G.Float32, want: math.Sin(1e9)},
}

// rewrites apply a chain to the scalars x and y, and report whether Gorgonia's rewrite of it did harm.
var rewrites = map[string]func(x, y *G.Node) bool{
	"Neg": func(x, _ *G.Node) bool {
		inner := G.Must(G.Neg(x))
		G.Must(G.Neg(inner))
		return x.Graph().Roots().Contains(inner)
	},
	"Sub": func(x, y *G.Node) bool {
		G.Must(G.BinaryXent(y, x))
		difference := G.Must(G.Sub(G.NewConstant(1.0), G.Must(G.Tanh(x))))
		G.Must(G.Log(difference))
		return difference.Type() == nil
	},
}

// hasWitness reports whether the tests in this file show the fault.
func hasWitness(f *known.Fault) bool {
	name := f.Funcs[0]
	_, isWrongValue := wrongValues[name]
	isMerge := merges[name] != nil || leafMerges[name] != nil
	return f.Unseen != "" && (isMerge || isWrongValue || rewrites[name] != nil)
}

func TestEachMergeShowsAndACopyAvoidsIt(t *testing.T) {
	for name, calls := range merges {
		x := golden.Nodes(sample(shape{1, 2, 3, 3})[0].Value(G.Float64, golden.Plain))[0]
		first, second := calls(x, x)
		if first != second {
			t.Errorf("%s: the calls are not merged", name)
		}
		copies, err := ops_extra.IdentityN(x)
		if err != nil {
			t.Fatal(err)
		}
		first, second = calls(x, copies[0])
		if first == second {
			t.Errorf("%s: the calls are merged though the second is on a copy", name)
		}
	}
}

func TestEachMergeOfLeavesShows(t *testing.T) {
	for name, leaves := range leafMerges {
		first, second := leaves(G.NewGraph())
		if first != second {
			t.Errorf("%s: the leaves are not merged", name)
		}
	}
}

func TestEachUnseenWrongValueShows(t *testing.T) {
	for name, c := range wrongValues {
		x := golden.Nodes(c.x.Value(c.dtype, golden.Plain))[0]
		y := G.Must(c.op(x))
		err := G.NewTapeMachine(x.Graph()).RunAll()
		if err != nil {
			t.Fatal(err)
		}
		got := golden.Elements(y.Value())
		if got[0] == c.want || math.Abs(got[0]-c.want) <= golden.Tolerance(c.dtype) {
			t.Errorf("%s gives %v, which is right", name, got[0])
		}
	}
}

func TestEachHarmfulRewriteShows(t *testing.T) {
	for name, doesHarm := range rewrites {
		in := golden.Nodes(G.NewF64(0.25), G.NewF64(0.5))
		if !doesHarm(in[0], in[1]) {
			t.Errorf("%s: the rewrite did no harm", name)
		}
	}
}

func TestEachWitnessHasARow(t *testing.T) {
	rows := slices.DeleteFunc(known.All(), func(f *known.Fault) bool { return f.Unseen == "" || !hasWitness(f) })
	witnesses := len(merges) + len(leafMerges) + len(wrongValues) + len(rewrites)
	if len(rows) != witnesses {
		t.Errorf("%d rows of the table have a witness, want %d", len(rows), witnesses)
	}
}
