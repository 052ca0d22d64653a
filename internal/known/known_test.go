package known

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

func TestEveryRowIsWhole(t *testing.T) {
	all := All()
	for _, f := range all {
		remedies := 0
		for _, has := range []bool{f.replace != nil, f.amendment != nil, f.Unseen != ""} {
			if has {
				remedies++
			}
		}
		if remedies != 1 || f.Instead == "" || !strings.HasSuffix(f.Cause, ".") {
			t.Errorf("want one remedy, a replacement by hand and a cause in %+v", f)
		}
		if (len(f.witnesses) == 0) != (f.Unseen != "") {
			t.Errorf("want a witness for each fault that a graph shows, and for no other: %s", f.Cause)
		}
		// The audit knows a fault by its cause.
		if slices.ContainsFunc(all, func(other *Fault) bool { return other != f && strings.HasPrefix(other.Cause, f.Cause) }) {
			t.Errorf("two rows have the cause %q", f.Cause)
		}
	}
}

// Each element has a bit of its own, so a sum tells which were added.
func TestWrongAlongAgreesWithTheTensorPackage(t *testing.T) {
	for _, limits := range [][]int{{2, 2, 3, 3}, {2, 2, 3, 3, 1}, {1, 2, 2, 3, 2}} {
		for position := range values.Size(limits) {
			shape := values.Index(limits, position)
			for axis := range shape {
				shape[axis]++
			}
			for axis := range shape {
				if got, want := wrongAlong(shape, []int{axis}), !sumsRightly(shape, axis); got != want {
					t.Errorf("shape %v along %d: wrongAlong gives %v", shape, axis, got)
				}
			}
		}
	}
}

func sumsRightly(shape []int, axis int) bool {
	data, inner := make([]float64, values.Size(shape)), values.Size(shape[axis+1:])
	want := make([]float64, len(data)/shape[axis])
	for i := range data {
		data[i] = math.Ldexp(1, i)
		want[i/inner/shape[axis]*inner+i%inner] += data[i]
	}
	var got *tensor.Dense
	err := failure.Catch(func() (err error) {
		got, err = tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data)).Sum(axis)
		return err
	})
	return err == nil && slices.Equal(values.Floats(got), want)
}

func TestGroupNormGoesWrongAtItsThreshold(t *testing.T) {
	for _, size := range []int{leastWrongGroup - 1, leastWrongGroup} {
		data := tensor.Range(G.Float64, 0, size).([]float64)
		x := G.NodeFromAny(G.NewGraph(), tensor.New(tensor.WithShape(1, size), tensor.WithBacking(data)))
		if _, err := G.GroupNorm(x, x, x, 1, size, 1e-5); err != nil {
			t.Fatal(err)
		}
		y, err := x.Graph().AllNodes()[1].Op().Do(x.Value())
		if err != nil {
			t.Fatal(err)
		}
		n := float64(size)
		want := -(n - 1) / 2 / math.Sqrt((n*n-1)/12+1e-5)
		if got := values.Floats(y)[0]; (math.Abs(got-want) > 1e-9) != (size >= leastWrongGroup) {
			t.Errorf("of %d elements, the first is %v, and the formula gives %v", size, got, want)
		}
	}
}

// The row stands for one whose fault a fork has fixed: its witness is a function that is right.
func TestARowWhoseWitnessIsRightIsSkipped(t *testing.T) {
	x := G.NewVector(G.NewGraph(), G.Float64, G.WithShape(2), G.WithName("x"))
	p, _, err := graph.Outline(nil, G.Nodes{G.Must(G.Cos(x))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { delete(byFunc(), "Cos") })
	for _, c := range []struct {
		name      string
		witnesses []unary
		matches   bool
		wantFound bool
		wantRuns  int
	}{
		{"a right witness", []unary{G.Cos}, true, false, 1},
		{"a wrong witness", []unary{G.Log2}, true, true, 1},
		{"a fault that is half fixed", []unary{G.Cos, G.Log2}, true, true, 2},
		{"a row that does not match", []unary{G.Log2}, false, false, 0},
	} {
		row := &Fault{when: func(Site) bool { return c.matches }}
		runs := 0
		for _, f := range c.witnesses {
			build := func(in G.Nodes) (*G.Node, error) {
				runs++
				return f(in[0])
			}
			row.witnesses = append(row.witnesses, witness{inputs: shaped(shape{2}), build: build})
		}
		byFunc()["Cos"] = []*Fault{row}
		for range 3 {
			g := Graph{Nodes: p.Nodes}
			if found := g.Find(p.Outputs[0], Wanted{Gradient: true}) != nil; found != c.wantFound {
				t.Errorf("%s: found is %v", c.name, found)
			}
		}
		if runs != c.wantRuns {
			t.Errorf("%s: witnesses ran %d times, want %d", c.name, runs, c.wantRuns)
		}
	}
}
