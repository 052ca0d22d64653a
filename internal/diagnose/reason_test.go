package diagnose

import (
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

func TestADoubtAdvisesFloat64OnlyForFloat32(t *testing.T) {
	for dtype, want := range map[tensor.Dtype]bool{tensor.Float32: true, tensor.Float64: false} {
		input := graph.Node{Name: "x", Form: values.Form{Dtype: dtype, Shape: []int{2}}}
		p := &graph.Program{Nodes: []graph.Node{input}, Inputs: []int{0}}
		for _, doubt := range []verify.Doubt{verify.TooUncertain, verify.Overflow} {
			reason := Reason(p, 0, verify.Input{Doubt: doubt, Cause: graph.None})
			if strings.Contains(reason, "Try float64") != want {
				t.Errorf("%v: got %q", dtype, reason)
			}
		}
	}
}
