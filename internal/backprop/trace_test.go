package backprop_test

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func trace(t *testing.T, p *graph.Program, job backprop.Job) (*backprop.Trace, []G.Value) {
	t.Helper()
	base, err := p.Evaluate(background)
	faulttest.Must(t, err)
	traced, err := backprop.TraceOps(background, p, job, base)
	faulttest.Must(t, err)
	return traced, base
}

// twoReaders reads f(x) + g(x), where f and g multiply the gradient by some factors, and returns their nodes.
func twoReaders(t *testing.T, fFactor, gFactor float64) (p *graph.Program, f, g int) {
	t.Helper()
	p = programOf(t, func(in G.Nodes) G.Nodes {
		left := G.Must(G.ApplyOp(scaled(fFactor), in[0]))
		right := G.Must(G.ApplyOp(scaled(gFactor), in[0]))
		return G.Nodes{G.Must(G.Add(left, right))}
	}, vector(2, 3))
	operands := p.Nodes[p.Outputs[0]].Operands
	return p, operands[0], operands[1]
}

func TestATraceHoldsEachOpsOwnPart(t *testing.T) {
	p, f, g := twoReaders(t, 3, 5)
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		traced, _ := trace(t, p, seeded(job, numbers{1, 10}))
		wantNumbers(t, "f's upstream gradient", traced.Ops[f].Upstream, 1, 10)
		wantNumbers(t, "what f gives", traced.Ops[f].Given[0], 3, 30)
		wantNumbers(t, "what g gives", traced.Ops[g].Given[0], 5, 50)
		wantInts(t, "Misshapen", traced.Ops[f].Misshapen)
		wantInts(t, "Clobbers", traced.Clobbers)

		// On the LispMachine, whichever op comes second finds what the other gave.
		var want numbers
		switch {
		case job.Lisp && traced.Ops[f].Held[0] != nil:
			want = numbers{5, 50}
		case job.Lisp:
			want = numbers{3, 30}
		}
		wantNumbers(t, "Held", slices.Concat(traced.Ops[f].Held[0], traced.Ops[g].Held[0]), want...)
	})
}

func TestATraceCountsARepeatedOperandOnce(t *testing.T) {
	p := chain(t, vector(2, 3), func(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, x) })
	traced, _ := trace(t, p, backprop.Job{Lisp: true, Weights: []numbers{{1, 1}}})
	given := traced.Ops[p.Outputs[0]].Given
	wantNumbers(t, "the first operand's gradient", given[0], 4, 6)
	wantNumbers(t, "the second operand's gradient", given[1])
}

func TestATraceNotesAGradientOfAnotherShape(t *testing.T) {
	matrix := values.Form{Dtype: G.Float64, Shape: []int{2, 3}}
	six := numbers{1, 2, 3, 4, 5, 6}
	for name, c := range map[string]struct {
		shape []int
		want  numbers // in the trace
	}{
		"transposed": {[]int{3, 2}, six},
		"too small":  {[]int{2, 2}, nil},
	} {
		data := six[:values.Size(c.shape)]
		onTape := withSymDiff(func(in G.Nodes, _, _ *G.Node) (G.Nodes, error) {
			return G.Nodes{faulttest.Shaped(in[0].Graph(), "wrong", data, c.shape...)}, nil
		})
		onLisp := apply(&withDoDiff{scaled(1), func(in G.Nodes) error {
			adapter.SetGradient(in[0], values.Form{Dtype: G.Float64, Shape: c.shape}.New(data))
			return nil
		}})
		// This op takes an upstream gradient of any shape, and gives nothing back.
		before := withSymDiff(func(in G.Nodes, _, _ *G.Node) (G.Nodes, error) { return in, nil })
		onBothMachines(t, func(t *testing.T, job backprop.Job) {
			faulty := onTape
			if job.Lisp {
				faulty = onLisp
			}
			p := chain(t, matrix.New(six), before, faulty)
			traced, _ := trace(t, p, seeded(job, six))
			last := p.Outputs[0]
			wantInts(t, name+": Misshapen", traced.Ops[last].Misshapen, 0)
			wantNumbers(t, name+": Given", traced.Ops[last].Given[0], c.want...)
			wantNumbers(t, name+": the next Upstream", traced.Ops[p.Nodes[last].Operands[0]].Upstream, c.want...)
		})
	}
}

