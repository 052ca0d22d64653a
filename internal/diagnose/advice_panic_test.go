package diagnose_test

import (
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
)

func TestAPanicInAGradientOpNamesItsKnownFault(t *testing.T) {
	maskedPool := func(x *G.Node) (*G.Node, error) {
		mask := G.NewConstant(gradcheck.NewTensor([]float64{math.Inf(-1), math.Inf(-1), 0}, 1, 1, 1, 3))
		masked := G.Must(G.Add(x, x.Graph().AddNode(mask)))
		return G.Exp(G.Must(G.MaxPool2D(masked, tensor.Shape{1, 2}, []int{0, 0}, []int{1, 1})))
	}
	inputs := []G.Value{gradcheck.NewTensor([]float64{1, 2, 3}, 1, 1, 1, 3)}
	for _, machine := range []gradcheck.Machine{gradcheck.Tape, gradcheck.Lisp} {
		_, err := gradcheck.Check(gradcheck.Unary(maskedPool), inputs, gradcheck.WithMachine(machine))
		if err == nil || !strings.Contains(err.Error(), "every element is masked") {
			t.Errorf("%v: got %v", machine, err)
		}
	}
}
