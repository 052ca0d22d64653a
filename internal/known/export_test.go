package known

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
)

// Witness lets the tests that call Repair, which imports this package, reach a row's witness.
type Witness struct{ w witness }

func (f *Fault) Witnesses() (all []Witness) {
	for _, w := range f.witnesses {
		all = append(all, Witness{w})
	}
	return all
}

func (f *Fault) IsOn(lisp bool) bool { return f.isOn(lisp) }

func (w Witness) Run(lisp bool) error { return w.w.run(lisp) }

func (w Witness) HasGradient() bool { return !w.w.noGradient }

func (w Witness) Want() []float64 { return w.w.want }

func (w Witness) Build() (inputs G.Nodes, result, cost *G.Node) {
	built := w.w.newGraph()
	return built.inputs, built.result, built.cost
}

func Differences(cost *G.Node, inputs G.Nodes) ([][]float64, error) {
	return differences(new(graph.Reader), witnessGraph{inputs: inputs, cost: cost})
}

var CompareNumbers = compareNumbers
