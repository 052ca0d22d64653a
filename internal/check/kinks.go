package check

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// settleKinks finishes the check of inputs that met a kink. Where kinks meet, the
// chain rule need not give a slope between the one-sided ones, and a wrong
// gradient may. So each kinked op is tested alone at the point itself, and the
// whole at a point nearby.
func (c *Check) settleKinks(ctx context.Context, pt *Point, inputs []Input) error {
	faults := map[int]*judge.Element{}
	var open []int
	for k := range inputs {
		in := &inputs[k]
		if !in.OnKink {
			continue
		}
		for _, node := range in.Kinks {
			if _, ok := faults[node]; !ok {
				faults[node] = c.testKink(ctx, pt, node)
			}
			if e := faults[node]; e != nil {
				in.Verdict, in.BadOps = judge.Fail, append(in.BadOps, OpFault{node, e})
			}
		}
		if in.Verdict == judge.Pass {
			open = append(open, k)
		}
	}
	if len(open) == 0 {
		return nil
	}
	near, err := c.nearby(ctx, pt, open)
	if err != nil {
		return err
	}
	there := make([]Input, len(inputs))
	if near != nil {
		c.judgeAll(ctx, near, open, there)
	}
	for _, k := range open {
		switch in := &inputs[k]; {
		case near == nil:
			in.Verdict, in.NoNearby = judge.Inconclusive, true
		case there[k].Verdict == judge.Pass:
			// What was shown to be right with no excuses is the nearby gradient.
			in.Resolution, in.Norm, in.Directions = there[k].Resolution, there[k].Norm, there[k].Directions
		default:
			there[k].Kinks = in.Kinks
			*in = there[k]
		}
	}
	return nil
}

// testKink checks one op alone, with weight only on its results that are on a
// kink. It returns a direction along which the op is wrong, or nil.
func (c *Check) testKink(ctx context.Context, pt *Point, node int) *judge.Element {
	elements := pt.replay.OnKink(node)
	if len(elements) == 0 || c.Claims != nil {
		return nil
	}
	alone, _ := pt.Program.Alone(node, pt.Base, pt.Program.Between(pt.Program.FloatInputs()...))
	weights := make([]float64, pt.Program.Nodes[node].Form.Size())
	for _, j := range elements {
		weights[j] = math.Abs(c.Seed.Sub(draw.ForWeights).Weight(j)) // of one sign, so that faults add up
	}
	local := c.Local(alone)
	local.Job.Weights[0] = weights
	at, err := local.begin(ctx)
	if err != nil {
		return nil // the nearby point remains, and reports an op that cannot run
	}
	s := local.subject(at, alone.Inputs...)
	for k := range alone.Inputs {
		s.Claim = join(s.Claim, local.claimOf(at, k))
	}
	if s.New == nil || len(s.Claim) != len(s.X) {
		return nil
	}
	return judge.Subgradient(ctx, s, c.Seed.Sub(draw.ForProbes))
}

// nearby moves some inputs a little at random, less and less until the point is
// in the domain. It returns nil if it finds none that is.
func (c *Check) nearby(ctx context.Context, pt *Point, todo []int) (*Point, error) {
	sizes := []float64{0x1p-10, 0x1p-20, 0x1p-30}
	if len(pt.Narrow()) > 0 { // the steps that float32 can feel need more room
		sizes = []float64{0x1p-4, 0x1p-10, 0x1p-20}
	}
	for attempt := range 2 * len(sizes) {
		size, upwards := sizes[attempt/2], attempt%2 == 1
		moved := map[int]G.Value{}
		for _, k := range todo {
			i := pt.Program.Inputs[k]
			seed := c.Seed.Sub(draw.ForNearby).Sub(attempt).Sub(k)
			moved[i] = values.FormOf(pt.Base[i]).New(shift(values.Floats(pt.Base[i]), size, upwards, seed))
		}
		near, err := c.evaluate(ctx, pt.Program.WithValues(moved))
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err == nil {
			near.Nearby, near.replay.Generic = true, true
			near.Run, err = c.claim(ctx, near.Program)
			return near, err
		}
	}
	return nil, nil
}

// shift moves each element by a share of itself, or of the typical one if it is 0.
func shift(x []float64, size float64, zerosUpwards bool, seed draw.Seed) []float64 {
	typical := floats.Norm(x, 2) / math.Sqrt(float64(len(x)))
	if typical == 0 {
		typical = 1
	}
	x = slices.Clone(x)
	for j, v := range x {
		switch w := size * seed.Weight(j); {
		case v != 0:
			x[j] += w * v
		case zerosUpwards:
			x[j] = math.Abs(w) * typical
		default:
			x[j] = w * typical
		}
	}
	return x
}
