package diff

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/vec"
)

const (
	// The ratios of neighbouring steps are not whole numbers, or a fast oscillation that one
	// rung mistook for a slow one would fool all above it. float32 has fewer scales to cover.
	doubleRatio, singleRatio = 3.7, 2.17
	// maxRungs holds two spans, from a few units in the last place up to the operand's size:
	// one for its own size, and one for the wide size.
	maxRungs = 56
	ulp      = 0x1p-52
)

// side is one function's changes d at the steps h, from the smallest up to the last that stays
// in the domain. Left of 0 the changes are negated, so that d/h is a slope on both sides.
type side struct{ h, d []float64 }

// ladder holds the changes of some functions on every rung.
type ladder struct {
	*Problem
	open           []int
	ratio          float64
	span           int         // the rungs from an operand's last place to its size
	h, left, right [][]float64 // by function, then by rung
}

// survey estimates the derivatives of the functions in open, and returns the largest rounding
// that it found hidden in one.
func (p *Problem) survey(d *Derivatives, open []int) (hidden float64) {
	l := p.newLadder(open)
	noise, hidden := l.measureNoise()
	found := make([]Irregular, len(open))
	parallel.Chunks(len(open), 512, func(i int) {
		j := open[i]
		left, right := l.sides(i)
		e := estimate(left, right, noise[i], p.Eps, p.wide(j))
		// An op may round its operand, as 1 − x² does near 1, on stairs that curvature hides.
		if inherited := p.Eps * p.own(j) * math.Abs(e.slope) / 2; inherited > 2*noise[i] {
			e = estimate(left, right, inherited, p.Eps, p.wide(j))
		}
		// The quick estimate stands if it is much the sharper, and the small steps do not contradict it.
		quickErr := level * d.Errs[j]
		if found[i] = (Irregular{j, e.kind, e.left, e.right}); p.isDouble() && e.kind == Smooth && quickErr < e.err && math.Abs(e.slope-d.Slopes[j]) <= e.err {
			d.Errs[j] = quickErr
		} else {
			d.Slopes[j], d.Errs[j] = e.slope, e.err
		}
	})
	for _, f := range found {
		if f.Kind != Smooth {
			d.Irregular = append(d.Irregular, f)
		}
	}
	return hidden
}

func (p *Problem) newLadder(open []int) *ladder {
	n := len(open)
	l := &ladder{Problem: p, open: open, ratio: doubleRatio, h: make([][]float64, n), left: make([][]float64, n), right: make([][]float64, n)}
	if !p.isDouble() {
		l.ratio = singleRatio
	}
	l.span = int(math.Log(1/(4*p.Eps))/math.Log(l.ratio)) + 1
	rungs := 0
	for i, j := range open {
		if l.h[i] = l.h[0]; p.Separate || i == 0 {
			l.h[i] = l.steps(j)
		}
		room := make([]float64, 2*len(l.h[i]))
		l.left[i], l.right[i], rungs = room[:len(l.h[i])], room[len(l.h[i]):], max(rungs, len(l.h[i]))
	}
	steps, h, d := make([]float64, len(p.Wide)), make([]float64, n), make([]float64, n)
	for k := range rungs {
		for i := range h {
			if h[i] = 0; k < len(l.h[i]) {
				h[i] = l.h[i][k]
			}
		}
		for s, to := range [2][][]float64{l.left, l.right} {
			sign := float64(2*s - 1)
			p.changes(d, open, h, sign, steps)
			for i := range d {
				if k < len(to[i]) {
					to[i][k] = sign * d[i]
				}
			}
		}
	}
	return l
}

// steps returns the j-th function's steps, from two units in the last place of its operand up
// to half the wide size. For a minute operand, those between the two spans are left out.
func (l *ladder) steps(j int) []float64 {
	own, wide, least := l.own(j), l.wide(j), 0x1p-1000
	if !l.isDouble() {
		least = 0x1p-140
	}
	if own == 0 {
		own = 4 * l.Eps * wide
	}
	steps := make([]float64, 0, l.span+4)
	for h := max(2*l.Eps*own, least); h <= wide/2 && len(steps) < maxRungs; h *= l.ratio {
		if len(steps) == l.span {
			h = max(h, 2*l.Eps*wide)
		}
		steps = append(steps, l.snap(j, h))
	}
	return steps
}

// sides returns the i-th function's rungs that lie in its domain.
func (l *ladder) sides(i int) (left, right side) {
	within := func(d []float64) side {
		n := 0
		for n < len(d) && vec.Finite(d[n]/l.h[i][n]) {
			n++
		}
		return side{l.h[i][:n], d[:n]}
	}
	return within(l.left[i]), within(l.right[i])
}
