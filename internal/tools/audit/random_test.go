package audit

import (
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/internal/testkit/scoped"
)

var (
	graphs    = flag.Int("graphs", 60, "how many random graphs to repair")
	firstSeed = flag.Uint64("first", 0, "the seed of the first random graph")
)

// A random graph is a few of the audit's calls that feed one another, so it has a formula too.
// Repaired, it must agree with that on two runs of a plain machine, and pass a check.
func TestRepairedRandomGraphsAreRight(t *testing.T) {
	if racing {
		t.Skip(whyNotRacing)
	}
	scoped.Chdir(t, t.TempDir()) // the LispMachine writes err.dot
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	pieces, faulty := mendable(), 0
	for seed := *firstSeed; seed < *firstSeed+uint64(*graphs); seed++ {
		random := rand.New(rand.NewPCG(seed, 13))
		r := run{machine: machines[random.IntN(2)], dtype: tensor.Float64, repaired: beforeGrad + moment(random.IntN(2))}
		r.trial = randomNetwork(random, pieces, r.machine == gradcheck.Tape).trial()
		r.slopes = sync.OnceValue(r.differentiate)
		if testing.Verbose() {
			t.Logf("seed %d: %v", seed, r)
		}
		got := result{r, outcome{Stage: finished, Checked: check(r), Witnessed: witness(r, func(stage, witnessed) {})}}
		if got.Witnessed.Unbuilt { // as BinaryXent(x, x) is
			continue
		}
		if got.status() != right || got.dispute() != "" {
			t.Errorf("seed %d, %v: %v %+v\n%s", seed, r, got.status(), got.difference(), got.dispute())
		}
		if len(got.Witnessed.Faults) > 0 {
			faulty++
		}
	}
	if t.Logf("%d of %d graphs had a fault", faulty, *graphs); faulty < *graphs/3 {
		t.Error("too few graphs had a fault to test Repair")
	}
}

// mendable returns the small calls that Repair can make right, whatever the mask.
func mendable() (list []function) {
	for _, f := range functions() {
		f.trials = slices.DeleteFunc(f.trials, func(t trial) bool {
			return t.unseenFrom != never || t.random || len(t.inputs[0].Data) > 48 || !builds(t)
		})
		// Gorgonia merges the constants of two dtypes, and G.Grad then fails.
		if len(f.trials) > 0 && f.name != "ConvType" {
			list = append(list, f)
		}
	}
	return list
}

func builds(t trial) (ok bool) {
	defer func() { ok = recover() == nil && ok }()
	in := golden.Nodes(t.values(tensor.Float64)...)
	if _, err := t.model(in); err != nil {
		return false
	}
	faults, err := gradcheck.Scan(in[0].Graph(), gradcheck.WithMachine(gradcheck.Lisp))
	return err == nil && !slices.ContainsFunc(faults, func(f gradcheck.Fault) bool { return !f.Repairable })
}

// network is calls on numbered values. The inputs come first, and then each call's first result.
type network struct {
	inputs  []array
	steps   []networkStep
	outputs []int // steps
	metrics []int // steps whose result goes into a product that nothing needs
	eval    bool
}

type networkStep struct {
	name string
	trial
	from []source
}

// source is an input of the network, or the result of a step.
type source struct {
	index    int
	computed bool
}

// merging are the functions of which Gorgonia makes one node, if two calls share an operand.
var merging = []string{"SoftMax", "LogSoftMax", "Sparsemax", "BatchNorm", "GroupNorm", "Dropout", "CTCLoss"}

