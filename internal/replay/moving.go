package replay

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/values"
)

// Moving returns, for each node between some leaves and the outputs, the elements that
// change when all of those leaves do. It leaves out nodes that change everywhere or
// nowhere, and returns nil if a small step leaves the domain.
func (r *Replay) Moving(leaves []int) map[int][]bool {
	plan := r.Plan(leaves...)
	if plan == nil {
		return nil
	}
	var parts [][]float64
	for _, i := range leaves {
		x := values.Floats(r.base[i])
		size := orOne(largest(x))
		part := r.seed.Sub(-1).Sub(i).Fill(make([]float64, len(x)))
		floats.Scale(size, part)
		parts = append(parts, part)
	}
	line, step, moving := plan.NewLine(), 0x1p-20, map[int][]bool{}
	if plan.Narrow {
		step = 0x1p-10
	}
	line.Aim(0, slices.Concat(parts...))
	for _, t := range []float64{step, -step} {
		if !line.run(t, &settings{}, func(*output, delta, float64) {}) {
			return nil
		}
		for i, stage := range plan.stages {
			d := line.live.deltas[i]
			if stage.linear {
				d = line.unit.deltas[i]
			}
			mask := moving[stage.node]
			if mask == nil {
				mask = make([]bool, stage.size)
				moving[stage.node] = mask
			}
			for j, v := range d.v {
				mask[d.lo+j] = mask[d.lo+j] || v != 0
			}
		}
	}
	for node, mask := range moving {
		// Where nothing moves, a step was swallowed or an op is flat; neither clears a reader.
		if !slices.Contains(mask, false) || !slices.Contains(mask, true) {
			delete(moving, node)
		}
	}
	return moving
}
