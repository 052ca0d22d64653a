package ops_extra_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
)

func TestCTCLossOfATargetThatDoesNotFit(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		// The first sequence needs three steps. The second has the one path 1, 2.
		got := run(t, ops["CTCLossSum"], machine, zeros(dtype, 2, 2, 3),
			vector(tensor.Int, 1, 1, 1, 2), vector(tensor.Int, 2, 2), vector(tensor.Int, 2, 2))
		golden.Near(t, "loss", got.Outputs[0].Data, []float64{math.Inf(1)}, 0)
		golden.Near(t, "gradient", got.Gradients[0], []float64{0, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, -1}, 0)
	})
}

func TestCTCLossChecksItsIntegersWhenRun(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		for _, c := range []struct {
			target, steps, length float64
			want                  string
		}{
			{0, 2, 1, "target 0 at position 0"},
			{3, 2, 1, "from 1 to 2"},
			{1, 3, 1, "input length 3"},
			{1, -1, 1, "input length -1"},
			{1, 2, 2, "target length 2"},
			{1, 2, -1, "target length -1"},
		} {
			err := forwardError(t, ops["CTCLossMean"], machine, zeros(dtype, 2, 1, 3),
				vector(tensor.Int, c.target), vector(tensor.Int, c.steps), vector(tensor.Int, c.length))
			wantError(t, err, "CTCLoss", "out of range", c.want)
		}
	})
}
