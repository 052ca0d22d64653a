package replay

import (
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// Plan is the part of a program that lies between some leaves and the outputs.
// The leaves' elements are numbered as if they were joined end to end.
type Plan struct {
	Float32 bool    // some of it is in float32
	Exact   bool    // it has no opaque op
	Narrow  bool    // an opaque op runs in float32
	Buried  bool    // such an op reads more than the leaves and their copies
	Work    float64 // about the nanoseconds of a pass in which one element moves
	Fan     float64 // the most results that one element feeds, on average

	r       *Replay
	stages  []stage
	outputs []output
}

// stage is one node of a plan.
type stage struct {
	node     int
	kernel   kernel // nil for a leaf
	operands []int  // stages; graph.None for an operand that stays
	offset   int    // of a leaf's elements
	size     int
	linear   bool // its change is proportional to the step, so is computed once a line
	scaled   bool // it is linear, and something that is not reads it
}

type output struct {
	stage   int
	weights []float64
}

// Plan returns the plan for the leaves, or nil if no weighted output depends on them.
func (r *Replay) Plan(leaves ...int) *Plan {
	p := &Plan{r: r, Exact: true}
	offsets, size := map[int]int{}, 0
	for _, i := range leaves {
		offsets[i] = size
		size += r.program.Nodes[i].Form.Size()
	}
	stageOf := map[int]int{}
	for i, on := range r.program.Between(leaves...) {
		if on {
			stageOf[i] = len(p.stages)
			p.add(i, offsets[i], stageOf)
			p.Fan = max(p.Fan, float64(p.stages[stageOf[i]].size)/float64(size))
		}
	}
	for k, i := range r.program.Outputs {
		if s, ok := stageOf[i]; ok && r.weights[k] != nil {
			p.outputs = append(p.outputs, output{s, r.weights[k]})
		}
	}
	if len(p.outputs) == 0 {
		return nil
	}
	return p
}

func (p *Plan) add(i, offset int, stageOf map[int]int) {
	n := &p.r.program.Nodes[i]
	s := stage{node: i, kernel: p.r.kernels[i], offset: offset, size: values.Size(n.Form.Shape), linear: true}
	p.Float32 = p.Float32 || n.Form.Dtype == tensor.Float32
	moves, sparse := make([]bool, len(n.Operands)), true
	for k, operand := range n.Operands {
		from, ok := stageOf[operand]
		if moves[k] = ok; !ok {
			from = graph.None
		} else {
			_, isCopy := p.stages[from].kernel.(identity)
			s.linear = s.linear && p.stages[from].linear
			sparse = sparse && (p.stages[from].kernel == nil || isCopy && p.stages[from].linear)
		}
		s.operands = append(s.operands, from)
	}
	if s.kernel != nil {
		s.linear = s.linear && isLinear(s.kernel, moves)
		p.Work += costOf(s.kernel, s.size, sparse)
	}
	for _, from := range s.operands {
		if from != graph.None && !s.linear {
			p.stages[from].scaled = p.stages[from].linear
		}
	}
	if o, ok := s.kernel.(*opaque); ok {
		p.Exact, p.Narrow, p.Buried = false, p.Narrow || o.narrow, p.Buried || o.narrow && !sparse
	}
	p.stages = append(p.stages, s)
}
