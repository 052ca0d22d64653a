package randgraph

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/oracle"
	"github.com/gradcheck/gradcheck/internal/values"
)

const (
	// noisySamples is the number of times that the oracle is run with simulated rounding.
	noisySamples = 3
	// clearance is how many times larger than rounding a difference must be to mean anything.
	clearance = 10
)

// Truth is the oracle's gradient for one input, element by element. It is the exact
// derivative about the values that the nodes hold in the graph's dtype.
type Truth struct {
	Gradient []float64
	// Slack is how far from Gradient other valid slopes on kinks could lead.
	Slack []float64
	// Spread is how far Gradient moves when the forward pass rounds otherwise.
	Spread []float64

	terms []float64 // the sizes of the terms that add up to Gradient
}

// Admits reports whether an estimate of one element, with its uncertainty, can be true.
func (t Truth) Admits(element int, estimate, uncertainty float64) bool {
	own := clearance * (t.Spread[element] + 0x1p-52*t.terms[element])
	return math.Abs(estimate-t.Gradient[element]) <= uncertainty+t.Slack[element]+own
}

// distance returns the norm of what no choice of slopes on kinks explains in a gradient.
func (t Truth) distance(gradient []float64) float64 {
	return norm(tabulate(len(gradient), func(i int) float64 { return max(math.Abs(gradient[i]-t.Gradient[i])-t.Slack[i], 0) }))
}

// norm is infinite if any element is not finite.
func norm(x []float64) float64 {
	if !finite(x) {
		return math.Inf(1)
	}
	return floats.Norm(x, 2)
}

func finite(x []float64) bool { return largest(x) <= math.MaxFloat64 }

func (g *graph) differentiate(a *oracle.Arithmetic, at point) [][]oracle.Derivative {
	inputs := variables(a, at)
	return oracle.Gradient(g.formula(a, inputs), inputs...)
}

func variables(a *oracle.Arithmetic, at point) [][]num {
	return tabulate(len(at), func(k int) []num { return a.Variables(at[k]) })
}

// formula returns the cost.
func (g *graph) formula(a *oracle.Arithmetic, inputs [][]num) num {
	results := make([][]num, len(g.nodes))
	for _, n := range g.nodes {
		if k := slices.Index(g.inputs, n); k >= 0 {
			results[n.id] = inputs[k]
		} else if n.op == nil {
			results[n.id] = a.Constants(n.values)
		} else {
			results[n.id] = g.evaluate(n, func(x *node) []num { return results[x.id] })
		}
	}
	costs := tabulate(len(g.outputs), func(k int) num { return oracle.Dot(results[g.outputs[k].id], a.Constants(g.upstreams[k])) })
	return oracle.Sum(costs)
}

func (g *graph) truth(at point) []Truth {
	truths := make([]Truth, len(at))
	for k, exact := range g.differentiate(oracle.Float64(), at) {
		t := &truths[k]
		t.Spread = make([]float64, len(exact))
		for _, d := range exact {
			t.Gradient, t.Slack, t.terms = append(t.Gradient, d.Value), append(t.Slack, d.Slack), append(t.terms, d.Terms)
		}
	}
	for sample := range uint64(noisySamples) {
		for k, noisy := range g.differentiate(oracle.Noisy(g.ulp(), sample), at) {
			for i, d := range noisy {
				truths[k].Spread[i] = max(truths[k].Spread[i], math.Abs(d.Value-truths[k].Gradient[i])-truths[k].Slack[i])
			}
		}
	}
	return truths
}

// backprop returns the gradients that a plain Gorgonia machine gives.
func (g *graph) backprop(at point, f fault) ([][]float64, error) {
	cost, inputs, err := g.cost(at, f)
	if err != nil {
		return nil, err
	}
	if g.lisp {
		err = G.NewLispMachine(cost.Graph().ExactSubgraphRoots(cost)).RunAll()
	} else {
		err = G.NewTapeMachine(cost.Graph()).RunAll()
	}
	if err != nil {
		return nil, err
	}
	if !finite(values.Floats(cost.Value())) {
		return nil, errNotFinite
	}
	grads := make([][]float64, len(inputs))
	for k, n := range inputs {
		grad, err := n.Grad()
		if err != nil {
			return nil, err
		}
		grads[k] = values.Floats(grad)
	}
	return grads, nil
}

// The reasons for which a graph is drawn again, besides an error of Gorgonia's.
var (
	errNotFinite = errors.New("a value or a gradient is not finite")
	errDisagrees = errors.New("a plain machine disagrees with the oracle")
	errKinksMeet = errors.New("kinks cancel, and a plain machine misses the derivative that is left")
	errNoFault   = errors.New("no fault counts")
)

// promised is the relative error of a gradient that a check must catch.
func (g *graph) promised() float64 {
	if g.dtype == tensor.Float32 {
		return 1e-3
	}
	return 1e-6
}

// baseline is what is known of the right graph at one point, for each input.
type baseline struct {
	at       point
	truth    []Truth
	right    [][]float64 // from a plain machine
	rounding []float64   // in norm: the larger of what right shows and what the oracle expects
	promised []float64   // the promised size, in norm
}

// measure runs the right graph on the oracle and on a machine, which must agree.
func (g *graph) measure(at point) (*baseline, error) {
	// Below this, the terms of a gradient underflow.
	underflow := map[tensor.Dtype]float64{tensor.Float32: 1e-35, tensor.Float64: 1e-300}[g.dtype]
	base := &baseline{at: at, truth: g.truth(at)}
	for _, t := range base.truth {
		if !finite(slices.Concat(t.Gradient, t.Slack, t.Spread)) {
			return nil, errNotFinite
		}
	}
	var err error
	if base.right, err = g.backprop(at, fault{}); err != nil {
		return nil, err
	}
	for k, t := range base.truth {
		shown, expected := t.distance(base.right[k]), norm(t.Spread)+g.ulp()*norm(t.terms)+underflow
		if math.IsInf(shown, 0) {
			return nil, errNotFinite
		} else if shown > clearance*expected {
			return nil, errDisagrees
		}
		base.rounding = append(base.rounding, max(shown, expected))
		base.promised = append(base.promised, g.promised()*max(norm(t.Gradient), norm(base.right[k])))
	}
	return base, nil
}

// counts reports whether an error in one input's gradient is surely of the promised size.
func (b *baseline) counts(input int, off float64) bool {
	return off >= b.promised[input]+b.rounding[input] && off >= clearance*b.rounding[input]
}

// shift returns how far a fault has moved one input's gradient from the right one.
func (b *baseline) shift(input int, wrong [][]float64) float64 {
	return norm(floats.SubTo(make([]float64, len(wrong[input])), wrong[input], b.right[input]))
}
