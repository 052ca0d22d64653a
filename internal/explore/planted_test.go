package explore_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

var (
	faults = flag.Int("faults", 12, "how many faults to plant")
	rounds = flag.Int("rounds", 0, "how many times to explore each written-out op in each dtype and shape; by default, briefly in one of them")
	seed   = flag.Uint64("seed", 1, "the seed of the first")
)

// function is a smooth function of two numbers, with its two slopes.
type function struct {
	name string
	at   func(x, y float64) (value, dx, dy float64)
}

// op applies f to each pair of elements, and lets edit change the first slope.
func (f function) op(edit func(x, y []float64, i int, dx float64) float64) testop.Op {
	return testop.Op{
		Name: f.name,
		Forward: func(in [][]float64) []float64 {
			return testop.Map(in[0], func(i int, x float64) float64 { v, _, _ := f.at(x, in[1][i]); return v })
		},
		Backward: func(in [][]float64, up []float64) [][]float64 {
			grads := [][]float64{slices.Clone(up), slices.Clone(up)}
			for i, x := range in[0] {
				_, dx, dy := f.at(x, in[1][i])
				grads[0][i] *= edit(in[0], in[1], i, dx)
				grads[1][i] *= dy
			}
			return grads
		},
	}
}

// hosts have a slope in x that does not fade, so a fault can show at any size.
var hosts = []function{
	{"sum", func(x, y float64) (_, _, _ float64) { return 3*x + y, 3, 1 }},
	{"product", func(x, y float64) (_, _, _ float64) { return x * y, y, x }},
	{"square", func(x, y float64) (_, _, _ float64) { return x*x + x + y, 2*x + 1, 1 }},
	{"sinh⁻¹", func(x, y float64) (_, _, _ float64) { return math.Asinh(x) + x - y, 1/math.Hypot(1, x) + 1, -1 }},
}

// region says whether element i is one where a fault shows.
type region func(x, y []float64, i int) bool

// randomRegion returns a region that inputs between 0.5 and 1.5 stay out of.
func randomRegion(rng *rand.Rand) (kind string, in region) {
	large, small := math.Pow(10, 0.5+7.5*rng.Float64()), math.Pow(10, -1-9*rng.Float64())
	edge, sign := 2+6*rng.Float64(), float64(2*rng.IntN(2)-1)
	regions := []struct {
		kind string
		in   region
	}{
		{"negative", func(x, _ []float64, i int) bool { return x[i] < 0 }},
		{"both negative", func(x, y []float64, i int) bool { return x[i] < 0 && y[i] < 0 }},
		{"all negative", func(x, _ []float64, _ int) bool { return slices.Max(x) < 0 }},
		{"large", func(x, _ []float64, i int) bool { return math.Abs(x[i]) > large }},
		{"large, of one sign", func(x, _ []float64, i int) bool { return sign*x[i] > large }},
		{"small", func(x, _ []float64, i int) bool { return x[i] != 0 && math.Abs(x[i]) < small }},
		{"a band", func(x, _ []float64, i int) bool { return edge < sign*x[i] && sign*x[i] < 2*edge }},
		{"zero", func(x, _ []float64, i int) bool { return x[i] == 0 }},
		{"one", func(x, _ []float64, i int) bool { return x[i] == sign }},
		{"equal operands", func(x, y []float64, i int) bool { return x[i] == y[i] }},
		{"a tie", func(x, _ []float64, i int) bool { return slices.Index(x, x[i]) < i }},
		{"a tie for the largest", func(x, _ []float64, i int) bool { return x[i] == slices.Max(x) && slices.Index(x, x[i]) < i }},
	}
	r := regions[rng.IntN(len(regions))]
	return r.kind, r.in
}

var shapes = [][]int{{2}, {5}, {2, 3}, {3, 4}}

// plain returns two inputs whose elements differ and lie between 0.5 and 1.5.
func plain(rng *rand.Rand, dt tensor.Dtype, shape []int) (inputs []G.Value) {
	for range 2 {
		data := testop.Map(make([]float64, values.Size(shape)), func(int, float64) float64 { return 0.5 + rng.Float64() })
		inputs = append(inputs, values.Form{Dtype: dt, Shape: shape}.New(data))
	}
	return inputs
}

