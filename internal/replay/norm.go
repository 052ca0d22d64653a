package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/values"
)

// norm is Gorgonia's BatchNorm in train mode or its GroupNorm, before the scale and the bias. In each group,
//
//	y  = scale·(x − mean(x)),  scale = 1/√(variance + ε)
//	dy = scale·(dx − mean(dx) − y·mean(dx·y))
//
// The elements come in runs of equal length, which belong to the groups in turn.
type norm struct {
	runLength int
	groups    int
	y         []float64
	scales    []float64 // by group
	means     []float64 // by group
}

// newNorm returns the kernel of a normalisation, or nil. The channels, on axis 1, form channelGroups
// groups. If perSample is set, each sample has its own groups.
func (r *Replay) newNorm(node, channelGroups int, perSample bool, epsilon float64) kernel {
	shape := r.program.Nodes[node].Form.Shape
	if len(shape) < 2 || channelGroups < 1 || shape[1]%channelGroups != 0 {
		return nil
	}
	k := &norm{runLength: values.Size(shape[1:]) / channelGroups, groups: channelGroups}
	if perSample {
		k.groups *= shape[0]
	}
	k.normalise(r.numbers(r.operandsOf(node)[0]), epsilon)
	if !k.matches(r.numbers(node), r.precisionAt(node)) {
		return nil
	}
	return k
}

// normalise computes the means, the scales and y.
func (k *norm) normalise(x values.Numbers, epsilon float64) {
	k.y = make([]float64, x.Len())
	for i := range k.y {
		k.y[i] = x.At(i)
	}
	k.means, _ = k.moments(k.y)
	k.eachRun(func(group, start, end int) {
		for i := start; i < end; i++ {
			k.y[i] -= k.means[group]
		}
	})

	_, variances := k.moments(k.y) // y is centred, so the mean of y·y is the variance
	k.scales = make([]float64, k.groups)
	for group, variance := range variances {
		k.scales[group] = 1 / math.Sqrt(variance+epsilon)
	}
	k.eachRun(func(group, start, end int) {
		for i := start; i < end; i++ {
			k.y[i] *= k.scales[group]
		}
	})
}

// matches reports whether y is the op's result, to rounding.
func (k *norm) matches(result values.Numbers, p precision) bool {
	matches := true
	k.eachRun(func(group, start, end int) {
		termSize := k.uncentredSize(group) * sumGrowth(k.groupSize())
		for i := start; i < end; i++ {
			if !p.matches(k.y[i], result.At(i), termSize*(1+math.Abs(k.y[i]))) {
				matches = false
			}
		}
	})
	return matches
}

func (k *norm) groupSize() int { return len(k.y) / k.groups }

// uncentredSize is the size of a group's elements before centring, in standard deviations. Rounding follows it.
func (k *norm) uncentredSize(group int) float64 { return 1 + k.scales[group]*math.Abs(k.means[group]) }

func (k *norm) eachRun(visit func(group, start, end int)) {
	for run := range len(k.y) / k.runLength {
		visit(run%k.groups, run*k.runLength, (run+1)*k.runLength)
	}
}

// moments returns each group's mean of v, and its mean of v·y.
func (k *norm) moments(v []float64) (means, meansWithY []float64) {
	means = make([]float64, k.groups)
	meansWithY = make([]float64, k.groups)
	share := 1 / float64(k.groupSize())
	k.eachRun(func(group, start, end int) {
		var sum, dot float64
		for offset, element := range v[start:end] {
			sum += element
			dot += element * k.y[start+offset]
		}
		means[group] += share * sum
		meansWithY[group] += share * dot
	})
	return means, meansWithY
}

func (k *norm) apply(s *Step) {
	in := s.padded(s.In[0], 0, len(k.y))
	out := s.resultBuffer(len(k.y))
	means, meansWithY := k.moments(in)
	k.eachRun(func(group, start, end int) {
		scale := k.scales[group]
		mean := means[group]
		meanWithY := meansWithY[group]
		for i := start; i < end; i++ {
			out[i] = scale * (in[i] - mean - k.y[i]*meanWithY)
		}
	})
	s.Out = Change{Values: out}
}

// terms is scale·(|dx| + mean |dx|), magnified by the cancellation in x − mean(x).
func (k *norm) terms(s *Step) []float64 {
	terms := make([]float64, len(k.y))
	for i := range terms {
		terms[i] = math.Abs(s.In[0].At(i))
	}
	means, _ := k.moments(terms)
	k.eachRun(func(group, start, end int) {
		for i := start; i < end; i++ {
			terms[i] = k.scales[group] * k.uncentredSize(group) * (terms[i] + means[group])
		}
	})
	return terms
}

func (k *norm) depth(*Step) float64 { return float64(k.groupSize()) }

// cost counts two passes over the elements.
func (k *norm) cost() float64 { return costPerHeavyStage + 2*costPerElement*float64(len(k.y)) }
