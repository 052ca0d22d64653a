package diff

import (
	"math"
	"testing"
)

// sampleSide returns the changes of f at steps that grow from first by the factor 3.
func sampleSide(f function, first float64, rungs int) (s side) {
	for rung := range rungs {
		h := first * math.Pow(3, float64(rung))
		s.h = append(s.h, h)
		s.change = append(s.change, f(h)-f(0))
	}
	return s
}

func TestEachOrderRemovesOneTermOfTheError(t *testing.T) {
	for _, power := range []errorPower{oneSided, central} {
		for order := 1; order < orders; order++ {
			s := sampleSide(func(h float64) float64 { return 2*h + math.Pow(h, float64(1+order*int(power))) }, 0.1, orders)
			tab := table{h: s.h, power: power}
			tab.fill(s.change, 0, eps64)
			before := math.Abs(tab.value[order-1][0] - 2)
			after := math.Abs(tab.value[order][0] - 2)
			if before < 1e-6 || after > 1e-13 {
				t.Errorf("power %d, order %d: the error goes from %v to %v", power, order, before, after)
			}
		}
	}
}

// Errors of alternating sign are the worst case for an extrapolation, so they reach its bound.
func TestTheTableBoundsWhatNoiseDoes(t *testing.T) {
	const noise = 1e-6
	s := sampleSide(constant(0), 0.1, orders)
	for rung := range s.change {
		s.change[rung] = noise * math.Pow(-1, float64(rung))
	}
	tab := table{h: s.h, power: oneSided}
	tab.fill(s.change, noise, eps64)
	for order := range orders {
		if math.Abs(tab.value[order][0]/tab.rounding[order][0]-1) > 1e-12 {
			t.Errorf("order %d: the error is %v, and its bound %v", order, tab.value[order][0], tab.rounding[order][0])
		}
	}
}

func TestSmallStepsHaveTheLastWord(t *testing.T) {
	// Beyond the kink, large steps agree ever better on the slope 1.
	s := sampleSide(func(h float64) float64 { return h + min(h, 1e-12) }, 1e-15, 30)
	got := extrapolate(s, 1e-18, eps64, oneSided)
	if math.Abs(got.value-2) > got.bound || got.bound > 1e-3 {
		t.Errorf("got %+v, want the slope 2", got)
	}
}

func TestTheLessPreciseSlopeOfAKinkMovesOutwards(t *testing.T) {
	precise := slope{value: 1, bound: 0.25}
	imprecise := slope{value: 4, bound: 1}
	got := kink(precise, imprecise)
	if want := (derivative{kind: Kink, slope: 2.5, bound: 0.25, left: 1, right: 4.75}); got != want {
		t.Errorf("rising: got %+v, want %+v", got, want)
	}
	got = kink(imprecise, precise)
	if want := (derivative{kind: Kink, slope: 2.5, bound: 0.25, left: 4.75, right: 1}); got != want {
		t.Errorf("falling: got %+v, want %+v", got, want)
	}
}

func TestAKinkNearbyIsToldFromABend(t *testing.T) {
	for _, c := range []struct {
		name string
		f    function
		want bool
	}{
		{"a kink", func(h float64) float64 { return max(h-0.01, 0) }, true},
		{"a bend", func(h float64) float64 { return math.Pow(max(h-0.01, 0), 3) }, false},
		{"a kink within the noise", func(h float64) float64 { return 1e-12 * max(h-0.01, 0) }, false},
		{"a line", func(h float64) float64 { return h }, false},
	} {
		got := sampleSide(c.f, 1e-4, 10).isFlatThenStraight(1e-12)
		if got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
