package replay

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Move is a change in one input node.
type Move struct {
	Node int
	Change
	// Fill, if not nil, writes the change in every element when it is needed, in place of Change.
	Fill func(d []float64)
}

// Side chooses what a walk passes on at a kink.
type Side int

// The sides.
const (
	Between Side = iota // a slope between the two; Gorgonia's own for its ops
	Ahead               // the slope for a step along the direction
	Behind              // the slope for a step against it
)

// Options are those of one walk.
type Options struct {
	Side Side
	// Visit, if not nil, is shown each step in which something changes. It must not keep it.
	Visit func(s *Step)
	// Rough lets large products of float32 matrices be formed in float32. That is twice as fast, and
	// rounds as backprop does, so it serves only to see that the two agree.
	Rough bool
	// Shake, if not 0, seeds random signs with which each error bound is added to its change.
	Shake draw.Seed
}

// Slope is the directional derivative of the weighted sum of the outputs.
type Slope struct {
	Value float64
	// Kinks lists the nodes that have a result on a kink which the direction moves, and
	// Sites counts those results. Crowd is the largest share of one node's results among them.
	Kinks []int
	Sites int
	Crowd float64
	// Blur is the largest error of any differenced op, relative to its change.
	Blur float64
	// Break is Smooth unless an output has no derivative, because of the op at BreakNode.
	Break     diff.Kind
	BreakNode int
}

// Walker replays directions, one at a time.
type Walker struct {
	*Replay
	changes []Change // by node
	fills   []func(d []float64)
	leaps   map[int]leap
	buffers [][]float64 // by slot
	spare   [2][]float64
	step    Step
}

// NewWalker returns a walker with buffers of its own.
func (r *Replay) NewWalker() *Walker {
	return &Walker{Replay: r, changes: make([]Change, len(r.base)), fills: make([]func([]float64), len(r.base)), leaps: map[int]leap{}, buffers: make([][]float64, len(r.slots))}
}

// Walk returns the slope along the direction that makes all the moves at once. Its Value is
// NaN if the context ends.
func (w *Walker) Walk(direction []Move, opts Options) (slope Slope) {
	clear(w.changes)
	clear(w.fills)
	clear(w.leaps)
	start := len(w.stages)
	for _, m := range direction {
		if w.changes[m.Node], w.fills[m.Node] = m.Change, m.Fill; w.first[m.Node] != graph.None {
			start = min(start, w.first[m.Node])
		}
	}
	for s := start; s < len(w.stages); s++ {
		st := &w.stages[s]
		if (st.size > 1<<12 || s == start) && w.ctx.Err() != nil {
			break
		}
		if st.kernel != nil {
			w.advance(st, opts, &slope)
		} else if fill := w.fills[st.node]; fill != nil {
			w.changes[st.node].V = (*w.buffer(st))[:st.size]
			fill(w.changes[st.node].V)
		}
		for _, weights := range st.weights {
			c := w.changes[st.node]
			slope.Value += floats.Dot(weights[c.Lo:c.Hi()], c.V)
			if l, ok := w.leaps[st.node]; ok && l.shows(weights) {
				slope.Break, slope.BreakNode = l.cause, l.origin
			}
		}
	}
	if w.ctx.Err() != nil {
		return Slope{Value: math.NaN()}
	}
	return slope
}

func (w *Walker) buffer(st *stage) *[]float64 {
	if w.buffers[st.slot] == nil {
		w.buffers[st.slot] = make([]float64, w.slots[st.slot])
	}
	return &w.buffers[st.slot]
}

// advance takes one op's step.
func (w *Walker) advance(st *stage, opts Options, slope *Slope) {
	n, s, moved := &w.program.Nodes[st.node], &w.step, false
	s.In = s.In[:0]
	for _, operand := range n.Operands {
		s.In, moved = append(s.In, w.changes[operand]), moved || w.changes[operand].V != nil
	}
	s.Node, s.kernel, s.Out, s.Errs, s.Kinks, s.jumps = st.node, st.kernel, Change{}, nil, s.Kinks[:0], s.jumps[:0]
	if moved {
		s.room, s.rough = [3]*[]float64{w.buffer(st), &w.spare[0], &w.spare[1]}, opts.Rough
		st.kernel.apply(s)
	}
	if len(w.leaps) > 0 || len(s.jumps) > 0 {
		w.leap(s, st.size)
		if _, ok := w.leaps[st.node]; ok && !values.IsFloat(n.Form.Dtype) { // it cannot be followed further
			slope.Break, slope.BreakNode = diff.Jump, st.node
		}
	}
	if !moved {
		return
	}
	if len(s.Kinks) > 0 {
		slope.Kinks, slope.Sites = append(slope.Kinks, st.node), slope.Sites+len(s.Kinks)
		slope.Crowd = max(slope.Crowd, float64(len(s.Kinks))/float64(st.size))
	}
	if err := vec.Norm(s.Errs); err > 0 {
		slope.Blur = max(slope.Blur, err/vec.Norm(s.Out.V))
	}
	s.adjust(opts)
	if opts.Visit != nil {
		opts.Visit(s)
	}
	w.changes[st.node] = s.Out
}

