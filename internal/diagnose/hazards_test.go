package diagnose_test

import (
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

func TestAModelThatLeavesASecondCostIsWarnedOf(t *testing.T) {
	logSigmoid := func(z *G.Node) (*G.Node, error) { return G.Log(G.Must(G.Sigmoid(z))) }
	doubleNegation := func(z *G.Node) (*G.Node, error) { return G.Neg(G.Must(G.Neg(G.Must(G.Sin(z))))) }
	for _, c := range []struct {
		name    string
		f       func(*G.Node) (*G.Node, error)
		machine gradcheck.Machine
		want    bool
	}{
		{"Log of Sigmoid", logSigmoid, gradcheck.Lisp, true},
		{"Neg of Neg", doubleNegation, gradcheck.Lisp, true},
		{"on the TapeMachine", logSigmoid, gradcheck.Tape, false},
		{"no rewrite", G.Sigmoid, gradcheck.Lisp, false},
	} {
		report, err := gradcheck.Check(gradcheck.Unary(c.f), []G.Value{G.NewF64(0.5)}, gradcheck.WithMachine(c.machine))
		if err != nil {
			t.Fatal(err)
		}
		warned := slices.ContainsFunc(report.Findings, func(f gradcheck.Finding) bool { return f.Kind == "second-root" })
		if warned != c.want {
			t.Errorf("%s: got\n%v", c.name, report)
		}
	}
}
