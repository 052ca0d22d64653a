package proof

import (
	"cmp"
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
)

// ranked is an op whose j-th result is the element of rank(j, n) among n, from the least.
func ranked(rank func(j, n int) int) layer {
	order := func(x []float64) []int {
		positions := make([]int, len(x))
		for i := range positions {
			positions[i] = i
		}
		slices.SortStableFunc(positions, func(a, b int) int { return cmp.Compare(x[a], x[b]) })
		return positions
	}
	return layerOf(testop.Op{
		Name: "ranked",
		Forward: func(x [][]float64) []float64 {
			sorted := slices.Sorted(slices.Values(x[0]))
			return testop.Map(sorted, func(j int, _ float64) float64 { return sorted[rank(j, len(sorted))] })
		},
		Backward: func(x [][]float64, up []float64) [][]float64 {
			grad, positions := make([]float64, len(up)), order(x[0])
			for j, u := range up {
				grad[positions[rank(j, len(up))]] += u
			}
			return [][]float64{grad}
		},
	})
}

// Steps that float32 can feel cross hundreds of a table's knots, which biases a direction.
func TestManyKinksThatCannotBeWidenedRaiseNoFalseAlarm(t *testing.T) {
	skipIfShort(t)
	knot := func(x, ahead float64) float64 { return math.Sin((math.Floor(16*x) + ahead) / 16) }
	slope := func(x float64) float64 { return 16 * (knot(x, 1) - knot(x, 0)) }
	table := narrow("table", func(x float64) float64 { return knot(x, 0) + slope(x)*(x-math.Floor(16*x)/16) }, slope)
	for seed := range uint64(6) {
		x := []G.Value{normal(seeded(seed), f32, 1, 1156)}
		if r, err := gradcheck.Check(modelOf(table), x, gradcheck.WithSeed(seed)); err != nil || r.Verdict == gradcheck.Fail {
			t.Error(r, err)
		}
	}
	expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1.01)), table)), []G.Value{normal(seeded(1), f32, 1, 1156)})
}

// These inputs are checked along directions, which meet many kinks, edges or bends at once.
func TestLargeInputsCrowdedWithFeatures(t *testing.T) {
	skipUnlessLong(t)
	whole := func(_ int, u float64) float64 { return min(math.Round(math.Abs(2*u)), 3) }
	for name, c := range map[string]struct {
		f       layer
		element func(i int, normal float64) float64
	}{
		"a sort":                   {ranked(func(j, _ int) int { return j }), func(_ int, u float64) float64 { return u }},
		"the largest of many ties": {ranked(func(_, n int) int { return n - 1 }), whole},
		"zeros on the edge of the domain": {
			opaque("power", func(x float64) float64 { return x * math.Sqrt(x) }, func(x float64) float64 { return 1.5 * math.Sqrt(x) }), whole,
		},
		"zeros on a sharp bend": {
			opaque("soft abs", func(x float64) float64 { return math.Hypot(x, 1e-8) }, func(x float64) float64 { return x / math.Hypot(x, 1e-8) }), whole,
		},
	} {
		for _, dt := range dtypes {
			t.Run(name+"/"+dt.String(), func(t *testing.T) {
				x := []G.Value{value(dt, testop.Map(draws(1, 2500), c.element))}
				for seed := range uint64(2) {
					expect(t, gradcheck.Pass, modelOf(c.f), x, gradcheck.WithSeed(seed))
					expect(t, gradcheck.Fail, modelOf(chain(layerOf(testop.Scale(1+target[dt])), c.f)), x, gradcheck.WithSeed(seed))
				}
			})
		}
	}
}
