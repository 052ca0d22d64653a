package check

import (
	"context"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/judge"
	"github.com/gradcheck/gradcheck/internal/values"
)

// An opaque op's float32 backward can round far more than its slope suggests, as a
// normalisation does about a large mean. Such an error changes at random when the inputs
// move by a few units in the last place, while a fault stays as it is.

const (
	jitters    = 8
	jitterSize = 0x1p-21
)

// reconsider judges again the inputs that may have failed by such rounding, with that measured.
func (c *Check) reconsider(ctx context.Context, pt *Point, todo []int, inputs []Input) {
	if c.Tolerance != nil {
		return
	}
	var points [jitters]*Point // made as they are needed
	jittered := func(j int) *Point {
		if points[j] == nil {
			points[j] = c.jitter(ctx, pt, c.Seed.Sub(draw.ForNearby).Sub(-1-j))
		}
		return points[j]
	}
	for _, k := range todo {
		if in := inputs[k]; in.Verdict == judge.Fail && in.Misshapen == nil {
			s := c.subject(pt, pt.Program.Inputs[k])
			if s.Rounding = c.scatter(ctx, s, k, in, jittered); s.Rounding > 0 && c.repeats(ctx, pt, k) {
				inputs[k].Result = judge.Check(ctx, c.withClaim(s, pt, k), c.config(pt, k))
			}
		}
	}
}

// scatter returns how far the error of the k-th input's worst element moves between
// jittered points. It is 0 if the error stays, or is too large to put down to rounding.
func (c *Check) scatter(ctx context.Context, s judge.Subject, k int, in Input, jittered func(j int) *Point) (scatter float64) {
	var worst judge.Element
	for _, e := range in.Elements {
		if e.Wrong && !(math.Abs(e.Claim-e.Numeric) <= math.Abs(worst.Claim-worst.Numeric)) {
			worst = e
		}
	}
	gap := worst.Claim - worst.Numeric
	if !s.Float32 || s.Exact || !worst.Wrong || worst.OnKink || !(math.Abs(gap) <= max(1e-2*in.Norm, 1e-3*s.Unit)) {
		return 0
	}
	recurs := false // an error that is only ever seen at the point itself is a special case's
	for j := range jitters {
		at := jittered(j)
		if at == nil {
			return 0
		}
		there := c.withClaim(c.subject(at, at.Program.Inputs[k]), at, k)
		if there.Claim == nil {
			return 0
		}
		e := judge.Compare(ctx, there, c.config(at, k), worst.Position)
		// Where the slope itself moves, as across a kink, the two errors are not alike.
		if math.Abs(e.Numeric-worst.Numeric) <= math.Abs(gap)+math.Abs(worst.Numeric)/100 {
			scatter = max(scatter, math.Abs(e.Claim-e.Numeric-gap))
			recurs = recurs || math.Abs(e.Claim-e.Numeric) > math.Abs(gap)/8
		}
		if j >= 3 && scatter < math.Abs(gap)/100 {
			return 0
		}
	}
	if !recurs || !(scatter > math.Abs(gap)/3) {
		return 0
	}
	return min(scatter, 2*math.Abs(gap))
}

// repeats reports whether the k-th input's gradient is the same on a second run.
func (c *Check) repeats(ctx context.Context, pt *Point, k int) bool {
	run, err := c.claim(ctx, pt.Program)
	return err == nil && slices.Equal(c.claimOf(pt, k), c.claimOf(&Point{Program: pt.Program, Base: pt.Base, Run: run}, k))
}

// jitter returns a point within a few units in the last place of pt, or nil.
func (c *Check) jitter(ctx context.Context, pt *Point, seed draw.Seed) *Point {
	moved := map[int]G.Value{}
	for _, i := range pt.Program.FloatInputs() {
		x := slices.Clone(values.Floats(pt.Base[i]))
		for j, v := range x { // equal elements stay equal
			x[j] += v * jitterSize * seed.WeightOf(v)
		}
		moved[i] = values.FormOf(pt.Base[i]).New(x)
	}
	at, err := c.evaluate(ctx, pt.Program.WithValues(moved))
	if err == nil {
		at.Nearby, at.replay.Generic = pt.Nearby, pt.Nearby
		at.Run, err = c.claim(ctx, at.Program)
	}
	if err != nil {
		return nil
	}
	return at
}
