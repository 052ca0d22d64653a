package randgraph

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

type faultKind string

const (
	wrongConstant faultKind = "a wrong constant"
	droppedTerm   faultKind = "a dropped term"
	wrongBranch   faultKind = "a wrong branch"
	oneElement    faultKind = "one wrong element"
	besideKink    faultKind = "wrong only beside a kink or 0"
	atOneValue    faultKind = "wrong only on a kink or at 0"
	otherPath     faultKind = "the float64 path's slope"
	wrongTwin     faultKind = "Gorgonia's own faulty op"
)

// fault is a mistake in the backward of one node. The zero value is none.
type fault struct {
	node *node
	kind faultKind
	size float64 // what is wrong is 1 + size times too large

	operand, element int     // for oneElement
	low, high        float64 // for besideKink and atOneValue: the values of the first operand that it strikes
}

func (f fault) String() string {
	text := fmt.Sprintf("%s in %s", f.kind, f.node.op.name)
	switch f.kind {
	case oneElement:
		text += fmt.Sprintf(", element %d of operand %d", f.element, f.operand)
	case besideKink, atOneValue:
		text += fmt.Sprintf(", from %g to %g", f.low, f.high)
	}
	if f.sized() {
		text += fmt.Sprintf(", times 1%+g", f.size)
	}
	return text
}

// sized reports whether the fault can be made smaller or larger.
func (f fault) sized() bool {
	return f.kind == wrongConstant || f.kind == oneElement || f.kind == besideKink || f.kind == atOneValue
}

func (f fault) constant(c float64) float64 {
	if f.kind == wrongConstant {
		return c * (1 + f.size)
	}
	return c
}

func (f fault) term(t num) num { return choose(f.kind == droppedTerm, t.Const(0), t) }

// branch is a test that a faulty backward forgets to make.
func (f fault) branch(condition bool) bool { return condition || f.kind == wrongBranch }

// corrupt plants the faults that fit any formula, given the first operand.
func (f fault) corrupt(x []float64, grads [][]float64) {
	switch f.kind {
	case oneElement:
		if f.element < len(x) { // a reproducer may have fewer
			grads[f.operand][f.element] *= 1 + f.size
		}
	case besideKink, atOneValue:
		for i, v := range x {
			if f.low <= v && v <= f.high {
				grads[0][i] *= 1 + f.size
			}
		}
	}
}

// drawFault draws a gross fault for one of some nodes.
func drawFault(rng *rand.Rand, nodes []*node) fault {
	n := pick(rng, nodes...)
	x := n.operands[0].values
	f := fault{node: n, kind: pick(rng, n.op.faults...), size: pick(rng, -1, -2, 1, -0.5, 0.01)}
	kink := pick(rng, append([]float64{0}, n.op.kinks...)...)
	switch f.kind {
	case oneElement:
		f.operand, f.element = rng.IntN(len(n.operands)), rng.IntN(len(x))
		if rng.IntN(10) == 0 {
			f.size = math.NaN()
		}
	case atOneValue:
		f.low, f.high = kink, kink
	case besideKink: // from the kink to just past the nearest element
		distance := func(v float64) float64 { return cmp.Or(math.Abs(v-kink), math.Inf(1)) }
		nearest := slices.MinFunc(x, func(a, b float64) int { return cmp.Compare(distance(a), distance(b)) })
		ends := []float64{math.Nextafter(kink, nearest), kink + 1.25*(nearest-kink)}
		f.low, f.high = slices.Min(ends), slices.Max(ends)
	}
	return f
}
