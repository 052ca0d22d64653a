package gradcheck_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestUnaryAndBinary(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		s.check(t, pass, gradcheck.Unary(G.Tanh), gradcheck.RandomInputs(s.dtype, []int{3, 4}))
		s.check(t, pass, gradcheck.Binary(G.Mul), gradcheck.RandomInputs(s.dtype, []int{3, 4}, []int{4, 2}))
		s.check(t, fail, gradcheck.Unary(doubled), gradcheck.RandomInputs(s.dtype, nil))
	})
	wantError(t, errorAlone(gradcheck.Check(gradcheck.Unary(G.Tanh), tape64.waves(2, 3))), gradcheck.ErrBadInput, "takes 1 input,", "given 2")
	wantError(t, errorAlone(gradcheck.Check(gradcheck.Binary(G.Add), tape64.waves(1, 3))), gradcheck.ErrBadInput, "takes 2 inputs")
	wantError(t, errorAlone(gradcheck.Check(gradcheck.Binary(nil), tape64.waves(2, 3))), gradcheck.ErrBadInput, "Binary was given nil")
}

func TestRandomInputsRepeatAndDiffer(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		shapes := [][]int{{}, {1}, {200, 100}, {200, 100}}
		inputs, again := gradcheck.RandomInputs(s.dtype, shapes...), gradcheck.RandomInputs(s.dtype, shapes...)
		var all []float64
		for k, v := range inputs {
			if v.Dtype() != s.dtype || !slices.Equal([]int(v.Shape()), shapes[k]) || !slices.Equal(values.Floats(v), values.Floats(again[k])) {
				t.Errorf("input %d is %v %v, or is not the same twice", k, v.Dtype(), v.Shape())
			}
			all = append(all, values.Floats(v)...)
		}
		slices.Sort(all)
		outside := func(x float64) bool { return math.Abs(x) < 0.1 || math.Abs(x) > 2 }
		if n := len(all); all[0] > -1.9 || all[n-1] < 1.9 || slices.ContainsFunc(all, outside) || len(slices.Compact(all)) != n {
			t.Error("the elements repeat, or do not fill their range")
		}
	})
	wantWords(t, fmt.Sprint(failure.Catch(func() error { gradcheck.RandomInputs(tensor.Int, []int{2}); return nil })), "G.Float64")
	wantWords(t, fmt.Sprint(failure.Catch(func() error { gradcheck.RandomInputs(G.Float64, []int{2, 0}); return nil })), "(2, 0)")
}

func TestWithNames(t *testing.T) {
	names, inputs := gradcheck.WithNames("x", "weights"), tape64.waves(2, 3)
	ofModel := tape64.check(t, pass, gradcheck.Binary(G.HadamardProd), inputs, names)
	ofOp, err := gradcheck.CheckOp(product.Bound(2), inputs, names)
	for _, r := range []*gradcheck.Report{ofModel, wantVerdict(t, pass, ofOp, err)} {
		if r.Inputs[0].Name != "x" || r.Inputs[1].Name != "weights" {
			t.Errorf("got\n%v", r)
		}
	}
	for cause, names := range map[string][]string{"1 name for 2 inputs": {"x"}, "0 names": {}, `"x" twice`: {"x", "x"}, "empty name for input 1": {"x", ""}} {
		wantError(t, errorAlone(gradcheck.Check(gradcheck.Binary(G.Add), inputs, gradcheck.WithNames(names...))), gradcheck.ErrBadInput, cause)
	}
}

func TestLearnables(t *testing.T) {
	g := G.NewGraph()
	x, w, b := tape64.variable(g, "x", 3), tape64.variable(g, "w", 3), tape64.variable(g, "b", 3)
	tape64.variable(g, "unused", 3)
	indices := G.NodeFromAny(g, gradcheck.NewTensor([]int{2, 0}), G.WithName("indices"))
	y := G.Must(G.Add(b, G.Must(G.HadamardProd(w, G.Must(G.Add(x, G.NewConstant(2.0)))))))
	cost := G.Must(G.Sum(G.Must(G.ByIndices(y, indices, 0))))
	want := func(when string, nodes ...*G.Node) {
		t.Helper()
		if got := gradcheck.Learnables(cost); !slices.Equal(got, nodes) {
			t.Errorf("%s: got %v, want %v", when, got, nodes)
		}
	}
	want("with no gradient", x, w, b)
	G.WithGrad(tape64.wave(0, 3))(b)
	want("with a gradient value", b)
	_, err := G.Grad(cost, b, w)
	must(t, err)
	want("after Grad", w, b)
	cost = nil
	want("with no cost")
}

func TestWeightsThatAModelMakesAreReported(t *testing.T) {
	scaled := func(by func(g *G.ExprGraph) *G.Node) gradcheck.Model {
		return gradcheck.Unary(func(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, by(x.Graph())) })
	}
	own := scaled(func(g *G.ExprGraph) *G.Node { return tape64.variable(g, "hidden", 3) })
	wantWords(t, strings.Join(tape64.check(t, pass, own, tape64.waves(1, 3)).Warnings, "\n"), "not checked", "hidden (3)")

	fixed := scaled(func(g *G.ExprGraph) *G.Node { return g.AddNode(G.NewConstant(tape64.wave(1, 3))) })
	wantNoWarning(t, tape64.check(t, pass, fixed, tape64.waves(1, 3)))
	wantNoWarning(t, tape64.check(t, pass, gradcheck.BuildGradModel(gradcheck.Unary(G.Exp), nil), tape64.waves(1, 3)))
}

// A notebook's kernel gives each cell a standard output of its own.
func TestAProgressBarServesAgain(t *testing.T) {
	bar, original := gradcheck.ProgressBar(os.Stdout), os.Stdout
	cell, err := os.Create(filepath.Join(t.TempDir(), "cell"))
	must(t, err)
	os.Stdout = cell
	for _, done := range []int{2, 1, 1000, 1000} { // the first check is stopped early
		bar(done, 1000)
	}
	os.Stdout = original
	must(t, cell.Close())
	written, err := os.ReadFile(cell.Name())
	must(t, err)
	if text := string(written); strings.Count(text, "  0%") != 2 || strings.Count(text, "100%\n") != 2 {
		t.Errorf("got %q", text)
	}
}