// adjust puts in Out what the options ask for.
func (s *Step) adjust(opts Options) {
	for _, k := range s.Kinks {
		switch opts.Side {
		case Ahead:
			s.Out.V[k.Position-s.Out.Lo] = k.Ahead
		case Behind:
			s.Out.V[k.Position-s.Out.Lo] = k.Behind
		}
	}
	for j := 0; opts.Shake != 0 && j < len(s.Errs); j++ {
		s.Out.V[j] += s.Errs[j] * opts.Shake.Sub(s.Node).Weight(j)
	}
}

// leap is a jump in a node's value, however small the step: one height for a step ahead, and
// one for a step back. It is followed downstream, since a later op may undo it, as the product
// in x·(x ≥ 0) does. Only a jump that reaches an output denies the derivative.
type leap struct {
	heights [2]Change
	origin  int
	cause   diff.Kind
}

func (l leap) shows(weights []float64) bool {
	return slices.ContainsFunc(l.heights[:], func(c Change) bool {
		for j, h := range c.V {
			if h != 0 && weights[c.Lo+j] != 0 {
				return true
			}
		}
		return false
	})
}

// leap passes the leaps of a step's operands through its op, and adds the op's own jumps.
func (w *Walker) leap(s *Step, size int) {
	n, l := &w.program.Nodes[s.Node], leap{origin: s.Node, cause: s.cause}
	var in [2][]Change
	sources := 0
	for side := range in {
		in[side] = make([]Change, len(n.Operands))
	}
	for k, operand := range n.Operands {
		if from, ok := w.leaps[operand]; ok {
			in[0][k], in[1][k], l.origin, l.cause, sources = from.heights[0], from.heights[1], from.origin, from.cause, sources+1
		}
	}
	if k, ok := s.kernel.(*pointwise); ok && k.product && sources > 0 && s.Out.V != nil {
		productKinks(s, in)
	}
	for side := range in {
		var heights []float64
		if slices.ContainsFunc(in[side], func(c Change) bool { return c.V != nil }) {
			step := through(s.kernel, in[side])
			heights = slices.Clone(step.padded(step.Out, 0, size))
		}
		if sources > 1 { // two branches that meet, as in a select, cancel only to rounding
			dropRounding(heights, in[side], epsOf(n.Form.Dtype))
		}
		if heights == nil && len(s.jumps) > 0 {
			heights = make([]float64, size)
		}
		for _, jump := range s.jumps {
			heights[jump.Position] += [2]float64{jump.Ahead, jump.Behind}[side]
		}
		if slices.ContainsFunc(heights, func(h float64) bool { return h != 0 }) {
			l.heights[side] = Change{V: heights}
			w.leaps[s.Node] = l
		}
	}
}

func dropRounding(heights []float64, in []Change, eps float64) {
	for j, h := range heights {
		var terms float64
		for _, c := range in {
			terms += math.Abs(c.At(j))
		}
		if math.Abs(h) <= ulps*eps*terms {
			heights[j] = 0
		}
	}
}

// productKinks finds the kinks of a product of which one factor leaps while the other moves.
func productKinks(s *Step, heights [2][]Change) {
	for e, between := range s.Out.V {
		j, slopes := s.Out.Lo+e, [2]float64{between, between}
		for side, h := range heights {
			slopes[side] += s.In[0].At(j)*h[1].At(j) + s.In[1].At(j)*h[0].At(j)
		}
		if s.kink(j, slopes[0], slopes[1]); slopes[0] == slopes[1] {
			s.Out.V[e] = slopes[0]
		}
	}
}
