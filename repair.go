package gradcheck

import (
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
)

// Repair replaces, in place, each of Gorgonia's ops that is known to be wrong as g uses it, in
// value or in gradient. It returns what it found, in the order of the nodes. A fault that it
// cannot mend has Repaired false, and advice.
//
// Call it once the graph is built, before G.Grad or after. Every node keeps its address, its
// name and its readers, and the gradient nodes come to give the right gradients. Make machines
// and subgraphs afterwards: a TapeMachine keeps the ops that it was made with. Gradients
// that earlier runs left in the variables are set to zero, as a solver's step would. A graph with no
// fault is left untouched, and so is any graph on an error.
//
// These options apply:
//   - [WithMachine] names the machine that will train. Each has faults of its own.
//   - [WithRegistry] installs the registered gradients, so that training uses them.
//   - [WithSeed] seeds the Dropout masks, which differ from layer to layer.
//   - WithTraining(false) says that gradients will be taken in eval mode, where BatchNorm's is
//     wrong. By default each op is judged in the mode that it is in. No mode is changed, and
//     what is mended is right in both.
//   - [WithContext].
func Repair(g *G.ExprGraph, opts ...Option) ([]Fault, error) {
	if g != nil && graph.IsPart(g) {
		return nil, failure.BadInput("the graph is a subgraph, whose nodes belong to another; repair the cost's Graph(), and take the subgraph afterwards")
	}
	draft, faults, err := planRepair(g, opts)
	if err != nil {
		return nil, err
	}
	if draft != nil {
		draft.Commit()
	}
	for i := range faults {
		faults[i].Repaired = faults[i].Repairable
	}
	return faults, nil
}
