// Package oprule finds the rules that an op breaks. The rules are what Gorgonia's machines assume of
// an op without checking it: that it leaves its inputs alone, that its result is memory of its own,
// and that all its ways of running agree.
//
// Each breach is observed, by running the op alone on copies of its operands. A breach need not do
// harm in a given graph; Matters tells whether it does.
package oprule

import (
	"context"
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Breach is one way in which an op breaks a rule.
type Breach struct {
	// Text says which method does what, and gives the remedy.
	Text string
	// Op is the name of the op that has the method. It may be one that a SymDiff made.
	Op string
	// Stops says that a run would stop on the breach, and not go on with wrong numbers.
	Stops bool
	// Declared says that ReturnsPtr and OverwritesInput tell of it. The op is then right as far as
	// an op can be asked, but Gorgonia does not protect every graph from it.
	Declared bool
	// InPlace says that a method writes to a value that it should only read.
	InPlace bool
	// Unsteady says that the breach makes the op give other results for the same operands.
	Unsteady bool
}

// Finding returns the breach as a finding on the op of some nodes.
func (b Breach) Finding(nodes ...*graph.Node) finding.Finding {
	text := fmt.Sprintf("The %s breaks a rule. %s", nodes[0].OpLabel(), b.Text)
	var others []string
	for _, n := range nodes[1:] {
		others = append(others, n.Mention())
	}
	if len(others) > 0 {
		text += fmt.Sprintf(" The same goes for %s.", words.Enumerate(others))
	}
	return finding.New(finding.OpRule, "%s", text)
}

// Scope says which backward passes to look at, besides the forward pass.
type Scope struct {
	Tape      bool // the ops that SymDiff makes
	Lisp      bool // DoDiff
	Overrides backprop.Overrides
}

// Result is what the trials of one op showed.
type Result struct {
	Breaches []Breach
	Runnable bool // some machine can run the op
}

// Find tries the op of node i. base holds the values of its operands, by node. It returns an error
// if Do fails. A backward pass that fails has no breaches, since a check reports that itself.
func Find(ctx context.Context, p *graph.Program, base []G.Value, i int, scope Scope) (Result, error) {
	n := &p.Nodes[i]
	forward := newForwardCall(n, base)
	first := forward.run(byDo)
	if first.err != nil {
		return Result{}, n.Crashed("forward", first.err)
	}
	if !slices.Equal([]int(first.value.Shape()), n.Form.Shape) || first.value.Dtype() != n.Form.Dtype {
		breach := forward.breach("Do returns %s, but InferShape and Type declare %v %s; make them agree.",
			formText(first.value), n.Form.Dtype, values.ShapeString(n.Form.Shape))
		breach.Stops = true
		return Result{Breaches: []Breach{breach}, Runnable: n.CheckResult(first.value) == nil}, nil
	}

	t := trial{calls: []*call{forward}}
	alone, job := opAlone(p, base, i, scope.Overrides)
	isCustom := !adapter.IsGorgonias(n.Op)
	if scope.Tape && isCustom {
		t.addGradientCalls(ctx, alone, job)
	}
	breaches := t.breaches()
	if scope.Lisp && isCustom && !scope.Overrides.Has(n.Op) {
		breaches = append(breaches, breachesOfDoDiff(ctx, alone, job)...)
	}
	return Result{Breaches: distinct(breaches), Runnable: true}, nil
}

// opAlone returns the program of node i's op alone, and a run of it on the TapeMachine.
func opAlone(p *graph.Program, base []G.Value, i int, overrides backprop.Overrides) (*graph.Program, backprop.Job) {
	everyNode := slices.Repeat([]bool{true}, i)
	alone, _ := p.Alone(i, base, everyNode)
	form := p.Nodes[i].Form
	if !values.IsFloat(form.Dtype) {
		return alone, backprop.Job{Weights: [][]float64{nil}, Overrides: overrides}
	}
	// Any upstream gradient will do that has both signs, and no 0 or 1 that could hide a change.
	upstream := make([]float64, form.Size())
	for j := range upstream {
		upstream[j] = [...]float64{1.75, -0.5, 2.5}[j%3]
	}
	return alone, backprop.Job{Weights: [][]float64{upstream}, Overrides: overrides}
}

// distinct drops repeats, which come from an op that SymDiff applies once for each input.
func distinct(breaches []Breach) []Breach {
	var kept []Breach
	for _, b := range breaches {
		if !slices.Contains(kept, b) {
			kept = append(kept, b)
		}
	}
	return kept
}

func formText(v G.Value) string {
	return fmt.Sprintf("%v %s", v.Dtype(), values.ShapeString(v.Shape()))
}