func randomNetwork(random *rand.Rand, pieces []function, withMetrics bool) network {
	n := network{eval: random.IntN(3) == 0}
	var sizes []int
	read, merged := map[int]bool{}, false
	for want, tries := 2+random.IntN(6), 0; len(n.steps) < want && tries < 1000; tries++ {
		f := pieces[random.IntN(len(pieces))]
		step := networkStep{name: f.name, trial: f.trials[random.IntN(len(f.trials))]}
		hasMode, merges := f.name == "BatchNorm" || f.name == "Dropout", slices.Contains(merging, f.name)
		if hasMode && step.eval != n.eval || merges && merged || len(sizes) > 0 && !slices.Contains(sizes, len(step.inputs[0].Data)) {
			continue
		}
		for k, in := range step.inputs {
			fits := slices.DeleteFunc(random.Perm(len(sizes)), func(i int) bool {
				return sizes[i] != len(in.Data) || slices.Contains(step.from, source{i, true})
			})
			if len(fits) > 0 && !in.Integer && (k == 0 || random.IntN(2) == 0) {
				step.from, read[fits[0]] = append(step.from, source{fits[0], true}), true
				continue
			}
			if !in.Integer { // no two inputs are tied, and none is on a kink
				in = mapped(func(x float64) float64 { return x + 0.001 + 0.008*random.Float64() }, in)[0]
			}
			step.from, n.inputs = append(step.from, source{len(n.inputs), false}), append(n.inputs, in)
		}
		n.steps, sizes, merged = append(n.steps, step), append(sizes, len(step.formula(step.inputs)[0].Data)), merged || merges
	}
	for i := range n.steps {
		if !read[i] || random.IntN(5) == 0 {
			n.outputs = append(n.outputs, i)
		}
		if withMetrics && random.IntN(4) == 0 {
			n.metrics = append(n.metrics, i)
		}
	}
	return n
}

// needsPositive tells whether the step's k-th operand goes through a Sigmoid, into its domain.
func (s networkStep) needsPositive(k int) bool {
	return slices.Min(s.inputs[k].Data) >= 0 || s.name == "Norm" // which has no gradient at 0
}

func (n network) trial() trial {
	var words []string
	for i, s := range n.steps {
		words = append(words, fmt.Sprintf("\n\t%d = %s%v %v", i, s.name, s.from, s.trial))
	}
	detail := fmt.Sprint(strings.Join(words, ""), "\n\toutputs ", n.outputs, ", metrics ", n.metrics)
	return trial{detail: detail, inputs: n.inputs, model: n.model, formula: n.formula, eval: n.eval}
}

func (n network) model(in G.Nodes) (outputs G.Nodes, err error) {
	var results G.Nodes
	for _, s := range n.steps {
		operands := make(G.Nodes, len(s.from))
		for k, from := range s.from {
			if !from.computed {
				operands[k] = in[from.index]
				continue
			}
			if operands[k] = fitted(results[from.index], s.inputs[k].Shape); s.needsPositive(k) {
				operands[k] = G.Must(G.Sqrt(G.Must(G.Sigmoid(operands[k])))) // G.Log would rewrite a bare Sigmoid
			}
		}
		all, err := s.model(operands)
		if err != nil {
			return nil, err
		}
		results, outputs = append(results, all[0]), append(outputs, all[1:]...)
	}
	for _, i := range n.metrics {
		flat := fitted(results[i], shape{results[i].DataSize()})
		if metric := G.Must(G.HadamardProd(flat, G.Must(G.Cos(flat)))); i%2 == 0 {
			G.Read(metric, new(G.Value))
		}
	}
	for _, i := range n.outputs {
		outputs = append(outputs, results[i])
	}
	return outputs, nil
}

// fitted gives x a shape of its own size.
func fitted(x *G.Node, s shape) *G.Node {
	switch {
	case slices.Equal([]int(x.Shape()), s):
		return x
	case len(s) == 0:
		return G.Must(G.Sum(x))
	}
	return G.Must(G.Reshape(x, tensor.Shape(slices.Clone(s))))
}

func (n network) formula(in []array) (outputs []array) {
	var results []array
	for _, s := range n.steps {
		operands := make([]array, len(s.from))
		for k, from := range s.from {
			if !from.computed {
				operands[k] = in[from.index]
				continue
			}
			if operands[k] = (array{Shape: s.inputs[k].Shape, Data: results[from.index].Data}); s.needsPositive(k) {
				operands[k] = mapped(func(x float64) float64 { return 1 / math.Sqrt(1+math.Exp(-x)) }, operands[k])[0]
			}
		}
		all := s.formula(operands)
		results, outputs = append(results, all[0]), append(outputs, all[1:]...)
	}
	for _, i := range n.outputs {
		outputs = append(outputs, results[i])
	}
	return outputs
}
