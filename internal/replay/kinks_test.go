package replay

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// againstZero returns x ↦ compare(x, 0), as 0 or 1.
func againstZero(compare func(a, b *G.Node, sameType bool) (*G.Node, error)) function {
	return with(func(a, b *G.Node) (*G.Node, error) { return compare(a, b, true) }, constant(0))
}

func TestKinksAndJumps(t *testing.T) {
	eitherSide := func(x *G.Node) (*G.Node, error) {
		return G.Add(G.Must(againstZero(G.Gt)(x)), G.Must(againstZero(G.Lte)(x)))
	}
	mixingRelu := customVector(func(x []float64) []float64 { return []float64{x[1], max(x[0], 0)} })
	mixingFloor := customVector(func(x []float64) []float64 { return []float64{x[1], math.Floor(x[0])} })
	for _, c := range []struct {
		name        string
		f           function
		right, left float64 // the slopes at 0
		breaks      diff.Kind
	}{
		{"abs", G.Abs, 1, -1, diff.Smooth},
		{"the larger of two", with(G.MaxBetween, G.Sin), 1, 1, diff.Smooth},
		{"the smaller of two", with(G.MinBetween, G.Neg), -1, 1, diff.Smooth},
		{"a product undoes the jump of its comparison", G.Rectify, 1, 0, diff.Smooth},
		{"an elementwise custom op", ops_extra.Relu, 1, 0, diff.Smooth},
		{"a mixing custom op", mixingRelu, 1, 0, diff.Smooth},
		{"x·(x ≠ 0) is x", with(G.HadamardProd, againstZero(G.Ne)), 1, 1, diff.Smooth},
		{"x·sign x", with(G.HadamardProd, G.Sign), 1, -1, diff.Smooth},
		{"x·ceil x", with(G.HadamardProd, G.Ceil), 1, 0, diff.Smooth},
		{"x·floor x", with(G.HadamardProd, G.Floor), 0, -1, diff.Smooth},
		{"two jumps that cancel", eitherSide, 0, 0, diff.Smooth},
		{"a jump that stays", with(G.Add, againstZero(G.Gt)), 1, 1, diff.Jump},
		{"a jump through a later op", chain(againstZero(G.Lt), G.Exp), 0, 0, diff.Jump},
		{"a jump in an elementwise custom op", customUnary(math.Floor), 0, 0, diff.Jump},
		{"a jump in a mixing custom op", mixingFloor, 0, 0, diff.Jump},
		{"an infinite slope", G.Sqrt, 0, 0, diff.Jump},
	} {
		r := replayOf(t, c.f, vector(G.Float64, 0, 2.5))
		for direction, want := range map[float64][]float64{1: {c.right, c.left}, -1: {-c.left, -c.right}} {
			ahead := r.slope(change(direction), Options{Side: Ahead})
			behind := r.slope(change(direction), Options{Side: Behind})
			expectNear(t, c.name, []float64{ahead.Value, behind.Value}, want, 1e-9)
			if ahead.Break != c.breaks || (ahead.KinkCount > 0) != (c.right != c.left) {
				t.Errorf("%s: got %+v", c.name, ahead)
			}
		}
		away := r.slope(change(0, 1), Options{})
		if away.KinkCount > 0 || away.Break != diff.Smooth {
			t.Errorf("%s, away from 0: got %+v", c.name, away)
		}
	}
}

func TestASlopeCountsTheKinksThatItMoves(t *testing.T) {
	r := replayOf(t, G.Abs, vector(G.Float64, 0, 0, 0, 1))
	got := r.slope(Change{Start: 1, Values: []float64{2, -3, 1}}, Options{Side: Ahead})
	if got.Value != 6 || got.KinkCount != 2 || got.KinkShare != 0.5 || !slices.Equal(got.Kinks, []int{r.output()}) {
		t.Errorf("got %+v", got)
	}
}

func TestAJumpMattersOnlyWhereItHasWeight(t *testing.T) {
	weights := func(int) []float64 { return []float64{0, 1} }
	r := weightedReplay(t, chain(G.Floor, G.Exp), vector(G.Float64, 1, 2), weights)
	walker := r.NewWalker()
	got := walker.Walk([]Move{{Node: r.input(), Change: change(0, 1)}}, Options{})
	if got.Break != diff.Jump || got.BreakNode != r.operandsOf(r.output())[0] {
		t.Errorf("with weight: got %+v, want a jump at the floor", got)
	}
	got = walker.Walk([]Move{{Node: r.input(), Change: change(1, 0)}}, Options{})
	if got.Break != diff.Smooth {
		t.Errorf("with no weight: got %+v", got)
	}
}

func TestJumpsThatCancelToRoundingAreDropped(t *testing.T) {
	heights := []float64{1e-16, 1e-12}
	dropRounding(heights, []Change{change(1, 1), change(-1, -1)}, float64Eps)
	if !slices.Equal(heights, []float64{0, 1e-12}) {
		t.Errorf("got %v", heights)
	}
}

// hullAfter returns a step's hull after some points around it have been sampled, or as many as it takes.
func hullAfter(s *Step, samples int) (least, greatest []float64) {
	for least, greatest = range s.Hulls(func([]Change) [][]Change { return nil }) {
		if samples == 0 {
			break
		}
		samples--
	}
	return least, greatest
}

func TestTheHullOfATiedMaximum(t *testing.T) {
	r := replayOf(t, chain(reshape(2, 3), maxAlong(1)), vector(G.Float64, 1, 2, 0, 5, 5, 5))
	if !slices.Equal(r.Ties(r.output()), []int{1}) {
		t.Errorf("got the ties %v, want the second result", r.Ties(r.output()))
	}
	s := r.lastStep(change(9, 7, 9, 2, 3, -1))
	least, greatest := hullAfter(s, hullSamples)
	expectNear(t, "the change", s.Out.Values, []float64{7, 2}, 0)
	expectNear(t, "the least slopes", least, []float64{7, -1}, 0)
	expectNear(t, "the greatest slopes", greatest, []float64{7, 3}, 0)
}

