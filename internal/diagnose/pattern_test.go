package diagnose

import (
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/internal/verify"
)

func wrongInput(analytic, numeric []float64, uncertainty float64) verify.Input {
	var in verify.Input
	in.Wrong = true
	in.Norm = 1
	in.Analytic = values.Numbers{Double: analytic}
	for position := range analytic {
		var e verify.Comparison
		e.Position = position
		e.Analytic = analytic[position]
		e.Numeric = numeric[position]
		e.Error = uncertainty
		e.Wrong = true
		in.Elements = append(in.Elements, e)
	}
	return in
}

func TestAPatternNeedsTrueSlopesThatAreKnownWell(t *testing.T) {
	form := values.Form{Dtype: G.Float64, Shape: []int{2}}
	leaf := graph.Node{Form: form, Value: form.New([]float64{1, 2})}
	p := &graph.Program{Nodes: []graph.Node{leaf, leaf}, Inputs: []int{0, 1}}
	large := []float64{7e10, -3e10}
	small := []float64{-721, 90}
	for name, c := range map[string]struct {
		inputs []verify.Input
		want   string
	}{
		"precise":      {[]verify.Input{wrongInput(large, small, 1e-3), wrongInput(small, large, 1e-3)}, "is swapped between inputs 0 and 1"},
		"imprecise":    {[]verify.Input{wrongInput(large, small, 6e5), wrongInput(small, large, 6e5)}, ""},
		"only one way": {[]verify.Input{wrongInput(large, small, 1e-3), wrongInput(small, []float64{5, 6}, 1e-3)}, ""},
	} {
		if got := patternOf(p, c.inputs, 0, func(k int) int { return k }).text; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
