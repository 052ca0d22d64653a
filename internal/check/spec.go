package check

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/verify"
	"github.com/gradcheck/gradcheck/internal/words"
)

// Settings are what the user's options say of a check.
type Settings struct {
	Lisp       bool // judge the LispMachine's gradient, and not the TapeMachine's
	Seed       draw.Seed
	Exhaustive bool
	Tolerance  *verify.Tolerance
	Upstreams  []G.Value
	Overrides  backprop.Overrides
	Training   *bool // the mode to put ops in; nil keeps each op's own
	Progress   func(done, total int)
	Names      []string // of a model's inputs
	Limits     graph.Limits
	// VerdictOnly lets a check skip all that only explains its verdict.
	VerdictOnly bool
}

// Spec says what to check.
type Spec struct {
	Settings Settings
	Program  *graph.Program
	// Weight is that of each element of the outputs, in the sum whose gradient is checked. The
	// user's upstreams take its place.
	Weight float64
	// RandomWeights gives each element a seeded weight of its own, in place of Weight.
	RandomWeights bool
	// Source gives the gradient to judge. If it is nil, backprop runs on a copy of the program.
	Source verify.Source
	// SecondRun judges the gradient of the machine's second run.
	SecondRun bool
}

func (s Spec) verification() (*verify.Check, error) {
	job, err := s.Job()
	if err != nil {
		return nil, err
	}
	return &verify.Check{
		Program:       s.Program,
		Job:           job,
		Source:        s.Source,
		Seed:          s.Settings.Seed,
		Exhaustive:    s.Settings.Exhaustive,
		Tolerance:     s.Settings.Tolerance,
		Progress:      s.Settings.Progress,
		VerdictOnly:   s.Settings.VerdictOnly,
		RandomWeights: s.RandomWeights && s.Settings.Upstreams == nil,
	}, nil
}

// Job returns the run of backprop that goes with the check.
func (s Spec) Job() (backprop.Job, error) {
	job := backprop.Job{Lisp: s.Settings.Lisp, Overrides: s.Settings.Overrides, Twice: s.SecondRun}
	forms := s.Program.WeightForms()
	if s.RandomWeights {
		job.Weights = verify.RandomWeights(forms, s.Settings.Seed)
	} else {
		job.Weights = verify.EqualWeights(forms, s.Weight)
	}
	return job, verify.SupplyWeights(job.Weights, forms, s.Settings.Upstreams)
}

// OfCost returns the check of a program that was read from a user's cost.
func (s Settings) OfCost(p *graph.Program) Spec {
	// Only the graph's own gradient nodes can give the cost another upstream gradient than 1.
	if s.Lisp || s.Overrides != nil {
		return Spec{Settings: s, Program: p, Weight: 1}
	}
	return Spec{Settings: s, Program: p, Weight: p.Weight}
}

// NewReader returns a reader for the programs of one check. Close it when the check is over.
func (s Settings) NewReader() *graph.Reader {
	return &graph.Reader{Seed: s.Seed, Training: s.Training, Limits: s.Limits, SetsModes: true}
}

// MachineName returns the name in Gorgonia of the machine whose gradient is judged.
func (s Settings) MachineName() string {
	if s.Lisp {
		return "LispMachine"
	}
	return "TapeMachine"
}

// NameOf returns the name of a model's k-th input.
func (s Settings) NameOf(k int) string {
	if k < len(s.Names) {
		return s.Names[k]
	}
	return fmt.Sprint("input", k)
}

// Read calls a model on inputs that have the user's names, and returns its program.
func (s Settings) Read(reader *graph.Reader, model graph.Model, inputs []G.Value) (*graph.Program, error) {
	if model == nil || s.Names == nil {
		return reader.FromModel(model, inputs)
	}
	named := func(in G.Nodes) (G.Nodes, error) {
		if len(s.Names) != len(in) {
			return nil, failure.BadInput("WithNames has %s for %s; give one for each",
				words.Count(len(s.Names), "name"), words.Count(len(in), "input"))
		}
		for k, name := range s.Names {
			G.WithName(name)(in[k])
		}
		return model(in)
	}
	return reader.FromModel(named, inputs)
}
