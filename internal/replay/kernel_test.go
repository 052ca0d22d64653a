package replay

import (
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// imageForm is that of the operand of exactOps.
var imageForm = values.Form{Dtype: G.Float64, Shape: []int{2, 2, 4, 4}}

func positiveImage() []float64 {
	return testop.Map(random(2)(imageForm.Size()), func(_ int, x float64) float64 { return math.Abs(x) })
}

func softMaxAlong(axis int) function {
	return func(x *G.Node) (*G.Node, error) { return G.SoftMax(x, axis) }
}

func batchNorm(x *G.Node) (*G.Node, error) {
	y, _, _, _, err := G.BatchNorm(x, x, x, 0.9, 1e-5)
	return y, err
}

// groupNorm puts each channel of each sample in a group of its own.
func groupNorm(x *G.Node) (*G.Node, error) { return G.GroupNorm(x, x, x, 2, 2, 1e-5) }

// twoLookups multiplies two selections of rows that differ only in the values of their indices.
func twoLookups(x *G.Node) (*G.Node, error) {
	rows := G.Must(G.Reshape(x, tensor.Shape{8, 8}))
	lookUp := func(name string, indices ...int) *G.Node {
		node := G.NodeFromAny(x.Graph(), tensor.New(tensor.WithBacking(indices)), G.WithName(name))
		return G.Must(G.ByIndices(rows, node, 0))
	}
	return G.HadamardProd(lookUp("first", 0, 2, 5), lookUp("second", 4, 7, 2))
}

func convolve(image, filter *G.Node) (*G.Node, error) {
	return G.Conv2d(image, filter, filter.Shape()[2:], []int{1, 1}, []int{1, 1}, []int{1, 1})
}

func batchedProduct(a, b *G.Node) (*G.Node, error) { return G.BatchedMatMul(a, b, true, false) }

// exactOps has a function for each exact kernel and rule that has a slope.
var exactOps = map[string]function{
	"add":       with(G.Add, G.Sin),
	"sub":       with(G.Sub, G.Cos),
	"product":   with(G.HadamardProd, G.Exp),
	"quotient":  with(G.HadamardDiv, G.Log1p),
	"power":     with(G.Pow, G.Tanh),
	"larger":    with(G.MaxBetween, G.Square),
	"smaller":   with(G.MinBetween, G.Cube),
	"broadcast": with(G.HadamardProd, sumAlong()),

	"abs":          G.Abs,
	"neg":          G.Neg,
	"log":          G.Log,
	"log2":         G.Log2,
	"expm1":        G.Expm1,
	"sqrt":         G.Sqrt,
	"inverse":      G.Inverse,
	"inverse root": G.InverseSqrt,
	"sigmoid":      chain(G.Log, G.Sigmoid),
	"tanh":         chain(G.Log, G.Tanh),
	"softplus":     chain(G.Log, G.Softplus),
	"floor":        with(G.Add, G.Floor),
	"dropout":      func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.3) },

	"matrices":    chain(reshape(4, 16), with(G.Mul, chain(G.Sin, reshape(16, 4)))),
	"batches":     with(batchedProduct, G.Sin),
	"convolution": with(convolve, G.Sin),
	"sum":         chain(reshape(8, 8), sumAlong(1)),

	"transpose": func(x *G.Node) (*G.Node, error) { return G.Transpose(x, 0, 3, 1, 2) },
	"slice":     chain(reshape(8, 8), func(x *G.Node) (*G.Node, error) { return G.Slice(x, nil, G.S(2, 6)) }),
	"lookups":   twoLookups,
	"concat":    with(func(a, b *G.Node) (*G.Node, error) { return G.Concat(1, a, b) }, G.Sin),

	"max": chain(reshape(4, 16), maxAlong(0)),
	"pool": func(x *G.Node) (*G.Node, error) {
		return G.MaxPool2D(x, tensor.Shape{2, 3}, []int{1, 0}, []int{2, 1})
	},
	"softmax":     chain(reshape(8, 8), softMaxAlong(0)),
	"log softmax": chain(reshape(8, 8), func(x *G.Node) (*G.Node, error) { return G.LogSoftMax(x, 1) }),
	"batch norm":  batchNorm,
	"group norm":  groupNorm,
}

func hasCustom(r *Replay) bool {
	return slices.ContainsFunc(r.kernels, func(k kernel) bool { return customOf(k) != nil })
}

// centralDifference returns the slope along c, from the ops' own forward.
func centralDifference(t *testing.T, r *Replay, c Change) float64 {
	t.Helper()
	const step = 1e-6
	at := func(h float64) float64 {
		moved := testop.Map(r.Floats(r.input()), func(i int, x float64) float64 { return x + h*c.At(i) })
		form := values.FormOf(r.base[r.input()])
		all, err := r.program.Reevaluate(context.Background(), r.base, r.input(), form.New(moved))
		if err != nil {
			t.Fatal(err)
		}
		return floats.Dot(r.weights[0], values.Floats(all[r.output()]))
	}
	return (at(step) - at(-step)) / (2 * step)
}

// expectSlopes compares slopes with central differences, for several windows. One walker takes them all,
// so that what one walk leaves in a buffer would show in the next.
func expectSlopes(t *testing.T, name string, r *Replay) {
	t.Helper()
	walker := r.NewWalker()
	for _, c := range []Change{
		{Values: random(3)(imageForm.Size())},
		{Start: 21, Values: []float64{1}},
		{Start: 37, Values: random(3)(20)},
	} {
		got := walker.Walk([]Move{{Node: r.input(), Change: c}}, Options{}).Value
		want := centralDifference(t, r, c)
		if !(math.Abs(got-want) < 1e-6*(1+math.Abs(want))) {
			t.Errorf("%s, moving %d elements: got %v, want %v", name, len(c.Values), got, want)
		}
	}
}

