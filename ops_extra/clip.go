package ops_extra

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Relu returns max(x, 0). Its gradient at 0 is exactly 0, where G.Rectify's is 1.
func Relu(x *G.Node) (*G.Node, error) {
	const name = "Relu"
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	shape := x.Shape()
	return apply(&op{
		name: name, in: shapes(shape), out: shape,
		forward: total(rectify[float64]), forward32: rectify[float32],
		gradient: gated(name, shape, math.SmallestNonzeroFloat64, math.Inf(1)),
		goFormat: "ops_extra.Relu(%[1]s)",
		again:    func(in G.Nodes) (*G.Node, error) { return Relu(in[0]) },
	}, x)
}

func rectify[T float](out []T, in [][]T) {
	for i, x := range in[0][:len(out)] {
		out[i] = max(x, 0)
	}
}

// Clip limits each element of x to the range from lo to hi. Either bound may be
// infinite. The gradient passes where lo ≤ x ≤ hi, and is 0 elsewhere.
func Clip(x *G.Node, lo, hi float64) (*G.Node, error) {
	name := fmt.Sprintf("Clip(%v, %v)", lo, hi)
	if err := checkFloats(name, x); err != nil {
		return nil, err
	}
	if !(lo <= hi) {
		return nil, invalid(name, "the range is empty; give two numbers with lo ≤ hi")
	}
	shape := x.Shape()
	return apply(&op{
		name: name, in: shapes(shape), out: shape,
		forward:   total(func(out []float64, in [][]float64) { clamp(out, in[0], lo, hi) }),
		forward32: func(out []float32, in [][]float32) { clamp(out, in[0], float32(lo), float32(hi)) },
		gradient:  gated(name, shape, lo, hi),
		goFormat:  "ops_extra.Clip(%[1]s, " + goFloat(lo) + ", " + goFloat(hi) + ")",
		again:     func(in G.Nodes) (*G.Node, error) { return Clip(in[0], lo, hi) },
	}, x)
}

func clamp[T float](out, x []T, lo, hi T) {
	for i, v := range x[:len(out)] {
		out[i] = min(max(v, lo), hi)
	}
}

// goFloat spells v in Go without importing math.
func goFloat(v float64) string {
	if math.IsInf(v, 0) {
		return fmt.Sprintf("func(zero float64) float64 { return %v / zero }(0)", math.Copysign(1, v))
	}
	return fmt.Sprint(v)
}

// gated is the rule that passes the upstream where lo ≤ x ≤ hi.
func gated(name string, shape tensor.Shape, lo, hi float64) rule {
	gate := &op{
		name: "gradient of " + name, in: shapes(shape, shape), out: shape,
		forward:   total(func(out []float64, in [][]float64) { pass(out, in[0], in[1], lo, hi) }),
		forward32: func(out []float32, in [][]float32) { pass(out, in[0], in[1], lo, hi) },
	}
	gate.gradient = func(in []*term, _, up *term) []*term { return []*term{nil, gate.of(in[0], up)} }
	return func(in []*term, _, up *term) []*term { return []*term{gate.of(in[0], up)} }
}

// pass selects rather than multiplies, so that an infinite upstream is blocked
// too, and does so without a branch, which random signs would defeat.
func pass[T float](out, x, up []T, lo, hi float64) {
	x, up = x[:len(out)], up[:len(out)]
	var choice [2]T
	for i := range out {
		choice[1] = up[i]
		out[i] = choice[bit(float64(x[i]) >= lo)&bit(float64(x[i]) <= hi)]
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
