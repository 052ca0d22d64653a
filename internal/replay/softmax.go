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
	x, y, axis := r.at(n.Operands[0]), r.at(i), info.Axes[0]
	k := &softmax{make([]float64, len(x)), n.Form.Shape[axis], values.Size(n.Form.Shape[axis+1:]), info.Func == "log"}
	ok := true
	k.lanes(func(first, end int) {
		top, sum := math.Inf(-1), 0.0
		for j := first; j < end; j += k.stride {
			top = max(top, x[j])
		}
		for j := first; j < end; j += k.stride {
			k.p[j] = math.Exp(x[j] - top)
			sum += k.p[j]
		}
		for j := first; j < end; j += k.stride {
			k.p[j] /= sum
			if k.isLog {
				ok = ok && restates(x[j]-top-math.Log(sum), y[j], 1+math.Abs(y[j]))
			} else {
				ok = ok && restates(k.p[j], y[j], 1)
			}
		}
	})
	if !ok {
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

// change uses that p grows by the factor exp(d) / (1 + Σ p·expm1(d)).
func (k *softmax) change(s *step) delta {
	in, out := s.padded(s.in[0], 0, len(k.p), 1), s.buffer(0, len(k.p))
	k.lanes(func(first, end int) {
		var sum, size float64
		for j := first; j < end; j += k.stride {
			out[j] = math.Expm1(in[j])
			sum, size = sum+k.p[j]*out[j], size+k.p[j]*math.Abs(in[j])
		}
		logSum := math.Log1p(sum)
		for j := first; j < end; j += k.stride {
			scale := 1.0
			if k.isLog {
				out[j] = in[j] - logSum
			} else {
				scale = k.p[j]
				out[j] = scale * (out[j] - sum) / (1 + sum)
			}
			if s.mode == terms {
				// The error of the lane's sum is the same for all its elements.
				common := s.seed.Weight(-2-first) * size * math.Sqrt(float64(k.length)) / 2
				out[j] += share * scale * (s.seed.Weight(j)*(math.Abs(in[j])+size) + common)
			}
		}
	})
	return delta{0, out}
}
