package ops_extra

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// CTCLoss returns the connectionist temporal classification loss, a scalar.
//
// logProbs has the axes (steps, batch, classes), and class 0 is the blank. targets
// holds integers: a padded row for each sequence, or all sequences end to end in a
// vector. inputLengths and targetLengths hold an integer for each sequence.
// G.ReductionSum adds up the sequences' losses. G.ReductionMean divides each by its
// target's length, or by 1 if that is 0, and takes the mean.
//
// A sequence with too few steps for its target has a loss of +Inf and a gradient
// of 0. The gradient is right even if logProbs is not normalised. There are no
// second derivatives.
//
// G.CTCLoss takes the same arguments. Its gradient is wrong for the mean, for a
// sequence that ends early, and on the LispMachine.
func CTCLoss(logProbs, targets, inputLengths, targetLengths *G.Node, reduction G.Reduction) (*G.Node, error) {
	word, known := map[G.Reduction]string{G.ReductionMean: "G.ReductionMean", G.ReductionSum: "G.ReductionSum"}[reduction]
	if !known {
		return nil, invalid("CTCLoss", "the reduction is %d; use G.ReductionMean or G.ReductionSum", reduction)
	}
	name := "CTCLoss(" + word + ")"
	if err := checkFloats(name, logProbs); err != nil {
		return nil, err
	}
	shape := logProbs.Shape()
	if len(shape) != 3 {
		return nil, invalid(name, "%s has shape %v; give it the axes (steps, batch, classes)", logProbs.Name(), shape)
	}
	batch := tensor.Shape{shape[1]}
	for i, n := range []*G.Node{targets, inputLengths, targetLengths} {
		if err := checkIntegers(name, n); err != nil {
			return nil, err
		}
		if i > 0 && !slices.Equal(n.Shape(), batch) {
			return nil, invalid(name, "%s has shape %v; give it shape (%d), a length for each sequence", n.Name(), n.Shape(), shape[1])
		}
	}
	c := ctc{steps: shape[0], batch: shape[1], classes: shape[2], mean: reduction == G.ReductionMean}
	switch s := targets.Shape(); {
	case len(s) == 2 && s[0] == c.batch:
		c.width = s[1]
	case len(s) != 1:
		return nil, invalid(name, "%s has shape %v; give it a row for each of the %d sequences, or one axis", targets.Name(), s, c.batch)
	}
	in := shapes(shape, targets.Shape(), batch, batch)
	back := &op{name: "gradient of " + name, in: append(slices.Clone(in), tensor.Shape{}), out: shape, fixed: []int{1, 2, 3}, forward: c.gradient}
	return apply(&op{
		name: name, in: in, out: tensor.Shape{}, fixed: []int{1, 2, 3}, forward: c.loss,
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{back.of(append(slices.Clone(in), up)...), nil, nil, nil}
		},
		goFormat: "ops_extra.CTCLoss(%[1]s, %[2]s, %[3]s, %[4]s, " + word + ")",
		again:    func(in G.Nodes) (*G.Node, error) { return CTCLoss(in[0], in[1], in[2], in[3], reduction) },
	}, logProbs, targets, inputLengths, targetLengths)
}

type ctc struct {
	steps, batch, classes int
	width                 int // of a padded row of targets; 0 if they lie end to end
	mean                  bool
}

// sequence is one member of the batch.
type sequence struct {
	steps         int
	states        []int // the class of each: the target's, with a blank before, between and after
	start, stride int   // of its rows in logProbs
	weight        float64
}

// sequences reads and checks the three integer operands.
func (c ctc) sequences(targets, inputLengths, targetLengths []float64) ([]sequence, error) {
	if err := checkIndices("input length", inputLengths, c.steps+1); err != nil {
		return nil, err
	}
	all, next := make([]sequence, c.batch), 0
	for b := range all {
		room := len(targets) - next
		if c.width > 0 {
			next, room = b*c.width, c.width
		}
		length := targetLengths[b]
		if length < 0 || length > float64(room) {
			return nil, fmt.Errorf("target length %.0f at position %d is out of range; it must be from 0 to %d", length, b, room)
		}
		s := sequence{steps: int(inputLengths[b]), states: []int{0}, start: b * c.classes, stride: c.batch * c.classes, weight: 1}
		for ; len(s.states)/2 < int(length); next++ {
			if class := targets[next]; class < 1 || class >= float64(c.classes) {
				return nil, fmt.Errorf("target %.0f at position %d is out of range; it must be from 1 to %d", class, next, c.classes-1)
			}
			s.states = append(s.states, int(targets[next]), 0)
		}
		if c.mean {
			s.weight = 1 / (max(length, 1) * float64(c.batch))
		}
		all[b] = s
	}
	return all, nil
}

func (c ctc) loss(out []float64, in [][]float64) error {
	all, err := c.sequences(in[1], in[2], in[3])
	for _, s := range all {
		_, likelihood := s.arrivals(in[0])
		out[0] -= s.weight * likelihood
	}
	return err
}

// gradient takes the upstream after the operands. Each element's is minus the share
// of the likelihood whose paths go through it.
func (c ctc) gradient(out []float64, in [][]float64) error {
	all, err := c.sequences(in[1], in[2], in[3])
	for _, s := range all {
		before, likelihood := s.arrivals(in[0])
		if math.IsInf(likelihood, -1) {
			continue
		}
		// The paths are the same both ways, so the last cell of one table is the
		// first of the other.
		after, _ := s.reversed().arrivals(in[0])
		for cell, arrival := range before {
			at := s.start + cell/len(s.states)*s.stride + s.states[cell%len(s.states)]
			out[at] -= in[4][0] * s.weight * math.Exp(arrival+in[0][at]+after[len(after)-1-cell]-likelihood)
		}
	}
	return err
}

func (s sequence) reversed() sequence {
	s.states = slices.Clone(s.states)
	slices.Reverse(s.states)
	s.start, s.stride = s.start+(s.steps-1)*s.stride, -s.stride
	return s
}

// arrivals returns, for each step and state, the log-probability of all paths that
// come to it, before that step's own class. It also returns that of all whole paths.
func (s sequence) arrivals(logProbs []float64) (table []float64, likelihood float64) {
	n := len(s.states)
	table = make([]float64, s.steps*n)
	reached := slices.Repeat([]float64{math.Inf(-1)}, n)
	reached[0] = 0
	for step := range s.steps {
		row := table[step*n:][:n]
		for k, class := range s.states {
			row[k] = reached[k]
			if k > 0 {
				row[k] = logAdd(row[k], reached[k-1])
			}
			if k > 1 && class != s.states[k-2] { // only a repeat needs the blank between
				row[k] = logAdd(row[k], reached[k-2])
			}
		}
		for k, class := range s.states {
			reached[k] = row[k] + logProbs[s.start+step*s.stride+class]
		}
	}
	if n == 1 {
		return table, reached[0]
	}
	return table, logAdd(reached[n-1], reached[n-2])
}

// logAdd returns log(exp(a)+exp(b)).
func logAdd(a, b float64) float64 {
	if math.IsInf(min(a, b), -1) {
		return max(a, b)
	}
	return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b)))
}
