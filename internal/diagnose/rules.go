package diagnose

import (
	"context"
	"slices"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/oprule"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// brokenRules tells of the rules that the custom ops of a failing check break.
type brokenRules struct {
	harmful []finding.Finding // keeping the rule changes the run
	nodes   []int             // those that harmful is about
	others  []finding.Finding // undeclared, but not shown to do harm here
}

// explain reports whether a culprit is only the victim of another op, which breaks a rule.
func (r brokenRules) explain(f Fault) bool {
	return f.alone.isRight && len(r.harmful) > 0 && !slices.Contains(r.nodes, f.Node)
}

// findBrokenRules tries the custom ops that may be behind a run that goes wrong at a point.
func findBrokenRules(ctx context.Context, pt *verify.Point, faults []Fault) brokenRules {
	var found brokenRules
	var breaches breachList
	scope := oprule.Scope{Tape: !pt.Job.Lisp, Lisp: pt.Job.Lisp, Overrides: pt.Job.Overrides}
	for _, node := range nodesToTry(pt.Program, faults) {
		if ctx.Err() != nil {
			return found
		}
		result, _ := oprule.Find(ctx, pt.Program, pt.Base, node, scope) // an op that fails shows no breach
		for _, breach := range result.Breaches {
			breaches.add(breach, node)
		}
	}
	for _, entry := range breaches {
		switch {
		case oprule.Matters(ctx, pt.Program, pt.Job, entry.breach):
			found.addHarmful(pt.Program, entry)
		case !entry.breach.Declared:
			found.others = append(found.others, entry.finding(pt.Program))
		}
	}
	for _, entry := range sharedState(ctx, faults) {
		found.addHarmful(pt.Program, entry)
	}
	return found
}

func (r *brokenRules) addHarmful(p *graph.Program, entry breachEntry) {
	r.harmful = append(r.harmful, entry.finding(p))
	r.nodes = append(r.nodes, entry.nodes...)
}

// nodesToTry returns the custom culprits if all culprits are wrong alone. Otherwise something has
// disturbed the run, and it returns every custom op.
func nodesToTry(p *graph.Program, faults []Fault) []int {
	var nodes []int
	if len(faults) == 0 || slices.ContainsFunc(faults, func(f Fault) bool { return f.alone.isRight }) {
		for i := range p.Nodes {
			nodes = append(nodes, i)
		}
	} else {
		for _, f := range faults[:min(len(faults), maxExamined)] {
			nodes = append(nodes, f.Node)
		}
	}
	return slices.DeleteFunc(nodes, func(i int) bool { return !oprule.IsCustom(&p.Nodes[i]) })
}

// sharedState finds the culprits that are right alone, and wrong once another node has run.
func sharedState(ctx context.Context, faults []Fault) breachList {
	var breaches breachList
	for _, f := range faults[:min(len(faults), maxExamined)] {
		if !f.alone.isRight || adapter.IsGorgonias(f.node().Op) || ctx.Err() != nil {
			continue
		}
		breach, found := oprule.SharedState(ctx, f.At.Program, f.At.Base, f.Node, f.At.Job)
		if found {
			breaches.add(breach, f.Node)
		}
	}
	return breaches
}

// rulesBehindSymptoms is for a check in which no gradient is wrong. It runs an op only if the check
// has shown another symptom of a broken rule.
func rulesBehindSymptoms(ctx context.Context, pt *verify.Point, inputs []verify.Input) []finding.Finding {
	if pt == nil || ctx.Err() != nil {
		return nil
	}
	k := slices.IndexFunc(inputs, func(in verify.Input) bool { return in.Doubt == verify.Nondeterministic })
	if k >= 0 {
		return unsteadyByRule(ctx, pt, inputs[k].Cause)
	}
	return overwrittenByRule(ctx, pt)
}

// addRuleToWarning completes the warning on a machine's forward value, if there is one, with the
// broken rules behind it. Where the gradient is right, those are no failure.
func (d *Diagnosis) addRuleToWarning(ctx context.Context, pt *verify.Point) {
	at := d.indexOf(finding.MachineValue)
	if at < 0 || d.indexOf(finding.OpRule) >= 0 {
		return
	}
	for _, rule := range findBrokenRules(ctx, pt, nil).harmful {
		d.Findings[at].Text += " " + rule.Text
	}
}

// unsteadyByRule tells of a node's op if it seems random only because it reads what its last call left.
func unsteadyByRule(ctx context.Context, pt *verify.Point, node int) []finding.Finding {
	result, _ := oprule.Find(ctx, pt.Program, pt.Base, node, oprule.Scope{}) // an op that fails shows no breach
	var found []finding.Finding
	for _, breach := range result.Breaches {
		if breach.Unsteady {
			found = append(found, breach.Finding(&pt.Program.Nodes[node]))
		}
	}
	return found
}

// overwrittenByRule tells of the ops that have made a run write over one of the inputs or a constant.
// The gradient of that run may be right, but the next starts from other values.
func overwrittenByRule(ctx context.Context, pt *verify.Point) []finding.Finding {
	p := pt.Program
	isLost := func(node int) bool {
		mustLast := p.Nodes[node].Kind == graph.Constant || slices.Contains(p.Inputs, node)
		return mustLast && slices.Contains(pt.Run.ChangedLeaves, node)
	}
	var breaches breachList
	scope := oprule.Scope{Tape: !pt.Job.Lisp, Lisp: pt.Job.Lisp, Overrides: pt.Job.Overrides}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		if !slices.ContainsFunc(n.Operands, isLost) || !oprule.IsCustom(n) || ctx.Err() != nil {
			continue
		}
		if p.Source.IsModel && n.Op.OverwritesInput() >= 0 {
			continue // it says so, and in use it may never be given a leaf
		}
		result, _ := oprule.Find(ctx, p, pt.Base, i, scope) // an op that fails shows no breach
		for _, breach := range result.Breaches {
			// In a user's graph, what else works in place depends on nodes that the program leaves out.
			isCause := breach.InPlace
			if p.Source.IsModel {
				isCause = !breach.Declared
			}
			if isCause {
				breaches.add(breach, i)
			}
		}
	}
	var found []finding.Finding
	for _, entry := range breaches {
		found = append(found, entry.finding(p))
	}
	return found
}

// breachEntry is a breach, with all the nodes whose op has it.
type breachEntry struct {
	breach oprule.Breach
	nodes  []int
}

func (e breachEntry) finding(p *graph.Program) finding.Finding {
	nodes := make([]*graph.Node, len(e.nodes))
	for k, i := range e.nodes {
		nodes[k] = &p.Nodes[i]
	}
	return e.breach.Finding(nodes...)
}

type breachList []breachEntry

func (list *breachList) add(breach oprule.Breach, node int) {
	for k := range *list {
		entry := &(*list)[k]
		if entry.breach == breach {
			entry.nodes = append(entry.nodes, node)
			return
		}
	}
	*list = append(*list, breachEntry{breach: breach, nodes: []int{node}})
}
