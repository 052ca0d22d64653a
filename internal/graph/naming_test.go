package graph

import (
	"math"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func TestOpsAreCalledWhatTheUserTyped(t *testing.T) {
	for want, apply := range map[string]func(x *G.Node) (*G.Node, error){
		"G.HadamardProd": func(x *G.Node) (*G.Node, error) { return G.HadamardProd(x, x) },
		"G.Mul":          func(x *G.Node) (*G.Node, error) { return G.Mul(x, x) },
		"G.Gte":          func(x *G.Node) (*G.Node, error) { return G.Gte(x, x, true) },
		"G.ConvType":     func(x *G.Node) (*G.Node, error) { return G.ConvType(x, G.Float64, G.Float32) },
		"G.Dropout":      func(x *G.Node) (*G.Node, error) { return G.Dropout(x, 0.5) },
		"G.Log":          G.Log,
		"ops_extra.GELU": ops_extra.GELU,
		"exp":            func(x *G.Node) (*G.Node, error) { return testop.Unary("exp", math.Exp, math.Exp).Apply(x) },
	} {
		p, err := new(Reader).FromModel(func(in G.Nodes) (G.Nodes, error) {
			y, err := apply(in[0])
			return G.Nodes{y}, err
		}, []G.Value{values.Form{Dtype: G.Float64, Shape: []int{2, 2}}.Zero()})
		if err != nil {
			t.Fatal(err)
		}
		if got := p.MentionAll([]int{p.Inputs[0], p.Outputs[0]}); got != "input0 and "+want+" #1" {
			t.Errorf("got %q for %s", got, want)
		}
	}
}

func TestEnumerate(t *testing.T) {
	for names, want := range map[string]string{"": "", "a": "a", "a b c": "a, b and c", "a b c d e f g h i j": "a, b, c, d, e, f, g, h and 2 more"} {
		if got := Enumerate(strings.Fields(names)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
