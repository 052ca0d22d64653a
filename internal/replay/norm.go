package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// norm is Gorgonia's BatchNorm in train mode or its GroupNorm, before the scale and the bias.
type norm struct {
	run, groups   int       // the elements come in runs, which are dealt to the groups in turn
	y             []float64 // the normalised elements
	scales, means []float64 // of each group: the reciprocal of its deviation, and its mean
}

func (r *Replay) newNorm(i int, info graph.Normalisation) kernel {
	n := &r.program.Nodes[i]
	shape, x, seen := n.Form.Shape, r.numbers(n.Operands[0]), r.numbers(i)
	if len(shape) < 2 || info.Groups < 1 || shape[1]%info.Groups != 0 || info.Variances != nil {
		return nil
	}
	k := &norm{run: values.Size(shape[1:]) / info.Groups, groups: info.Groups, y: make([]float64, x.Len())}
	if info.PerSample {
		k.groups *= shape[0]
	}
	for j := range k.y {
		k.y[j] = x.At(j)
	}
	k.means, _ = k.moments(k.y)
	k.eachRun(func(g, lo, hi int) {
		for j := lo; j < hi; j++ {
			k.y[j] -= k.means[g]
		}
	})
	_, k.scales = k.moments(k.y)
	for g, variance := range k.scales {
		k.scales[g] = 1 / math.Sqrt(variance+info.Epsilon)
	}
	p, restated := r.precisionOf(i), true
	k.eachRun(func(g, lo, hi int) {
		terms := k.offCentre(g) * summed(k.count())
		for j := lo; j < hi; j++ {
			k.y[j] *= k.scales[g]
			restated = restated && p.restates(k.y[j], seen.At(j), terms*(1+math.Abs(k.y[j])))
		}
	})
	if !restated {
		return nil
	}
	return k
}

func (k *norm) count() int { return len(k.y) / k.groups }

// offCentre is the size of a group's elements before centring, in deviations. Rounding follows it.
func (k *norm) offCentre(g int) float64 { return 1 + k.scales[g]*math.Abs(k.means[g]) }

func (k *norm) eachRun(visit func(group, lo, hi int)) {
	for run := range len(k.y) / k.run {
		visit(run%k.groups, run*k.run, (run+1)*k.run)
	}
}

// moments returns each group's mean of d, and of d times y.
func (k *norm) moments(d []float64) (plain, withY []float64) {
	plain, withY = make([]float64, k.groups), make([]float64, k.groups)
	share := 1 / float64(k.count())
	k.eachRun(func(g, lo, hi int) {
		var sum, dot float64
		for j, v := range d[lo:hi] {
			sum, dot = sum+v, dot+v*k.y[lo+j]
		}
		plain[g], withY[g] = plain[g]+share*sum, withY[g]+share*dot
	})
	return plain, withY
}

func (k *norm) apply(s *Step) {
	in, out := s.padded(s.In[0], 0, len(k.y)), s.buffer(forResult, len(k.y))
	shifts, spreads := k.moments(in)
	k.eachRun(func(g, lo, hi int) {
		scale, shift, spread := k.scales[g], shifts[g], spreads[g]
		for j := lo; j < hi; j++ {
			out[j] = scale * (in[j] - shift - k.y[j]*spread)
		}
	})
	s.Out = Change{V: out}
}

func (k *norm) terms(s *Step) []float64 {
	terms := make([]float64, len(k.y))
	for j := range terms {
		terms[j] = math.Abs(s.In[0].At(j))
	}
	typical, _ := k.moments(terms)
	k.eachRun(func(g, lo, hi int) {
		for j := lo; j < hi; j++ {
			terms[j] = k.scales[g] * k.offCentre(g) * (terms[j] + typical[g])
		}
	})
	return terms
}

func (k *norm) depth(*Step) float64 { return float64(k.count()) }
func (k *norm) cost() float64       { return 4*perStage + 2*perElement*float64(len(k.y)) }
