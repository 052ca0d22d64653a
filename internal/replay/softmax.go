package replay

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/values"
)

// softmax is Gorgonia's SoftMax or LogSoftMax. A lane is a line of elements along its axis. In each lane,
//
//	d log p = dx − Σ p·dx
//	d p     = p·(dx − Σ p·dx)
type softmax struct {
	p      []float64 // the probabilities
	length int       // of a lane
	stride int       // the distance between its elements
	isLog  bool
}

// newSoftmax returns the kernel of a softmax along an axis, or nil.
func (r *Replay) newSoftmax(node, axis int, isLog bool) kernel {
	shape := r.program.Nodes[node].Form.Shape
	x := r.numbers(r.operandsOf(node)[0])
	result := r.numbers(node)
	precision := r.precisionAt(node)
	k := &softmax{
		p:      make([]float64, x.Len()),
		length: shape[axis],
		stride: values.Size(shape[axis+1:]),
		isLog:  isLog,
	}

	matches := true
	k.eachLane(func(start, end int) {
		largest := math.Inf(-1) // it is subtracted, so that exp cannot overflow
		for i := start; i < end; i += k.stride {
			largest = max(largest, x.At(i))
		}
		var sum float64
		for i := start; i < end; i += k.stride {
			k.p[i] = math.Exp(x.At(i) - largest)
			sum += k.p[i]
		}
		logSum := math.Log(sum)
		for i := start; i < end; i += k.stride {
			k.p[i] /= sum
			y := x.At(i) - largest - logSum
			termSize := sumGrowth(k.length) + math.Abs(x.At(i)) + math.Abs(largest)
			if !k.isLog { // an absolute error in log p is a relative error in p
				y = k.p[i]
				termSize *= k.p[i]
			}
			if !precision.matches(y, result.At(i), termSize) {
				matches = false
			}
		}
	})
	if !matches {
		return nil
	}
	return k
}

// eachLane visits each lane. Its elements are start, start+stride, and so on, below end.
func (k *softmax) eachLane(visit func(start, end int)) {
	blockSize := k.length * k.stride
	for block := 0; block < len(k.p); block += blockSize {
		for start := block; start < block+k.stride; start++ {
			visit(start, start+blockSize)
		}
	}
}

// combine sets out to in + sign·Σ p·in along each lane, times p unless the op is the logarithm. out may be in.
func (k *softmax) combine(out, in []float64, sign float64) {
	k.eachLane(func(start, end int) {
		var mean float64
		for i := start; i < end; i += k.stride {
			mean += k.p[i] * in[i]
		}
		for i := start; i < end; i += k.stride {
			out[i] = in[i] + sign*mean
			if !k.isLog {
				out[i] *= k.p[i]
			}
		}
	})
}

func (k *softmax) apply(s *Step) {
	out := s.resultBuffer(len(k.p))
	k.combine(out, s.padded(s.In[0], 0, len(k.p)), -1)
	s.Out = Change{Values: out}
}

// terms adds the sizes of the terms that apply subtracts. It takes each probability to be off by the
// rounding of its logarithm, which gives the factor 1 + |log p|.
func (k *softmax) terms(s *Step) []float64 {
	terms := make([]float64, len(k.p))
	for i, p := range k.p {
		change := s.In[0].At(i)
		if change != 0 {
			terms[i] = math.Abs(change) * (1 - math.Log(max(p, float64MinNormal)))
		}
	}
	k.combine(terms, terms, 1)
	return terms
}

func (k *softmax) depth(*Step) float64 { return float64(k.length) }

// cost counts two passes over the elements.
func (k *softmax) cost() float64 { return costPerStage + 2*costPerElement*float64(len(k.p)) }
