package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradcheck/gradcheck"
)

func TestMain(m *testing.M) {
	work()
	os.Exit(m.Run())
}

var (
	racing    bool
	auditOnce = sync.OnceValues(func() ([]audited, error) { return audit(functions()) })
)

func fullAudit(t *testing.T) []audited {
	t.Helper()
	if racing {
		t.Skip("the race detector makes the audit take minutes, and makes sync.Pool, which Gorgonia's faults go through, drop items at random")
	}
	all, err := auditOnce()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestThePageIsTrue(t *testing.T) {
	got := strings.Split(page(fullAudit(t)), "\n")
	written, err := os.ReadFile("../../docs/audit.md")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(strings.ReplaceAll(string(written), "\r\n", "\n"), "\n")
	if slices.Equal(got, want) {
		return
	}
	t.Error("docs/audit.md is out of date; run go run ./examples/audit")
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Log("the page lacks:", line)
		}
	}
}

// Both ways round: each Fail is confirmed without the checker, and so is each Pass.
func TestEveryVerdictAgreesWithAFormula(t *testing.T) {
	if err := disputes(fullAudit(t)); err != nil {
		t.Error(err)
	}
}

func TestEveryFindingHasARemedy(t *testing.T) {
	faulty := map[string]bool{}
	for _, a := range fullAudit(t) {
		faulty[a.name] = a.worst(gradcheck.Tape) != right || a.worst(gradcheck.Lisp) != right
		if faulty[a.name] && remedies[a.name] == "" {
			t.Errorf("%s has a finding; add it to remedies", a.name)
		}
		if a.worst(gradcheck.Tape).silent() && !strings.Contains(remedies[a.name], "ops_extra.") {
			t.Errorf("%s is wrong on the TapeMachine, but its remedy names nothing in ops_extra", a.name)
		}
	}
	for name := range remedies {
		if !faulty[name] {
			t.Errorf("%s has no finding; take it out of remedies", name)
		}
	}
}

// builtOn names the faulty functions inside those that apply several ops, or one
// that a reproducer spells otherwise. It spells any repeat as a BroadcastAdd.
var builtOn = map[string][]string{
	"Auto":                  {"BroadcastAdd", "Reshape"},
	"AveragePool1D":         {"MaxPool2D"},
	"Broadcast":             {"BroadcastAdd", "Reshape"},
	"BroadcastAdd":          {"Reshape"},
	"BroadcastHadamardDiv":  {"BroadcastAdd", "Reshape", "HadamardDiv"},
	"BroadcastHadamardProd": {"BroadcastAdd", "Reshape"},
	"BroadcastPow":          {"BroadcastAdd", "Reshape"},
	"BroadcastSub":          {"BroadcastAdd", "Reshape"},
	"Conv1d":                {"Im2Col", "Reshape"},
	"Conv2d":                {"Im2Col", "Reshape"},
	"Div":                   {"HadamardDiv"},
	"GroupNorm":             {"BroadcastAdd", "Reshape"},
	"KeepDims":              {"Sum"},
	"LogSumExp":             {"Max", "Sub"},
	"MaxPool1D":             {"MaxPool2D"},
	"Mean":                  {"Sum"},
	"Mul":                   {"HadamardProd"},
	"Norm":                  {"Sum"},
	"Ravel":                 {"Reshape"},
}

func TestEveryWrongGradientGetsItsCulpritAndAdvice(t *testing.T) {
	spelling := regexp.MustCompile(`err := G\.(\w+)\(`)
	// A product of one-element tensors is right alone and harms other ops, so it is a Problem.
	spoiler := regexp.MustCompile(`DoDiff of (⊙|a ⋅ b)`)
	for _, a := range fullAudit(t) {
		for _, r := range a.results {
			if r.Checked.Verdict != gradcheck.Fail || !r.status().silent() {
				continue
			}
			if len(r.Checked.Culprits) == 0 && !spoiler.MatchString(strings.Join(r.Checked.Problems, "")) {
				t.Errorf("%s on the %v: no culprit, only %q", a.name, r.run, r.Checked.Problems)
			}
			for _, c := range r.Checked.Culprits {
				if match := spelling.FindStringSubmatch(c.Reproducer); match == nil || match[1] != a.name && !slices.Contains(builtOn[a.name], match[1]) {
					t.Errorf("%s on the %v: the culprit is %s, reproduced by %q", a.name, r.run, c.Op, match)
				}
				if !strings.Contains(c.Advice, ". Use ") {
					t.Errorf("%s on the %v: the advice on %s is %q", a.name, r.run, c.Op, c.Advice)
				}
			}
		}
	}
}
