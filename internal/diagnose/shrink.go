package diagnose

import (
	"context"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/spell"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// example is a culprit on inputs of its own.
type example struct {
	spelling  spell.Spelling
	inputs    []G.Value
	operands  []int // for each argument of the spelling, its input
	upstream  G.Value
	shared    bool
	waves     []wave // the inputs, if they are too large to write out
	confirmed bool   // it was run, and does not pass
}

// literalLimit is the most elements that a reproducer writes out.
const literalLimit = 600

// smallest tries ever larger cuts of the culprit's operands, and returns the first
// that still does not pass.
func (f *Fault) smallest(ctx context.Context) (e example) {
	shapes := Shapes(f.At.Program, f.Node)
	sides, n, size := []int{2, 3, 4, 6, 9, math.MaxInt}, &f.At.Program.Nodes[f.Node], 0
	for _, shape := range shapes {
		size += values.Size(shape)
	}
	// A user's op may be made for its shapes, so it is given others only if need be.
	if spell.Of(n, slices.Clone).Rigid || !adapter.Trusted(n.Op) && size <= 64 {
		sides = []int{math.MaxInt}
	}
	for _, side := range sides {
		for _, digits := range []int{2, -1} {
			if e = f.cut(side, digits); ctx.Err() != nil {
				return e
			}
			// Generated inputs can be of any size, so only the last resort uses them.
			if e.waves != nil && (side != math.MaxInt || digits > 0 || e.spelling.Rigid) {
				continue
			}
			if e.confirmed = e.fails(ctx, f.At.Check); e.confirmed {
				return e
			}
		}
	}
	return e
}

// cut makes an example whose axes are about side long. Axes of one length stay so,
// and the wrong element stays in. digits is that of its literals, or -1 for all.
func (f *Fault) cut(side, digits int) example {
	n := &f.At.Program.Nodes[f.Node]
	var long []int
	for _, shape := range Shapes(f.At.Program, f.Node) {
		long = append(long, shape...)
	}
	long = slices.DeleteFunc(append(long, n.Form.Shape...), func(d int) bool { return d <= side })
	slices.Sort(long)
	long = slices.Compact(long)
	resize := func(shape []int) []int {
		shape = slices.Clone(shape)
		for axis, d := range shape {
			if rank := slices.Index(long, d); rank >= 0 {
				shape[axis] = min(d, side+rank%2) // unequal, or a transposition could hide
			}
		}
		return shape
	}
	e := example{spelling: spell.Of(n, resize), shared: f.alone.circumstances.shared}
	size := 0
	for k, operand := range n.Operands[:e.spelling.Operands] {
		if first := slices.Index(n.Operands, operand); first < k {
			e.operands = append(e.operands, e.operands[first])
			continue
		}
		v := f.crop(f.At.Base[operand], resize, digits, side)
		e.operands, e.inputs, size = append(e.operands, len(e.inputs)), append(e.inputs, v), size+values.Size(v.Shape())
	}
	for _, form := range e.spelling.Extra {
		e.operands, e.inputs = append(e.operands, len(e.inputs)), append(e.inputs, form.New(slices.Repeat([]float64{1}, form.Size())))
	}
	if f.alone.circumstances.upstream != nil {
		e.upstream = f.crop(n.Form.New(f.alone.circumstances.upstream), resize, digits, side)
	}
	if size > literalLimit {
		e.upstream = nil
		for k, v := range e.inputs {
			e.waves = append(e.waves, waveOf(v))
			e.inputs[k] = values.FormOf(v).New(e.waves[k].values(values.Size(v.Shape())))
		}
	}
	return e
}

// crop returns a block of v. Integers, which are indices, are brought into range.
func (f *Fault) crop(v G.Value, resize func([]int) []int, digits, side int) G.Value {
	shape, data := []int(v.Shape()), values.Floats(v)
	form, wrongShape := values.FormOf(v), Shapes(f.At.Program, f.Node)[f.Operands[0]]
	form.Shape = resize(shape)
	block := make([]float64, form.Size())
	for j := range block {
		position := 0
		for axis, at := range values.Index(form.Shape, j) {
			if len(f.alone.worst) == len(shape) && slices.Equal(shape, wrongShape) {
				at += min(f.alone.worst[axis]/form.Shape[axis]*form.Shape[axis], shape[axis]-form.Shape[axis])
			}
			position = position*shape[axis] + at
		}
		switch block[j] = data[position]; {
		case !values.IsFloat(form.Dtype):
			block[j] = math.Mod(block[j], float64(side))
		case digits > 0:
			block[j] = vec.RoundToDigits(block[j], digits)
		}
	}
	return form.New(block)
}

// wave is a formula for many values within the range of the real ones.
type wave struct{ middle, swing float64 }

func waveOf(v G.Value) wave {
	data := values.Floats(v)
	lo, hi := slices.Min(data), slices.Max(data)
	return wave{lo/2 + hi/2, (hi/2 - lo/2) * 0.99}
}

func (w wave) values(n int) []float64 {
	data := make([]float64, n)
	for i := range data {
		data[i] = w.middle + w.swing*math.Sin(float64(i))
	}
	return data
}

// fails does what the reproducer's source does.
func (e example) fails(ctx context.Context, whole verify.Check) bool {
	reader := graph.Reader{Seed: whole.Seed}
	if e.spelling.Eval {
		reader.Training = new(bool)
	}
	p, err := reader.FromModel(func(in G.Nodes) (G.Nodes, error) {
		args := make(G.Nodes, len(e.operands))
		for k, i := range e.operands {
			args[k] = in[i]
		}
		y, err := e.spelling.Build(args)
		return G.Nodes{y}, err
	}, e.inputs)
	if err != nil || e.upstream != nil && !values.SameLayout(e.upstream.Shape(), p.WeightForms()[0].Shape) {
		return false
	}
	var upstream []float64
	if e.upstream != nil {
		upstream = values.Floats(e.upstream)
	}
	local := whole.Local(p, upstream, e.shared)
	local.VerdictOnly = true
	pt, err := local.Prepare(ctx)
	return err == nil && slices.ContainsFunc(verify.Verify(ctx, pt).Inputs, fails)
}
