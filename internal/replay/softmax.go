package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// softmax is Gorgonia's SoftMax or LogSoftMax.
type softmax struct {
	p              []float64 // the probabilities
	length, stride int       // of the axis
	isLog          bool
}

func (r *Replay) newSoftmax(i int, info graph.Info) kernel {
	n := &r.program.Nodes[i]
	x, y, axis, precision := r.numbers(n.Operands[0]), r.numbers(i), info.Axes[0], r.precisionOf(i)
	k := &softmax{make([]float64, x.Len()), n.Form.Shape[axis], values.Size(n.Form.Shape[axis+1:]), info.Func == "log"}
	restated := true
	k.lanes(func(first, end int) {
		top, sum := math.Inf(-1), 0.0
		for j := first; j < end; j += k.stride {
			top = max(top, x.At(j))
		}
		for j := first; j < end; j += k.stride {
			k.p[j] = math.Exp(x.At(j) - top)
			sum += k.p[j]
		}
		logSum := math.Log(sum)
		for j := first; j < end; j += k.stride {
			k.p[j] /= sum
			value, terms := x.At(j)-top-logSum, summed(k.length)+math.Abs(x.At(j))+math.Abs(top)
			if !k.isLog {
				value, terms = k.p[j], k.p[j]*terms
			}
			restated = restated && precision.restates(value, y.At(j), terms)
		}
	})
	if !restated {
		return nil
	}
	return k
}

// lanes visits each run of elements along the axis.
func (k *softmax) lanes(visit func(first, end int)) {
	for block := 0; block < len(k.p); block += k.length * k.stride {
		for first := block; first < block+k.stride; first++ {
			visit(first, first+k.length*k.stride)
		}
	}
}

// combine sets out to d + sign·Σ p·d along each lane, times p unless the op is the logarithm.
func (k *softmax) combine(out, d []float64, sign float64) []float64 {
	k.lanes(func(first, end int) {
		var mean float64
		for j := first; j < end; j += k.stride {
			mean += k.p[j] * d[j]
		}
		for j := first; j < end; j += k.stride {
			if out[j] = d[j] + sign*mean; !k.isLog {
				out[j] *= k.p[j]
			}
		}
	})
	return out
}

func (k *softmax) apply(s *Step) {
	s.Out = Change{V: k.combine(s.buffer(forResult, len(k.p)), s.padded(s.In[0], 0, len(k.p)), -1)}
}

// terms takes each probability to be off by the rounding of its logarithm.
func (k *softmax) terms(s *Step) []float64 {
	terms := make([]float64, len(k.p))
	for j, p := range k.p {
		if d := s.In[0].At(j); d != 0 {
			terms[j] = math.Abs(d) * (1 - math.Log(max(p, 0x1p-1022)))
		}
	}
	return k.combine(terms, terms, 1)
}

func (k *softmax) depth(*Step) float64 { return float64(k.length) }
func (k *softmax) cost() float64       { return perStage + 2*perElement*float64(len(k.p)) }
