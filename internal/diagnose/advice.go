package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/amend"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/live"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/vec"
	"github.com/gradcheck/gradcheck/internal/words"
)

// This file says what the table of known faults has on a program.

// Advice returns what is known of a culprit, node i of the whole program, or "".
func Advice(p *graph.Program, i int, job backprop.Job) string {
	if job.Overrides.Has(p.Nodes[i].Op) {
		return ""
	}
	g := known.Graph{Nodes: p.Nodes, Outputs: p.Outputs, Lisp: job.Lisp}
	if fault := g.Explain(i); fault != nil {
		return fault.Advice(nil)
	}
	return ""
}

// Suspects is for a check that fails with no culprit. It names the known faults on the
// gradient's way, some of which lie in no one op.
func Suspects(p *graph.Program, job backprop.Job) (sentences []string) {
	var faults []*known.Fault
	nodes, g := map[*known.Fault][]int{}, known.Graph{Nodes: p.Nodes, Outputs: p.Outputs, Lisp: job.Lisp}
	for i, between := range p.Between(p.Inputs...) {
		if !between || job.Overrides.Has(p.Nodes[i].Op) {
			continue
		}
		if fault := g.Suspect(i); fault != nil {
			if nodes[fault] = append(nodes[fault], i); len(nodes[fault]) == 1 {
				faults = append(faults, fault)
			}
		}
	}
	for _, fault := range faults {
		sentences = append(sentences, fmt.Sprintf("A known fault may be the cause, at %s. %s",
			p.MentionAll(nodes[fault]), fault.Advice(nil)))
	}
	return sentences
}

// WithAdvice adds to an error of a check what is known of the op that it names, if anything.
func WithAdvice(err error, p *graph.Program, job backprop.Job) error {
	if errors.Is(err, failure.ErrNotFinite) {
		if account := faultInOutputs(context.Background(), p); account != "" {
			return faultyValueError{account: account, err: err}
		}
	}
	var inOp *failure.OpError
	if !errors.As(err, &inOp) {
		return err
	}
	g := known.Graph{Nodes: p.Nodes, Outputs: p.Outputs, Lisp: job.Lisp}
	for i := range p.Nodes {
		if p.Nodes[i].Kind != graph.Apply || !mayHaveCaused(&p.Nodes[i], inOp) {
			continue
		}
		if fault := g.Suspect(i); fault != nil {
			return fmt.Errorf("%w. Known fault: %s", err, strings.TrimSuffix(fault.Advice(nil), "."))
		}
	}
	return err
}

// mayHaveCaused reports whether n's op failed, or an op that computes the gradient of its function.
func mayHaveCaused(n *graph.Node, failed *failure.OpError) bool {
	if failed.GradientOf != "" {
		return adapter.Decode(n.Op).Func == failed.GradientOf
	}
	return n.OpLabel() == failed.Op
}

// WrongValues warns of each known fault that makes a forward value wrong, in the program or
// beside it in its graph. base holds the program's values, op by op. Only an op that the table
// suspects is computed again, and it is reported only if the results differ.
func WrongValues(ctx context.Context, p *graph.Program, base []G.Value) []string {
	var found wrongValues
	g := known.Graph{Nodes: p.Nodes}
	for i := range p.Nodes {
		if fault := g.Find(i, known.Wanted{}); fault != nil {
			found.compare(p, base, i, fault)
		}
	}
	found.lookBeside(ctx, p)
	var warnings []string
	for _, w := range found {
		others := ""
		if len(w.others) > 0 {
			others = fmt.Sprintf(" The same goes for %s.", words.Enumerate(w.others))
		}
		warnings = append(warnings, fmt.Sprintf("%s%s %s", w.first, others, w.fault.Advice(nil)))
	}
	return warnings
}

// wrongValue is the nodes that one fault has made wrong.
type wrongValue struct {
	fault  *known.Fault
	first  string // a sentence on the first
	others []string
}

type wrongValues []wrongValue

// lookBeside runs no op that could have an effect, so a result behind one goes unreported.
func (found *wrongValues) lookBeside(ctx context.Context, p *graph.Program) {
	outline, read := live.Beside(p, known.MayGiveWrongValues)
	if outline == nil {
		return
	}
	g := known.Graph{Nodes: outline.Nodes}
	for _, i := range outline.Outputs {
		fault := g.Find(i, known.Wanted{})
		if fault == nil || fault.Effect != known.WrongValue {
			continue
		}
		if side, err := read(i); err == nil && side.Trusted() {
			if all, err := side.Evaluate(ctx); err == nil {
				found.compare(side, all, side.Outputs[0], fault)
			}
		}
	}
}

