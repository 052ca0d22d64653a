package diagnose

import (
	"fmt"
	"slices"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

const meetingAdvice = "Use one op for the whole formula, such as G.Softplus(z) for max(z, 0) + log(1 + exp(−|z|)), " +
	"or start from values off the kink, such as small random weights in place of zeros."

// meetings tells of the kinks that meet: once for each set of ops, at the first input that shows it.
func meetings(p *graph.Program, inputs []verify.Input) (found []finding.Finding) {
	var told []*verify.Meeting
	for k, in := range inputs {
		m := in.Meeting
		isSame := func(other *verify.Meeting) bool {
			return other.Cancels == m.Cancels && slices.Equal(other.Nodes, m.Nodes)
		}
		if m == nil || slices.ContainsFunc(told, isSame) {
			continue
		}
		told = append(told, m)
		found = append(found, describeMeeting(p, k, m))
	}
	return found
}

// describeMeeting returns the finding on a meeting behind the k-th input.
func describeMeeting(p *graph.Program, k int, m *verify.Meeting) finding.Finding {
	input := &p.Nodes[p.Inputs[k]]
	element := input.Label()
	if len(input.Form.Shape) > 0 {
		element += fmt.Sprint(values.Index(input.Form.Shape, m.Position))
	}
	slopes := fmt.Sprintf("For %s the gradient is %.4g, where %s.", element, m.Analytic+0, oneSidedSlopes(m))
	ops := mentionKinks(p, m.Nodes)

	if m.Cancels {
		return finding.New(finding.KinksMeet,
			"The kinks of %s meet and cancel, so together they have a derivative. Backprop picks a valid slope "+
				"at each kink alone, but those slopes do not add up to the derivative. %s %s", ops, slopes, meetingAdvice)
	}
	return finding.New(finding.SlopeOutsideKinks,
		"The kinks of %s meet. Backprop picks a valid slope at each kink alone, but together those give a slope "+
			"that the function has on neither side. %s %s", ops, slopes, meetingAdvice)
}

// mentionKinks names the ops on some kinks. A product has one only where a factor is a comparison, and
// a user who called G.Rectify does not know that it builds those.
func mentionKinks(p *graph.Program, nodes []int) string {
	isProduct := func(node int) bool { return p.Nodes[node].Describe().Func == "HadamardProd" }
	if slices.ContainsFunc(nodes, isProduct) {
		return p.MentionAll(nodes) + " (G.Rectify and G.LeakyRelu are made of such products)"
	}
	return p.MentionAll(nodes)
}

func oneSidedSlopes(m *verify.Meeting) string {
	left := fmt.Sprintf("%.4g", m.Left+0) // +0 turns -0 into 0
	right := fmt.Sprintf("%.4g", m.Right+0)
	if left == right {
		return "the true slope is " + left
	}
	return fmt.Sprintf("the true slope is %s from the left and %s from the right", left, right)
}
