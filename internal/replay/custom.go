package replay

import (
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// custom is an op of which nothing is known but what running it shows, at one point.
type custom struct {
	runner  *runner
	node    *graph.Node
	forward graph.Func
	lock    *sync.Mutex // nil if the op may run concurrently
	seed    draw.Seed

	forms    []values.Form // of the operands, as the op is run
	operands []G.Value     // in those forms
	x        [][]float64   // the elements of each float operand that varies; nil for the others
	y        []float64     // the result

	userFloat32   bool // the user runs the op in float32
	runsInFloat32 bool // the replay must do so too

	// forwardRounding returns how far each result of the user's float32 op is from this one's. It is nil
	// unless this op runs in float64 in place of that one.
	forwardRounding func() []float64
}

// newCustomKernel returns a kernel that differences a node's op: in float64 if that is the same function,
// and once for all directions if the op is elementwise.
func (r *Replay) newCustomKernel(node int) kernel {
	op := r.newCustom(node)
	if op.userFloat32 {
		return op.float32Kernel()
	}
	return op.kernel()
}

// kernel returns a kernel that differences the op in the dtype that it has.
func (op *custom) kernel() kernel {
	k := op.asPointwise()
	if k != nil {
		return k
	}
	return newMixing(op)
}

// newCustom returns a node's op, as the user runs it.
func (r *Replay) newCustom(node int) *custom {
	n := &r.program.Nodes[node]
	op := &custom{
		runner:      r.runner,
		node:        n,
		forward:     n.Func(),
		seed:        r.seed.Sub(node),
		x:           make([][]float64, len(n.Operands)),
		y:           r.Floats(node),
		userFloat32: r.base[node].Dtype() == tensor.Float32,
	}
	switch {
	case !isTrusted(n): // it may share state with any other such op
		op.lock = &r.runner.untrusted
	case hasState(n):
		op.lock = new(sync.Mutex)
	}
	for operand, source := range n.Operands {
		v := r.base[source]
		op.forms = append(op.forms, values.FormOf(v))
		op.operands = append(op.operands, v)
		if v.Dtype() == tensor.Float32 {
			op.userFloat32 = true
		}
		if r.varies[source] && values.IsFloat(v.Dtype()) {
			op.x[operand] = r.Floats(source)
		}
	}
	op.runsInFloat32 = op.userFloat32
	return op
}

// customOf returns the op that a kernel differences, or nil for an exact kernel.
func customOf(k kernel) *custom {
	switch k := k.(type) {
	case *pointwise:
		return k.op
	case *mixing:
		return k.op
	}
	return nil
}

// goal returns the relative error at which a difference is precise enough.
func (op *custom) goal() float64 {
	if op.userFloat32 {
		return op.runner.goals.Single
	}
	return op.runner.goals.Double
}

// eps is that of the dtype in which the op is run.
func (op *custom) eps() float64 {
	if op.runsInFloat32 {
		return float32Eps
	}
	return float64Eps
}

// run runs the op with the elements x in place of its operands. Where x has nil, the operand stays.
// The op may overwrite x.
func (op *custom) run(x [][]float64) (G.Value, error) {
	operands := slices.Clone(op.operands)
	for operand, elements := range x {
		switch {
		case elements != nil:
			operands[operand] = op.forms[operand].New(elements)
		case op.lock != nil: // such an op may also write to its operands
			operands[operand] = values.Clone(operands[operand])
		}
	}
	if op.lock != nil {
		op.lock.Lock()
		defer op.lock.Unlock()
	}
	err := op.runner.ctx.Err()
	if err != nil {
		return nil, err
	}
	return op.forward(operands)
}

// unmoved returns the argument of run that replaces no operand.
func (op *custom) unmoved() [][]float64 { return make([][]float64, len(op.x)) }

// resultAt is like run, but returns nil outside the op's domain, and records a panic.
func (op *custom) resultAt(x [][]float64) []float64 {
	v, err := op.run(x)
	if err != nil {
		op.runner.recordCrash(op.node, err)
		return nil
	}
	y := values.Floats(v)
	if len(y) != len(op.y) {
		return nil
	}
	return y
}

// mapOperands returns a copy of the varying operands, with each finite element x replaced by f of it.
func (op *custom) mapOperands(f func(operand, position int, x float64) float64) [][]float64 {
	mapped := make([][]float64, len(op.x))
	for operand, elements := range op.x {
		mapped[operand] = slices.Clone(elements)
		for position, x := range elements {
			if vec.Finite(x) {
				mapped[operand][position] = f(operand, position, x)
			}
		}
	}
	return mapped
}

// movedTo returns the op at other varying operands, or nil if they are outside its domain. It keeps x.
func (op *custom) movedTo(x [][]float64) *custom {
	moved := *op
	moved.x = x
	moved.operands = slices.Clone(op.operands)
	for operand, elements := range x {
		if elements != nil {
			moved.operands[operand] = op.forms[operand].New(elements)
			moved.x[operand] = values.Floats(moved.operands[operand]) // as the op's dtype holds them
		}
	}
	moved.y = moved.resultAt(moved.unmoved())
	if moved.y == nil {
		return nil
	}
	return &moved
}
