package replay

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// pointwise is an op whose j-th result depends only on the j-th element of each operand, so that
// its slopes can be found once for all directions. An operand of one element is paired with all.
type pointwise struct {
	size    int
	scalar  []bool           // for each operand: it varies, and is one element for many results
	slopes  []values.Numbers // for each operand; empty for a slope of 0
	errs    [][]float64      // bounds on the errors of slopes, if they come from differences
	product bool             // the result is the product of two operands

	// inner returns the size of the terms from which the op's backward forms a slope. It is nil
	// if that is the slope's own.
	inner func(operand, j int) float64

	// irregular lists, in order, the results that are not smooth. sides is given the changes
	// in one's operands, and returns its two slopes or, if it has none, the heights of its jump.
	irregular []int
	sides     func(j int, in []float64) (ahead, behind float64, kind diff.Kind)
	ties      bool // they are ties between two operands

	op *custom // nil for an exact kernel
}

func (r *Replay) newPointwise(i int) *pointwise {
	n := &r.program.Nodes[i]
	k := &pointwise{size: n.Form.Size(), slopes: make([]values.Numbers, len(n.Operands))}
	for _, operand := range n.Operands {
		k.scalar = append(k.scalar, r.varies[operand] && r.program.Nodes[operand].Form.Size() < k.size)
	}
	if len(n.Operands) == 2 && n.Operands[0] == n.Operands[1] { // in x − x the two gradients cancel
		k.inner = func(operand, j int) float64 {
			return math.Abs(k.slopes[operand].At(min(j, k.slopes[operand].Len()-1)))
		}
	}
	return k
}

func (k *pointwise) cost() float64 { return perStage + perElement*float64(k.size) }

func (k *pointwise) spreads() bool { return slices.Contains(k.scalar, true) }

func (k *pointwise) depth(s *Step) float64 {
	for operand, c := range s.In {
		if c.V != nil && k.scalar[operand] {
			return float64(k.size)
		}
	}
	return 1
}

func (k *pointwise) tied() []int {
	if k.ties {
		return k.irregular
	}
	return nil
}

// in returns the change in an operand that bears on result j.
func (k *pointwise) in(s *Step, operand, j int) float64 {
	if k.scalar[operand] {
		j = 0
	}
	return s.In[operand].At(j)
}

func (k *pointwise) apply(s *Step) {
	lo, hi, sloped := k.size, 0, false
	for operand, c := range s.In {
		if c.V != nil && k.scalar[operand] {
			lo, hi = 0, k.size
		} else if c.V != nil {
			lo, hi = min(lo, c.Lo), max(hi, c.Hi())
		}
		sloped = sloped || c.V != nil && k.slopes[operand].Len() > 0
	}
	if sloped {
		s.Out = Change{lo, s.buffer(forResult, hi-lo)}
		k.multiply(s)
	}
	if sloped && k.errs != nil {
		s.Errs = k.weigh(s, s.buffer(forErrs, hi-lo), func(operand, j int) float64 { return k.errs[operand][j] })
	}
	from, _ := slices.BinarySearch(k.irregular, lo)
	var in []float64
	for _, j := range k.irregular[from:] {
		if j >= hi {
			break
		}
		in = in[:0]
		for operand := range s.In {
			in = append(in, k.in(s, operand, j))
		}
		if vec.Largest(in) == 0 {
			continue
		}
		if ahead, behind, kind := k.sides(j, in); kind == diff.Kink {
			s.kink(j, ahead, behind)
		} else if ahead != 0 || behind != 0 {
			s.jumps, s.cause = append(s.jumps, Sides{j, ahead, behind}), kind
		}
	}
}

// multiply sets Out to the sum of each operand's change times its slopes.
func (k *pointwise) multiply(s *Step) {
	out := s.Out
	clear(out.V)
	for operand, c := range s.In {
		switch slopes := k.slopes[operand]; {
		case c.V == nil || slopes.Len() == 0:
		case k.scalar[operand]:
			for j := range out.V {
				out.V[j] += slopes.At(j) * c.V[0]
			}
		case slopes.Len() == 1:
			slope, to := slopes.At(0), out.V[c.Lo-out.Lo:][:len(c.V)]
			for j, d := range c.V {
				to[j] += slope * d
			}
		case slopes.Single != nil:
			addProducts(out.V[c.Lo-out.Lo:], slopes.Single[c.Lo:], c.V)
		default:
			addProducts(out.V[c.Lo-out.Lo:], slopes.Double[c.Lo:], c.V)
		}
	}
}

func addProducts[T float32 | float64](to []float64, slopes []T, changes []float64) {
	to, slopes = to[:len(changes)], slopes[:len(changes)]
	for j, d := range changes {
		to[j] += float64(slopes[j]) * d
	}
}

// weigh sets each element of to to the sum, over the operands, of a size times the change's.
func (k *pointwise) weigh(s *Step, to []float64, size func(operand, j int) float64) []float64 {
	clear(to)
	for operand, c := range s.In {
		for e := 0; c.V != nil && k.slopes[operand].Len() > 0 && e < len(to); e++ {
			if d := k.in(s, operand, s.Out.Lo+e); d != 0 {
				to[e] += size(operand, s.Out.Lo+e) * math.Abs(d)
			}
		}
	}
	return to
}

func (k *pointwise) terms(s *Step) []float64 {
	if k.inner == nil {
		return nil
	}
	return k.weigh(s, s.buffer(forScratch, len(s.Out.V)), k.inner)
}

// markSteep turns the slopes that are not finite into results that have no derivative. A result
// that is not finite itself, as under a mask, is held still.
func (k *pointwise) markSteep(y values.Numbers) {
	steep := map[int][]int{} // the operands of each result
	for operand, slopes := range k.slopes {
		if slopes.Finite() {
			continue
		}
		sound := make([]float64, k.size)
		for j := range sound {
			if slope := slopes.At(j); vec.Finite(slope) {
				sound[j] = slope
			} else if vec.Finite(y.At(j)) {
				steep[j], k.irregular = append(steep[j], operand), append(k.irregular, j)
			}
		}
		k.slopes[operand] = values.Numbers{Double: sound}
	}
	if len(steep) == 0 {
		return
	}
	slices.Sort(k.irregular)
	k.irregular = slices.Compact(k.irregular)
	k.sides = func(j int, in []float64) (ahead, behind float64, kind diff.Kind) {
		if slices.ContainsFunc(steep[j], func(operand int) bool { return in[operand] != 0 }) {
			ahead = 1
		}
		return ahead, 0, diff.Jump
	}
}
