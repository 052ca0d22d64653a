package replay

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/engine"
)

// measureNoise finds each result's rounding error, much as Moré and Wild's
// ECNoise does, from second differences at spacings that grow sixteenfold.
// Curvature makes those grow with the spacing, a kink shows at one spacing only,
// and rounding appears all at once and then stays level.
func (k *opaque) measureNoise() []float64 {
	noise, flat := make([]float64, len(k.y)), make([]bool, len(k.y))
	for j, y := range k.y {
		if y := math.Abs(y); y <= math.MaxFloat64 {
			noise[j] = k.eps * y
		}
	}
	first, last := 256*k.eps, 0x1p-4
	if engine.Trusted(k.node.Op) { // these hide no coarse rounding
		last = 256 * first
	}
	k.sweep(first, last, orOne, noise, flat, nil)
	// An op such as log(1+x) does not respond to a tiny x at its own scale.
	tiny := slices.ContainsFunc(k.x, func(x []float64) bool {
		return slices.ContainsFunc(x, func(v float64) bool { return v != 0 && math.Abs(v) < 0x1p-8 })
	})
	if tiny && slices.Contains(flat, true) && !engine.Trusted(k.node.Op) {
		k.sweep(first/16, 0x1p-16, func(x float64) float64 { return max(math.Abs(x), 1) }, noise, nil, flat)
	}
	return noise
}

// sweep raises noise to the level that second differences settle on. It marks in
// flat the results that did not move at the first spacing, and looks only at those
// marked in only; one of the two is nil.
func (k *opaque) sweep(first, last float64, scale func(x float64) float64, noise []float64, flat, only []bool) {
	onset, previous := make([]float64, len(noise)), make([]float64, len(noise))
	for spacing := first; spacing <= last; spacing *= 16 {
		walk := k.newWalk(spacing, scale)
		bend, moved := walk.bends()
		var level []int // the results whose bends have stayed level, above the noise so far
		for j, b := range bend {
			if flat != nil && spacing == first {
				flat[j] = !moved[j]
			}
			// A step too large to be rounding is the function's own, as floor's is.
			limit := max(1e-4, 1e4*k.eps) * max(1, math.Abs(k.y[j]))
			switch {
			case b == 0 || only != nil && !only[j]:
			case previous[j] == 0 && onset[j] == 0 && (only != nil || flat[j]) && b <= 2*k.eps:
				noise[j] = max(noise[j], b) // a lone step of the last place of 1, as in log(1+x)
			case b <= 8*onset[j] && b >= onset[j]/8 && b <= limit:
				if max(b, onset[j])/2 > noise[j] {
					level = append(level, j)
				}
			case previous[j] == 0 || b > 1e4*previous[j]:
				onset[j] = b
			case b > 8*onset[j]:
				onset[j] = 0
			}
			previous[j] = b
		}
		if len(level) > 0 && walk.onlyKinks(level, bend, noise) {
			continue
		}
		for _, j := range level {
			noise[j] = max(bend[j], onset[j]) / 2
		}
	}
}

// walk is a row of evenly spaced points near an op's operands. They lie to one side, so
// that a kink at the operands is not among them, and are exact in the op's dtype.
type walk struct {
	k       *opaque
	spacing float64 // relative to the operands
	steps   [][]float64
	results [walkPoints][]float64
}

const walkStart, walkPoints = 4, 6

func (k *opaque) newWalk(spacing float64, scale func(x float64) float64) *walk {
	w := &walk{k: k, spacing: spacing / 8, steps: make([][]float64, len(k.x))}
	for j, x := range k.x {
		w.steps[j] = make([]float64, len(x))
		for e, v := range x {
			step := w.spacing * scale(v) * math.Abs(k.seed.Sub(j).Weight(e))
			if grid := 2 * k.ulp(v); grid > 0 {
				step = math.Round(step/grid) * grid
			}
			w.steps[j][e] = math.Copysign(step, v)
		}
	}
	return w
}

func (w *walk) at(point float64) []float64 {
	return w.k.moveEach(func(j, e int, x float64) float64 { return x + (walkStart+point)*w.steps[j][e] })
}

func secondDifference(a, b, c float64) float64 { return math.Abs((c - b) - (b - a)) }

// bends returns each result's largest second difference, or 0 if that is within the
// rounding of the result itself.
func (w *walk) bends() (bend []float64, moved []bool) {
	bend, moved = make([]float64, len(w.k.y)), make([]bool, len(w.k.y))
	for point := range w.results {
		if w.results[point] = w.at(float64(point)); w.results[point] == nil {
			return nil, nil
		}
		if point < 2 {
			continue
		}
		a, b, c := w.results[point-2], w.results[point-1], w.results[point]
		for j := range a {
			if second := secondDifference(a[j], b[j], c[j]); second > 4*w.k.eps*max(math.Abs(a[j]), math.Abs(c[j])) {
				bend[j] = max(bend[j], second)
			}
			moved[j] = moved[j] || c[j] != a[j]
		}
	}
	return bend, moved
}

// onlyKinks reports whether some results' bends come from many kinks close together, as
// those of a sort do. They stay level too, but rounding is made of jumps. It samples the
// results whose bends are the most, the least and halfway above the noise so far.
func (w *walk) onlyKinks(results []int, bend, noise []float64) bool {
	slices.SortFunc(results, func(a, b int) int { return cmp.Compare(noise[a]/bend[a], noise[b]/bend[b]) })
	sample := slices.Compact([]int{results[0], results[len(results)/2], results[len(results)-1]})
	return !slices.ContainsFunc(sample, func(j int) bool { return !w.fades(j, bend[j]) })
}

// fades closes in on the j-th result's sharpest bend, and reports whether it shrinks
// with the spacing before the operands' own grid is felt. That of a jump does not.
func (w *walk) fades(j int, bend float64) bool {
	var y []float64
	for _, result := range w.results {
		y = append(y, result[j])
	}
	for from, spacing := 0.0, 1.0; spacing > 0x1p-16 && spacing*w.spacing >= 64*w.k.eps; spacing /= 2 {
		at, sharpest := 0, 0.0
		for i := range len(y) - 2 {
			if second := secondDifference(y[i], y[i+1], y[i+2]); second > sharpest {
				at, sharpest = i, second
			}
		}
		if sharpest < bend/64 {
			return true
		}
		from += float64(at) * spacing
		before, after := w.at(from+spacing/2), w.at(from+3*spacing/2)
		if before == nil || after == nil {
			return false
		}
		y = []float64{y[at], before[j], y[at+1], after[j], y[at+2]}
	}
	return false
}