func TestATraceNotesADoDiffThatChangesItsOperand(t *testing.T) {
	p := chain(t, vector(2, 3), apply(&withDoDiff{scaled(1), func(in G.Nodes) error {
		G.ZeroValue(in[0].Value())
		return nil
	}}))
	traced, _ := trace(t, p, backprop.Job{Lisp: true, Weights: []numbers{{1, 1}}})
	wantInts(t, "Clobbers", traced.Clobbers, p.Outputs[0])
}

func TestATraceReachesAnOpThatStopsTheGradient(t *testing.T) {
	stop := apply(&symbolic{Op: scaled(1), flows: []bool{false}})
	job := backprop.Job{Weights: []numbers{{1, 10}}}
	upstreamOfStopper := func(stopper, next unary) numbers {
		p := chain(t, vector(2, 3), stopper, next)
		traced, _ := trace(t, p, job)
		return traced.Ops[p.Nodes[p.Outputs[0]].Operands[0]].Upstream
	}
	wantNumbers(t, "the upstream gradient", upstreamOfStopper(stop, G.Neg), -1, -10)
	wantNumbers(t, "that of a step function", upstreamOfStopper(G.Sign, G.Neg))
	wantNumbers(t, "that behind an op with no gradient", upstreamOfStopper(stop, apply(&forwardOnly{scaled(1)})))
	job.Overrides = overriding("exp", nil)
	wantNumbers(t, "that of an op marked as not differentiable", upstreamOfStopper(G.Exp, G.Neg), -1, -10)
}

func TestTheOriginOfANaNInTheBackwardPass(t *testing.T) {
	maker := testop.Hook("maker", func(grad []float64) { grad[1] = math.NaN() })
	p := chain(t, vector(2, 3), G.Neg, apply(maker.Bound(1)), G.Square)
	onBothMachines(t, func(t *testing.T, job backprop.Job) {
		job = seeded(job, numbers{1, 1})
		traced, _ := trace(t, p, job)
		wantInts(t, "the source", []int{traced.Source(p, p.Inputs[0])}, p.Nodes[p.Outputs[0]].Operands[0])
		wantWords(t, backprop.FirstNonFinite(background, p, job), "the gradient of op maker", "NaN", "[1]", "-6")
	})
}

func TestAnOpIsNotBlamedForANaNThatItsOperandHeld(t *testing.T) {
	for _, factors := range [][2]float64{{math.NaN(), 1}, {1, math.NaN()}} {
		p, want, g := twoReaders(t, factors[0], factors[1])
		if math.IsNaN(factors[1]) {
			want = g
		}
		traced, _ := trace(t, p, backprop.Job{Lisp: true, Weights: []numbers{{1, 1}}})
		for i, op := range traced.Ops {
			blamed := len(op.Given) > 0 && values.FirstNonFinite(op.Given[0]) >= 0
			if blamed != (i == want) {
				t.Errorf("with the factors %v, node %d gives %v", factors, i, op.Given)
			}
		}
	}
}

func TestOtherOriginsOfANaN(t *testing.T) {
	job := backprop.Job{Weights: []numbers{{1, 1}}}
	origin := func(p *graph.Program) string { return backprop.FirstNonFinite(background, p, job) }
	wantWords(t, origin(chain(t, vector(2, -3), G.Sqrt, G.Neg)), "Sqrt", "forward pass")

	// exp(1000) overflows, the next op absorbs that, and exp's gradient is then 0·Inf.
	absorb := testop.Unary("absorb", func(float64) float64 { return 1 }, func(float64) float64 { return 0 })
	wantWords(t, origin(chain(t, vector(2, 1000), G.Exp, apply(absorb.Bound(1)))), "backward pass", "Before that")

	finite := origin(chain(t, vector(2, 3), G.Sqrt))
	if finite != "" {
		t.Errorf("a finite gradient has the origin %q", finite)
	}

	p, _, _ := twoReaders(t, math.MaxFloat64, math.MaxFloat64)
	traced, base := trace(t, p, job)
	wantWords(t, traced.Origin(p, base, p.Inputs[0]), "each finite, but their sum")
	wantInts(t, "the source of an overflowing sum", []int{traced.Source(p, p.Inputs[0])}, graph.None)
}
