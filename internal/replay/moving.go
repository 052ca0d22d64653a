package replay

import (
	"slices"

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
	var direction []float64
	for _, i := range leaves {
		x := values.Floats(r.base[i])
		size := orOne(largest(x))
		for range x {
			direction = append(direction, size*r.seed.Weight(len(direction)))
		}
	}
	line, step, moving := plan.NewLine(), 0x1p-20, map[int][]bool{}
	if plan.Narrow {
		step = 0x1p-10
	}
	line.Aim(0, direction)
	for _, t := range []float64{step, -step} {
		if !line.run(t, &settings{}, func(*output, delta, float64) {}) {
			return nil
		}
		for i, stage := range plan.stages {
			d := line.live.deltas[i]
			if stage.linear {
				d = line.unit.deltas[i]
			}
			if moving[stage.node] == nil {
				moving[stage.node] = make([]bool, stage.size)
			}
			for j, v := range d.v {
				moving[stage.node][d.lo+j] = moving[stage.node][d.lo+j] || v != 0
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
