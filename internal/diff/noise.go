package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/parallel"
)

// A function can round far more coarsely than its result suggests, as (1e6 + sin x) − 1e6 does.
// As in Moré and Wild's ECNoise, that rounding is read from high-order differences. What tells
// it from the function's own features is that it is made of jumps, and that it is the same at
// every larger step: a threshold or a kink is met once, and curvature keeps growing.

const (
	// coarsest is the largest rounding that is believed, as a share of the result or of 1.
	coarsest = 1e-3
	// ownStair is the height from which a stair is the function's own, as floor's is, however large
	// the result, unless it is in the result's last places.
	ownStair = 0.25
	// mild is how many times the result's own rounding may be taken for rounding with no proof.
	mild = 256
	// level is the factor within which the roughness at two scales counts as the same.
	level = 16
	// lingers is the share of a stair's height that the roughness beyond it must keep.
	lingers = 1.0 / 256
	// halvings of the interval around a stair leave a kink in it a thousandth of its height.
	halvings = 10
)

// stair is a sudden departure from the line that smaller steps followed.
type stair struct {
	function     int     // its position in open
	sign         float64 // its side
	from, to     float64 // the steps between which it lies
	start, slope float64 // the change at from, and the line's slope
	height       float64
}

// measureNoise returns each function's rounding error, and the largest that its stairs showed.
func (l *ladder) measureNoise() (noise []float64, hidden float64) {
	noise = make([]float64, len(l.open))
	found := [2][]stair{make([]stair, len(l.open)), make([]stair, len(l.open))}
	parallel.Chunks(len(l.open), 512, func(i int) {
		left, right := l.sides(i)
		var room [2][maxRungs]float64
		rough := [2][]float64{left.roughness(room[0][:0], l.Eps), right.roughness(room[1][:0], l.Eps)}
		j := l.open[i]
		limit := coarsest * max(1, math.Abs(l.Y[j]))
		noise[i] = max(plateau(rough[0], l.rounding(j), limit), plateau(rough[1], l.rounding(j), limit))
		for s, side := range [2]side{left, right} {
			found[s][i] = l.tallestStair(j, side, rough[s], noise[i])
			found[s][i].function, found[s][i].sign = i, float64(2*s-1)
		}
	})
	for _, stairs := range found {
		stairs = slices.DeleteFunc(stairs, func(st stair) bool { return math.Abs(st.height) <= 2*noise[st.function] })
		for _, st := range l.jumps(stairs) {
			noise[st.function] = math.Abs(st.height)
			hidden = max(hidden, math.Abs(st.height))
		}
	}
	if !l.Separate {
		l.share(noise)
	}
	return noise, hidden
}

// share gives every function the rounding that most showed beyond their own. Functions that share a
// step may share a long sum too, whose stairs grow too gently for each to see.
func (l *ladder) share(noise []float64) {
	beyond := make([]float64, len(noise))
	for i, j := range l.open {
		if noise[i] > level*l.rounding(j) {
			beyond[i] = noise[i]
		}
	}
	slices.Sort(beyond)
	for i := range noise {
		noise[i] = max(noise[i], beyond[(len(beyond)-1)/2])
	}
}

// roughness appends the third difference of each four neighbouring rungs, scaled so that it is
// about the size of independent errors in them. It leaves 0 out, so a feature near 0 does not
// show at larger steps, and it leaves out the rounding that a change has for its own size.
func (s side) roughness(rough []float64, eps float64) []float64 {
	for k := 0; k+3 < len(s.h); k++ {
		var x [4]float64
		for a := range x {
			x[a] = min(s.h[k+a]/s.h[k], 1e30)
		}
		var sum, size, norm float64
		for a := range x {
			c := 1 / ((x[a] - x[(a+1)%4]) * (x[a] - x[(a+2)%4]) * (x[a] - x[(a+3)%4]))
			sum, size, norm = sum+c*s.d[k+a], size+math.Abs(c*s.d[k+a]), norm+c*c
		}
		rough = append(rough, max(math.Abs(sum)-2*eps*size, 0)/math.Sqrt(norm))
	}
	return rough
}

