package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/known"
	"github.com/gradcheck/gradcheck/internal/nonfinite"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// This file explains a NaN or an infinity. It tells one that a known fault makes from one that the inputs do.

// accountForNonFinite finds the first input whose gradient holds a NaN or an infinity, and adds to its
// reason where that comes from.
func (d *Diagnosis) accountForNonFinite(ctx context.Context, c *verify.Check, inputs []verify.Input) {
	k := slices.IndexFunc(inputs, func(in verify.Input) bool { return in.NonFinite })
	if k < 0 || !c.UsesOpGradients() || ctx.Err() != nil {
		return
	}
	pt := inputs[k].At
	trace := pt.Trace()
	if trace == nil {
		return
	}
	input := pt.Program.Inputs[k]
	account := trace.Origin(pt.Program, pt.Base, input)
	source := trace.Source(pt.Program, input)
	isCulprit := slices.ContainsFunc(d.Faults, func(f Fault) bool { return f.Node == source })
	if source != graph.None && !isCulprit { // a culprit has its own place and remedy
		account += " " + nonfinite.CauseOfGradient(pt.Program, pt.Base, source, trace.Ops[source].Given).Advice(pt.Program)
	}
	d.Inputs[k].Reason = strings.TrimSpace(d.Inputs[k].Reason + " " + account)
}

// NonFiniteOrigin is [backprop.FirstNonFinite], with the known fault that explains it or else the cure.
func NonFiniteOrigin(ctx context.Context, p *graph.Program, job backprop.Job) string {
	if account := faultInOutputs(ctx, p); account != "" {
		return account
	}
	origin := backprop.FirstNonFinite(ctx, p, job)
	if origin == "" {
		return ""
	}
	if fault := faultInGradients(ctx, p, job); fault != nil {
		return origin + " Known fault: " + fault.Advice(nil)
	}
	cause, found := causeOfNonFinite(ctx, p, job)
	if !found {
		return origin
	}
	return strings.TrimSpace(origin + " " + cause.Advice(p))
}

// NonFiniteSite returns the call that made the node at which a NaN or an infinity first appears, forward or
// backward. It is the zero Site if there is no such node, or its call is not known.
func NonFiniteSite(ctx context.Context, p *graph.Program, job backprop.Job) callsite.Site {
	cause, found := causeOfNonFinite(ctx, p, job)
	if !found {
		return callsite.Site{}
	}
	return p.Nodes[cause.Node].Site
}

// causeOfNonFinite looks for a NaN or an infinity in the program's outputs, and then in its gradients.
func causeOfNonFinite(ctx context.Context, p *graph.Program, job backprop.Job) (cause nonfinite.Cause, found bool) {
	base, err := p.Evaluate(ctx)
	if err != nil {
		return nonfinite.Cause{}, false
	}
	for _, output := range p.Outputs {
		if output != graph.None && !values.IsFinite(base[output]) {
			return nonfinite.CauseOfValue(p, base, output), true
		}
	}
	source, trace := sourceOfNonFinite(ctx, p, job, base)
	if source == graph.None {
		return nonfinite.Cause{}, false
	}
	return nonfinite.CauseOfGradient(p, base, source, trace.Ops[source].Given), true
}

// sourceOfNonFinite runs backprop op by op. It returns the op that makes a NaN or an infinity in the
// gradients, or graph.None.
func sourceOfNonFinite(ctx context.Context, p *graph.Program, job backprop.Job, base []G.Value) (int, *backprop.Trace) {
	trace, err := backprop.TraceOps(ctx, p, job, base)
	if err != nil {
		return graph.None, nil
	}
	for _, i := range p.FloatInputs() {
		if source := trace.Source(p, i); source != graph.None {
			return source, trace
		}
	}
	return graph.None, nil
}

// faultInGradients runs backprop again with the repaired gradient of each op that has one. If the
// gradients are then finite, it returns the fault of the op that made the NaN or the infinity.
func faultInGradients(ctx context.Context, p *graph.Program, job backprop.Job) *known.Fault {
	g := known.Graph{Nodes: p.Nodes, Outputs: p.Outputs, Lisp: job.Lisp}
	repaired := *p
	repaired.Held = nil // those nodes hold the faulty gradients
	repaired.Nodes = slices.Clone(p.Nodes)
	for i, n := range p.Nodes {
		fault := g.Suspect(i)
		if fault == nil {
			continue
		}
		fix, err := fault.Fix(g.At(i), 0)
		if err == nil && fix.Amendment != nil {
			repaired.Nodes[i].Op = fix.Amendment.Wrap(adapter.Unwrap(n.Op), adapter.DiffWRT(n.Op, len(n.Operands)))
		}
	}
	result, err := backprop.Run(ctx, &repaired, job)
	if err != nil || slices.ContainsFunc(result.Grads, func(v G.Value) bool { return v != nil && !values.IsFinite(v) }) {
		return nil
	}
	base, err := p.Evaluate(ctx)
	if err != nil {
		return nil
	}
	source, _ := sourceOfNonFinite(ctx, p, job, base)
	if source == graph.None {
		return nil
	}
	return g.Suspect(source)
}

// faultInOutputs says, in whole sentences, which known fault puts a NaN or an infinity in the program's
// outputs. It evaluates the program again with each wrong value made right, and returns "" unless
// that makes the outputs finite.
func faultInOutputs(ctx context.Context, p *graph.Program) string {
	all, err := p.Evaluate(ctx)
	if err != nil || nonfinite.CheckOutputs(p, all) == nil {
		return ""
	}
	g := known.Graph{Nodes: p.Nodes}
	for i := range p.Nodes {
		fault := g.Find(i, known.Wanted{})
		if fault == nil {
			continue
		}
		right := correction(p, all, i, fault)
		if right == nil || values.Size(right.Shape()) != p.Nodes[i].Form.Size() {
			continue
		}
		wrong := all[i]
		all, err = p.Reevaluate(ctx, all, i, values.ViewAs(right, p.Nodes[i].Form))
		if err != nil {
			return ""
		}
		if nonfinite.CheckOutputs(p, all) == nil {
			return fmt.Sprintf("The forward value of %s is wrong: %s. With the right value the output is finite. %s",
				p.Nodes[i].Mention(), difference(wrong, right), fault.Advice(nil))
		}
	}
	return ""
}

// faultyValueError is an error of a NaN or an infinity that a known fault explains. It keeps the
// kinds of that error and not its text, which would blame the inputs.
type faultyValueError struct {
	account string
	err     error
}

func (e faultyValueError) Error() string {
	return fmt.Sprintf("%v: a known fault in Gorgonia makes the forward output NaN or infinite. %s",
		failure.ErrNotFinite, strings.TrimSuffix(e.account, "."))
}

func (e faultyValueError) Unwrap() error { return e.err }
