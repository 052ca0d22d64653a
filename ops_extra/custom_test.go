package ops_extra_test

import (
	"errors"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/golden"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// scale leaves its parameter out of its name, as a careless user might.
func scale(by float64) *ops_extra.Op {
	return ops_extra.NewOp("Scale", func(a ops_extra.Args) error {
		for i, x := range a.In[0] {
			a.Out[i] = by * x
		}
		return nil
	}, func(a ops_extra.Args) error {
		for i, up := range a.Upstream {
			a.Grads[0][i] = by * up
		}
		return nil
	})
}

func applying(op *ops_extra.Op) golden.Model {
	return single(func(in G.Nodes) (*G.Node, error) { return op.Apply(in...) })
}

func nothing(ops_extra.Args) error { return nil }

func TestOpsOfOneNameStayApart(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		got := run(t, func(in G.Nodes) (G.Nodes, error) {
			return G.Nodes{G.Must(scale(2).Apply(in[0])), G.Must(scale(3).Apply(in[0]))}, nil
		}, machine, vector(dtype, 1, 2))
		golden.Near(t, "first output", got.Outputs[0].Data, []float64{2, 4}, 0)
		golden.Near(t, "second output", got.Outputs[1].Data, []float64{3, 6}, 0)
		golden.Near(t, "gradient", got.Gradients[0], []float64{5, 5}, 0)
	})
}

func TestOpWithItsOwnShapeAndAnIntegerInput(t *testing.T) {
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		calls := 0
		pick := ops_extra.NewOp("Pick", func(a ops_extra.Args) error {
			a.Out[0] = a.In[1][int(a.In[0][0])] * a.In[2][0]
			return nil
		}, func(a ops_extra.Args) error {
			calls++
			a.Grads[1][int(a.In[0][0])] = a.Upstream[0] * a.In[2][0]
			a.Grads[2] = []float64{a.Upstream[0] * a.Out[0] / a.In[2][0]}
			return nil
		}).WithShape(func([]tensor.Shape) (tensor.Shape, error) { return nil, nil })

		got := run(t, applying(pick), machine, vector(tensor.Int32, 1), vector(dtype, 5, 6, 7), vector(dtype, 2))
		golden.Near(t, "output", got.Outputs[0].Data, []float64{12}, 0)
		golden.Near(t, "gradient 1", got.Gradients[1], []float64{0, 2, 0}, 0)
		golden.Near(t, "gradient 2", got.Gradients[2], []float64{6}, 0)
		if calls != 1 {
			t.Errorf("the backward function ran %d times, want once for all inputs", calls)
		}
	})
}

func TestOpCannotChangeItsInputs(t *testing.T) {
	scribble := func(a ops_extra.Args) error {
		a.In[0][0], a.Shapes[0][0] = 99, 99
		return nil
	}
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		x := vector(dtype, 1, 2)
		run(t, applying(ops_extra.NewOp("Scribble", scribble, scribble)), machine, x)
		golden.Near(t, "the input", golden.Elements(x), []float64{1, 2}, 0)
	})
}

func TestFaultsInAnOpAreErrorsWhenRun(t *testing.T) {
	fails := func(ops_extra.Args) error { return errors.New("out of luck") }
	panics := func(a ops_extra.Args) error { a.Out[len(a.Out)] = 0; return nil }
	shortens := func(a ops_extra.Args) error { a.Grads[0] = nil; return nil }
	golden.Each(t, func(t *testing.T, machine golden.Machine, dtype tensor.Dtype) {
		for want, forward := range map[string]func(ops_extra.Args) error{
			"ops_extra: Faulty: out of luck":                              fails,
			"ops_extra: Faulty: panic: runtime error: index out of range": panics,
		} {
			op := ops_extra.NewOp("Faulty", forward, nothing)
			wantError(t, forwardError(t, applying(op), machine, vector(dtype, 1, 2)), want)
		}
		for want, backward := range map[string]func(ops_extra.Args) error{
			"gradient of Faulty: out of luck": fails,
			"gradient of Faulty: panic: ":     panics,
			"0 elements in Grads[0], want 2":  shortens,
		} {
			op := ops_extra.NewOp("Faulty", nothing, backward)
			_, err := build(t, applying(op), machine, []G.Value{vector(dtype, 1, 2)}).Run()
			wantError(t, err, want)
		}
	})
}

func TestFaultsInAnOpAreErrorsWhenBuilt(t *testing.T) {
	in := golden.Nodes(zeros(tensor.Float64, 2), zeros(tensor.Float64, 2, 1), zeros(tensor.Float32, 2), zeros(tensor.Int, 2))
	x, op := in[:1], ops_extra.NewOp("Mine", nothing, nothing)
	returns := func(shape tensor.Shape, err error) *ops_extra.Op {
		return op.WithShape(func([]tensor.Shape) (tensor.Shape, error) { return shape, err })
	}
	for _, c := range []struct {
		op     *ops_extra.Op
		inputs G.Nodes
		want   string
	}{
		{nil, x, "incomplete"},
		{ops_extra.NewOp("", nothing, nothing), x, "incomplete"},
		{ops_extra.NewOp("Mine", nothing, nil), x, "incomplete"},
		{op, nil, "no input is a float"},
		{op, in[3:], "no input is a float"},
		{op, G.Nodes{nil}, "is nil"},
		{op, in[:2], "use WithShape"},
		{op, G.Nodes{in[0], in[2]}, "give them one dtype"},
		{returns(nil, errors.New("too thin")), x, "Mine: too thin"},
		{returns(tensor.Shape{-1}, nil), x, "at least 1"},
		{op.WithShape(func(in []tensor.Shape) (tensor.Shape, error) { return in[1], nil }), x, "panic in the shape function"},
	} {
		_, err := c.op.Apply(c.inputs...)
		wantError(t, err, c.want)
	}
}

func TestAUsersOpIsNotAssumedStateless(t *testing.T) {
	op := G.Must(scale(2).Apply(golden.Nodes(zeros(tensor.Float64))...)).Op()
	if op.String() != "Scale" || op.(cooperative).Stateless() {
		t.Errorf("String = %q and Stateless = %t, want Scale and false", op, op.(cooperative).Stateless())
	}
}
