package proof

import (
	"errors"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// A culprit is an op whose error reaches the failing gradient, not any that is wrong alone.

// expectCulprit wants a Fail that blames one op, whose String holds some text.
func expectCulprit(t *testing.T, op string, model gradcheck.Model, inputs []G.Value, opts ...gradcheck.Option) {
	t.Helper()
	r := expect(t, gradcheck.Fail, model, inputs, opts...)
	if r.Verdict == gradcheck.Fail && (len(r.Culprits) != 1 || !strings.Contains(r.Culprits[0].Op, op)) {
		t.Errorf("want %s alone to be blamed, got:\n%v", op, r)
	}
}

// Gorgonia sums wrongly along axis 2 of four, but a sum along the other axes undoes that.
func TestAnErrorThatCancelsIsNotBlamed(t *testing.T) {
	type broadcast = func(x, b *G.Node, left, right []byte) (*G.Node, error)
	then := func(combine broadcast, axes []byte, l layer) gradcheck.Model {
		return func(in G.Nodes) (G.Nodes, error) {
			return G.Nodes{must(l(must(combine(in[0], in[1], nil, axes))))}, nil
		}
	}
	perChannel := []byte{0, 2, 3}
	for name, combine := range map[string]broadcast{"add": G.BroadcastAdd, "product": G.BroadcastHadamardProd} {
		for _, dt := range dtypes {
			t.Run(name+"/"+dt.String(), func(t *testing.T) {
				rng := seeded(1)
				inputs := []G.Value{normal(rng, dt, 1, 2, 3, 4, 4), normal(rng, dt, 1, 1, 3, 1, 1)}
				expect(t, gradcheck.Pass, then(combine, perChannel, chain()), inputs)
				expect(t, gradcheck.Pass, then(combine, perChannel, rightDropout(0.3)), inputs)
				expectCulprit(t, "Dropout", then(combine, perChannel, gorgoniasDropout(0.3)), inputs)
				expectCulprit(t, "scaled", then(combine, perChannel, layerOf(testop.Scale(1+2*target[dt]))), inputs)

				// Along axis 2 alone, nothing undoes it.
				inputs = []G.Value{normal(rng, dt, 1, 1, 2, 3, 2), normal(rng, dt, 1, 1, 2, 1, 2)}
				expectCulprit(t, "Repeat2", then(combine, []byte{2}, G.Tanh), inputs)
			})
		}
	}
}

// logDet reads the upper triangle of a positive definite matrix. Its gradient, the inverse,
// is right only along changes that keep the matrix symmetric.
func logDet(x *G.Node) (*G.Node, error) {
	factor := func(a ops_extra.Args) (*mat.Cholesky, error) {
		var c mat.Cholesky
		if !c.Factorize(mat.NewSymDense(a.Shapes[0][0], a.In[0])) {
			return nil, errors.New("the matrix is not positive definite")
		}
		return &c, nil
	}
	return ops_extra.NewOp("logdet", func(a ops_extra.Args) error {
		c, err := factor(a)
		if err == nil {
			a.Out[0] = c.LogDet()
		}
		return err
	}, func(a ops_extra.Args) error {
		c, err := factor(a)
		if err != nil {
			return err
		}
		var inverse mat.SymDense
		err = c.InverseTo(&inverse)
		n := a.Shapes[0][0]
		mat.NewDense(n, n, a.Grads[0]).Scale(a.Upstream[0], &inverse)
		return err
	}).WithShape(func([]tensor.Shape) (tensor.Shape, error) { return tensor.Shape{}, nil }).Apply(x)
}

func TestAnOpIsNotBlamedForOperandsThatItNeverGets(t *testing.T) {
	gram := func(a *G.Node) (*G.Node, error) { return G.Mul(a, must(G.Transpose(a))) }
	symmetrised := func(a *G.Node) (*G.Node, error) { return G.Add(a, must(G.Transpose(a))) }
	// This drops the 1 from the slope of p·log p, which is right while the sum of p is fixed.
	entropy := ops_extra.NewOp("entropy", func(a ops_extra.Args) error {
		a.Out[0] = -floats.Dot(a.In[0], testop.Map(a.In[0], func(_ int, p float64) float64 { return math.Log(p) }))
		return nil
	}, func(a ops_extra.Args) error {
		copy(a.Grads[0], testop.Map(a.In[0], func(_ int, p float64) float64 { return -a.Upstream[0] * math.Log(p) }))
		return nil
	}).WithShape(func([]tensor.Shape) (tensor.Shape, error) { return tensor.Shape{}, nil })
	definite := []float64{3, 0.5, -0.2, 0.5, 2.5, 0.4, -0.2, 0.4, 4}
	for _, c := range []struct {
		name, op  string
		constrain layer
		partial   layer
		x         []float64
		shape     []int
	}{
		{"logdet of A·Aᵀ", "logdet", gram, logDet, definite, []int{3, 3}},
		{"logdet of A + Aᵀ", "logdet", symmetrised, logDet, definite, []int{3, 3}},
		{"entropy of a softmax", "entropy", softmax, func(p *G.Node) (*G.Node, error) { return entropy.Apply(p) }, []float64{0.1, 0.4, 0.2, 0.3}, nil},
	} {
		for _, dt := range dtypes {
			t.Run(c.name+"/"+dt.String(), func(t *testing.T) {
				x := value(dt, c.x, c.shape...)
				passes(t, chain(c.constrain, c.partial, ops_extra.Log2), x)
				failsOn(t, "log2", chain(c.constrain, c.partial, G.Log2), x)
				failsOn(t, "scaled", chain(layerOf(testop.Scale(1.01)), c.constrain, c.partial), x)
				failsOn(t, c.op, c.partial, x) // now it does get them
			})
		}
	}
}

func TestAWrongOpThatNoGradientPassesThroughIsNotBlamed(t *testing.T) {
	idle := mine(math.Sin, scaledBy(2, math.Cos), true)
	for name, branch := range map[string]layer{
		"times zero":         chain(idle, times(0)),
		"behind a dead relu": chain(idle, plus(-5), ops_extra.Relu),
		"after a dead relu":  chain(plus(-5), ops_extra.Relu, idle),
	} {
		eachSetting(t, name, nil, func(t *testing.T, dt tensor.Dtype, machine gradcheck.Option) {
			beside := func(l layer) layer {
				return func(x *G.Node) (*G.Node, error) { return G.Add(must(branch(x)), must(l(x))) }
			}
			passes(t, beside(G.Tanh), value(dt, ordinary), machine)
			failsOn(t, "scaled", beside(chain(G.Tanh, layerOf(testop.Scale(1.01)))), value(dt, ordinary), machine)
		})
	}
}
