package audit

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// witnessed is what a run gave on Gorgonia alone, against its formula. The checker
// has no part in it, so it confirms the checker's verdict or disputes it.
type witnessed struct {
	Err       string
	Unbuilt   bool              // the error came before there was a graph
	Faults    []gradcheck.Fault // that Repair returned
	Value     *difference       // the first output that is wrong
	Gradient  *difference       // the first input whose gradient is wrong
	RerunErr  string
	RerunGrad *difference // the same on a second run of the graph
}

// difference is a wrong output or gradient, as text.
type difference struct {
	Position  int
	Got, Want string
}

// differenceOf writes long lists from their first wrong element on.
func differenceOf(position int, got, want []float64) *difference {
	from := 0
	for len(want) > mostNumbers && from+1 < min(len(got), len(want)) && near(got[from:from+1], want[from:from+1]) {
		from++
	}
	if from == 0 {
		return &difference{position, numbers(got), numbers(want)}
	}
	prefix := fmt.Sprintf("from %d on: ", from)
	return &difference{position, prefix + numbers(got[from:]), prefix + numbers(want[from:])}
}

// tolerance is relative to the largest element. It is far above float32's rounding
// and the error of a one-sided difference, and far below any fault found.
const tolerance = 1e-3

// upstreams are 2, 3, 4 and so on for the first output, and start one higher for
// each next one. A 1, or two that are equal, would hide some faults.
func upstreams(outputs int) (all [][]float64) {
	for i := range outputs {
		all = append(all, counting[i:])
	}
	return all
}

var counting = floats.Span(make([]float64, 1000), 2, 1001)

// witness runs r as a user would. It tells what it has before a run that may kill the process.
func witness(r run, tell func(stage, witnessed)) (w witnessed) {
	defer func() {
		if p := recover(); p != nil {
			w.Err = fmt.Sprint("panic: ", p)
		}
	}()
	want := r.formula(r.inputs)
	graph, got, err := firstRun(r, &w, tell)
	if err != nil {
		w.Err = err.Error()
		return w
	}
	for i := range want {
		if w.Value == nil && !near(got.Outputs[i].Data, want[i].Data) {
			w.Value = differenceOf(i, got.Outputs[i].Data, want[i].Data)
		}
	}
	w.Gradient = compareGradients(r.slopes(), got.Gradients)
	if w.Value != nil || w.Gradient != nil || r.random {
		return w
	}
	tell(rerunning, w)
	again, err := graph.Run()
	if err != nil {
		w.RerunErr = err.Error()
		return w
	}
	for i, first := range got.Gradients {
		if w.RerunGrad == nil && !near(again.Gradients[i], first) {
			w.RerunGrad = differenceOf(i, again.Gradients[i], first)
		}
	}
	return w
}

// prepare makes the run's graph, and repairs it if the run says so. It notes what it sees in w.
func prepare(r run, seed uint64, w *witnessed) (*golden.Graph, error) {
	w.Unbuilt = true
	graph, err := golden.Compose(r.model, r.values(r.dtype), upstreams(len(r.formula(r.inputs))))
	if err != nil {
		return nil, err
	}
	if w.Unbuilt = false; r.repaired == never {
		return graph, nil
	}
	if r.repaired == afterGrad {
		// If G.Grad fails, a user would call Repair and then try again.
		_ = failure.Catch(graph.Differentiate)
	}
	w.Faults, err = gradcheck.Repair(graph.Cost.Graph(), append(r.options(), gradcheck.WithSeed(seed))...)
	return graph, err
}

func firstRun(r run, w *witnessed, tell func(stage, witnessed)) (*golden.Graph, golden.Result, error) {
	var seed uint64
	once := func(machine golden.Machine, options ...G.VMOpt) (*golden.Graph, golden.Result, error) {
		if r.eval {
			options = append(options, G.EvalMode())
		}
		seed++
		graph, err := prepare(r, seed, w)
		if err == nil {
			err = graph.Start(machine, options...)
		}
		if err != nil {
			return nil, golden.Result{}, err
		}
		if slices.ContainsFunc(w.Faults, isNotRepaired) {
			tell(witnessing, *w)
		}
		result, err := graph.Run()
		return graph, result, err
	}
	machine := golden.Tape
	if r.machine == gradcheck.Lisp {
		// After a forward error this machine would go on backward, behind the next run.
		machine = golden.Lisp
		if _, _, err := once(machine, G.ExecuteFwdOnly()); err != nil {
			return nil, golden.Result{}, err
		}
	}
	// Wait for the one mask that the formula knows.
	for range 10000 {
		if graph, result, err := once(machine); err != nil || !r.random || !slices.Contains(result.Outputs[0].Data, 0) {
			return graph, result, err
		}
	}
	return nil, golden.Result{}, errors.New("every draw dropped an element")
}

func isNotRepaired(f gradcheck.Fault) bool { return !f.Repaired }

func near(got, want []float64) bool {
	slack := tolerance * max(1, floats.Norm(want, math.Inf(1)))
	return slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= slack })
}

// compareGradients accepts any slope between the formula's two one-sided ones, since a
// trial may sit on a kink. It moves each element alone, then all together, which
// keeps a tie.
func compareGradients(s slopes, got [][]float64) *difference {
	total, scale := 0.0, 1.0
	for _, want := range s.middle {
		scale = max(scale, floats.Norm(want, math.Inf(1)))
	}
	for i, want := range s.middle {
		right := len(got[i]) == len(want)
		for k := 0; right && k < len(want); k++ {
			right = math.Abs(got[i][k]-want[k]) <= s.spread[i][k]+tolerance*scale
		}
		if !right {
			return differenceOf(i, got[i], want)
		}
		total += floats.Sum(got[i])
	}
	if math.Abs(total-s.together) > s.togetherSpread+tolerance*scale {
		return differenceOf(0, got[0], s.middle[0])
	}
	return nil
}

// slopes are those of the formula's cost: the middle of the one-sided slopes, and
// how far they are from it.
type slopes struct {
	middle, spread           [][]float64 // for each element of each input
	together, togetherSpread float64     // as all elements move at once
}

func (t trial) differentiate() slopes {
	const step = 1e-5
	cost := func(moves func(input, element int) bool, by float64) (sum float64) {
		in := slices.Clone(t.inputs)
		for i := range in {
			in[i].Data = slices.Clone(in[i].Data)
			for k := range in[i].Data {
				if !in[i].Integer && moves(i, k) {
					in[i].Data[k] += by
				}
			}
		}
		outputs := t.formula(in)
		for i, upstream := range upstreams(len(outputs)) {
			sum += floats.Dot(outputs[i].Data, upstream[:len(outputs[i].Data)])
		}
		return sum
	}
	all := func(int, int) bool { return true }
	base := cost(all, 0)
	slope := func(moves func(input, element int) bool) (middle, spread float64) {
		left, right := (base-cost(moves, -step))/step, (cost(moves, step)-base)/step
		return (left + right) / 2, math.Abs(right-left) / 2
	}
	s := slopes{middle: make([][]float64, len(t.inputs)), spread: make([][]float64, len(t.inputs))}
	for i, in := range t.inputs {
		for k := 0; k < len(in.Data) && !in.Integer; k++ {
			middle, spread := slope(func(input, element int) bool { return input == i && element == k })
			s.middle[i], s.spread[i] = append(s.middle[i], middle), append(s.spread[i], spread)
		}
	}
	s.together, s.togetherSpread = slope(all)
	return s
}
