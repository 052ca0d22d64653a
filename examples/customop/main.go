// Customop takes an op that is written with ops_extra.NewOp from a failing check to a
// passing one. The op is Swish, x·σ(x).
package main

import (
	"fmt"
	"log"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func forward(a ops_extra.Args) error {
	for i, x := range a.In[0] {
		a.Out[i] = x * sigmoid(x)
	}
	return nil
}

// firstBackward has the right derivative, but forgets the chain rule. A check that
// only summed the outputs would pass it, since the upstream gradient of a sum is all ones.
func firstBackward(a ops_extra.Args) error {
	for i, x := range a.In[0] {
		a.Grads[0][i] = sigmoid(x) + a.Out[i]*(1-sigmoid(x))
	}
	return nil
}

// fixedBackward multiplies the derivative by the upstream gradient.
func fixedBackward(a ops_extra.Args) error {
	for i, x := range a.In[0] {
		a.Grads[0][i] = a.Upstream[i] * (sigmoid(x) + a.Out[i]*(1-sigmoid(x)))
	}
	return nil
}

// check checks Swish with a backward function. In a test, call gradcheck.AssertOp instead.
func check(backward func(ops_extra.Args) error, opts ...gradcheck.Option) *gradcheck.Report {
	report, err := gradcheck.CheckOp(ops_extra.NewOp("Swish", forward, backward), gradcheck.RandomInputs(G.Float64, []int{5}), opts...)
	if err != nil {
		log.Fatal(err)
	}
	return report
}

func main() {
	fmt.Printf("A first try at the gradient of Swish:\n%v\n\n", check(firstBackward))
	fmt.Printf("Multiplied by the upstream gradient, and tried at 100 other points too:\n%v\n", check(fixedBackward, gradcheck.Explore(100)))
}
