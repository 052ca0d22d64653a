package diff

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// The slope comes from the two largest of four steps. The third confirms it, and the smallest
// would show a narrow dead zone around the point.
const tiny, low, middle, top = 0, 1, 2, 3

var quickSteps = [...]float64{tiny: 0x1p-36, low: 0x1p-17, middle: 0x1p-12, top: 0x1p-7}

const (
	// zeroStep is the smallest step from an operand of 0, which has no size to take a share of.
	zeroStep = 0x1p-100
	// tinyAgreement is the share of the slope by which the smallest step may differ.
	tinyAgreement = 1e-3
	// smallSlope is the share of the typical slope below which the goal stops shrinking.
	smallSlope = 1.0 / 16
)

// stencil holds the changes of some functions at quickSteps, on both sides.
type stencil struct{ h, left, right [len(quickSteps)][]float64 }

// quick settles the functions that are smooth at the wide scale, and then those that are so at
// their operand's own, as beside a kink or a pole at 0. It returns the others, and those that
// it found flat.
func (p *Problem) quick(d *Derivatives, open []int) (rest, flat []int) {
	s := p.sample(open, p.wide)
	levelSide := make([]bool, len(p.Y))
	for i, j := range open {
		d.Errs[j] = math.MaxFloat64
		levelSide[j] = s.left[top][i] == 0 || s.right[top][i] == 0
	}
	rest, flat = p.accept(d, s, open, levelSide)
	var small, others []int
	for _, j := range rest {
		if own := p.own(j); own > 0 && own < p.wide(j)/4 {
			small = append(small, j)
		} else {
			others = append(others, j)
		}
	}
	if len(small) == 0 {
		return others, flat
	}
	rest, level := p.accept(d, p.sample(small, p.own), small, levelSide)
	rest = append(rest, others...)
	slices.Sort(rest)
	return rest, append(flat, level...)
}

// sample takes quickSteps at some scale. Separate functions get steps in unequal proportions,
// so one that also depends on another's operand does not converge.
func (p *Problem) sample(open []int, scale func(j int) float64) *stencil {
	s, steps, n := new(stencil), make([]float64, len(p.Wide)), len(open)
	for k, step := range quickSteps {
		room := make([]float64, 3*n)
		s.h[k], s.left[k], s.right[k] = room[:n], room[n:2*n], room[2*n:]
		for i, j := range open {
			h := step * scale(j) * (1 + draw.Seed(k).Uniform(p.slot(j))/4)
			if k == tiny && p.own(j) == 0 {
				h = zeroStep * scale(j)
			}
			s.h[k][i] = p.snap(j, h)
		}
		p.changes(s.left[k], open, s.h[k], -1, steps)
		p.changes(s.right[k], open, s.h[k], 1, steps)
	}
	return s
}

// accept keeps the estimates that reach the goal. A function that no small step changes counts
// as flat only if it has a levelSide, far enough out that rounding would have stepped.
func (p *Problem) accept(d *Derivatives, s *stencil, open []int, levelSide []bool) (rest, flat []int) {
	var sum, count float64
	for i, j := range open {
		slope, err := s.central(i, p.rounding(j))
		if err <= d.Errs[j] && !s.still(i) {
			d.Slopes[j], d.Errs[j] = slope, err
		}
		if err < math.Abs(slope)*tinyAgreement {
			sum, count = sum+math.Abs(slope), count+1
		}
	}
	least := smallSlope * sum / max(count, 1)
	for i, j := range open {
		slope := math.Abs(d.Slopes[j])
		switch {
		case s.still(i) && levelSide[j]:
			d.Slopes[j], d.Errs[j] = 0, p.rounding(j)/(quickSteps[top]*p.wide(j))
			flat = append(flat, j)
		case !s.still(i) && d.Errs[j] <= p.Goal*max(slope, least) && s.tinyAgrees(i, d.Slopes[j], max(slope, least), p.tinyNoise(j)):
		default:
			rest = append(rest, j)
		}
	}
	return rest, flat
}

// tinyNoise is the rounding that the smallest step is allowed: that of terms of size 1, unless
// the operand is 0, where any step can be felt.
func (p *Problem) tinyNoise(j int) float64 {
	if p.own(j) == 0 {
		return 16 * p.rounding(j)
	}
	return 16 * max(p.rounding(j), p.Eps)
}

func (s *stencil) still(i int) bool {
	return s.left[tiny][i] == 0 && s.right[tiny][i] == 0 && s.left[low][i] == 0 && s.right[low][i] == 0
}

// central returns the i-th slope and its error. For a smooth function the odd part of the
// change is slope·h + c·h³, and the even part a·h² + b·h⁴. Both are fitted at the two largest
// steps, and the error is what they miss at the third.
func (s *stencil) central(i int, noise float64) (slope, err float64) {
	var odd, even [len(quickSteps)]float64 // as slopes
	for k := low; k <= top; k++ {
		half := 0.5 / s.h[k][i]
		odd[k], even[k] = (s.right[k][i]-s.left[k][i])*half, (s.right[k][i]+s.left[k][i])*half
	}
	l, m := s.h[low][i]/s.h[top][i], s.h[middle][i]/s.h[top][i]
	c := (odd[top] - odd[middle]) / (1 - m*m)
	b := (even[top] - even[middle]/m) / (1 - m*m)
	slope = odd[top] - c
	miss := math.Abs(odd[low]-slope-c*l*l) + math.Abs(even[low]-l*(even[top]-b+b*l*l))
	// Each change is rounded as a whole, so a large even part can swallow the odd one.
	return slope, 2*miss + noise/s.h[low][i] + 4*ulp*(math.Abs(slope)+math.Abs(even[middle]))
}

func (s *stencil) tinyAgrees(i int, slope, size, noise float64) bool {
	h := s.h[tiny][i]
	limit := tinyAgreement*size*h + noise
	return math.Abs(s.right[tiny][i]-slope*h) <= limit && math.Abs(s.left[tiny][i]+slope*h) <= limit
}
