package audit

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// function is one of Gorgonia's exported functions, and the calls that try it.
type function struct {
	name   string
	takes  string // the shapes that it claims to support; no other is tried
	trials []trial
}

// functions returns all that is audited, by name.
func functions() []function {
	all := slices.Concat(elementwise(), broadcasts(), reductions(), rearrangements(), products(), windows(), layers())
	found := foundBySearch()
	for i, f := range all {
		all[i].trials = slices.Concat(f.trials, found[f.name])
	}
	slices.SortFunc(all, func(a, b function) int { return cmp.Compare(a.name, b.name) })
	return all
}

// sample keeps n of the function's trials, the same ones every time, or all for 0.
func (f function) sample(n int) function {
	if n > 0 && n < len(f.trials) {
		f.trials = slices.Clone(f.trials)
		random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(f.name))), 1))
		random.Shuffle(len(f.trials), func(i, j int) { f.trials[i], f.trials[j] = f.trials[j], f.trials[i] })
		f.trials = f.trials[:n]
	}
	return f
}

// and returns the function with one more trial.
func (f function) and(t trial) function {
	f.trials = append(f.trials, t)
	return f
}

// trial is one call of a function, at one point.
type trial struct {
	detail  string // what the shapes do not say, such as the axis
	inputs  []array
	model   gradcheck.Model
	formula func(in []array) []array // what the model ought to compute
	eval    bool                     // it runs in eval mode
	random  bool                     // it zeroes elements at random, and the formula zeroes none
	// unseenFrom is when the graph stops showing the call's fault, if it has one that it hides.
	unseenFrom moment
	// leavesRoot tells that the call leaves a node which nothing reads. A LispMachine of the whole
	// graph takes that for a cost, while Check runs only the nodes that the outputs need.
	leavesRoot bool
}

// call makes the trial of a function with one output.
func call(detail string, inputs []array, build func(in G.Nodes) (*G.Node, error), formula func(in []array) array) trial {
	return trial{
		detail: detail,
		inputs: inputs,
		model: func(in G.Nodes) (G.Nodes, error) {
			y, err := build(in)
			return G.Nodes{y}, err
		},
		formula: func(in []array) []array { return []array{formula(in)} },
	}
}

// at returns the same call at another point.
func (t trial) at(detail string, inputs ...array) trial {
	t.detail, t.inputs = strings.TrimPrefix(t.detail+", "+detail, ", "), inputs
	return t
}

// unseen marks a call whose fault no graph shows.
func (t trial) unseen() trial {
	t.unseenFrom = beforeGrad
	return t
}

func (t trial) String() string {
	shapes := make([]string, len(t.inputs))
	for i, in := range t.inputs {
		shapes[i] = shape(in.Shape).String()
	}
	return strings.TrimSuffix(strings.Join(shapes, " ")+", "+t.detail, ", ")
}

func (t trial) values(dtype tensor.Dtype) []G.Value {
	values := make([]G.Value, len(t.inputs))
	for i, in := range t.inputs {
		values[i] = in.Value(dtype, golden.Plain)
	}
	return values
}

// shared puts the call inside a network, as under a skip connection: each float
// input is a computed node that one op reads before the call, and the cost after.
func (t trial) shared() trial {
	inner := t
	t.model = func(in G.Nodes) (G.Nodes, error) {
		var others G.Nodes
		in = slices.Clone(in)
		for i := range in {
			if !t.inputs[i].Integer {
				copies, err := ops_extra.IdentityN(in[i])
				if err != nil {
					return nil, err
				}
				in[i] = copies[0]
				others = append(others, G.Must(ops_extra.GELU(in[i])), in[i])
			}
		}
		outputs, err := inner.model(in)
		return append(outputs, others...), err
	}
	t.formula = func(in []array) []array {
		outputs := inner.formula(in)
		for _, x := range in {
			if !x.Integer {
				outputs = append(outputs, mapped(gelu, x)[0], x)
			}
		}
		return outputs
	}
	return t
}

func gelu(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }

// run is a trial under one set of conditions.
type run struct {
	trial
	function     string
	number       int // of the trial in its function
	machine      gradcheck.Machine
	dtype        tensor.Dtype
	secondReader bool
	repaired     moment
	slopes       func() slopes
}

// moment is when Repair is called.
type moment int

const (
	never moment = iota
	beforeGrad
	afterGrad
)

func (m moment) String() string {
	return [...]string{never: "as it is", beforeGrad: "Repair before G.Grad", afterGrad: "Repair after G.Grad"}[m]
}

var machines = []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp}

// runs lists the function's trials under all conditions, the plainest first.
func (f function) runs() (runs []run) {
	for _, secondReader := range []bool{false, true} {
		dtypes := []tensor.Dtype{tensor.Float64, tensor.Float32}
		for number, t := range f.trials {
			if secondReader { // adding to a gradient has nothing to do with the dtype
				t, dtypes = t.shared(), dtypes[:1]
			}
			slopes := sync.OnceValue(t.differentiate)
			for _, dtype := range dtypes {
				for _, machine := range machines {
					for repaired := range afterGrad + 1 {
						runs = append(runs, run{t, f.name, number, machine, dtype, secondReader, repaired, slopes})
					}
				}
			}
		}
	}
	return runs
}

// conditions names the trial and whatever is unusual in the run, but for the machine.
func (r run) conditions() string {
	s := r.trial.String()
	if r.dtype == tensor.Float32 {
		s += ", float32"
	}
	if r.secondReader {
		s += ", second reader"
	}
	return s
}

func (r run) String() string { return fmt.Sprintf("%v, %v: %s", r.machine, r.repaired, r.conditions()) }
