package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/oprule"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// loneOp is a culprit that has been checked alone, with one operand whose gradient is wrong. Its methods
// run experiments on it. With u for the upstream gradient, the true gradient is a sum of terms:
//
//	gradient[j] = Σ u[i] · ∂output[i]/∂x[j]
//
// The derivatives for one j are a column of the op's Jacobian, and those for one i a row. A column of
// the true Jacobian costs one finite difference, and a row of the op's own costs one backward pass.
type loneOp struct {
	ctx   context.Context
	point *verify.Point
	input int // the position of the operand among the inputs of the point's program

	x        tensorData // the operand
	output   tensorData
	upstream []float64
	// sample has only the elements that are off all kinks. Its wrong ones are sorted, worst first.
	sample sample

	columns map[int]column // by position in x
}

// tensorData is a value in float64.
type tensorData struct {
	shape    []int
	elements []float64
}

func dataOf(v G.Value) tensorData { return tensorData{shape: v.Shape(), elements: values.Floats(v)} }

// newLoneOp returns the op of a check of one op whose k-th input fails. It returns nil unless some element
// of that input's gradient differs from a true slope that is certain.
func newLoneOp(ctx context.Context, in verify.Input, k int) *loneOp {
	if in.At == nil || in.Misshapen != nil {
		return nil
	}
	s := sample{
		analytic: in.Analytic,
		all:      certain(slices.Clone(in.Elements)),
		wrong:    certain(in.Worst()),
	}
	if len(s.wrong) == 0 {
		return nil
	}
	p := in.At.Program
	return &loneOp{
		ctx:      ctx,
		point:    in.At,
		input:    k,
		x:        dataOf(in.At.Base[p.Inputs[k]]),
		output:   dataOf(in.At.Base[p.Outputs[0]]),
		upstream: in.At.Job.Weights[0],
		sample:   s,
		columns:  map[int]column{},
	}
}

func (o *loneOp) node() *graph.Node { return &o.point.Program.Nodes[o.point.Program.Outputs[0]] }

func (o *loneOp) xOf(e verify.Comparison) float64 { return o.x.elements[e.Position] }

func (o *loneOp) sortedByX(elements []verify.Comparison) []verify.Comparison {
	return slices.SortedStableFunc(slices.Values(elements), func(a, b verify.Comparison) int { return cmp.Compare(o.xOf(a), o.xOf(b)) })
}

// smallSample returns the worst elements and some right ones, for a test that needs finite differences of each.
func (o *loneOp) smallSample() []verify.Comparison {
	const mostOfEach = 12
	right := slices.DeleteFunc(slices.Clone(o.sample.all), func(e verify.Comparison) bool { return e.Wrong })
	return slices.Concat(o.sample.wrong[:min(len(o.sample.wrong), mostOfEach)], right[:min(len(right), mostOfEach)])
}

// leaf returns the node of x.
func (o *loneOp) leaf() int { return o.point.Program.Inputs[o.input] }

// isUsers reports whether the user wrote the op's backward pass.
func (o *loneOp) isUsers() bool { return hasUsersBackward(o.node(), o.point.Job) }

func hasUsersBackward(n *graph.Node, job backprop.Job) bool {
	return oprule.IsCustom(n) || job.Overrides.Has(n.Op)
}

// operandName returns what a sentence calls one of the op's operands, given its node.
func (o *loneOp) operandName(leaf int) string {
	operands := o.node().Operands
	if len(operands) == 1 {
		return "the input"
	}
	return fmt.Sprint("input ", slices.Index(operands, leaf))
}

// valueName is like operandName, for a node that may be the output too.
func (o *loneOp) valueName(node int) string {
	if node == o.point.Program.Outputs[0] {
		return "the output"
	}
	return o.operandName(node)
}

// backward returns the gradient that the op gives x for an upstream gradient, or nil if it fails.
func (o *loneOp) backward(upstream []float64) []float64 {
	return o.backwardOf(o.point.Program, upstream)
}

