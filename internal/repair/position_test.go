package repair_test

import (
	"encoding/json"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/callsite"
)

func TestAFaultGivesTheLineThatMadeItsNode(t *testing.T) {
	x := variable(G.NewGraph(), "x", []float64{1, 2})
	located := must(G.Log2(x))
	must(G.InverseSqrt(x))
	callsite.SetSource(func(n *G.Node) callsite.Site {
		if n != located {
			return callsite.Site{}
		}
		return callsite.Site{Call: callsite.Frame{File: "/src/net/model.go", Line: 42}}
	})
	t.Cleanup(func() { callsite.SetSource(func(*G.Node) callsite.Site { return callsite.Site{} }) })

	faults := repair(t, x.Graph(), 2)
	if want := "Repaired G.Log2 #1 at model.go:42: "; !strings.HasPrefix(faults[0].String(), want) {
		t.Errorf("got %q, want it to start with %q", faults[0], want)
	}
	if want := "Repaired G.InverseSqrt #2: "; !strings.HasPrefix(faults[1].String(), want) {
		t.Errorf("got %q, want it to start with %q", faults[1], want)
	}
	stored, err := json.Marshal(faults)
	ok(t, err)
	if strings.Count(string(stored), "Position") != 1 || !strings.Contains(string(stored), `"Position":"model.go:42"`) {
		t.Errorf("want a position in the first fault alone: %s", stored)
	}
}