func TestOnlyAChoiceBetweenOperandsIsATie(t *testing.T) {
	x := vector(G.Float64, 2, 0)
	r := replayOf(t, with(G.MaxBetween, G.Neg), x)
	if !slices.Equal(r.Ties(r.output()), []int{1}) {
		t.Errorf("the larger of two has the ties %v", r.Ties(r.output()))
	}
	r = replayOf(t, G.Abs, x)
	if len(r.Ties(r.output())) > 0 {
		t.Errorf("abs has the ties %v", r.Ties(r.output()))
	}
}

// A median of equal elements is straight along every line, so no single direction shows its kink.
func TestTheTieAndTheHullOfAMedian(t *testing.T) {
	median := customVector(func(x []float64) []float64 {
		sorted := slices.Clone(x)
		slices.Sort(sorted)
		return []float64{x[0] + x[1], sorted[1], x[2]}
	})
	r := replayOf(t, median, vector(G.Float64, 1, 2, 3))
	if len(r.Ties(r.output())) > 0 {
		t.Errorf("distinct elements have the ties %v", r.Ties(r.output()))
	}
	r = replayOf(t, median, vector(G.Float64, 1, 1, 1))
	if !slices.Equal(r.Ties(r.output()), []int{1}) {
		t.Errorf("got the ties %v, want the second result", r.Ties(r.output()))
	}

	s := r.lastStep(change(1, 2, 4))
	least, greatest := hullAfter(s, 0)
	expectNear(t, "the least slopes on the line", least, []float64{3, 2, 4}, 1e-6)
	expectNear(t, "the greatest slopes on the line", greatest, []float64{3, 2, 4}, 1e-6)
	least, greatest = hullAfter(s, hullSamples)
	expectNear(t, "the least slopes all around", least, []float64{3, 1, 4}, 1e-6)
	expectNear(t, "the greatest slopes all around", greatest, []float64{3, 4, 4}, 1e-6)
}

// Both branches of the select are 0.3 at x = 0, but 0.1·3 rounds to another number.
func TestBranchesThatMeetToRoundingHaveNoJump(t *testing.T) {
	tenth := 0.1
	for other, want := range map[float64]diff.Kind{3 * tenth: diff.Smooth, 0.3 + 1e-12: diff.Jump} {
		above := with(G.HadamardProd, constant(0.3))
		below := with(G.HadamardProd, constant(other))
		selectOne := func(x *G.Node) (*G.Node, error) {
			return G.Add(G.Must(chain(againstZero(G.Gte), above)(x)), G.Must(chain(againstZero(G.Lt), below)(x)))
		}
		r := replayOf(t, selectOne, vector(G.Float64, 0, 2.5))
		for _, direction := range []float64{1, -1} {
			got := r.slope(change(direction), Options{})
			if got.Break != want {
				t.Errorf("from 0.3 to %v, along %v: got %+v", other, direction, got)
			}
		}
	}
}

func TestKinksAreGroupedByTheirArgument(t *testing.T) {
	sideBySide := func(x *G.Node) (*G.Node, error) {
		return G.Add(G.Must(G.Rectify(x)), G.Must(chain(G.Neg, G.Abs)(x)))
	}
	mixed := customVector(func(x []float64) []float64 { return []float64{x[3], x[2], x[1], x[0]} })
	larger := func(x *G.Node) (*G.Node, error) { return G.MaxBetween(x, G.Must(mixed(x))) }
	both := func(x *G.Node) (*G.Node, error) {
		other := G.Must(mixed(x))
		return G.Add(G.Must(G.MaxBetween(x, other)), G.Must(G.Abs(G.Must(G.Sub(other, x)))))
	}
	for name, c := range map[string]struct {
		f    function
		want int // the size of the only group, or 0 for none
	}{
		"side by side":           {chain(G.Sin, sideBySide), 2},
		"one behind another":     {chain(G.Rectify, G.Sin, G.Abs, G.Abs), 3},
		"across a mixing op":     {chain(G.Rectify, mixed, G.Abs), 0},
		"a tie and a difference": {both, 2},
		"a tie and its result":   {chain(larger, G.Abs), 0},
	} {
		r := replayOf(t, c.f, vector(G.Float64, 0, 0, 0, 0))
		kinks := r.slope(change(1, 2, 3, 4), Options{Side: Ahead}).Kinks
		var groups [][]int
		for _, composite := range r.Composites(kinks) {
			groups = append(groups, composite.Nodes)
		}
		if len(kinks) < 2 || len(slices.Concat(groups...)) != c.want || len(groups) > 1 {
			t.Errorf("%s: got the groups %v of %v", name, groups, kinks)
		}
	}
}

func TestValuesThatDifferOnlyByRoundingAreTied(t *testing.T) {
	f := customVector(func(x []float64) []float64 {
		cancelling := math.Exp(1e-9*x[0]) - 1
		return []float64{slices.Max(x), x[0] * math.Sin(x[1]), cancelling}
	})
	for gap, want := range map[float64][]int{float64Eps: {0}, 8 * float64Eps: {0}, 1e-6: nil} {
		r := replayOf(t, f, vector(G.Float64, 1.3, 1.3+gap, 1.3-gap))
		got := customOf(r.kernels[r.output()]).findNearTies()
		if !slices.Equal(got, want) {
			t.Errorf("%v apart: got the ties %v, want %v", gap, got, want)
		}
	}
}
