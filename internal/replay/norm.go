package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// norm is Gorgonia's BatchNorm or GroupNorm, before its scale and bias.
type norm struct {
	run, groups int       // the elements come in runs, which are dealt to the groups in turn
	centred     []float64 // each element less its group's mean
	variances   []float64 // of each group, with epsilon
	means       []float64
}

func (r *Replay) newNorm(i int, info graph.Normalisation) kernel {
	n := &r.program.Nodes[i]
	shape, x, y := n.Form.Shape, r.at(n.Operands[0]), r.at(i)
	if len(shape) < 2 || info.Groups < 1 || shape[1]%info.Groups != 0 {
		return nil
	}
	k := &norm{run: values.Size(shape[1:]) / info.Groups, groups: info.Groups, centred: make([]float64, len(x))}
	if info.PerSample {
		k.groups *= shape[0]
	}
	if info.Variances != nil {
		mask := make([]float64, len(x))
		for j := range mask {
			mask[j] = 1 / math.Sqrt(info.Variances[k.group(j)]+info.Epsilon)
		}
		return masked{mask}
	}
	k.means = k.average(func(j int) float64 { return x[j] })
	for j := range x {
		k.centred[j] = x[j] - k.means[k.group(j)]
	}
	k.variances = k.average(func(j int) float64 { return k.centred[j]*k.centred[j] + info.Epsilon })
	for j, c := range k.centred {
		if !restates(c/math.Sqrt(k.variances[k.group(j)]), y[j], 1+math.Abs(y[j])) {
			return nil
		}
	}
	return k
}

func (k *norm) group(j int) int { return j / k.run % k.groups }

// average returns the mean of f over each group.
func (k *norm) average(f func(j int) float64) []float64 {
	means, count := make([]float64, k.groups), float64(len(k.centred)/k.groups)
	for first := 0; first < len(k.centred); first += k.run {
		var sum float64
		for j := first; j < first+k.run; j++ {
			sum += f(j)
		}
		means[k.group(first)] += sum / count
	}
	return means
}

func (k *norm) change(s *step) delta {
	in, out := s.padded(s.in[0], 0, len(k.centred), 1), s.buffer(0, len(k.centred))
	shifts := k.average(func(j int) float64 { return in[j] })
	for j := range out {
		out[j] = in[j] - shifts[k.group(j)]
	}
	spreads := k.average(func(j int) float64 { return out[j] * (2*k.centred[j] + out[j]) })
	for first := 0; first < len(out); first += k.run {
		g := k.group(first)
		scale := 1 / math.Sqrt(k.variances[g])
		growth := math.Expm1(-math.Log1p(spreads[g]/k.variances[g]) / 2) // of the scale
		for j := first; j < first+k.run; j++ {
			out[j] = scale * (out[j]*(1+growth) + k.centred[j]*growth)
			if s.mode == terms {
				// Backprop takes the mean from each element again, and so rounds at its size.
				size := (math.Abs(in[j]) + math.Abs(shifts[g])) * (1 + scale*math.Abs(k.means[g]))
				// The error of a mean is the same for the whole group.
				out[j] += share * scale * (s.seed.Weight(j)*size + s.seed.Weight(-2-g)*shifts[g])
			}
		}
	}
	return delta{0, out}
}
