package diff

import (
	"math"
	"slices"

	"github.com/gradcheck/gradcheck/internal/draw"
)

// A wave that is only some hundred units in the last place high gives the same plateau of roughness as noise
// does, and steps beyond it agree on a slope that the function does not have. So this file scans the steps
// at which a plateau begins more closely. A wave is smooth there, and rounding is as rough as before.

const (
	// A scan has scanPoints steps, from −scanReach to scanReach times the first step of the plateau. That
	// covers every jump that could have made the roughness there.
	scanPoints = 24
	scanReach  = 20
	// scanJitter is the share of their spacing by which the steps are uneven. Even ones could all fall on
	// the same place of a stair.
	scanJitter = 0.5
	// scanRungs is the number of steps in one of a scan's differences.
	scanRungs = 9

	// A plateau begins where the roughness reaches onsetShare of the noise that it stands for, and is
	// more than the result's own rounding.
	onsetShare = 1.0 / 24
	// waveContrast is how many times smoother than that a scan must be to show a wave.
	waveContrast = 2
	// minWaveUlps is the least noise, in units in the last place of the result, in which a wave can be told.
	minWaveUlps = 4
	// lowWaveUlps is the greatest roughness of a wave that needs no plateau, in those units.
	lowWaveUlps = 64
	// minWaveWidth is the least distance, in units of the operand, over which a wave so low is looked for.
	minWaveWidth = 0x1p-8
)

// onset is where a plateau of roughness begins.
type onset struct {
	rung      int
	roughness float64 // 0 if there is no plateau
}

// waveOnset returns where a function may begin to show a wave, given the noise of its plateau and the least
// that it can have. A low wave among the largest steps has too few rungs for a plateau. It shows as roughness
// that stays low to the end, where that of a bend keeps growing.
func waveOnset(left, right []float64, noise, least float64) onset {
	if noise > minWaveUlps*least {
		return plateauOnset(left, right, max(onsetShare*noise, least))
	}
	start := plateauOnset(left, right, aboveNoise*least)
	rungs := min(len(left), len(right))
	if start.rung+plateauGroup > rungs || max(slices.Max(left), slices.Max(right)) > lowWaveUlps*least {
		return onset{}
	}
	return start
}

// plateauOnset returns the first place at which either side's roughness is above some level.
func plateauOnset(left, right []float64, level float64) onset {
	for rung := range min(len(left), len(right)) {
		roughness := max(left[rung], right[rung])
		if roughness > level {
			return onset{rung: rung, roughness: roughness}
		}
	}
	return onset{}
}

// discountWaves lowers the noise of the functions whose plateau is a wave, and keeps their steps within it.
func (l *ladder) discountWaves(noise *measuredNoise, onsets []onset) {
	p := l.problem
	var suspects []int // positions in the ladder
	for i, start := range onsets {
		if start.roughness > 0 && scanReach*l.h[i][start.rung] >= minWaveWidth*p.UnitStep {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 {
		return
	}
	if !p.Separate { // one scan has to serve all
		slices.SortFunc(suspects, func(a, b int) int { return onsets[a].rung - onsets[b].rung })
		median := onsets[suspects[len(suspects)/2]].rung
		suspects = slices.DeleteFunc(suspects, func(i int) bool { return onsets[i].rung != median })
	}

	for rank, scan := range l.scan(suspects, onsets) {
		i := suspects[rank]
		roughness := scan.greatestRoughness()
		if waveContrast*roughness < onsets[i].roughness {
			noise.bounds[i] = max(plateauSafety*roughness, p.resultRounding(l.functions[i]))
			noise.usableRungs[i] = onsets[i].rung + roughnessRungs
		}
	}
}

// scan samples the functions at some positions in the ladder, around their onsets. Its steps have both signs.
func (l *ladder) scan(positions []int, onsets []onset) []side {
	functions := make([]int, len(positions))
	for rank, i := range positions {
		functions[rank] = l.functions[i]
	}
	sampler := l.problem.newSampler(functions)
	scans := make([]side, len(positions))
	steps := make([]float64, len(positions))
	changes := make([]float64, len(positions))
	for point := range scanPoints {
		place := float64(point) + scanJitter*(draw.Seed(point).Uniform(0)-0.5)
		share := scanReach * (2*place/(scanPoints-1) - 1)
		for rank, i := range positions {
			length := math.Abs(share) * l.h[i][onsets[i].rung]
			steps[rank] = math.Copysign(l.problem.exactStep(functions[rank], length), share)
		}
		sampler.changes(changes, steps, 1)
		for rank := range scans {
			scans[rank].h = append(scans[rank].h, steps[rank])
			scans[rank].change = append(scans[rank].change, changes[rank])
		}
	}
	return scans
}

// greatestRoughness is like roughness for a scan, with differences of a higher order. It is NaN if the scan
// left the domain.
func (s side) greatestRoughness() (greatest float64) {
	width := s.h[len(s.h)-1] - s.h[0]
	for first := 0; first+scanRungs <= len(s.h); first++ {
		h := s.h[first : first+scanRungs]
		var difference, squaredWeights float64
		for i := range h {
			weight := 1.0
			for j := range h {
				if j != i {
					weight *= width / (h[i] - h[j])
				}
			}
			difference += weight * s.change[first+i]
			squaredWeights += weight * weight
		}
		greatest = max(greatest, math.Abs(difference)/math.Sqrt(squaredWeights))
	}
	return greatest
}