func explore(t *testing.T, op testop.Op, inputs []G.Value, points int, seed uint64) *gradcheck.Report {
	t.Helper()
	model := func(in G.Nodes) (G.Nodes, error) { y, err := op.Apply(in...); return G.Nodes{y}, err }
	r, err := gradcheck.Check(model, inputs, gradcheck.Explore(points), gradcheck.WithSeed(seed))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

var dtypes = []tensor.Dtype{tensor.Float64, tensor.Float32}

func TestPlantedFaultsAreFound(t *testing.T) {
	found, missed := 0, map[string]int{}
	for n := range uint64(*faults) {
		rng := rand.New(rand.NewPCG(*seed+n, 0))
		kind, in := randomRegion(rng)
		factor := []float64{0, -1, 2, 0.5, 1.1, math.NaN()}[rng.IntN(6)]
		op := hosts[rng.IntN(len(hosts))].op(func(x, y []float64, i int, dx float64) float64 {
			if in(x, y, i) {
				return factor * dx
			}
			return dx
		})
		dt := dtypes[rng.IntN(2)]
		if explore(t, op, plain(rng, dt, shapes[rng.IntN(len(shapes))]), 100, *seed+n).Verdict == gradcheck.Fail {
			found++
		} else {
			missed[fmt.Sprintf("%s in %v", kind, dt)]++
		}
	}
	if t.Logf("found %d of %d; missed %v", found, *faults, missed); 100*found < 95**faults {
		t.Error("want 95%")
	}
}

// textbook holds right ops as people write them, with no care for extreme values.
var textbook = slices.Concat(hosts, []function{
	{"quotient", func(x, y float64) (_, _, _ float64) { return x / y, 1 / y, -x / (y * y) }},
	{"tanh", func(x, y float64) (_, _, _ float64) { v := math.Tanh(x); return v * y, (1 - v*v) * y, v }},
	{"sigmoid", func(x, _ float64) (_, _, _ float64) { s := 1 / (1 + math.Exp(-x)); return s, s * (1 - s), 0 }},
	{"softplus", func(x, _ float64) (_, _, _ float64) { return math.Log(1 + math.Exp(x)), 1 / (1 + math.Exp(-x)), 0 }},
	{"sine", func(x, y float64) (_, _, _ float64) { return math.Sin(x * y), y * math.Cos(x*y), x * math.Cos(x*y) }},
	{"exp", func(x, y float64) (_, _, _ float64) { v := math.Exp(x - y); return v, v, -v }},
	{"gauss", func(x, _ float64) (_, _, _ float64) { v := math.Exp(-x * x); return v, -2 * x * v, 0 }},
	{"log", func(x, y float64) (_, _, _ float64) { return y * math.Log(x), y / x, math.Log(x) }},
	{"sqrt", func(x, _ float64) (_, _, _ float64) { return math.Sqrt(x), 0.5 / math.Sqrt(x), 0 }},
	{"cube", func(x, _ float64) (_, _, _ float64) { return x * x * x, 3 * x * x, 0 }},
	{"asin", func(x, _ float64) (_, _, _ float64) { return math.Asin(x / 2), 1 / math.Sqrt(4-x*x), 0 }},
	{"atan2", func(x, y float64) (_, _, _ float64) { return math.Atan2(x, y), y / (x*x + y*y), -x / (x*x + y*y) }},
	{"distance", func(x, y float64) (_, _, _ float64) { s := math.Copysign(1, x-y); return s * (x - y), s, -s }},
	{"squared error", func(x, y float64) (_, _, _ float64) { return (x - y) * (x - y), 2 * (x - y), 2 * (y - x) }},
	{"huber", func(x, y float64) (_, _, _ float64) { c := min(max(x-y, -1), 1); return c * (x - y - c/2), c, -c }},
	{"elu", func(x, _ float64) (_, _, _ float64) {
		if x > 0 {
			return x, 1, 0
		}
		return math.Exp(x) - 1, math.Exp(x), 0
	}},
	{"max", func(x, y float64) (_, _, _ float64) {
		if x >= y {
			return x, 1, 0
		}
		return y, 0, 1
	}},
	{"logaddexp", func(x, y float64) (_, _, _ float64) {
		v := max(x, y) + math.Log1p(math.Exp(-math.Abs(x-y)))
		return v, math.Exp(x - v), math.Exp(y - v)
	}},
})

func TestRightOpsNeverFail(t *testing.T) {
	forms, points := len(dtypes)*len(shapes), 100
	if *rounds == 0 {
		points = 14
	}
	for j, f := range textbook {
		op := f.op(func(_, _ []float64, _ int, dx float64) float64 { return dx })
		for n := range max(1, *rounds*forms) {
			s := *seed + uint64(n)
			inputs := plain(rand.New(rand.NewPCG(s, 0)), dtypes[(n+j)%2], shapes[n/2%len(shapes)])
			if r := explore(t, op, inputs, points, s); r.Verdict != gradcheck.Pass {
				t.Errorf("%s: %v", f.name, r)
			}
		}
	}
	t.Logf("explored %d times", len(textbook)*max(1, *rounds*forms))
}

// slips are faults of the kinds that people make, each right between 0.5 and 1.5.
var slips = []function{
	{"abs without its sign", func(x, _ float64) (_, _, _ float64) { return math.Abs(x), 1, 0 }},
	{"abs as x/|x|", func(x, _ float64) (_, _, _ float64) { return math.Abs(x), x / math.Abs(x), 0 }},
	{"leaky relu without its leak", func(x, _ float64) (_, _, _ float64) { return max(x, x/100), max(0, math.Copysign(1, x)), 0 }},
	{"relu6 without its top", func(x, _ float64) (_, _, _ float64) { return min(max(x, 0), 6), max(0, math.Copysign(1, x)), 0 }},
	{"huber without its tails", func(x, y float64) (_, _, _ float64) {
		c := min(max(x-y, -1), 1)
		return c * (x - y - c/2), x - y, y - x
	}},
	{"an epsilon in the slope alone", func(x, _ float64) (_, _, _ float64) { return math.Log(x), 1 / (x + 1e-12), 0 }},
	{"a clipped slope", func(x, _ float64) (_, _, _ float64) { return x * x, min(2*x, 1e4), 0 }},
	{"a sigmoid that overflows", func(x, _ float64) (_, _, _ float64) { e := math.Exp(-x); return 1 / (1 + e), e / (1 + e) / (1 + e), 0 }},
	{"a product that divides", func(x, y float64) (_, _, _ float64) { return x * y, x * y / x, x * y / y }},
	{"a power that divides", func(x, _ float64) (_, _, _ float64) { return x * x * x, 3 * (x * x * x) / x, 0 }},
	{"a norm at the origin", func(x, y float64) (_, _, _ float64) { h := math.Hypot(x, y); return h, x / h, y / h }},
	{"a max that pays twice", func(x, y float64) (_, _, _ float64) {
		return max(x, y), max(0, math.Copysign(1, x-y)), max(0, math.Copysign(1, y-x))
	}},
	{"a min that pays neither", func(x, y float64) (_, _, _ float64) {
		return min(x, y), max(0, -math.Copysign(1, x-y)), max(0, -math.Copysign(1, y-x))
	}},
}

func TestCommonSlipsAreFound(t *testing.T) {
	for j, f := range slips {
		op := f.op(func(_, _ []float64, _ int, dx float64) float64 { return dx })
		for n := range max(1, *rounds*len(dtypes)*len(shapes)) {
			s := *seed + uint64(n)
			inputs := plain(rand.New(rand.NewPCG(s, 0)), dtypes[(n+j)%2], shapes[n/2%len(shapes)])
			if r := explore(t, op, inputs, 100, s); r.Verdict != gradcheck.Fail || strings.HasPrefix(r.Notes[0], "The given inputs fail") {
				t.Errorf("%s: %v", f.name, r)
			}
		}
	}
}