// backwardWith is like backward, with other elements in one operand.
func (o *loneOp) backwardWith(leaf int, elements []float64) []float64 {
	return o.backwardOf(o.programWith(leaf, elements), o.upstream)
}

func (o *loneOp) programWith(leaf int, elements []float64) *graph.Program {
	v := values.FormOf(o.point.Base[leaf]).New(slices.Clone(elements))
	return o.point.Program.WithValues(map[int]G.Value{leaf: v})
}

// pointWith returns the op's point with other elements in x.
func (o *loneOp) pointWith(elements []float64) (*verify.Point, error) {
	check := verify.Check{Program: o.programWith(o.leaf(), elements), Job: o.point.Job, Seed: o.point.Seed, VerdictOnly: true}
	return check.Prepare(o.ctx)
}

func (o *loneOp) backwardOf(p *graph.Program, upstream []float64) []float64 {
	job := o.point.Job
	job.Weights = [][]float64{upstream}
	run, err := backprop.Run(o.ctx, p, job)
	if err != nil || run.Grads[o.input] == nil {
		return nil
	}
	gradient := values.Floats(run.Grads[o.input])
	if len(gradient) != len(o.x.elements) {
		return nil
	}
	return gradient
}

// compare checks some elements of x's gradient for another upstream gradient. It returns those whose true
// slope is certain.
func (o *loneOp) compare(upstream []float64, positions ...int) []verify.Comparison {
	pt, _, err := o.point.Alone(o.ctx, o.point.Program.Outputs[0], upstream, false)
	if err != nil {
		return nil
	}
	return certain(pt.CompareElements(o.ctx, o.input, positions))
}

// certain drops the comparisons that are on a kink or in doubt.
func certain(compared []verify.Comparison) []verify.Comparison {
	return slices.DeleteFunc(compared, func(e verify.Comparison) bool {
		return len(e.Kinks) > 0 || e.Doubt != verify.NoDoubt
	})
}

// otherUpstream returns a random upstream gradient that is independent of the op's own.
func (o *loneOp) otherUpstream() []float64 {
	return verify.RandomWeights(o.point.Program.WeightForms(), o.point.Seed.Sub(1))[0]
}

// oneHot returns the upstream gradient that selects one element of the output.
func (o *loneOp) oneHot(output int) []float64 {
	upstream := make([]float64, len(o.upstream))
	upstream[output] = 1
	return upstream
}

// column is the true derivatives of all outputs with respect to one element of x.
type column struct {
	verify.Response
	exists bool  // there is no kink or jump
	feeds  []int // the outputs whose derivative is clearly not 0, in order
}

// column returns the column of the true Jacobian for a position in x.
func (o *loneOp) column(position int) column {
	c, known := o.columns[position]
	if !known {
		c = columnAt(o.point, o.input, position)
		o.columns[position] = c
	}
	return c
}

// columnAt measures the column for a position in the k-th input of an op alone.
func columnAt(pt *verify.Point, k, position int) column {
	var c column
	c.Response, c.exists = pt.Response(k, replay.Change{Start: position, Values: []float64{1}})
	for output := c.Change.Start; output < c.Change.End(); output++ {
		if math.Abs(c.Change.At(output)) > fitMargin*c.ErrorBounds.At(output) {
			c.feeds = append(c.feeds, output)
		}
	}
	return c
}

// isFunctionOfX reports whether the op is elementwise, and its other operands are scalars.
func (o *loneOp) isFunctionOfX() bool {
	isOtherTensor := func(leaf int) bool { return leaf != o.leaf() && values.Size(o.point.Base[leaf].Shape()) > 1 }
	return o.isElementwise() && !slices.ContainsFunc(o.node().Operands, isOtherTensor)
}

// isElementwise reports whether each output depends only on the operands' elements at its own position.
func (o *loneOp) isElementwise() bool {
	return len(o.x.elements) == len(o.output.elements) && o.column(o.sample.wrong[0].Position).Elementwise
}
