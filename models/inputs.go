package models

import (
	"fmt"
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// maxSize keeps the largest model's inputs to a few hundred megabytes.
const maxSize = 1024

// Inputs returns random inputs for the model of that name. The same arguments
// always give the same values, and the float32 values are the float64 ones rounded.
//
// size is from 1 to 1024. Batches and layers are about that wide, with lengths
// that differ so that a swapped axis shows. dtype is tensor.Float32 or
// tensor.Float64; labels and tokens are ints with either.
func Inputs(name string, size int, dtype tensor.Dtype, seed uint64) ([]G.Value, error) {
	m, ok := find(name)
	switch {
	case !ok:
		return nil, fmt.Errorf("models: there is no model named %q; use a Name from All", name)
	case size < 1 || size > maxSize:
		return nil, fmt.Errorf("models: size %d is out of range; use one from 1 to %d", size, maxSize)
	case dtype != tensor.Float32 && dtype != tensor.Float64:
		return nil, fmt.Errorf("models: dtype %v is not supported; use tensor.Float32 or tensor.Float64", dtype.Type)
	}
	return m.inputs(&sampler{rand.New(rand.NewPCG(seed, 0)), dtype}, size), nil
}

type sampler struct {
	rng   *rand.Rand
	dtype tensor.Dtype
}

func (s *sampler) fill(shape tensor.Shape, draw func() float64) G.Value {
	t := tensor.New(tensor.Of(s.dtype), tensor.WithShape(shape...))
	for i := range shape.TotalSize() {
		if s.dtype == tensor.Float32 {
			t.SetF32(i, float32(draw()))
		} else {
			t.SetF64(i, draw())
		}
	}
	return t
}

func (s *sampler) uniform(lo, hi float64, shape ...int) G.Value {
	return s.fill(shape, func() float64 { return lo + (hi-lo)*s.rng.Float64() })
}

// signed keeps clear of 0, where Relu has its kink and a division its pole.
func (s *sampler) signed(shape ...int) G.Value {
	return s.fill(shape, func() float64 { return (0.25 + s.rng.Float64()) * float64(2*s.rng.IntN(2)-1) })
}

// weights have variance 1/fanIn, so that no layer saturates at any size.
func (s *sampler) weights(fanIn int, shape ...int) G.Value {
	limit := math.Sqrt(3 / float64(fanIn))
	return s.uniform(-limit, limit, shape...)
}

func (s *sampler) matrix(in, out int) G.Value { return s.weights(in, in, out) }

func (s *sampler) bias(n int) G.Value { return s.uniform(-0.25, 0.25, n) }

func (s *sampler) labels(n, classes int) G.Value {
	t := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(n))
	for i := range n {
		t.SetI(i, s.rng.IntN(classes))
	}
	return t
}
