package ops_extra

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const crossEntropyName = "SparseSoftmaxCrossEntropyWithLogits"

// SparseSoftmaxCrossEntropyWithLogits returns the loss -log(softmax(logits)[label])
// of each row, finite for logits of any size. The last axis of logits holds the
// classes. labels holds integers, has the shape of the other axes, and gets no
// gradient. loss has the shape of labels.
//
// backprop is softmax(logits) - onehot(labels), the gradient of each row's loss.
// It can be differentiated like any other node, or ignored: loss reads it, so it
// is never a stray root that the LispMachine would take for a cost.
func SparseSoftmaxCrossEntropyWithLogits(logits, labels *G.Node) (loss, backprop *G.Node, err error) {
	if err := checkFloats(crossEntropyName, logits); err != nil {
		return nil, nil, err
	}
	if err := checkIntegers(crossEntropyName, labels); err != nil {
		return nil, nil, err
	}
	shape := logits.Shape()
	if len(shape) == 0 {
		return nil, nil, invalid(crossEntropyName, "the logits are a scalar; give them a last axis with one element for each class")
	}
	rows := withoutAxis(shape, len(shape)-1)
	if !slices.Equal(labels.Shape(), rows) {
		return nil, nil, invalid(crossEntropyName, "the labels have shape %v; give them shape %v, one class number for each row of logits %v", labels.Shape(), rows, shape)
	}
	l := lanesAlong(shape, len(shape)-1)
	if backprop, err = apply(backpropOp(l, shape, rows), logits, labels); err != nil {
		return nil, nil, err
	}
	if loss, err = apply(lossOp(l, shape, rows), logits, labels, backprop); err != nil {
		return nil, nil, err
	}
	return loss, backprop, nil
}

// lossOp takes the logits, the labels and the backprop. Its value depends only
// on the first two; the third is there for its gradient to read.
func lossOp(l lanes, shape, rows tensor.Shape) *op {
	return &op{
		name: crossEntropyName, in: shapes(shape, rows, shape), out: rows, fixed: []int{1, 2}, unread: 1,
		forward:   func(out []float64, in [][]float64) error { return rowLosses(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, labels []float64) error { return rowLosses(l, out, x, labels) },
		gradient: func(in []*term, _, up *term) []*term {
			return []*term{scaleOp(l, shape, rows).of(in[2], up), nil, nil}
		},
		goFormat: "func() (*G.Node, error) { loss, _, err := ops_extra." + crossEntropyName + "(%[1]s, %[2]s); return loss, err }()",
		again: func(in G.Nodes) (*G.Node, error) {
			loss, _, err := SparseSoftmaxCrossEntropyWithLogits(in[0], in[1])
			return loss, err
		},
	}
}

func backpropOp(l lanes, shape, rows tensor.Shape) *op {
	const name = crossEntropyName + " backprop"
	return &op{
		name: name, in: shapes(shape, rows), out: shape, fixed: []int{1}, oftenUnused: true,
		forward:   func(out []float64, in [][]float64) error { return rowGradients(l, out, in[0], in[1]) },
		indexed32: func(out, x []float32, labels []float64) error { return rowGradients(l, out, x, labels) },
		gradient: func(in []*term, _, up *term) []*term {
			p := softmaxOp("softmax in "+name, l, shape).of(in[0])
			return []*term{softmaxGradientOp("gradient of "+name, l, shape).of(p, up), nil}
		},
		goFormat: "func() (*G.Node, error) { _, backprop, err := ops_extra." + crossEntropyName + "(%[1]s, %[2]s); return backprop, err }()",
		again: func(in G.Nodes) (*G.Node, error) {
			_, backprop, err := SparseSoftmaxCrossEntropyWithLogits(in[0], in[1])
			return backprop, err
		},
	}
}

func rowLosses[T float](l lanes, out, logits []T, labels []float64) error {
	if err := checkIndices("label", labels, l.length); err != nil {
		return err
	}
	e := make([]float64, l.length)
	eachLane(l, nil, [][]T{logits}, func(row int, _ []float64, in [][]float64) {
		x := in[0]
		top, rest := shiftedExp(e, x)
		loss := math.Log1p(rest)
		if label := int(labels[row]); label != top {
			loss += x[top] - x[label]
		}
		out[row] = T(loss)
	})
	return nil
}

func rowGradients[T float](l lanes, out, logits []T, labels []float64) error {
	if err := checkIndices("label", labels, l.length); err != nil {
		return err
	}
	eachLane(l, out, [][]T{logits}, func(row int, p []float64, in [][]float64) {
		top, others := softmax(p, in[0])
		if label := int(labels[row]); label == top {
			p[label] = -others // p-1 would round to 0 for a confident row
		} else {
			p[label]--
		}
	})
	return nil
}
