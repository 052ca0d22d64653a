package verify

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func maxOf(x *G.Node) (*G.Node, error) { return G.Max(x) }

func TestOnAKinkAnySubgradientIsRight(t *testing.T) {
	for slope, right := range map[float64]bool{-1: true, 0.3: true, 1: true, 1.01: false, -1.01: false} {
		c := chain(t, vector(-1, 0, 2), absWith(-1, slope, 1))
		in := verified(t, c).Inputs[0]
		wantVerdict(t, fmt.Sprint("the slope ", slope), in, right)
		wantEqual(t, "the kinks", in.Kinks, c.Program.Outputs[0])
		if in.At.Nearby {
			t.Errorf("the slope %v: the verdict is that of the point nearby", slope)
		}
	}
}

func TestAGradientThatIsRightOnlyOnItsKinksFailsNearby(t *testing.T) {
	for _, size := range []int{3, largeSize} {
		zeros := vector(make([]float64, size)...)
		wantVerdict(t, "right on both sides", verified(t, chain(t, zeros, absWith(-1, 0, 1))).Inputs[0], true)

		r := verified(t, chain(t, zeros, absWith(0, 0, 0)))
		in := r.Inputs[0]
		if !in.Wrong || !in.At.Nearby || len(in.Kinks) != 1 {
			t.Errorf("%d elements: wrong %v, nearby %v, kinks %v", size, in.Wrong, in.At.Nearby, in.Kinks)
		}
		wantEqual(t, "the suspects", suspectNames(r), "abs")
	}
}

func TestAKinkBelongsOnlyToTheInputsThatMoveIt(t *testing.T) {
	model := func(in G.Nodes) G.Nodes { return G.Nodes{G.Must(G.Abs(in[0])), G.Must(G.Sin(in[1]))} }
	x := random(1, largeSize)
	x[7] = 0
	for k, in := range verified(t, checkOf(t, model, vector(x...), vector(x...))).Inputs {
		if !in.Right() || len(in.Kinks) != 1-k || in.followUp.checkNearby != (k == 0) {
			t.Errorf("input %d: right %v, kinks %v, %+v", k, in.Right(), in.Kinks, in.followUp)
		}
	}
}

func TestAStrayKinkInALargeGraphGetsNoSecondCheck(t *testing.T) {
	x := random(1, 1<<20)
	x[7] = 0
	in := verified(t, chain(t, vector(x...), G.Abs, G.Sin)).Inputs[0]
	if !in.Right() || len(in.Kinks) != 1 || in.followUp.checkNearby {
		t.Errorf("right %v, kinks %v, %+v", in.Right(), in.Kinks, in.followUp)
	}
}

func TestThePointNearbyStaysInTheDomain(t *testing.T) {
	x := append(make([]float64, 20), 4)
	near, _ := described(t, chain(t, vector(x...), G.Sqrt)).findNearby([]int{0})
	if near == nil {
		t.Fatal("found no point")
	}
	for i, moved := range values.Floats(near.Base[near.Program.Inputs[0]]) {
		if distance := math.Abs(moved - x[i]); moved <= 0 || distance < 1e-3 || distance > 0.03 {
			t.Errorf("%v moved to %v", x[i], moved)
		}
	}
}

func TestTheOutcomeNearbyCountsWhereItShould(t *testing.T) {
	for _, c := range []struct {
		reason     string
		decides    bool
		nearby     Input
		doubt      Doubt
		resolution float64
	}{
		{"a doubt there does not undo a pass", false, Input{Doubt: TooUncertain}, NoDoubt, 1},
		{"unless the pass rests on it", true, Input{Doubt: TooUncertain}, TooUncertain, 0},
		{"a cancellation does", false, Input{Doubt: Cancelled}, Cancelled, 0},
		{"the resolution is that of the point that decides", true, Input{Norm: 4, Resolution: 12}, NoDoubt, 6},
		{"and not that of the other", false, Input{Norm: 4, Resolution: 12}, NoDoubt, 1},
	} {
		in := Input{Norm: 2, Resolution: 1, followUp: followUp{nearbyDecides: c.decides}}
		in.mergeNearby(c.nearby)
		if in.Doubt != c.doubt || in.Resolution != c.resolution {
			t.Errorf("%s: got the doubt %v and the resolution %v", c.reason, in.Doubt, in.Resolution)
		}
	}
}

func TestGorgoniasMaxFailsOnATie(t *testing.T) {
	wantVerdict(t, "no tie", verified(t, chain(t, vector(1, 3, 2), maxOf)).Inputs[0], true)

	r := verified(t, chain(t, vector(2, 2, 2), maxOf))
	in := r.Inputs[0]
	if !in.Wrong || in.Tie == nil || len(r.Suspects) != 1 || len(in.Worst()) == 0 {
		t.Fatalf("wrong %v, tie %v, suspects %v", in.Wrong, in.Tie, suspectNames(r))
	}
	wantNear(t, "the slope of [1 1 1]", in.Tie.Analytic, 3*in.Tie.Greatest, 1e-12)
	wantEqual(t, "the operands", r.Suspects[0].Operands, 0)
}

func TestACustomOpMayShareATieInAnyWay(t *testing.T) {
	for shares, right := range map[[3]float64]bool{
		{1, 0, 0}: true, {0.2, 0.3, 0.5}: true, {1, 1, 1}: false, {0, 0, 0}: false, {1.5, -0.5, 0}: false,
	} {
		// Every result is the largest element. The gradient is right away from the tie.
		op := testop.Op{
			Name:    "max",
			Forward: func(x [][]float64) []float64 { return slices.Repeat([]float64{floats.Max(x[0])}, 3) },
			Backward: func(x [][]float64, upstream []float64) [][]float64 {
				gradient := make([]float64, 3)
				if floats.Min(x[0]) == floats.Max(x[0]) {
					copy(gradient, shares[:])
				} else {
					gradient[floats.MaxIdx(x[0])] = 1
				}
				floats.Scale(floats.Sum(upstream), gradient)
				return [][]float64{gradient}
			},
		}
		wantVerdict(t, fmt.Sprint(shares), verified(t, chain(t, vector(2, 2, 2), custom(op))).Inputs[0], right)
	}
}
