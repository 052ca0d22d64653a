package replay

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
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
	first, last := 256*k.eps, 0x1p-3
	if graph.Trusted(k.node.Op) { // these hide no coarse rounding
		k.sweep(first, 256*first, orOne, noise, flat, nil)
		return noise
	}
	k.sweep(first, last, orOne, noise, flat, nil)
	// A result of 0 may lie between two formulas, of which the other rounds, as ELU's does.
	if slices.Contains(noise, 0) {
		k.sweep(first/16, min(last, 0x1p24*first), func(x float64) float64 { return -orOne(x) }, noise, make([]bool, len(noise)), nil)
	}
	// An op such as log(1+x) does not respond to a tiny x at its own scale.
	tiny := slices.ContainsFunc(k.x, func(x []float64) bool {
		return slices.ContainsFunc(x, func(v float64) bool { return v != 0 && math.Abs(v) < 0x1p-8 })
	})
	if tiny && slices.Contains(flat, true) {
		k.sweep(first/16, min(0x1p-4, 0x1p10*math.Sqrt(k.eps)), func(x float64) float64 { return max(math.Abs(x), 1) }, noise, nil, flat)
	}
	return noise
}

// sweep raises noise to the level that second differences settle on. It marks in
// flat the results that did not move at the first spacing, and looks only at those
// marked in only; one of the two is nil. A positive scale leads away from 0.
func (k *opaque) sweep(first, last float64, scale func(x float64) float64, noise []float64, flat, only []bool) {
	onset, previous := make([]float64, len(noise)), make([]float64, len(noise))
	for spacing := first; spacing <= last; spacing *= 16 {
		walk := k.newWalk(spacing, scale)
		bend, moved := walk.bends()
		var level []int // the results whose bends look like rounding, above the noise so far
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
			case previous[j] == 0 && spacing > first && b <= 64*k.eps && b > 1e3*k.eps*math.Abs(k.y[j]):
				// A small result that was straight until now may be built on 1 + tanh(x) or the like.
				level, onset[j] = append(level, j), b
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
			noise[j] = max(noise[j], bend[j]/2, onset[j]/2)
		}
	}
}

// walk is a row of points near an op's operands. They lie to one side, so that a kink at
// the operands is not among them, and are exact in the op's dtype.
type walk struct {
	k       *opaque
	unit    float64     // relative to the operands
	steps   [][]float64 // the unit for each element
	results [len(stations)][]float64
}

// stations are a walk's points, in units. Evenly spaced ones often all round alike.
var stations = [...]float64{32, 41, 48, 59, 67, 72}

func (k *opaque) newWalk(spacing float64, scale func(x float64) float64) *walk {
	// Steps with few digits could be exact inside the op, and show no rounding.
	w := &walk{k: k, unit: spacing / 63, steps: make([][]float64, len(k.x))}
	for j, x := range k.x {
		w.steps[j] = make([]float64, len(x))
		for e, v := range x {
			step := w.unit * scale(v) * math.Abs(k.seed.Sub(j).Weight(e))
			if grid := k.ulp(v); grid > 0 {
				step = math.Round(step/grid) * grid
			}
			w.steps[j][e] = step * math.Copysign(1, v)
		}
	}
	return w
}

func (w *walk) at(t float64) []float64 {
	return w.k.moveEach(func(j, e int, x float64) float64 { return x + t*w.steps[j][e] })
}

// secondDifference is that of the values a, b and c at the first three of t. If those are
// evenly spaced, it is |a - 2b + c|.
func secondDifference(t []float64, a, b, c float64) float64 {
	return 2 * math.Abs((b-a)-(c-a)*((t[1]-t[0])/(t[2]-t[0])))
}

// bends returns each result's largest second difference, or 0 if that is within the
// rounding of the result itself.
func (w *walk) bends() (bend []float64, moved []bool) {
	bend, moved = make([]float64, len(w.k.y)), make([]bool, len(w.k.y))
	for i, t := range stations {
		if w.results[i] = w.at(t); w.results[i] == nil {
			return nil, nil
		}
		if i < 2 {
			continue
		}
		a, b, c := w.results[i-2], w.results[i-1], w.results[i]
		for j := range a {
			if second := secondDifference(stations[i-2:], a[j], b[j], c[j]); second > 4*w.k.eps*max(math.Abs(a[j]), math.Abs(c[j])) {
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
	t, y := stations[:], make([]float64, len(stations))
	for i, result := range w.results {
		y[i] = result[j]
	}
	for halved := 1.0; halved > 0x1p-16 && halved*w.unit >= 8*w.k.eps; halved /= 2 {
		at, sharpest := 0, 0.0
		for i := range len(y) - 2 {
			if second := secondDifference(t[i:], y[i], y[i+1], y[i+2]); second > sharpest {
				at, sharpest = i, second
			}
		}
		if sharpest < bend/64 {
			return true
		}
		t = []float64{t[at], (t[at] + t[at+1]) / 2, t[at+1], (t[at+1] + t[at+2]) / 2, t[at+2]}
		before, after := w.at(t[1]), w.at(t[3])
		if before == nil || after == nil {
			return false
		}
		y = []float64{y[at], before[j], y[at+1], after[j], y[at+2]}
	}
	return false
}
