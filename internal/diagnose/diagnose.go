// Package diagnose explains the verdicts of a check: which ops are at fault, in
// what way, and how to show it. It changes no verdict.
package diagnose

import (
	"context"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/check"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/judge"
)

// Diagnosis is the explanation of a failed check.
type Diagnosis struct {
	Inputs   []Input // one for each input
	Culprits []Culprit
	Problems []string
	Path     evidence.Sketch
}

// Input is what was found on one failing input.
type Input struct {
	Pattern  string
	Evidence *evidence.Input
}

// Culprit is an op that is wrong alone.
type Culprit struct {
	Op, Node   string
	Operands   []int
	Shapes     [][]int
	Pattern    string
	Advice     string
	Reproducer string
	Around     evidence.Sketch

	node     int
	at       *check.Point
	upstream G.Value // if only the one that it really got shows the fault
	shared   bool    // it is wrong only where its operand has another reader
	worst    []int   // the index of a wrong element in its first wrong operand
}

// Explain looks into the failing inputs, to whose Elements it adds. If there are
// none it does no work.
func Explain(ctx context.Context, c *check.Check, inputs []check.Input) Diagnosis {
	d := Diagnosis{Inputs: make([]Input, len(inputs))}
	var points []*check.Point
	for k := range inputs {
		if in := &inputs[k]; in.Verdict == judge.Fail {
			d.Inputs[k].Evidence = gather(in, c.Program.Nodes[c.Program.Inputs[k]].Form.Shape)
			if !slices.Contains(points, in.At) {
				points = append(points, in.At)
			}
		}
	}
	for k := range inputs {
		if inputs[k].Verdict == judge.Fail {
			d.Inputs[k].Pattern = patternOf(c.Program, inputs, k)
		}
	}
	if c.Claims != nil || len(points) == 0 {
		return d // there are no ops to blame for a gradient model
	}
	for _, pt := range points {
		b := newBlame(ctx, c, pt, inputs)
		for _, culprit := range b.find() {
			if !slices.ContainsFunc(d.Culprits, func(known Culprit) bool { return known.node == culprit.node }) {
				d.Culprits = append(d.Culprits, culprit)
			}
		}
		if d.Path == nil {
			d.Path = b.path(d.Culprits)
		}
		if len(d.Culprits) == 0 && c.Tolerance == nil && ctx.Err() == nil {
			d.Problems = []string{b.acquittal()}
		}
	}
	reproducers := map[string]string{}
	for i := range d.Culprits {
		d.Culprits[i].complete(ctx, c, reproducers)
	}
	return d
}
