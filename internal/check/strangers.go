package check

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// OpFault is an op that is wrong alone, where the whole could not show that.
type OpFault struct {
	Node int
	// Along is a direction in the op's operands in which, on a kink of its own, it claims a
	// slope that no point nearby has. It is nil for an op that is plainly wrong.
	Along *judge.Element
}

// testStrangers checks alone the ops that are not known to be stateless, where the whole
// may hide a fault. A nearby point does not show one whose gradient flows only on the
// kinks, and differences in float32 are far sharper on one op than on a network.
func (c *Check) testStrangers(ctx context.Context, pt *Point, inputs []Input) {
	p := pt.Program
	if c.local || c.Claims != nil || c.Tolerance != nil || p.Trusted() {
		return
	}
	var open, leaves []int
	for k, in := range inputs {
		if in.Verdict == judge.Pass && in.OnKink || in.Verdict != judge.Fail && in.Blunt {
			open, leaves = append(open, k), append(leaves, p.Inputs[k])
		}
	}
	if len(open) == 0 {
		return
	}
	on, moving := p.Between(leaves...), pt.Moving(leaves)
	for i := range p.Nodes {
		if n := &p.Nodes[i]; !on[i] || n.Kind != graph.Apply || graph.Trusted(n.Op) || !values.IsFloat(n.Form.Dtype) {
			continue
		}
		alone, operands := p.Alone(i, pt.Base, on)
		local := c.Local(alone)
		local.Mask(operands, moving)
		if _, err := local.Run(ctx); err != nil || !slices.ContainsFunc(local.Inputs(), func(in Input) bool { return in.Verdict == judge.Fail }) {
			continue
		}
		for _, k := range open {
			if in := &inputs[k]; p.Between(p.Inputs[k])[i] {
				in.Verdict, in.BadOps = judge.Fail, append(in.BadOps, OpFault{Node: i})
			}
		}
	}
}
