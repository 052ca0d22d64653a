package replay

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// argument names a tensor of which other nodes are elementwise functions: the value of one node, if
// first and second are equal, or else the difference between those of two.
type argument struct{ first, second int }

// Composite is two or more ops whose kinks lie in one and the same argument, element by element. Those of
// max(z, 0) and |z| lie in z, and those of max(a, b) and |a − b| in a − b. What they compute at one
// position is thus a function of one number.
type Composite struct {
	Nodes []int

	argument  argument
	arguments []argument // of all nodes
}

// Composites returns those that some nodes on kinks form.
func (r *Replay) Composites(kinks []int) (composites []Composite) {
	arguments := r.arguments()
	for _, node := range kinks {
		arg, ok := r.commonArgument(node, arguments)
		switch {
		case ok:
		case r.choosesOperand(node):
			arg = r.differenceOfOperands(node)
		default:
			continue
		}
		at := slices.IndexFunc(composites, func(c Composite) bool { return c.argument == arg })
		if at < 0 {
			at = len(composites)
			composites = append(composites, Composite{argument: arg, arguments: arguments})
		}
		composites[at].Nodes = append(composites[at].Nodes, node)
	}
	return slices.DeleteFunc(composites, func(c Composite) bool { return len(c.Nodes) < 2 })
}

// WalkComposite moves each element of a composite's argument by 1, and takes only the steps of the
// elementwise functions of it. Those are for opts.Visit to see.
func (w *Walker) WalkComposite(c Composite, opts Options) {
	moved := c.argument.first
	ones := slices.Repeat([]float64{1}, w.replay.sizeOf(moved))
	first := w.begin([]Move{{Node: moved, Change: Change{Values: ones}}})

	stages := w.replay.schedule.stages
	for i := first + 1; i < len(stages); i++ {
		node := stages[i].node
		if c.arguments[node] == c.argument || slices.Contains(c.Nodes, node) {
			w.applyOp(&stages[i], opts, new(Slope))
		}
	}
}

// arguments returns, for each node, the earliest argument of which it is an elementwise function.
func (r *Replay) arguments() []argument {
	arguments := make([]argument, len(r.kernels))
	for node := range arguments {
		common, ok := r.commonArgument(node, arguments)
		switch {
		case ok:
			arguments[node] = common
		case r.subtractsOperands(node):
			arguments[node] = r.differenceOfOperands(node)
		default:
			arguments[node] = argument{first: node, second: node}
		}
	}
	return arguments
}

// commonArgument returns the argument that all varying operands of an elementwise node share, if they do.
func (r *Replay) commonArgument(node int, arguments []argument) (common argument, ok bool) {
	_, isIdentity := r.kernels[node].(identity)
	if !isIdentity && r.elementwiseKernel(node) == nil {
		return argument{}, false
	}
	common.first = graph.None
	for _, source := range r.operandsOf(node) {
		if !r.varies[source] {
			continue
		}
		if common.first != graph.None && common != arguments[source] {
			return argument{}, false
		}
		common = arguments[source]
	}
	return common, true
}

// elementwiseKernel returns a node's kernel if that pairs the elements at equal positions, or else nil.
func (r *Replay) elementwiseKernel(node int) *pointwise {
	k, isPointwise := r.kernels[node].(*pointwise)
	if !isPointwise || slices.Contains(k.isBroadcast, true) {
		return nil
	}
	return k
}

// choosesOperand reports whether a node is the larger or the smaller of two, element by element.
func (r *Replay) choosesOperand(node int) bool {
	k := r.elementwiseKernel(node)
	return k != nil && k.irregularAreTies
}

// subtractsOperands reports whether a node changes only with the difference between its two operands.
func (r *Replay) subtractsOperands(node int) bool {
	k := r.elementwiseKernel(node)
	if k == nil || len(k.slopes) != 2 {
		return false
	}
	areUniform := k.slopes[0].Len() == 1 && k.slopes[1].Len() == 1
	return areUniform && k.slopes[0].At(0) == -k.slopes[1].At(0)
}

// differenceOfOperands names the difference between a node's two operands, whatever its sign.
func (r *Replay) differenceOfOperands(node int) argument {
	operands := r.operandsOf(node)
	return argument{first: slices.Min(operands), second: slices.Max(operands)}
}
