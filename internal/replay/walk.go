package replay

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/gradcheck/gradcheck/internal/diff"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// largeStageElements is the size of a stage above which a walk first looks whether its context has ended.
// For a smaller stage, looking would be a good part of the work.
const largeStageElements = 1 << 12

// Move is a change in one input node.
type Move struct {
	Node int
	Change
	// Fill, if not nil, writes the change in every element when it is needed, in place of Change.
	Fill func(change []float64)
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
	// Float32Products lets large products of float32 matrices be formed in float32. That is twice as fast, and
	// rounds as backprop does, so it serves only to see that the two agree.
	Float32Products bool
	// PerturbSeed, if not 0, seeds random signs with which each error bound is added to its change.
	// The walk then shows what those errors do to the slope.
	PerturbSeed draw.Seed
}

// Slope is the directional derivative of the weighted sum of the outputs.
type Slope struct {
	Value float64
	// Kinks lists the nodes that have a result on a kink which the direction moves.
	Kinks []int
	// KinkCount is the number of those results.
	KinkCount int
	// KinkShare is the largest share of one node's results that are among them.
	KinkShare float64
	// RelativeError is the largest error bound of any differenced op, relative to its change.
	RelativeError float64
	// Break is Smooth unless an output has no derivative, because of the op at BreakNode.
	Break     diff.Kind
	BreakNode int
}

// Walker replays directions, one at a time.
type Walker struct {
	replay  *Replay
	buffers [][]float64 // those of the schedule, made on first use
	step    Step        // reused for each op

	// The state of one walk, by node.
	changes []Change
	fills   []func(change []float64)
	jumps   map[int]jump
}

// NewWalker returns a walker with buffers of its own.
func (r *Replay) NewWalker() *Walker {
	return &Walker{
		replay:  r,
		buffers: make([][]float64, len(r.schedule.bufferSizes)),
		changes: make([]Change, len(r.base)),
		fills:   make([]func([]float64), len(r.base)),
		jumps:   map[int]jump{},
	}
}

// Walk returns the slope along the direction that makes all the moves at once. Its Value is
// NaN if the context ends.
func (w *Walker) Walk(direction []Move, opts Options) Slope {
	ctx := w.replay.runner.ctx
	stages := w.replay.schedule.stages
	first := w.begin(direction)

	var slope Slope
	for i := first; i < len(stages); i++ {
		st := &stages[i]
		if (i == first || st.size > largeStageElements) && ctx.Err() != nil {
			break
		}
		if st.kernel == nil {
			w.fillInput(st)
		} else {
			w.applyOp(st, opts, &slope)
		}
		for _, weights := range st.weights {
			w.addOutput(st.node, weights, &slope)
		}
	}
	if ctx.Err() != nil {
		return Slope{Value: math.NaN()}
	}
	return slope
}

// begin forgets the last walk and takes a new direction. It returns the first stage that the direction moves.
func (w *Walker) begin(direction []Move) (first int) {
	clear(w.changes)
	clear(w.fills)
	clear(w.jumps)
	sc := &w.replay.schedule
	first = len(sc.stages)
	for _, m := range direction {
		w.changes[m.Node] = m.Change
		w.fills[m.Node] = m.Fill
		if sc.stageOf[m.Node] != graph.None {
			first = min(first, sc.stageOf[m.Node])
		}
	}
	return first
}

// bufferOf returns the buffer for a stage's change.
func (w *Walker) bufferOf(st *stage) *[]float64 {
	if w.buffers[st.buffer] == nil {
		w.buffers[st.buffer] = make([]float64, w.replay.schedule.bufferSizes[st.buffer])
	}
	return &w.buffers[st.buffer]
}

// fillInput asks for the change in an input whose move has a Fill.
func (w *Walker) fillInput(st *stage) {
	fill := w.fills[st.node]
	if fill == nil {
		return
	}
	change := resize(w.bufferOf(st), st.size)
	fill(change)
	w.changes[st.node].Values = change
}

// addOutput adds the weighted change in an output to the slope.
func (w *Walker) addOutput(node int, weights []float64, slope *Slope) {
	c := w.changes[node]
	slope.Value += floats.Dot(weights[c.Start:c.End()], c.Values)

	j, hasJump := w.jumps[node]
	if hasJump && j.hasWeight(weights) {
		slope.Break = j.cause
		slope.BreakNode = j.origin
	}
}

// applyOp takes one op's step, and notes in slope what the op met.
func (w *Walker) applyOp(st *stage, opts Options, slope *Slope) {
	n := &w.replay.program.Nodes[st.node]
	s := &w.step
	s.reset(st)
	moves := false
	for _, source := range n.Operands {
		s.In = append(s.In, w.changes[source])
		moves = moves || w.changes[source].moves()
	}
	if moves {
		s.buffers.result = w.bufferOf(st)
		s.float32Products = opts.Float32Products
		st.kernel.apply(s)
	}

	// A jump can arrive where nothing else moves, as after a comparison.
	if len(w.jumps) > 0 || len(s.jumps) > 0 {
		w.passJumps(s, st.size)
		_, hasJump := w.jumps[st.node]
		if hasJump && !values.IsFloat(n.Form.Dtype) { // it cannot be followed further
			slope.Break = diff.Jump
			slope.BreakNode = st.node
		}
	}
	if !moves {
		return
	}

	slope.note(s, st.size)
	s.takeSide(opts.Side)
	if opts.PerturbSeed != 0 {
		s.perturb(opts.PerturbSeed)
	}
	if opts.Visit != nil {
		opts.Visit(s)
	}
	w.changes[st.node] = s.Out
}

// reset empties the step for another stage, and keeps its memory.
func (s *Step) reset(st *stage) {
	s.Node = st.node
	s.kernel = st.kernel
	s.In = s.In[:0]
	s.Out = Change{}
	s.ErrorBounds = nil
	s.NoisyStep = 0
	s.Kinks = s.Kinks[:0]
	s.jumps = s.jumps[:0]
}

// note records the kinks and the error bounds of a step whose op has size results.
func (slope *Slope) note(s *Step, size int) {
	if len(s.Kinks) > 0 {
		slope.Kinks = append(slope.Kinks, s.Node)
		slope.KinkCount += len(s.Kinks)
		slope.KinkShare = max(slope.KinkShare, float64(len(s.Kinks))/float64(size))
	}
	bound := vec.Norm(s.ErrorBounds)
	if bound > 0 {
		slope.RelativeError = max(slope.RelativeError, bound/vec.Norm(s.Out.Values))
	}
}

// takeSide puts one side's slope in Out at each kink.
func (s *Step) takeSide(side Side) {
	for _, kink := range s.Kinks {
		switch side {
		case Ahead:
			s.Out.Values[kink.Position-s.Out.Start] = kink.Ahead
		case Behind:
			s.Out.Values[kink.Position-s.Out.Start] = kink.Behind
		}
	}
}

// perturb moves each element of Out by about its error bound, up or down at random.
func (s *Step) perturb(seed draw.Seed) {
	for offset, bound := range s.ErrorBounds {
		s.Out.Values[offset] += bound * seed.Sub(s.Node).Weight(offset)
	}
}
