package adapter

import (
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/testkit/faulttest"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestCopiesShareWhatTheOriginalsShareAndNothingWithThem(t *testing.T) {
	x := input(G.NewGraph(), G.Float64, 4)
	y := G.Must(G.Dropout(x, 0.5))
	grads, err := G.Grad(G.Must(G.Sum(y)), x)
	faulttest.Must(t, err)
	wantEqual(t, "the gradient op", IsGradientOp(grads[0].Op()), true)

	var copier Copier
	forward := copier.Copy(y.Op())
	backward := copier.Copy(grads[0].Op())
	faulttest.Must(t, backward.(G.TrainModeOp).SetTraining(false))
	wantEqual(t, "the copy is in eval mode", Decode(forward).Eval, true)
	wantEqual(t, "the original is in eval mode", Decode(y.Op()).Eval, false)

	custom := testop.Scale(2).Bound(1)
	wantEqual(t, "a custom op is kept", copier.Copy(custom) == G.Op(custom), true)
}

func TestCopiesOfTensorsArePrivateAndMayBeWidened(t *testing.T) {
	norm := batchNorm(t, G.Float32)
	original := Decode(norm).RunningVariance
	plain := Decode(new(Copier).Copy(norm)).RunningVariance
	wide := Decode((&Copier{Widen: true}).Copy(norm)).RunningVariance
	wantEqual(t, "shared memory", plain.Uintptr() == original.Uintptr(), false)
	wantEqual(t, "the dtypes", []tensor.Dtype{original.Dtype(), plain.Dtype(), wide.Dtype()},
		[]tensor.Dtype{G.Float32, G.Float32, G.Float64})
	wantEqual(t, "a custom op round a BatchNorm takes float64", MayTakeFloat64(struct{ G.Op }{norm}), false)
	wantEqual(t, "a plain custom op takes float64", MayTakeFloat64(testop.Scale(2).Bound(1)), true)
}

func TestTraitsAndMemory(t *testing.T) {
	x := input(G.NewGraph(), G.Float64, 2, 2)
	stateless := testop.Scale(2)
	stateless.Pure = true
	type traits struct {
		trusted, pure, constant, mayOverwrite bool
		sharing                               Sharing
		writesOver                            int
	}
	for n, want := range map[*G.Node]traits{
		G.Must(G.Add(x, x)):              {true, true, false, true, NeverShares, 0},
		G.Must(G.Reshape(x, ints{4})):    {true, true, false, false, AlwaysShares, -1},
		G.Must(G.Concat(0, x)):           {true, true, false, false, AlwaysShares, -1},
		G.Must(G.Concat(0, x, x)):        {true, true, false, false, NeverShares, -1},
		G.Must(G.Transpose(x)):           {true, true, false, true, MayShare, -1},
		G.Must(G.Sum(x)):                 {true, true, false, false, NeverShares, -1},
		G.Must(G.SizeOf(0, x)):           {true, true, true, false, NeverShares, -1},
		G.Must(G.Dropout(x, 0.5)):        {true, false, false, false, NeverShares, -1},
		G.Must(testop.Scale(3).Apply(x)): {false, false, false, false, MayShare, -1},
		G.Must(stateless.Apply(x)):       {true, true, false, false, NeverShares, -1},
	} {
		op := n.Op()
		sharing := SharingOf(op, len(Operands(n)))
		got := traits{Trusted(op), IsPure(op), HoldsConstant(op), MayOverwrite(op), sharing, WritesOver(op)}
		wantEqual(t, OpName(op), got, want)
	}
}

func TestCloneStorageKeepsATransposition(t *testing.T) {
	original := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float64{1, 2, 3, 4, 5, 6}))
	faulttest.Must(t, original.T())
	clone := CloneStorage(original)
	wantEqual(t, "the clone's elements", values.Floats(clone), []float64{1, 4, 2, 5, 3, 6})
	wantEqual(t, "the clone is a view", clone.IsMaterializable(), true)
	clone.UT()
	clone.Zero()
	wantEqual(t, "the original", values.Floats(original), []float64{1, 4, 2, 5, 3, 6})
}

func TestAnEditedGraphRuns(t *testing.T) {
	g := G.NewGraph()
	x := faulttest.Input(g, "x", 2, 3)
	removed := G.Must(G.Neg(x))
	y := G.Must(G.Exp(removed))
	square := G.Must(G.Square(input(G.NewGraph(), G.Float64, 2))).Op()

	editor := Edit(g)
	editor.Unhash(removed)
	editor.Unhash(y)
	editor.SetOp(y, square, G.Nodes{x}, y.Type(), y.Shape())
	editor.Rehash(y)
	editor.Finish(G.Nodes{x, y}, 1, 0)

	faulttest.Run(t, G.NewTapeMachine(g))
	wantEqual(t, "the result", values.Floats(y.Value()), []float64{4, 9})
	wantEqual(t, "the readers of x", ReaderCount(x), 1)
	wantEqual(t, "the removed id leads to the spare node", g.Node(removed.ID()).ID(), y.ID())
}
