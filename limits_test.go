package gradcheck_test

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func TestLimitsCanBeLoweredAndLifted(t *testing.T) {
	model, inputs := unary(G.Exp, G.Sin), tape64.waves(1, 10)
	for name, entry := range entryPoints {
		t.Run(name, func(t *testing.T) {
			wantError(t, entry(model, inputs, gradcheck.WithLimits(2, 0)), gradcheck.ErrBadInput, "nodes", "limit of 2", "WithLimits")
			wantError(t, entry(model, inputs, gradcheck.WithLimits(0, 29)), gradcheck.ErrBadInput, "elements", "limit of 29", "WithLimits")
			wantError(t, entry(model, inputs, gradcheck.WithLimits(-1, 0)), gradcheck.ErrBadInput, "out of range")
		})
	}
	tape64.check(t, pass, model, inputs, gradcheck.WithLimits(3, 30))
}
