package audit

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

// layers are the functions that have a mode, statistics or labels.
func layers() []function { return []function{dropout(), batchNorm(), groupNorm(), ctcLoss()} }

func dropout() function {
	f := function{name: "Dropout", takes: "any"}
	add := func(p float64, eval bool, detail string, x array) {
		t := call(fmt.Sprint("p = ", p, detail), []array{x},
			func(in G.Nodes) (*G.Node, error) { return G.Dropout(in[0], p) },
			func(in []array) array {
				if eval {
					return in[0]
				}
				return mapped(func(x float64) float64 { return x / (1 - p) }, in[0])[0]
			})
		t.eval, t.random = eval, !eval
		f.trials = append(f.trials, t)
	}
	for _, s := range anyShapes {
		add(0.2, false, "", sample(s)[0])
		add(0.2, true, ", eval mode", sample(s)[0])
	}
	add(0.5, false, "", sample(shape{2, 2})[0])
	add(0.5, true, ", eval mode", sample(shape{2, 2})[0])
	add(0, false, "", sample(shape{2, 2})[0])
	return f
}

const epsilon = 1e-5

// affineInputs returns x, a scale and a bias: the last two for each channel, and
// then, as Gorgonia makes them by default, for each element.
func affineInputs(s shape) [][]array {
	channels := with(slices.Repeat([]int{1}, len(s)), s[1], 1)
	if channels := shape(channels); channels.size() < s.size() {
		return [][]array{sample(s, s, s), sample(s, channels, channels)}
	}
	return [][]array{sample(s, s, s)}
}

// standardized scales and shifts in[0], once the moments of each element are taken out.
func standardized(in []array, moments func(at []int) (mean, variance float64)) array {
	return tabulate(in[0].Shape, func(at []int) float64 {
		mean, variance := moments(at)
		return (get(in[0], at...)-mean)/math.Sqrt(variance+epsilon)*get(in[1], at...) + get(in[2], at...)
	})
}

func moments(x []float64) (float64, float64) {
	return mean(x), stat.Moment(2, x, nil)
}

func batchNorm() function {
	f := function{name: "BatchNorm", takes: "ranks 2 and 4"}
	for _, s := range []shape{{3, 1}, {3, 2}, {3, 3}, {1, 1}, {1, 1, 1, 3}, {2, 2, 1, 2}, {2, 2, 2, 2}, {2, 3, 3, 2}} {
		others := slices.Delete(allAxes(s), 1, 2)
		stats := mapped(positive, sample(shape{s[1]}, shape{s[1]})...)
		for _, inputs := range affineInputs(s) {
			train := call("", inputs,
				func(in G.Nodes) (*G.Node, error) {
					y, _, _, _, err := G.BatchNorm(in[0], in[1], in[2], 0.9, epsilon)
					return y, err
				},
				func(in []array) array {
					return standardized(in, func(at []int) (float64, float64) { return moments(lane(in[0], at, others...)) })
				})
			eval := call(fmt.Sprintf("eval mode with mean %s and variance %s", numbers(stats[0].Data), numbers(stats[1].Data)), inputs,
				func(in G.Nodes) (*G.Node, error) {
					y, _, _, op, err := G.BatchNorm(in[0], in[1], in[2], 0.9, epsilon)
					if err != nil {
						return nil, err
					}
					value := func(a array) tensor.Tensor { return a.Value(in[0].Dtype(), golden.Plain).(tensor.Tensor) }
					return y, op.SetStats(value(stats[0]), value(stats[1]))
				},
				func(in []array) array {
					return standardized(in, func(at []int) (float64, float64) { return stats[0].Data[at[1]], stats[1].Data[at[1]] })
				})
			eval.eval = true
			f.trials = append(f.trials, train, eval)
		}
	}
	return f
}

