package gradcheck_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/testkit/testop"
	"github.com/gradcheck/gradcheck/ops_extra"
)

func straightThrough(f unaryFunc) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return ops_extra.StraightThrough(x, G.Must(f(x))) }
}

func scaleGradient(factor float64) unaryFunc {
	return func(x *G.Node) (*G.Node, error) { return ops_extra.ScaleGradient(x, factor) }
}

func isPositive(x *G.Node) (*G.Node, error) { return G.Gt(x, G.Must(G.Neg(x)), true) }

var deliberateLayers = map[string]unaryFunc{
	"through a comparison":  straightThrough(isPositive),
	"through a custom step": straightThrough(apply(floor)),
	"through a smooth op":   straightThrough(G.Tanh),
	"through a wrong op":    straightThrough(apply(testop.Scale(3))),
	"reversed":              scaleGradient(-1),
	"scaled by 0.001":       scaleGradient(1e-3),
	"scaled by 1e-9":        scaleGradient(1e-9),
	"scaled by 1e6":         scaleGradient(1e6),
}

func TestDeliberateGradientsPass(t *testing.T) {
	for name, layer := range deliberateLayers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				onJumps := s.value(numbers{0, 1, -2, 0.3, 1e-7, 1234.5}, 2, 3)
				large := s.wave(0, 40, 50)
				for _, x := range []G.Value{onJumps, large, s.wave(0)} {
					wantNoWarning(t, s.check(t, pass, unary(layer, G.Sin), []G.Value{x}))
				}
			})
			wantNoWarning(t, tape64.check(t, pass, unary(layer), tape64.waves(1, 3), gradcheck.Explore(30)))
		})
	}
}

// The LispMachine needs Repair for these, with StraightThrough or without.
func TestStraightThroughGorgoniasStepFunctions(t *testing.T) {
	inBothDtypes(t, func(t *testing.T, s setting) {
		for _, step := range []unaryFunc{G.Sign, G.Ceil} {
			x := s.value(numbers{0, 1, -2, 0.3}, 4)
			wantNoWarning(t, s.check(t, pass, unary(straightThrough(step), G.Sin), []G.Value{x}))
		}
	})
}

func TestStraightThroughPassesWhereYDwarfsX(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		for _, size := range []float64{1e3, 1e6} {
			model := unary(func(x *G.Node) (*G.Node, error) {
				return ops_extra.StraightThrough(x, G.NewConstant(s.value(numbers{size, -size}, 2), G.WithName("y")))
			})
			wantNoWarning(t, s.check(t, pass, model, s.waves(1, 2)))
		}
	})
}

func TestAFaultBesideADeliberateGradientIsBlamed(t *testing.T) {
	wrong := apply(testop.Unary("wrong", math.Sin, func(x float64) float64 { return 1.01 * math.Cos(x) }))
	for name, layer := range deliberateLayers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				for _, model := range []gradcheck.Model{unary(wrong, layer), unary(layer, wrong)} {
					r := s.check(t, fail, model, s.waves(1, 4))
					if len(r.Culprits) != 1 || r.Culprits[0].Op != "wrong" {
						t.Errorf("want only the wrong op blamed:\n%v", r)
					}
				}
			})
		})
	}
}

func TestDeliberateGradientsInARepairedLoop(t *testing.T) {
	everywhere(t, func(t *testing.T, s setting) {
		w := s.variable(G.NewGraph(), "w", 2, 3)
		rounded := G.Must(straightThrough(G.Ceil)(G.Must(G.Log2(w))))
		cost := G.Must(G.Sum(G.Must(G.Exp(G.Must(ops_extra.ScaleGradient(rounded, -0.5))))))
		_, err := gradcheck.Repair(cost.Graph(), s.with()...)
		must(t, err)
		wantNoWarning(t, s.checkGraph(t, pass, cost, G.Nodes{w}))
		wantNoWarning(t, wantVerdict(t, pass, watchedSteps(t, s, cost, w), nil))
	})
}

func TestAnOpThatLooksDeliberateIsPointedToOpsExtra(t *testing.T) {
	one := func(float64) float64 { return 1 }
	clipped := func(x float64) float64 {
		if math.Abs(x) > 1 {
			return 0
		}
		return 1
	}
	sign := func(x float64) float64 { return math.Copysign(1, x) }
	for _, c := range []struct {
		op   testop.Op
		says string // empty for no note
	}{
		{testop.Unary("round", math.Round, one), "ops_extra.StraightThrough(x, y)"},
		{testop.Unary("sign", sign, clipped), "ops_extra.StraightThrough(x, y)"},
		{testop.Scale(-1), "ops_extra.ScaleGradient(x, -1)"},
		{testop.Scale(0.1), "ops_extra.ScaleGradient(x, 0.1)"},
		{testop.Scale(0), ""},
		{testop.Unary("sine", math.Sin, one), ""},
		{testop.Unary("flipped sine", math.Sin, func(x float64) float64 { return -math.Cos(x) }), ""},
		{testop.Unary("round with a slope", math.Round, math.Cos), ""},
		{testop.Hook("reversed order", slices.Reverse), ""},
	} {
		t.Run(fmt.Sprint(c.op.Name, " ", c.says), func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				x := s.value(numbers{0.3, -0.8, 1.2, 2.7}, 4)
				r := s.check(t, fail, unary(apply(c.op), G.Sin), []G.Value{x})
				notes := findingsOf(r, "deliberate-gradient")
				switch {
				case c.says == "" && len(notes) == 0:
				case c.says == "" || len(notes) != 1:
					t.Errorf("want a note with %q, or none if that is empty:\n%v", c.says, r)
				default:
					wantWords(t, notes[0], c.op.Name, c.says)
				}
			})
		})
	}
}

// Both ops give a slope of 1 at 0, where the true one is 0. Only the first is flat there.
func TestATurningPointIsNotTakenForAFlatPart(t *testing.T) {
	const eps = 1e-4
	deadZone := func(x float64) float64 { return max(math.Abs(x), 0.1) }
	smoothAbs := func(x float64) float64 { return math.Sqrt(x*x + eps) }
	sign := func(x float64) float64 { return math.Copysign(1, x) }
	smoothSign := func(x float64) float64 {
		if x == 0 {
			return 1
		}
		return x / smoothAbs(x)
	}
	for _, c := range []struct {
		op     testop.Op
		isFlat bool
	}{
		{testop.Unary("dead zone", deadZone, sign), true},
		{testop.Unary("smooth abs", smoothAbs, smoothSign), false},
	} {
		t.Run(c.op.Name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s setting) {
				x := s.value(numbers{0.3, 0, -1.2, 2.7}, 4)
				r := s.check(t, fail, unary(apply(c.op)), []G.Value{x})
				for _, advice := range []string{"StraightThrough", "clips, masks or skips"} {
					if strings.Contains(r.String(), advice) != c.isFlat {
						t.Errorf("want %q only for a flat op:\n%v", advice, r)
					}
				}
			})
		})
	}
}