// plateau raises noise to any roughness that stays level over nine rungs, if it is mild or is
// there from the smallest steps on.
func plateau(rough []float64, noise, limit float64) float64 {
	least := noise
	for k := 0; k+9 <= len(rough); k++ {
		a, b, c := slices.Max(rough[k:k+3]), slices.Max(rough[k+3:k+6]), slices.Max(rough[k+6:k+9])
		height := max(a, b)
		// A root's roughness grows, if slowly, and that of a bend dies away beyond it.
		isLevel := height <= level*min(a, b, c) && !slices.IsSorted(rough[k:k+6])
		if isLevel && height <= limit && (k == 0 || height <= mild*least) {
			noise = max(noise, 3*min(a, b, c))
		}
	}
	return noise
}

// tallestStair returns the tallest stair of the j-th function that could be rounding.
func (l *ladder) tallestStair(j int, s side, rough []float64, noise float64) (tallest stair) {
	var h, d, last, beforeLast, highest float64 // the rung before, and the departures so far
	for k := 0; k+1 < len(s.h); k++ {
		st := stair{from: s.h[k], to: s.h[k+1], start: s.d[k], slope: (s.d[k] - d) / (s.h[k] - h)}
		st.height = s.d[k+1] - st.start - st.slope*(st.to-st.from)
		height, r := math.Abs(st.height), min(st.to/st.from, 2*l.ratio)
		expected := (r+1)*(noise+2*l.Eps*math.Abs(s.d[k+1])) + r*r*r*max(last, r*beforeLast)
		limit := max(min(coarsest*max(1, math.Abs(l.Y[j])), ownStair), level*l.rounding(j))
		if st.from > quickSteps[top]*l.wide(j) { // so wide a stair is rounding only in terms near 1
			limit = 8 * l.Eps * max(l.wide(j), math.Abs(l.Y[j]))
		}
		lasts := k+2 >= len(rough) || max(rough[k+1], rough[k+2]) >= lingers*height
		if height > 2*max(expected, level*highest) && height <= limit && lasts {
			tallest = st
		}
		h, d, beforeLast, last, highest = s.h[k], s.d[k], last, height, max(highest, height)
	}
	return tallest
}

// jumps returns the stairs that are jumps, and not kinks that lie close together, as those of
// a sort or a table do. Functions that share their step cannot be examined at once, so the
// tallest stair and a middling one speak for all.
func (l *ladder) jumps(stairs []stair) []stair {
	if l.Separate || len(stairs) == 0 {
		return l.closeIn(stairs)
	}
	slices.SortFunc(stairs, func(a, b stair) int { return cmp.Compare(math.Abs(b.height), math.Abs(a.height)) })
	for _, k := range slices.Compact([]int{0, len(stairs) / 2}) {
		if len(l.closeIn(stairs[k:k+1])) > 0 {
			return stairs[k:]
		}
	}
	return nil
}

// closeIn halves the interval around each stair, keeping the half that rises more, and returns
// those that still rise by a good part of their height.
func (l *ladder) closeIn(stairs []stair) (jumps []stair) {
	if len(stairs) == 0 {
		return nil
	}
	n := len(stairs)
	narrowed, open := slices.Clone(stairs), make([]int, n)
	steps, h, d := make([]float64, len(l.Wide)), make([]float64, n), make([]float64, n)
	for range halvings {
		for i, st := range narrowed {
			open[i] = l.open[st.function]
			h[i] = st.sign * l.snap(open[i], st.from/2+st.to/2)
		}
		l.changes(d, open, h, 1, steps)
		for i := range narrowed {
			st := &narrowed[i]
			mid, change := st.sign*h[i], st.sign*d[i]
			if first := change - st.start - st.slope*(mid-st.from); math.Abs(first) > math.Abs(st.height-first) {
				st.to, st.height = mid, first
			} else {
				st.from, st.start, st.height = mid, change, st.height-first
			}
		}
	}
	for i, st := range stairs {
		if math.Abs(narrowed[i].height) > math.Abs(st.height)/level {
			jumps = append(jumps, st)
		}
	}
	return jumps
}
