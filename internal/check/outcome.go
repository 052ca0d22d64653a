package check

import (
	"slices"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/diagnose"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/evidence"
	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

// Outcome is all that is known after a check. It is plain data, so keeping it does not keep the
// graph's values in memory. It is never changed: With returns another.
type Outcome struct {
	Lisp     bool
	Seed     draw.Seed
	Inputs   []Input
	Findings []finding.Finding
	Culprits []Culprit
	Path     evidence.Sketch // from a failing input, through the first culprit, to an output
	// Guesses say what may be behind a wrong gradient that has no culprit. A caller that knows no
	// better cause adds them to the findings.
	Guesses []finding.Finding
	// Origin is the call that made the op at which a watched step's NaN or infinity first appears, if that is known.
	Origin callsite.Site
}

// Comparison is how an input's analytic gradient compared with the numeric one.
type Comparison int

// The results of a comparison.
const (
	Undecided Comparison = iota
	Agrees
	Differs
	NotFloat // there is no gradient to compare
)

// Input is what the comparison showed of one input. gradcheck.InputReport explains the fields.
type Input struct {
	Name       string
	Shape      []int
	Comparison Comparison
	Reason     string
	Pattern    string

	Directions int
	Checked    int
	Wrong      int
	Mismatches []Mismatch

	Resolution    float64
	AbsResolution float64
	Cancels       bool // the terms of the gradient cancel, so the input has no effect

	Kinks        []string // the nodes' labels
	KinkMentions []string // the same nodes, as a sentence names them
	Evidence     *evidence.Input
}

// Mismatch is one wrong element of a gradient.
type Mismatch struct {
	Index       []int
	Analytic    float64
	Numeric     float64
	Uncertainty float64
}

// Culprit is an op at which the error in a gradient enters. gradcheck.Culprit explains the fields.
type Culprit struct {
	Op         string
	Node       string
	Operands   []int
	Shapes     [][]int
	Pattern    string
	Advice     string
	Reproducer string
	Around     evidence.Sketch

	Func     string // the op as a user writes it: "G.Log2"
	Place    evidence.Place
	OwnError *evidence.OwnError // nil if no single derivative shows the error
	Remedy   string             // what to change, if Pattern shows that
}

// With returns the outcome with more findings. A nil outcome stays nil.
func (o *Outcome) With(findings ...finding.Finding) *Outcome {
	if o == nil {
		return nil
	}
	more := *o
	more.Findings = slices.Concat(o.Findings, findings)
	return &more
}

// WithGuesses returns the outcome with its guesses among the findings. A nil outcome stays nil.
func (o *Outcome) WithGuesses() *Outcome {
	if o == nil {
		return nil
	}
	return o.With(o.Guesses...)
}

// FirstFailing returns the position of the first input that fails, or finding.NoInput.
func (o *Outcome) FirstFailing() int {
	for k := range o.Inputs {
		if o.InputVerdict(k) == Fail {
			return k
		}
	}
	return finding.NoInput
}

// Reason returns what the findings on the k-th input say, and then what the comparison does.
func (o *Outcome) Reason(k int) string {
	var sentences []string
	for _, f := range o.Findings {
		// A finding on every input adds nothing to one that already does not pass.
		if f.Input == k || f.Input == finding.EveryInput && o.Inputs[k].Comparison == Agrees {
			sentences = append(sentences, f.Text)
		}
	}
	sentences = append(sentences, o.Inputs[k].Reason)
	return strings.TrimSpace(strings.Join(sentences, " "))
}

// Empty returns the outcome of a check that compared nothing, to which findings can be added.
func (s Settings) Empty() *Outcome { return &Outcome{Lisp: s.Lisp, Seed: s.Seed} }

// Unrunnable returns the outcome for a model's inputs at which no gradient could be had.
func (s Settings) Unrunnable(inputs []G.Value) *Outcome {
	o := s.Empty()
	for k, v := range inputs {
		o.Inputs = append(o.Inputs, Input{
			Name:   s.NameOf(k),
			Shape:  v.Shape().Clone(),
			Reason: "Neither machine can finish a run with these inputs.",
		})
	}
	return o
}

func (s Spec) newOutcome(result verify.Result, d diagnose.Diagnosis) *Outcome {
	p := s.Program
	o := s.Settings.Empty()
	o.Findings = d.Findings
	o.Guesses = d.Guesses
	o.Path = d.Path
	for k := range result.Inputs {
		o.Inputs = append(o.Inputs, newInput(p, k, &result.Inputs[k], d.Inputs[k]))
	}
	for _, fault := range d.Faults {
		o.Culprits = append(o.Culprits, newCulprit(p, fault))
	}
	if result.WrongDirection == nil {
		return o
	}
	return o.With(finding.New(finding.WrongDirection,
		"The gradient is wrong along a direction that moves several inputs. The check ended before it found in which."))
}

func newInput(p *graph.Program, k int, compared *verify.Input, found diagnose.Input) Input {
	node := &p.Nodes[p.Inputs[k]]
	in := Input{
		Name:       node.Label(),
		Shape:      slices.Clone(node.Form.Shape),
		Reason:     found.Reason,
		Pattern:    found.Pattern,
		Evidence:   found.Evidence,
		Directions: compared.Directions,
		Checked:    len(compared.Elements),
	}
	for _, kink := range compared.Kinks {
		in.Kinks = append(in.Kinks, p.Nodes[kink].Label())
		in.KinkMentions = append(in.KinkMentions, p.Nodes[kink].Mention())
	}
	switch {
	case compared.Skipped:
		in.Comparison = NotFloat
	case compared.Right():
		in.Comparison = Agrees
		in.AbsResolution = compared.Resolution
		in.Cancels = compared.Cancels
		if compared.Norm > 0 {
			in.Resolution = compared.Resolution / compared.Norm
		}
	case compared.Wrong:
		wrong := compared.Worst()
		in.Comparison = Differs
		in.Wrong = len(wrong)
		in.Mismatches = mismatches(in.Shape, wrong)
	}
	return in
}

// maxMismatches is the most wrong elements that an Input lists.
const maxMismatches = 100

func mismatches(shape []int, wrong []verify.Comparison) (list []Mismatch) {
	for _, e := range wrong[:min(len(wrong), maxMismatches)] {
		list = append(list, Mismatch{
			Index:       values.Index(shape, e.Position),
			Analytic:    e.Analytic + 0, // +0 turns -0 into 0
			Numeric:     e.Numeric + 0,
			Uncertainty: e.Uncertainty + e.RoundingBound,
		})
	}
	return list
}

func newCulprit(p *graph.Program, fault diagnose.Fault) Culprit {
	node := &p.Nodes[fault.Node]
	return Culprit{
		Op:         adapter.OpName(node.Op),
		Node:       node.Label(),
		Operands:   fault.Operands,
		Shapes:     diagnose.Shapes(p, fault.Node),
		Pattern:    fault.Pattern,
		Advice:     fault.Advice,
		Reproducer: fault.Reproducer,
		Around:     fault.Around,
		Func:       node.FuncName(),
		Place:      fault.Place,
		OwnError:   fault.OwnError,
		Remedy:     fault.Remedy,
	}
}