func (found *wrongValues) compare(p *graph.Program, all []G.Value, i int, fault *known.Fault) {
	right := correction(p, all, i, fault)
	if right == nil || differByOperandsRounding(all[i], right, all[p.Nodes[i].Operands[0]]) {
		return
	}
	name := p.Nodes[i].Mention()
	if k := slices.IndexFunc(*found, func(w wrongValue) bool { return w.fault == fault }); k >= 0 {
		(*found)[k].others = append((*found)[k].others, name)
		return
	}
	first := fmt.Sprintf("The forward value of %s is wrong: %s.", name, difference(all[i], right))
	*found = append(*found, wrongValue{fault: fault, first: first})
}

// correction returns the right value of node i if a fault has made it wrong, and otherwise nil.
func correction(p *graph.Program, all []G.Value, i int, fault *known.Fault) G.Value {
	if !fault.MayHaveMade(all[i]) {
		return nil
	}
	operands, build := fault.Replacement((&known.Graph{Nodes: p.Nodes}).At(i))
	right, err := p.Compute(operands, all, build)
	if err != nil || agree(all[i], right) {
		return nil
	}
	return right
}

// agree is values.Close for values that may hold a NaN or an infinity, which must be the same in both.
func agree(got, want G.Value) bool {
	if values.IsFinite(want) || values.Size(got.Shape()) != values.Size(want.Shape()) {
		return values.Close(got, want)
	}
	gotFinite := slices.Clone(values.Floats(got))
	wantFinite := slices.Clone(values.Floats(want))
	for k, right := range wantFinite {
		if !math.IsNaN(right) && !math.IsInf(right, 0) {
			continue
		}
		if cmp.Compare(gotFinite[k], right) != 0 { // it takes NaN as equal to NaN
			return false
		}
		gotFinite[k] = 0
		wantFinite[k] = 0
	}
	form := values.FormOf(want)
	return values.Close(form.New(gotFinite), form.New(wantFinite))
}

// differByOperandsRounding reports whether a result is wrong only where 0 is right, and there by no more
// than an operand's last place, or that of 1. A result of 0, such as x − x, has no size of its own to round by.
func differByOperandsRounding(gave, right, operand G.Value) bool {
	eps := 0x1p-52
	if gave.Dtype() == G.Float32 {
		eps = 0x1p-23
	}
	tolerance := eps * min(vec.Largest(values.Floats(operand)), 1)
	return slices.EqualFunc(values.Floats(gave), values.Floats(right), func(a, b float64) bool {
		return a == b || b == 0 && math.Abs(a) <= tolerance
	})
}

// mostListed is the most elements of a value that a warning writes out.
const mostListed = 8

// difference gives two small values whole, and of large ones the element that differs most.
func difference(gave, right G.Value) string {
	got, want := values.Floats(gave), values.Floats(right)
	switch {
	case max(len(got), len(want)) <= mostListed:
		return fmt.Sprintf("it gave %.6g where %.6g is right", got, want)
	case len(got) != len(want):
		return fmt.Sprintf("it gave %d elements, ending in %.6g, where %d are right, ending in %.6g",
			len(got), got[len(got)-1], len(want), want[len(want)-1])
	}
	worst := 0
	var widest float64
	for k := range got {
		gap := math.Abs(got[k] - want[k])
		switch {
		case cmp.Compare(got[k], want[k]) == 0:
			continue
		case math.IsNaN(gap):
			gap = math.Inf(1)
		}
		if gap > widest {
			worst = k
			widest = gap
		}
	}
	return fmt.Sprintf("at %v it gave %.6g where %.6g is right", values.Index(gave.Shape(), worst), got[worst], want[worst])
}

// UninstalledGradients is for a check that has passed with job's registry. It returns a
// warning if the graph's own gradient, which training uses, is another one, and otherwise "".
func UninstalledGradients(ctx context.Context, p *graph.Program, job backprop.Job) string {
	if job.Overrides == nil {
		return ""
	}
	var nodes []int
	for i, between := range p.Between(p.Inputs...) {
		if n := &p.Nodes[i]; between && n.Kind == graph.Apply {
			if gradient, ok := job.Overrides(n.Op); ok && !amend.Of(n.Op).Installs(gradient) {
				nodes = append(nodes, i)
			}
		}
	}
	if len(nodes) == 0 || agreeWithoutRegistry(ctx, *p, job) {
		return ""
	}
	return fmt.Sprintf("The check passes thanks to the registry's gradient for %s, which training does not use yet. "+
		"Install it with gradcheck.Repair(g, gradcheck.WithRegistry(registry)).", p.MentionAll(nodes))
}

func agreeWithoutRegistry(ctx context.Context, p graph.Program, job backprop.Job) bool {
	p.Held = nil // it has an upstream of its own
	with, errWith := backprop.Run(ctx, &p, backprop.Job{Lisp: job.Lisp, Weights: job.Weights, Overrides: job.Overrides})
	without, errWithout := backprop.Run(ctx, &p, backprop.Job{Lisp: job.Lisp, Weights: job.Weights})
	return errWith == nil && errWithout == nil && slices.EqualFunc(with.Grads, without.Grads, func(a, b G.Value) bool {
		return a == nil && b == nil || a != nil && b != nil && values.Close(a, b)
	})
}
