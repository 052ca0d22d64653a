package diagnose

import (
	"context"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/evidence"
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

const (
	// literalLimit is the most elements that a reproducer writes out.
	literalLimit = 600
	// maxUncutSize is the number of elements up to which a user's op keeps the shapes of its operands.
	maxUncutSize = 64

	wholeAxes = math.MaxInt // as the side of a cut
	allDigits = -1
)

// cut says how to make a culprit's operands simpler.
type cut struct {
	side   int // axes are about this long
	digits int // of each number
}

// smallest tries ever larger cuts of the culprit's operands, and returns the first
// that still does not pass.
func (f *Fault) smallest(ctx context.Context) example {
	var e example
	for _, side := range f.sidesToTry() {
		for _, digits := range []int{2, allDigits} {
			e = f.exampleOf(cut{side: side, digits: digits})
			if ctx.Err() != nil {
				return e
			}
			// Generated inputs can be of any size, so only the last resort uses them.
			isLastResort := side == wholeAxes && digits == allDigits
			if e.waves != nil && (!isLastResort || e.spelling.Rigid) {
				continue
			}
			e.confirmed = e.fails(ctx, f.At.Check)
			if e.confirmed {
				return e
			}
		}
	}
	return e
}

// sidesToTry returns the sides of the cuts. A user's op may be made for its shapes, so it is given
// others only if its operands are large.
func (f *Fault) sidesToTry() []int {
	size := 0
	for _, shape := range f.operandShapes() {
		size += values.Size(shape)
	}
	keepsShapes := !adapter.Trusted(f.node().Op) && size <= maxUncutSize
	if keepsShapes || spell.Of(f.node(), slices.Clone).Rigid {
		return []int{wholeAxes}
	}
	return []int{2, 3, 4, 6, 9, wholeAxes}
}

func (f *Fault) operandShapes() [][]int { return Shapes(f.At.Program, f.Node) }

// resizer returns the function that gives the culprit's shapes axes about side long. Axes of one
// length stay so.
func (f *Fault) resizer(side int) func(shape []int) []int {
	long := slices.Concat(append(f.operandShapes(), f.node().Form.Shape)...)
	long = slices.DeleteFunc(long, func(length int) bool { return length <= side })
	slices.Sort(long)
	long = slices.Compact(long)
	return func(shape []int) []int {
		shape = slices.Clone(shape)
		for axis, length := range shape {
			rank := slices.Index(long, length)
			if rank >= 0 {
				shape[axis] = min(length, side+rank%2) // unequal, or a transposition could hide
			}
		}
		return shape
	}
}

// exampleOf returns the culprit on a cut of its operands.
func (f *Fault) exampleOf(c cut) example {
	n := f.node()
	resize := f.resizer(c.side)
	e := example{spelling: spell.Of(n, resize), shared: f.alone.circumstances.shared}
	size := 0
	for k, operand := range n.Operands[:e.spelling.Operands] {
		first := slices.Index(n.Operands, operand)
		if first < k {
			e.operands = append(e.operands, e.operands[first])
			continue
		}
		v := f.crop(f.At.Base[operand], resize, c)
		e.addInput(v)
		size += values.Size(v.Shape())
	}
	for _, form := range e.spelling.Extra {
		e.addInput(form.New(slices.Repeat([]float64{1}, form.Size())))
	}
	upstream := f.alone.circumstances.upstream
	switch {
	case size > literalLimit:
		e.useWaves()
	case upstream != nil:
		e.upstream = f.crop(n.Form.New(upstream), resize, c)
	}
	return e
}

// addInput adds an input as the next argument.
func (e *example) addInput(v G.Value) {
	e.operands = append(e.operands, len(e.inputs))
	e.inputs = append(e.inputs, v)
}

// useWaves puts values from a formula in the place of each input.
func (e *example) useWaves() {
	for k, v := range e.inputs {
		w := waveOf(v)
		e.waves = append(e.waves, w)
		e.inputs[k] = values.FormOf(v).New(w.values(values.Size(v.Shape())))
	}
}

// crop returns a block of v, with the wrong element in it. Integers, which are indices, are
// brought into range.
func (f *Fault) crop(v G.Value, resize func([]int) []int, c cut) G.Value {
	shape := []int(v.Shape())
	form := values.FormOf(v)
	form.Shape = resize(shape)

	block := evidence.Block{Origin: make([]int, len(shape)), Shape: form.Shape}
	worst := f.alone.worst
	if len(worst) == len(shape) && slices.Equal(shape, f.operandShapes()[f.Operands[0]]) {
		for axis, length := range block.Shape {
			block.Origin[axis] = min(worst[axis]/length*length, shape[axis]-length)
		}
	}

	data := values.Floats(v)
	var cropped []float64
	for _, position := range block.Positions(shape) {
		x := data[position]
		switch {
		case !values.IsFloat(form.Dtype):
			x = math.Mod(x, float64(c.side))
		case c.digits != allDigits:
			x = vec.RoundToDigits(x, c.digits)
		}
		cropped = append(cropped, x)
	}
	return form.New(cropped)
}

// wave is a formula for many values within the range of the real ones.
type wave struct{ middle, swing float64 }

func waveOf(v G.Value) wave {
	data := values.Floats(v)
	// Each is halved first, so that nothing overflows.
	halfLow := slices.Min(data) / 2
	halfHigh := slices.Max(data) / 2
	return wave{middle: halfLow + halfHigh, swing: 0.99 * (halfHigh - halfLow)}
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
	if err != nil {
		return false
	}
	var upstream []float64
	if e.upstream != nil {
		if !values.SameLayout(e.upstream.Shape(), p.WeightForms()[0].Shape) {
			return false
		}
		upstream = values.Floats(e.upstream)
	}
	local := whole.Local(p, upstream, e.shared)
	local.VerdictOnly = true
	pt, err := local.Prepare(ctx)
	return err == nil && slices.ContainsFunc(verify.Verify(ctx, pt).Inputs, fails)
}
