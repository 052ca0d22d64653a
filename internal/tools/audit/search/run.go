package search

import (
	"errors"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// setting is a machine, and when Repair is called.
type setting struct {
	machine     gradcheck.Machine
	isAfterGrad bool
}

var settings = []setting{
	{machine: gradcheck.Tape},
	{machine: gradcheck.Tape, isAfterGrad: true},
	{machine: gradcheck.Lisp},
	{machine: gradcheck.Lisp, isAfterGrad: true},
}

func (s setting) String() string {
	if s.isAfterGrad {
		return fmt.Sprint(s.machine, ", Repair after G.Grad")
	}
	return fmt.Sprint(s.machine, ", Repair before G.Grad")
}

// ending is how a case ends. A later one in this list is worse.
type ending int

const (
	right    ending = iota // Repair found nothing, and every number is right
	repaired               // Repair changed the graph, and every number is right
	unbuilt                // a call fails while the graph is built
	listed                 // Repair returns a fault as not repaired
	unseen                 // it is wrong, by a fault that no graph shows and the audit's page lists
	faulty                 // it is wrong or it fails, and nothing says so
)

func (e ending) String() string {
	return [...]string{"right", "repaired", "fails when built", "listed by Scan", "listed on the page", "faulty"}[e]
}

// outcome is an ending, and what led to it.
type outcome struct {
	Ending ending
	Detail string
	// isUnclean tells that a machine stopped halfway. It may have left a goroutine running.
	isUnclean bool
}

// wrongNumber is the error of a run that finished.
type wrongNumber string

func (e wrongNumber) Error() string { return string(e) }

// trial is a network as a graph of Gorgonia's, in one setting.
type trial struct {
	network *network
	setting setting
	nodes   G.Nodes // the network's values
	graph   *golden.Graph
	watch   *watch
}

// try builds and repairs the network, and runs it twice. Before it runs, it tells what the outcome
// is if the process dies: an op that panics in a machine's goroutine cannot be recovered.
func (n *network) try(s setting, want *expectation, ifKilled func(outcome)) outcome {
	t := &trial{network: n, setting: s}
	t.watch = newWatch(t)
	ifKilled(outcome{Ending: unbuilt, Detail: "building the graph killed the process"})
	err := failure.Catch(t.build)
	if err != nil {
		return outcome{Ending: unbuilt, Detail: err.Error()}
	}
	ifKilled(t.wrong("G.Grad or Repair killed the process"))
	faults, err := t.repair()
	if err != nil {
		return t.wrong("Repair: " + err.Error())
	}
	for _, fault := range faults {
		if !fault.Repaired {
			return outcome{Ending: listed, Detail: fault.Advice}
		}
	}
	ifKilled(t.wrong("a run killed the process"))
	err = failure.Catch(func() error { return t.runTwice(want) })
	switch {
	case err != nil:
		o := t.wrong(err.Error())
		o.isUnclean = !errors.As(err, new(wrongNumber))
		return o
	case len(faults) > 0:
		return outcome{Ending: repaired}
	}
	return outcome{Ending: right}
}

func (t *trial) wrong(detail string) outcome {
	if t.watch.fault != nil {
		return outcome{Ending: unseen, Detail: t.watch.fault.Cause}
	}
	return outcome{Ending: faulty, Detail: detail}
}

func (t *trial) valueOf(v value) G.Value {
	dtype := tensor.Float64
	if t.network.isFloat32 {
		dtype = tensor.Float32
	}
	return golden.Tensor{Shape: v.shape, Data: v.data, Integer: v.kind == integer}.Value(dtype, golden.Plain)
}

func (t *trial) build() (err error) {
	n := t.network
	inputs := slices.Concat(n.inputs(variable), n.inputs(integer))
	var values []G.Value
	for _, v := range at(n.values, inputs) {
		values = append(values, t.valueOf(v))
	}
	model := func(in G.Nodes) (G.Nodes, error) {
		t.nodes = make(G.Nodes, len(n.values))
		for i, position := range inputs {
			t.nodes[position] = in[i]
		}
		return t.applySteps(in[0].Graph())
	}
	t.graph, err = golden.Compose(model, values, n.upstreams)
	return err
}

func (t *trial) applySteps(g *G.ExprGraph) (outputs G.Nodes, err error) {
	n := t.network
	for _, s := range n.steps {
		operands := make(G.Nodes, len(s.operands))
		for i, position := range s.operands {
			v := n.values[position]
			if v.kind == constant {
				t.nodes[position] = g.AddNode(G.NewConstant(t.valueOf(v)))
			}
			operands[i] = fitted(t.nodes[position], v.shape)
		}
		t.watch.beforeStep(s, operands)
		results, err := s.call.build(operands)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.function, err)
		}
		for i, position := range s.results {
			t.nodes[position] = results[i]
		}
		t.watch.afterStep(s)
	}
	return at(t.nodes, n.outputs), nil
}

// fitted gives x the formula's shape, where Gorgonia keeps or drops other axes of length 1. It
// panics if x has another size.
func fitted(x *G.Node, s shape) *G.Node {
	switch {
	case slices.Equal(shape(x.Shape()), s):
		return x
	case len(s) == 0 && x.Shape().TotalSize() == 1:
		return G.Must(G.Sum(x))
	case x.IsScalar() && s.size() != 1: // G.Reshape refuses another size only for a tensor
		panic(fmt.Sprintf("a scalar cannot have the shape %v", s))
	}
	return G.Must(G.Reshape(x, tensor.Shape(slices.Clone(s))))
}

func (t *trial) repair() ([]gradcheck.Fault, error) {
	if t.setting.isAfterGrad {
		// If G.Grad fails, a user would call Repair and then try again.
		_ = failure.Catch(t.graph.Differentiate)
		t.watch.afterGrad()
	}
	return gradcheck.Repair(t.graph.Cost.Graph(),
		gradcheck.WithMachine(t.setting.machine), gradcheck.WithTraining(!t.network.isEval), gradcheck.WithSeed(1))
}

func (t *trial) runTwice(want *expectation) error {
	machine := golden.Tape
	if t.setting.machine == gradcheck.Lisp {
		machine = golden.Lisp
	}
	var options []G.VMOpt
	if t.network.isEval {
		options = append(options, G.EvalMode())
	}
	err := t.graph.Start(machine, options...)
	if err != nil {
		return fmt.Errorf("G.Grad: %w", err)
	}
	for run := 1; run <= 2; run++ {
		err := t.runOnce(want)
		if err != nil {
			return fmt.Errorf("run %d: %w", run, err)
		}
	}
	return nil
}

func (t *trial) runOnce(want *expectation) error {
	result, err := t.graph.Run()
	if err != nil {
		return err
	}
	var outputs [][]float64
	for _, output := range result.Outputs {
		outputs = append(outputs, output.Data)
	}
	if t.network.isRandom() {
		want = t.network.expect(outputs)
	}
	if want == nil { // Dropout has put a zero where a later call is undefined
		return nil
	}
	mismatch := want.mismatch(t.network.quantities(outputs, result.Gradients))
	if mismatch != "" {
		return wrongNumber(mismatch)
	}
	return nil
}
