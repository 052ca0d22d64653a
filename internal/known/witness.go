package known

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// witness is a tiny float64 graph that has one row's fault on Gorgonia v0.9.18. Its right gradient
// comes from central differences of its value.
type witness struct {
	inputs []input
	build  builder
	want   []float64 // the right value, or its first elements; nil if the fault leaves the value alone

	noGradient bool // there is none at these inputs
}

// input is a variable of a witness.
type input struct {
	shape []int     // nil for a scalar
	data  []float64 // nil for distinct numbers between 0.5 and 1.5
}

type builder func(in G.Nodes) (*G.Node, error)

// presence remembers what a row's witnesses showed on each machine.
type presence struct{ onTape, onLisp memo }

type memo struct {
	once      sync.Once
	isPresent bool
}

// IsPresent reports whether the linked Gorgonia has the fault on a machine. The first call for
// each machine runs the row's witnesses. Any failure counts as the fault, since a needless repair
// does less harm than a missing one.
func (f *Fault) IsPresent(lisp bool) bool {
	m := &f.presence.onTape
	if lisp {
		m = &f.presence.onLisp
	}
	m.once.Do(func() {
		m.isPresent = slices.ContainsFunc(f.witnesses, func(w witness) bool { return w.run(lisp) != nil })
	})
	return m.isPresent
}

// run returns what is wrong with the witness on a machine, or nil. The ops run behind guards, since
// some of the faults would kill the process.
func (w witness) run(lisp bool) error {
	return failure.Catch(func() error {
		built := w.newGraph()
		if lisp && len(built.cost.Graph().Roots()) > 1 {
			return errors.New("the cost is not the only root")
		}
		reader := new(graph.Reader)
		if err := w.compareValue(reader, built, lisp); err != nil {
			return err
		}
		if w.noGradient {
			return nil
		}
		return compareGradients(reader, built, lisp)
	})
}

// witnessGraph is a witness as nodes. The cost is a weighted sum of the result.
type witnessGraph struct {
	inputs       G.Nodes
	result, cost *G.Node
}

// newGraph builds the cost from ops_extra, which adds no fault of Gorgonia's. It panics on an error.
func (w witness) newGraph() witnessGraph {
	g := G.NewGraph()
	inputs := make(G.Nodes, len(w.inputs))
	for k, in := range w.inputs {
		data := slices.Clone(in.data)
		if data == nil {
			data = distinct(values.Size(in.shape), k)
		}
		form := values.Form{Dtype: G.Float64, Shape: in.shape, Scalar: in.shape == nil}
		inputs[k] = G.NodeFromAny(g, form.New(data), G.WithName(fmt.Sprint("x", k)))
	}
	result := G.Must(w.build(inputs))
	size := values.Size(result.Shape())
	column := values.Form{Dtype: result.Dtype(), Shape: []int{size, 1}}
	weights := amend.NewConstant(g, "weights", column.New(distinct(size, len(inputs))))
	row := G.Must(ops_extra.Reshape(result, tensor.Shape{1, size}))
	product := G.Must(ops_extra.MatMul(row, weights, false, false))
	return witnessGraph{inputs: inputs, result: result, cost: G.Must(ops_extra.Reshape(product, nil))}
}

// distinct returns n numbers between 0.5 and 1.5, which differ from series to series.
func distinct(n, series int) []float64 {
	data := make([]float64, n)
	for i := range data {
		data[i] = 1 + math.Sin(float64(1+2*i+7*series))/2
	}
	return data
}

func (w witness) compareValue(reader *graph.Reader, built witnessGraph, lisp bool) error {
	if w.want == nil {
		return nil
	}
	p, err := reader.FromOutputs(G.Nodes{built.result})
	if err != nil {
		return err
	}
	outputs, err := backprop.Forward(context.Background(), p, lisp)
	if err != nil {
		return err
	}
	got := values.Floats(outputs[0])
	return compareNumbers("value", got[:min(len(got), len(w.want))], w.want)
}

func compareGradients(reader *graph.Reader, built witnessGraph, lisp bool) error {
	want, err := differences(reader, built)
	if err != nil {
		return err
	}
	whole, err := live.ReadWhole(reader, built.cost, built.inputs, lisp)
	if err != nil {
		return err
	}
	rehearsal, err := backprop.Rehearse(context.Background(), whole, backprop.Staging{Lisp: lisp})
	if err != nil {
		return err
	}
	if len(rehearsal.Overwritten) > 0 {
		return errors.New("a run overwrites an input")
	}
	for _, gradients := range rehearsal.Steps {
		if gradients == nil {
			return errors.New("the second run fails")
		}
		for k, gradient := range gradients {
			if gradient == nil {
				return errors.New("an input gets no gradient")
			}
			if err := compareNumbers("gradient", values.Floats(gradient), want[k]); err != nil {
				return err
			}
		}
	}
	return nil
}

// The faults are gross, so one step and one tolerance serve all the witnesses.
const (
	witnessStep      = 1.0 / 1024 // exact in float32 too
	witnessTolerance = 1e-3
)

// differences returns the cost's gradient for each input, by central differences and with no machine.
func differences(reader *graph.Reader, built witnessGraph) ([][]float64, error) {
	p, err := reader.FromGraph(built.cost, built.inputs)
	if err != nil {
		return nil, err
	}
	base, err := p.Evaluate(context.Background())
	if err != nil {
		return nil, err
	}
	gradients := make([][]float64, len(p.Inputs))
	for k, leaf := range p.Inputs {
		form := p.Nodes[leaf].Form
		gradients[k] = make([]float64, form.Size())
		for i := range gradients[k] {
			for _, step := range []float64{witnessStep, -witnessStep} {
				data := slices.Clone(values.Floats(base[leaf]))
				data[i] += step
				moved, err := p.Reevaluate(context.Background(), base, leaf, form.New(data))
				if err != nil {
					return nil, err
				}
				gradients[k][i] += values.Floats(moved[p.Outputs[0]])[0] / (2 * step)
			}
		}
	}
	return gradients, nil
}

func compareNumbers(what string, got, want []float64) error {
	agree := func(a, b float64) bool {
		if math.IsNaN(b) || math.IsInf(b, 0) {
			return a == b || (math.IsNaN(a) && math.IsNaN(b))
		}
		return math.Abs(a-b) <= witnessTolerance*max(1, math.Abs(b))
	}
	if !slices.EqualFunc(got, want, agree) {
		return fmt.Errorf("the %s is %v where %v is right", what, got, want)
	}
	return nil
}