func groupNorm() function {
	f := function{name: "GroupNorm", takes: "ranks 2 and up"}
	for _, c := range []struct {
		shape  shape
		groups int
	}{{shape{1, 3}, 1}, {shape{1, 1}, 1}, {shape{2, 6}, 2}, {shape{3, 3}, 1}, {shape{2, 2, 3}, 2}, {shape{2, 2, 2, 2}, 1}, {shape{2, 4, 3, 2}, 2}, {shape{1, 2, 12, 11}, 1}} {
		s := c.shape
		size := s.size() / s[0] / c.groups
		for _, inputs := range affineInputs(s) {
			if len(inputs[1].Data) > 100 { // a scale for each element would only take long
				continue
			}
			f.trials = append(f.trials, call(fmt.Sprint("groups: ", c.groups), inputs,
				func(in G.Nodes) (*G.Node, error) { return G.GroupNorm(in[0], in[1], in[2], c.groups, s[1], epsilon) },
				func(in []array) array {
					var means, variances []float64
					for group := range slices.Chunk(in[0].Data, size) {
						mean, variance := moments(group)
						means, variances = append(means, mean), append(variances, variance)
					}
					return standardized(in, func(at []int) (float64, float64) {
						return means[s.offset(at)/size], variances[s.offset(at)/size]
					})
				}))
		}
	}
	return f
}

// ctcLoss feeds the loss through LogSoftMax. Like PyTorch's, its gradient is meant
// only for log-probabilities that are normalised.
func ctcLoss() function {
	f := function{name: "CTCLoss", takes: "rank 3"}
	for _, c := range []struct {
		steps   []float64
		targets [][]float64
	}{
		{[]float64{2}, [][]float64{{1}}},
		{[]float64{3}, [][]float64{{1, 2}}},
		{[]float64{2, 2}, [][]float64{{1}, {2}}},
		{[]float64{3, 3}, [][]float64{{1, 1}, {2, 1}}},
		{[]float64{3, 3}, [][]float64{{2}, {2, 1}}},
		{[]float64{2, 1}, [][]float64{{1}, {2}}},
	} {
		batch := shape{len(c.steps)}
		s := shape{int(floats.Max(c.steps)), batch[0], 3}
		lengths := tabulate(batch, func(at []int) float64 { return float64(len(c.targets[at[0]])) })
		padded := tabulate(shape{batch[0], int(floats.Max(lengths.Data))}, func(at []int) float64 {
			return c.targets[at[0]][min(at[1], len(c.targets[at[0]])-1)]
		})
		inputs := append(sample(s), integers(padded.Shape, padded.Data...), integers(batch, c.steps...), integers(batch, lengths.Data...))
		for _, reduction := range []G.Reduction{G.ReductionSum, G.ReductionMean} {
			name := map[G.Reduction]string{G.ReductionSum: "sum", G.ReductionMean: "mean"}[reduction]
			f.trials = append(f.trials, call(fmt.Sprintf("of LogSoftMax, %s, targets %v, steps %v", name, c.targets, c.steps), inputs,
				func(in G.Nodes) (*G.Node, error) {
					return G.CTCLoss(G.Must(G.LogSoftMax(in[0], 2)), in[1], in[2], in[3], reduction)
				},
				func(in []array) array {
					total := 0.0
					for b, target := range c.targets {
						loss := -math.Log(likelihood(in[0], b, int(c.steps[b]), target))
						if reduction == G.ReductionMean {
							loss /= float64(len(target) * len(c.targets))
						}
						total += loss
					}
					return vector(total)
				}))
		}
	}
	return f
}

// likelihood adds up every path that spells the target, once repeats and then the
// blank, class 0, are removed.
func likelihood(logits array, sequence, steps int, target []float64) (sum float64) {
	for path := range shape(slices.Repeat(logits.Shape[2:], steps)).indices() {
		logP := 0.0
		for t, class := range path {
			all := lane(logits, []int{t, sequence, 0}, 2)
			logP += all[class] - floats.LogSumExp(all)
		}
		spelt := slices.DeleteFunc(slices.Compact(path), func(class int) bool { return class == 0 })
		if slices.EqualFunc(spelt, target, func(class int, want float64) bool { return float64(class) == want }) {
			sum += math.Exp(logP)
		}
	}
	return sum
}
