package replay

import (
	"math"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// custom is an op of which nothing is known but what running it shows.
type custom struct {
	*runner
	node *graph.Node
	run  graph.Func
	lock *sync.Mutex // nil if the op may run concurrently
	seed draw.Seed

	forms []values.Form // of the operands, as the op is run
	fixed []G.Value     // the operands, in those forms
	x     [][]float64   // the float operands that vary; nil for the others
	y     []float64     // the result

	single bool // the user runs the op in float32
	narrow bool // and so must the replay
}

// goal returns the relative error at which a difference is sharp enough.
func (op *custom) goal() float64 {
	if op.single {
		return op.goals.Single
	}
	return op.goals.Double
}

func customOf(k kernel) *custom {
	switch k := k.(type) {
	case *pointwise:
		return k.op
	case *mixing:
		return k.custom
	}
	return nil
}

func (r *Replay) newCustom(i int) kernel {
	n := &r.program.Nodes[i]
	op := &custom{runner: r.runner, node: n, run: n.Func(), seed: r.seed.Sub(i), y: r.at(i), x: make([][]float64, len(n.Operands))}
	switch {
	case !graph.Trusted(n.Op):
		op.lock = &r.foreign
	case graph.HasState(n.Op):
		op.lock = new(sync.Mutex)
	}
	op.single = r.base[i].Dtype() == tensor.Float32
	for k, operand := range n.Operands {
		v := r.base[operand]
		op.forms, op.fixed, op.single = append(op.forms, values.FormOf(v)), append(op.fixed, v), op.single || v.Dtype() == tensor.Float32
		if r.varies[operand] && values.IsFloat(v.Dtype()) {
			op.x[k] = r.at(operand)
		}
	}
	if op.narrow = op.single; op.single {
		op = op.widened()
	}
	if k := op.asPointwise(); k != nil {
		return k
	}
	return newMixing(op)
}

// eps is that of the dtype in which the op is run.
func (op *custom) eps() float64 {
	if op.narrow {
		return epsOf(tensor.Float32)
	}
	return epsOf(tensor.Float64)
}

// do runs the op on the operands x, which it may overwrite, and on the fixed ones where x has nil.
func (op *custom) do(x [][]float64) (G.Value, error) {
	operands := slices.Clone(op.fixed)
	for k, data := range x {
		if data != nil {
			operands[k] = op.forms[k].New(data)
		} else if op.lock != nil {
			operands[k] = values.Clone(operands[k])
		}
	}
	if op.lock != nil {
		op.lock.Lock()
		defer op.lock.Unlock()
	}
	if err := op.ctx.Err(); err != nil {
		return nil, err
	}
	return op.run(operands)
}

// at returns the op's result for the operands of do, or nil outside its domain.
func (op *custom) at(x [][]float64) []float64 {
	v, err := op.do(x)
	if err != nil {
		op.recordCrash(op.node, err)
		return nil
	}
	if y := values.Floats(v); len(y) == len(op.y) {
		return y
	}
	return nil
}

// moved returns the varying operands with each finite element x, the e-th of operand k, replaced
// by to(k, e, x).
func (op *custom) moved(to func(k, e int, x float64) float64) [][]float64 {
	all := make([][]float64, len(op.x))
	for k, x := range op.x {
		all[k] = slices.Clone(x)
		for e, v := range x {
			if vec.Finite(v) {
				all[k][e] = to(k, e, v)
			}
		}
	}
	return all
}

// around returns the op with other varying operands, or nil if they are outside its domain.
func (op *custom) around(x [][]float64) *custom {
	near := *op
	near.x, near.fixed = x, slices.Clone(op.fixed)
	for k, data := range x {
		if data != nil {
			near.fixed[k] = op.forms[k].New(data)
			near.x[k] = values.Floats(near.fixed[k]) // as the op's dtype holds them
		}
	}
	if near.y = near.at(make([][]float64, len(x))); near.y == nil {
		return nil
	}
	return &near
}

// nudge is a move of a few units in float32's last place.
const nudge = 0x1p-21

// conditioning turns what a nudge does to a slope into the size of a term. An op's backward is taken
// to round its operands by a quarter of what any other term is allowed.
const conditioning = 1 / nudge / 4

// nudged returns the op a nudge away, with equal elements kept equal, or nil.
func (op *custom) nudged(seed draw.Seed) *custom {
	return op.around(op.moved(func(_, _ int, x float64) float64 { return x + x*nudge*seed.WeightOf(x) }))
}

// saturation is how many times its steepest secant towards 0 the terms of an op's slope are taken
// to be. That makes them about 1 for a sigmoid at the end of its range.
const saturation = 8

// rises returns, for each result, its largest change as the chosen operands shrink to 0 and a little
// past it. A saturated op often forms its slope from terms that are as large as the slope is on the
// way, as in 1 − p, or on the other side of its knee, as in 1 + x/√(x² + ε).
func (op *custom) rises(chosen func(operand int) bool) []float64 {
	rises := make([]float64, len(op.y))
	for _, share := range []float64{1.0 / saturation, 0, -1.0 / saturation} {
		v, err := op.do(op.moved(func(operand, _ int, x float64) float64 {
			if chosen(operand) {
				return share * x
			}
			return x
		}))
		if err != nil || values.FormOf(v).Size() != len(op.y) { // so far away, even a panic only ends the domain
			continue
		}
		for j, y := range values.Floats(v) {
			if rise := math.Abs(y - op.y[j]); vec.Finite(rise) {
				rises[j] = max(rises[j], rise)
			}
		}
	}
	return rises
}
