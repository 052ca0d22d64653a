package corpus

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"
)

// These tests never run the checker, so they include the ops that are held out.

func TestTheCorpusIsLargeAndSomeOpsAreHeldOut(t *testing.T) {
	names := map[string]bool{}
	heldOut := 0
	for _, op := range WithHeldOut() {
		names[op.Name] = true
		if op.HeldOut {
			heldOut++
		}
	}
	if len(names) != len(WithHeldOut()) || len(names)-heldOut < 100 || heldOut < 15 {
		t.Errorf("there are %d ops with %d names, and %d are held out", len(WithHeldOut()), len(names), heldOut)
	}
}

func TestOpsLeavesOutTheHeldOutOps(t *testing.T) {
	if slices.ContainsFunc(Ops(), func(op Op) bool { return op.HeldOut }) {
		t.Error("Ops returns a held-out op, so ordinary tests would run the checker on it")
	}
}

// witness returns the derivative of the cost by one element, and an estimate of its error. It takes
// central differences of the fourth order over many steps, and trusts the three in a row that agree best.
func witness(c *Case, operand, element int) (slope, uncertainty float64) {
	output := c.outputBy(operand)
	x := slices.Clone(c.operands[operand].elements)
	centre := x[element]
	difference := func(step float64) (slope, rounding float64) {
		x[element] = centre + step
		above := output(x)
		x[element] = centre - step
		below := output(x)
		for i, weight := range c.upstream.elements {
			slope += weight * (above[i] - below[i]) / (2 * step)
			if above[i] != below[i] {
				rounding += 0x1p-52 * math.Abs(weight*above[i]) / step
			}
		}
		return slope, rounding
	}
	step := math.Ldexp(1, math.Ilogb(max(math.Abs(centre), 1))-6)
	halvings := 18
	if c.Size == Padded { // an op may bend within its ε of 0
		halvings = 50
	}
	uncertainty = math.Inf(1)
	coarse, _ := difference(step)
	var estimates []float64
	for n := range halvings {
		step /= 2
		if step < 0x1p-24*math.Abs(centre) {
			break
		}
		fine, rounding := difference(step)
		// A tiny step that changes nothing is lost in rounding. A larger one has come to the flat side of a clip.
		if fine == 0 && coarse != 0 && step < 0x1p-24 {
			break
		}
		estimates = append(estimates, fine+(fine-coarse)/3)
		coarse = fine
		if n < 2 {
			continue
		}
		last := estimates[n-2:]
		spread := slices.Max(last) - slices.Min(last) + rounding
		if spread < uncertainty {
			slope = last[1]
			uncertainty = spread
		}
	}
	return slope, uncertainty
}

// sample returns all the elements of a small operand, and a few of a large one.
func sample(n int) []int {
	if n <= 16 {
		return tabulate(n, func(i int) int { return i })
	}
	return []int{0, n / 3, n - 1}
}

func TestRightBackwardsAgreeWithDifferences(t *testing.T) {
	for _, op := range WithHeldOut() {
		tolerance := 1e-7
		if op.Approximate {
			tolerance = 1e-3
		}
		for _, size := range op.Sizes() {
			c := op.Case(Setting{Form: Op64, Size: size, Mistake: Right})
			grads := c.backward(tensor.Float64, c.operands, c.upstream.elements)
			for _, k := range op.variables() {
				grad := grads[k]
				usual := grad
				if size == Padded && k == 0 {
					usual = grad[:len(grad)-smallExtent.cols]
				}
				typical := floats.Norm(usual, 2) / math.Sqrt(float64(len(usual)))
				for _, i := range sample(len(grad)) {
					isOnKink := op.Kinked && c.operands[k].elements[i] == 0
					want, uncertainty := witness(c, k, i)
					agrees := math.Abs(grad[i]-want) <= tolerance*max(typical, math.Abs(want))
					if !agrees && !isOnKink {
						t.Errorf("%v: element %d of operand %d has slope %v, want %v ± %.1g", c, i, k, grad[i], want, uncertainty)
					}
				}
			}
		}
	}
}

// An op is not right if its backward gives NaN at an unusual point where its forward has a value.
func TestRightBackwardsAreFiniteWhereTheirForwardsAre(t *testing.T) {
	isFinite := func(x []float64) bool { return !floats.HasNaN(scaled(x, 0)) }
	for _, op := range WithHeldOut() {
		for _, k := range op.variables() {
			for _, scale := range []float64{0, -1, 1e-6, 1e3} {
				for _, dt := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
					c := op.Case(Setting{Form: Op64, Size: Small, Mistake: Right})
					c.operands[k].elements[0] *= scale
					if !isFinite(c.forward(dt, c.operands).elements) {
						continue
					}
					if !isFinite(slices.Concat(c.backward(dt, c.operands, c.upstream.elements)...)) {
						t.Errorf("%s in %v, with the first element of operand %d times %g", op.Name, dt, k, scale)
					}
				}
			}
		}
	}
}

func TestFloat32ArithmeticIsRealAndClose(t *testing.T) {
	var rounded int
	for _, op := range WithHeldOut() {
		c := op.Case(Setting{Form: Op32, Size: Large, Mistake: Right})
		single := c.backward(tensor.Float32, c.operands, c.upstream.elements)[0]
		double := c.backward(tensor.Float64, c.operands, c.upstream.elements)[0]
		if off := floats.Distance(single, double, 2) / floats.Norm(double, 2); !(off < 1e-4) {
			t.Errorf("%v: float32 is off by %.2g", c, off)
		}
		if !slices.Equal(convert[float32](single), convert[float32](double)) {
			rounded++
		}
	}
	if rounded < len(WithHeldOut())*9/10 {
		t.Errorf("only %d of %d ops show the rounding of float32 arithmetic", rounded, len(WithHeldOut()))
	}
}

func TestEveryMistakeCountsAtSomeSize(t *testing.T) {
	for _, op := range WithHeldOut() {
		for _, m := range append(slices.Clone(op.mistakes), flippedSign, barelyWrong) {
			counts := slices.ContainsFunc(op.Sizes(), func(size Size) bool {
				effects, err := op.Case(Setting{Form: Op64, Size: size, Mistake: m}).Effects()
				if err != nil {
					t.Fatal(op.Name, err)
				}
				return slices.ContainsFunc(effects, func(e Effect) bool { return e.Counts })
			})
			if !counts {
				t.Errorf("%s: the mistake %s is never of the promised size", op.Name, m)
			}
		}
	}
}

func TestEffectsOfKnownSize(t *testing.T) {
	for _, form := range Forms {
		for _, inNetwork := range []bool{false, true} {
			c := normalisations[0].Case(Setting{Form: form, Size: Small, Mistake: twoPercent, InNetwork: inNetwork})
			effects, err := c.Effects()
			if err != nil {
				t.Fatal(c, err)
			}
			first, second := effects[0], effects[1]
			if math.Abs(first.Error-0.02) > 1e-6 || !first.Counts || first.PlainFinds == inNetwork || second.Counts {
				t.Errorf("%v: got %+v", c, effects)
			}
		}
	}
}
