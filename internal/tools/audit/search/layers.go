package search

import (
	"fmt"
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// layers are the functions that have a mode, statistics or labels.
func layers() []function {
	return []function{
		{name: "Dropout", ranks: anyRank, draw: drawDropout},
		{name: "BatchNorm", ranks: ranks{2, 4}, draw: drawBatchNorm},
		{name: "GroupNorm", ranks: ranks{2, 4}, draw: drawGroupNorm},
		{name: "CTCLoss", ranks: ranks{3, 3}, draw: drawCTCLoss},
	}
}

// drawDropout reads the mask from the result that the run gave.
func drawDropout(d *drawer, _ shape) *call {
	p := oneOf(d, 0, 0.25, 0.5, 0.75)
	op := func(x *G.Node) (*G.Node, error) { return G.Dropout(x, p) }
	c := unaryCall(fmt.Sprint("p = ", p), op, func(x number) number { return x })
	if d.isEval {
		return c
	}
	c.hash = hash{fault: mergedDropouts, omits: fmt.Sprint(p)}
	c.isRandom = true
	scale := 1 / (1 - p)
	masked := func(x, seen number) number {
		switch {
		case seen.value != 0, p == 0:
			return x.times(scale)
		case x.mayBe(0): // it may have been kept or dropped
			return x.apply(x.value*scale, x.ledger.between(0, scale))
		}
		return x.times(0)
	}
	c.formula = func(in []grid) []grid { return []grid{combine(masked, in[0], in[1])} }
	return c
}

// affineOperands draws a scale and a bias, for each channel or for each element.
func (d *drawer) affineOperands(x shape) []operand {
	s := oneOf(d, x, x.with(1, x.otherAxes(1)...))
	return []operand{{shape: s}, {shape: s}}
}

func affine(x, scale, bias grid) grid { return combine(add, combine(mul, x, scale), bias) }

func drawBatchNorm(d *drawer, x shape) *call {
	if len(x) == 3 {
		return nil
	}
	epsilon := oneOf(d, 1e-5, 1e-5, 1e-2)
	means := golden.Tensor{Shape: shape{x[1]}}
	variances := golden.Tensor{Shape: shape{x[1]}}
	for range x[1] {
		means.Data = append(means.Data, d.ordinary())
		variances.Data = append(variances.Data, math.Abs(d.ordinary()))
	}
	isEval := d.isEval
	arguments := fmt.Sprint("epsilon ", epsilon)
	if isEval {
		arguments += fmt.Sprintf(", means %v, variances %v", means.Data, variances.Data)
	}
	build := func(in G.Nodes) (*G.Node, error) {
		y, _, _, op, err := G.BatchNorm(in[0], in[1], in[2], 0.9, epsilon)
		if err != nil || !isEval {
			return y, err
		}
		value := func(t golden.Tensor) tensor.Tensor { return t.Value(in[0].Dtype(), golden.Plain).(tensor.Tensor) }
		return y, op.SetStats(value(means), value(variances))
	}
	formula := func(in []grid) grid {
		if !isEval {
			byBatch := func(lane []number) []number { return standardize(lane, epsilon) }
			return affine(in[0].normalized(byBatch, x.otherAxes(1)...), in[1], in[2])
		}
		byStatistics := tabulate(x, func(at []int) number {
			channel := at[1]
			return in[0].get(at...).plus(-means.Data[channel]).times(1 / math.Sqrt(variances.Data[channel]+epsilon))
		})
		return affine(byStatistics, in[1], in[2])
	}
	c := newCall(arguments, build, formula).reading(d.affineOperands(x)...)
	c.hash = hash{fault: mergedBatchNorms, omits: arguments}
	return c
}

func drawGroupNorm(d *drawer, x shape) *call {
	groups := d.divisor(x[1])
	epsilon := oneOf(d, 1e-5, 1e-5, 1e-2)
	byGroup := func(lane []number) []number { return standardize(lane, epsilon) }
	c := newCall(fmt.Sprintf("%d groups, epsilon %v", groups, epsilon),
		func(in G.Nodes) (*G.Node, error) { return G.GroupNorm(in[0], in[1], in[2], groups, x[1], epsilon) },
		func(in []grid) grid {
			rows := in[0].reshaped(shape{x[0] * groups, x.size() / x[0] / groups})
			return affine(rows.normalized(byGroup, 1).reshaped(x), in[1], in[2])
		},
	).reading(d.affineOperands(x)...)
	c.hash = hash{fault: mergedGroupNorms, includes: fmt.Sprint(groups), omits: fmt.Sprint(epsilon)}
	return c
}

// drawCTCLoss feeds the loss through LogSoftMax, since its gradient is meant only for
// log-probabilities that are normalised. The axes of x are time, sequence and class.
func drawCTCLoss(d *drawer, x shape) *call {
	const mostPaths = 256
	sequences := x[1]
	classes := x[2]
	if classes < 2 || math.Pow(float64(classes), float64(x[0])) > mostPaths {
		return nil
	}
	width := d.from(1, x[0])
	var targets, steps, lengths []int
	for range sequences {
		duration := oneOf(d, x[0], d.from(1, x[0]))
		steps = append(steps, duration)
		lengths = append(lengths, d.from(1, min(width, (duration+1)/2))) // a repeat takes two steps
		for range width {
			targets = append(targets, d.from(1, classes-1))
		}
	}
	reduction := oneOf(d, G.ReductionSum, G.ReductionMean)
	c := newCall(fmt.Sprintf("of LogSoftMax, mean %t", reduction == G.ReductionMean),
		func(in G.Nodes) (*G.Node, error) {
			return G.CTCLoss(G.Must(G.LogSoftMax(in[0], 2)), in[1], in[2], in[3], reduction)
		},
		func(in []grid) grid {
			logs := in[0].normalized(logSoftMax, 2)
			losses := make([]number, sequences)
			for i := range losses {
				target := targets[i*width:][:lengths[i]]
				losses[i] = neg(throughExponential(logLikelihood(logs, i, steps[i], target)))
				if reduction == G.ReductionMean {
					losses[i] = losses[i].times(1 / float64(len(target)*sequences))
				}
			}
			return grid{data: []number{sum(losses)}}
		})
	c.hash = hash{fault: mergedSoftMax, includes: "[2]", omits: "LogSoftMax"}
	perSequence := shape{sequences}
	return c.reading(integers(shape{sequences, width}, targets), integers(perSequence, steps), integers(perSequence, lengths))
}

// logLikelihood adds up every path that spells the target, once repeats and then the blank,
// class 0, are removed.
func logLikelihood(logs grid, sequence, steps int, target []int) number {
	var scores []number
	for path := range slices.Repeat(logs.shape[2:], steps).indices() {
		spelt := slices.DeleteFunc(slices.Compact(slices.Clone(path)), func(class int) bool { return class == 0 })
		if !slices.Equal(spelt, target) {
			continue
		}
		terms := make([]number, steps)
		for step, class := range path {
			terms[step] = logs.get(step, sequence, class)
		}
		scores = append(scores, sum(terms))
	}
	return logSumExp(scores)
}

// throughExponential gives a log-likelihood's slope the rounding of the usual algorithm, which
// takes the exponential of a difference of numbers of its size.
func throughExponential(x number) number {
	const mostError = 0.01
	relativeError := x.ledger.precision.epsilon * math.Abs(x.value)
	if relativeError > mostError {
		x.ledger.undefined = true
	}
	return x.apply(x.value, 1+relativeError*x.ledger.jitter())
}
