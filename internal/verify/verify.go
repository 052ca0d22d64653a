// Package verify decides whether an analytic gradient is the function's.
//
// Everything rests on one step, compare: along a direction or at an element, it estimates the
// slope by a replay and applies the inequality in decide.go. If the two sides do not agree at
// once, it rechecks with the balance of each op (balance.go), which measures the rounding and
// names the ops that are wrong. The other files only choose what to compare.
package verify

import (
	"context"
	"math"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/parallel"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Result is the outcome of a check.
type Result struct {
	Inputs   []Input
	Suspects []Suspect // the ops whose errors reach a wrong gradient, in the program's order
	// Unplaced is a direction that is plainly wrong, if the check ended before it found in which
	// of the direction's inputs.
	Unplaced *Comparison
	// Crash is the panic of an op at a moved point, if that may be why an input is in doubt.
	Crash error
}

// Input is the outcome for one input. It is right if it is not Skipped, Wrong or in Doubt.
type Input struct {
	Skipped bool
	Wrong   bool
	Doubt   Doubt
	Where   int // the element in doubt; -1 for a direction
	// Cause is the node behind a doubt or a coarse resolution, or graph.None.
	Cause int

	At        *Point         // where the verdict was reached
	Analytic  values.Numbers // zeros if there is no gradient; empty if it is Misshapen
	Broken    bool           // Analytic holds a NaN or an infinity
	Misshapen []int          // the gradient's shape, if it is not the input's
	Unreached bool           // no output depends on the input
	Vanishes  bool           // every numeric slope that was taken is 0

	Directions int          // 0 for a check element by element
	Elements   []Comparison // those compared singly
	Along      *Comparison  // a direction that is wrong by more than right elements could be
	Tie        *TieFault
	Block      *evidence.Block // of a large input that is wrong: the elements compared for a picture
	Kinks      []int           // the nodes that have a result on a kink which the input moves

	Norm       float64 // of the finite elements of Analytic
	Resolution float64 // the norm of an error that would have been caught
	Promised   float64 // the same that should have been; 0 under a user's tolerance

	precision
	node, size int
	onKinks    kinkNeeds
}

// Right reports whether the input passes.
func (in *Input) Right() bool { return !in.Skipped && !in.Wrong && in.Doubt == NoDoubt }

// Suspect is an op that does not conserve the directional derivative.
type Suspect struct {
	At       *Point
	Node     int
	Operands []int // the positions of those whose gradient is wrong
}

// Unchecked returns the result of a check of p that has not begun.
func Unchecked(p *graph.Program) Result {
	inputs := make([]Input, len(p.Inputs))
	for k, i := range p.Inputs {
		form := p.Nodes[i].Form
		inputs[k] = Input{Skipped: !values.IsFloat(form.Dtype), Doubt: Cancelled, Cause: graph.None, node: i, size: form.Size()}
	}
	return Result{Inputs: inputs}
}

// Verify checks every input. If the context ends, it returns what it has.
func Verify(ctx context.Context, pt *Point) Result {
	v := newVerifier(ctx, pt, &progress{report: pt.Progress})
	var todo []int
	for k := range v.Inputs {
		if in := &v.Inputs[k]; !in.Skipped && pt.unsteady != graph.None {
			in.Doubt, in.Cause = Unsteady, pt.unsteady
		} else if !in.Skipped {
			todo = append(todo, k)
		}
	}
	if len(todo) == 0 {
		return v.Result
	}
	v.check(todo)
	v.recheckKinks(todo)
	slices.SortStableFunc(v.Suspects, func(a, b Suspect) int { return a.Node - b.Node })
	if slices.ContainsFunc(v.Inputs, func(in Input) bool { return !in.Skipped && !in.Wrong && in.Doubt != NoDoubt }) {
		v.Crash = pt.replay.Crash()
	}
	return v.Result
}

// verifier is the state of the check of one point.
type verifier struct {
	*Point
	Result
	ctx      context.Context
	progress *progress
	flat     float64 // see Scale

	walkers []*replay.Walker // that are not in use
}

// An estimate of zero shows a slope of zero if its uncertainty is within this share of the output
// weights, which is the slope of f(x) = x. Differences in float32 are allowed more.
const flatShare, narrowFlatShare = 1e-6, 1e-4

func newVerifier(ctx context.Context, pt *Point, p *progress) *verifier {
	v := &verifier{Point: pt, Result: Unchecked(pt.Program), ctx: ctx, progress: p}
	share := flatShare
	if len(pt.Narrow()) > 0 {
		share = narrowFlatShare
	}
	for _, weights := range pt.Job.Weights {
		for _, w := range weights {
			v.flat = max(v.flat, share*math.Abs(w*pt.scale))
		}
	}
	return v
}

// check compares the two sides for some inputs.
func (v *verifier) check(todo []int) {
	v.describe(todo)
	var open []int
	for _, k := range todo {
		if in := &v.Inputs[k]; in.Analytic.Len() == 0 {
			in.Wrong, in.Misshapen = true, append([]int{}, v.Run.Grads[k].Shape()...)
		} else {
			open = append(open, k)
		}
	}
	tiny, large := v.divide(open)
	total := len(large)
	for _, k := range tiny {
		total += v.Inputs[k].size
	}
	v.progress.advance(v.ctx, 0, total)
	v.byDirections(large)
	for _, k := range tiny {
		v.byElements(k, true)
	}
	if !v.VerdictOnly {
		v.illustrate(large)
	}
}

// describe fills in what is known of some inputs before any comparison.
func (v *verifier) describe(todo []int) {
	nodes, varies, size := v.Program.Nodes, v.replay.Varies(), 0
	inSingle := make([]bool, len(nodes)) // backprop reaches the node through float32
	for i, n := range slices.Backward(nodes) {
		inSingle[i], size = inSingle[i] || n.Form.Dtype == tensor.Float32, size+n.Form.Size()
		for _, operand := range n.Operands {
			inSingle[operand] = inSingle[operand] || inSingle[i] && varies[i]
		}
	}
	parallel.For(len(todo), size > 1<<16, func() func(int) {
		return func(j int) {
			in := &v.Inputs[todo[j]]
			if in.At, in.Unreached, in.Vanishes, in.precision = v.Point, !varies[in.node], true, double; inSingle[in.node] {
				in.precision = single
			}
			in.Analytic = v.gradient(todo[j])
			if in.Norm = in.Analytic.Norm(); !vec.Finite(in.Norm) {
				sound := slices.DeleteFunc(slices.Clone(in.Analytic.Floats()), func(g float64) bool { return !vec.Finite(g) })
				in.Norm, in.Broken = min(vec.Norm(sound), math.MaxFloat64), len(sound) < in.size
			}
			if v.Tolerance == nil {
				in.Promised = in.promised * in.Norm
			}
		}
	})
}

// each calls visit for n pieces of work, on all cores if that pays.
func (v *verifier) each(n int, nanoseconds float64, visit func(w *replay.Walker, i int)) {
	var mu sync.Mutex
	var used []*replay.Walker
	parallel.For(n, float64(n)*nanoseconds > 1e5, func() func(int) {
		mu.Lock()
		defer mu.Unlock()
		if len(v.walkers) == 0 {
			v.walkers = append(v.walkers, v.replay.NewWalker())
		}
		w := v.walkers[0]
		v.walkers, used = v.walkers[1:], append(used, w)
		return func(i int) { visit(w, i) }
	})
	v.walkers = append(used, v.walkers...)
}

// note records what a comparison says of one input, short of its being wrong.
func (in *Input) note(c *Comparison) {
	if c.Doubt != NoDoubt && (in.Doubt == NoDoubt || c.Doubt == Cancelled) {
		in.Doubt, in.Where, in.Cause = c.Doubt, c.Position, c.Cause
	}
	in.Vanishes = in.Vanishes && c.Numeric == 0
	in.Kinks = union(in.Kinks, c.Kinks)
	in.onKinks.add(c.needs)
}

// suspect records the ops behind a comparison that is wrong.
func (v *verifier) suspect(found ...Suspect) {
	for _, s := range found {
		if at := slices.IndexFunc(v.Suspects, func(known Suspect) bool { return known.Node == s.Node }); at >= 0 {
			v.Suspects[at].Operands = union(v.Suspects[at].Operands, s.Operands)
		} else {
			v.Suspects = append(v.Suspects, s)
		}
	}
}

// union returns the numbers of two sorted lists, sorted. It may return a itself.
func union(a, b []int) []int {
	if len(b) == 0 {
		return a
	}
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// progress counts the steps of a check.
type progress struct {
	report      func(done, total int)
	mu          sync.Mutex
	done, total int
}

// advance adds to the steps done and to do, and reports any that were done.
func (p *progress) advance(ctx context.Context, done, total int) {
	if p.report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = p.done+done, p.total+total
	if done > 0 && ctx.Err() == nil {
		p.report(p.done, p.total)
	}
}
