package replay

import "math"

// hinge is x times one slope above 0 and another below. Opaque ops that prove to be
// one, as Relu does and as hooks on the gradient do, then add no rounding, and no step
// crosses a kink that the point itself is not on.
type hinge struct {
	x            []float64
	above, below float64
}

// asHinge returns the hinge that the op is, at its operand, around it, and at ordinary
// values; or nil. The last rules out a smooth op that is merely saturated here.
func (k *opaque) asHinge() kernel {
	if len(k.x) != 1 || len(k.x[0]) != len(k.y) {
		return nil
	}
	h := &hinge{x: k.x[0], above: math.NaN(), below: math.NaN()}
	if !h.fits(h.x, k.y, k.eps) {
		return nil
	}
	moved := make([]float64, len(h.x))
	for _, to := range []func(e int, x float64) float64{
		func(e int, _ float64) float64 { return k.seed.Weight(e) },
		func(e int, _ float64) float64 { return -k.seed.Weight(e) },
		func(e int, x float64) float64 { return x + 0x1p-12*k.seed.Weight(e)*orOne(x) },
		func(e int, x float64) float64 { return x - 0x1p-12*k.seed.Weight(e)*orOne(x) },
	} {
		y := k.moveEach(func(_, e int, x float64) float64 { moved[e] = k.round(to(e, x)); return moved[e] })
		if y == nil || !h.fits(moved, y, k.eps) {
			return nil
		}
	}
	if h.above == 1 && h.below == 1 {
		return identity{}
	}
	return h
}

// fits reports whether y is the hinge of x, and takes from them any slope not yet known.
func (h *hinge) fits(x, y []float64, eps float64) bool {
	for j, v := range x {
		slope := &h.above
		if v < 0 {
			slope = &h.below
		}
		if math.IsNaN(*slope) && v != 0 {
			*slope = y[j] / v
		}
		if v == 0 && y[j] != 0 || v != 0 && !(math.Abs(y[j]-*slope*v) <= 2*eps*math.Abs(y[j])) {
			return false
		}
	}
	return true
}

func (h *hinge) linear([]bool) bool { return h.above == h.below }

func (h *hinge) change(s *step) delta {
	in := s.in[0]
	out := s.buffer(0, len(in.v))
	for j, x := range h.x[in.lo:in.hi()] {
		d := in.v[j]
		if x == 0 && d != 0 && h.above != h.below {
			s.touch(in.lo + j)
		}
		if x > 0 || x == 0 && d > 0 {
			out[j] = times(h.above, d)
		} else {
			out[j] = times(h.below, d)
		}
	}
	return delta{in.lo, out}
}

func (h *hinge) onKink() (elements []int) {
	for j, x := range h.x {
		if x == 0 && h.above != h.below {
			elements = append(elements, j)
		}
	}
	return elements
}