func TestEachExactKernelGivesItsOpsSlope(t *testing.T) {
	for name, f := range exactOps {
		r := weightedReplay(t, f, imageForm.New(positiveImage()), random(1))
		if hasCustom(r) {
			t.Errorf("%s is differenced", name)
		}
		expectSlopes(t, name, r)
	}
}

func TestADifferencedOpGivesItsSlope(t *testing.T) {
	for name, f := range map[string]function{
		"elementwise":  ops_extra.GELU,
		"two operands": with(ops_extra.DivNoNan, G.Exp),
		"mixing":       func(x *G.Node) (*G.Node, error) { return ops_extra.SoftMax(x, 2) },
	} {
		r := weightedReplay(t, f, imageForm.New(positiveImage()), random(1))
		if !r.Custom(r.output()) || r.HasMixingOp() != (name == "mixing") {
			t.Errorf("%s has the kernel %T", name, r.kernels[r.output()])
		}
		expectSlopes(t, name, r)
	}
}

func TestExactKernelsServeFloat32(t *testing.T) {
	c := change(random(3)(imageForm.Size())...)
	for _, name := range []string{"product", "power", "sigmoid", "matrices", "broadcast", "softmax", "batch norm"} {
		r32 := weightedReplay(t, exactOps[name], imageForm.As(G.Float32).New(positiveImage()), random(1))
		r64 := weightedReplay(t, exactOps[name], imageForm.New(positiveImage()), random(1))
		if hasCustom(r32) {
			t.Errorf("%s is differenced", name)
		}
		expectNear(t, name, []float64{r32.slope(c, Options{}).Value}, []float64{centralDifference(t, r64, c)}, 1e-4)
	}
}

// An op that does not give what its kernel gives is not the op that the kernel describes.
func TestAnExactKernelIsRefusedIfOneResultDiffers(t *testing.T) {
	for name, f := range exactOps {
		r := replayOf(t, f, imageForm.New(positiveImage()))
		for node, k := range r.kernels {
			switch k.(type) {
			case nil, identity, *linear: // these compute no result of their own
				continue
			}
			result := slices.Clone(r.Floats(node))
			result[len(result)-1] += 1e-7
			base := slices.Clone(r.base)
			base[node] = values.FormOf(base[node]).New(result)
			switch wrong := newReplay(r.runner, r.program, base, r.weights, 1).newExactKernel(node); wrong.(type) {
			case nil, *linear:
			default:
				t.Errorf("%s: node %d still has the kernel %T", name, node, wrong)
			}
		}
	}
}

func TestProductsOfTransposedMatrices(t *testing.T) {
	const rows, inner, cols = 3, 4, 5
	index := func(row, col, rows, cols int, transposed bool) int {
		if transposed {
			return col*rows + row
		}
		return row*cols + col
	}
	newFactor := func(rows, cols int, transposed bool) factor {
		elements := random(2)(rows * cols)
		if transposed {
			rows, cols = cols, rows
		}
		return factor{layout: newLayout(rows, cols, transposed), float64s: func() []float64 { return elements }}
	}
	for _, transposed := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		k := &matMul{a: newFactor(rows, inner, transposed[0]), b: newFactor(inner, cols, transposed[1])}
		for _, c := range []Change{{Start: 7, Values: []float64{2}}, {Start: 6, Values: random(3)(5)}} {
			want := make([]float64, rows*cols)
			for position := range want {
				for i := range inner {
					inA := index(position/cols, i, rows, inner, transposed[0])
					inB := index(i, position%cols, inner, cols, transposed[1])
					want[position] += c.At(inA)*k.b.float64s()[inB] + k.a.float64s()[inA]*c.At(inB)
				}
			}
			expectNear(t, "da·b + a·db", applyKernel(k, []Change{c, c}).Out.Values, want, 1e-14)
		}
	}
}

func TestAFloat32ProductIsTheSameToRounding(t *testing.T) {
	pointConvolution := func(image, filter *G.Node) (*G.Node, error) {
		return G.Conv2d(image, filter, tensor.Shape{1, 1}, nil, []int{1, 1}, nil)
	}
	for name, f := range map[string]function{
		"plain":      chain(reshape(64, 64), with(G.Mul, G.Sin)),
		"transposed": chain(reshape(64, 64, 1, 1), with(pointConvolution, G.Sin)),
	} {
		r := weightedReplay(t, f, vector(G.Float32, random(2)(64*64)...), random(1))
		c := change(random(3)(64 * 64)...)
		got := r.slope(c, Options{Float32Products: true}).Value
		want := r.slope(c, Options{}).Value
		if got == want || math.Abs(got-want) > 1e-2 {
			t.Errorf("%s: got %v, want about %v", name, got, want)
		}
	}
}

func TestMatchingAllowsRoundingAndOverflow(t *testing.T) {
	p := precisionOf(G.Float32)
	for _, c := range []struct {
		kernelValue, opValue float64
		want                 bool
	}{
		{1, 1 + 4*float32Eps, true},
		{1, 1 + 16*float32Eps, false},
		{1e39, math.Inf(1), true},
		{1, math.Inf(1), false},
		{1, math.NaN(), false},
	} {
		if p.matches(c.kernelValue, c.opValue, 1) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

// The formula b·a^(b−1) would give 0·Inf here.
func TestAPowerOfZeroIsFlatAtZero(t *testing.T) {
	byBase, _ := powerSlopes(0, 0, 1)
	if byBase != 0 {
		t.Errorf("got the slope %v", byBase)
	}
}
