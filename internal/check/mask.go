package check

import (
	"math"

	"github.com/gradcheck/gradcheck/internal/judge"
)

// restrict returns a claim and a function for which the elements outside mask are
// constants. A claim that is not finite stays, since it spoils all that it meets.
func restrict(mask []bool, claim []float64, newFunction func() judge.Function) ([]float64, func() judge.Function) {
	kept := make([]float64, len(claim))
	for i, g := range claim {
		if mask[i] || math.IsNaN(g) || math.IsInf(g, 0) {
			kept[i] = g
		}
	}
	return kept, func() judge.Function { return &restricted{Function: newFunction(), mask: mask} }
}

type restricted struct {
	judge.Function
	mask      []bool
	direction []float64
}

func (r *restricted) Aim(lo int, v []float64) {
	r.direction = append(r.direction[:0], v...)
	for i := range v {
		if !r.mask[lo+i] {
			r.direction[i] = 0
		}
	}
	r.Function.Aim(lo, r.direction)
}
