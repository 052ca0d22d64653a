package audit

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/known"
)

func TestMain(m *testing.M) {
	work()
	os.Exit(m.Run())
}

const whyNotRacing = "the race detector makes this take minutes, and makes sync.Pool, which Gorgonia's faults go through, drop items at random"

// sampled is how many calls of each function the tests try, unless they try all.
const sampled = 1

var (
	whole  = flag.Bool("whole", false, "try every call of every function, and compare the pages in docs")
	racing bool

	auditOnce = sync.OnceValues(func() ([]audited, error) {
		if *whole {
			return audit(functions(), 0)
		}
		return audit(functions(), sampled)
	})
)

func results(t *testing.T) []audited {
	t.Helper()
	if racing {
		t.Skip(whyNotRacing)
	}
	all, err := auditOnce()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestThePagesAreTrue(t *testing.T) {
	if !*whole {
		t.Skip("it takes the whole audit; give -whole")
	}
	for name, text := range pages(results(t)) {
		written, err := os.ReadFile("../../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Split(text, "\n")
		want := strings.Split(strings.ReplaceAll(string(written), "\r\n", "\n"), "\n")
		if slices.Equal(got, want) {
			continue
		}
		t.Errorf("docs/%s is out of date; run go run ./examples/audit", name)
		for _, line := range got {
			if !slices.Contains(want, line) {
				t.Log("the page lacks:", line)
			}
		}
	}
}

// That section is not generated, so it could fall behind the results.
func TestEachFunctionThatGivesAWrongNumberIsAmongThoseToAvoid(t *testing.T) {
	_, section, _ := strings.Cut(overviewText, "## Functions to avoid")
	section, _, _ = strings.Cut(section, "### The LispMachine")
	for _, a := range results(t) {
		if a.worst(gradcheck.Tape, never).silent() && !strings.Contains(section, code(a.name)) {
			t.Errorf("page.md.in does not tell users to avoid %s", a.name)
		}
	}
}

func TestBothPagesFitInOneFile(t *testing.T) {
	text := onePage(pages(results(t)))
	if left := regexp.MustCompile(`\{[a-z ]+\}|\(audit[a-z-]*\.md`).FindString(text); left != "" {
		t.Errorf("the page still has %q", left)
	}
	for _, want := range []string{"## Functions to avoid", "## Every function", "| `AdamSolver` |"} {
		if !strings.Contains(text, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

// Both ways round: each Fail is confirmed without the checker, and so is each Pass. After
// Repair, each call is right or has a reason not to be.
func TestEveryVerdictAgreesWithAFormula(t *testing.T) {
	if err := disputes(results(t)); err != nil {
		t.Error(err)
	}
}

// The table must not outlive a fault, nor a fault go unseen by the audit.
func TestEveryKnownFaultShows(t *testing.T) {
	if !*whole {
		t.Skip("it takes the whole audit; give -whole")
	}
	all := results(t)
	left := exceptions(all)
	for _, f := range known.All() {
		if len(f.Funcs) == 0 || hasWitness(f) {
			continue
		}
		if len(showing(all, f)) == 0 && !strings.Contains(left, f.Cause) {
			t.Errorf("no call shows this: %s", f.Cause)
		}
	}
}

func TestEveryWrongValueIsWarnedOf(t *testing.T) {
	for _, a := range results(t) {
		for _, r := range a.results {
			warned := slices.ContainsFunc(r.Checked.Warnings, func(w string) bool { return strings.HasPrefix(w, "The forward value of") })
			wrong := r.status() == wrongValue
			if r.isChecked() && r.Checked.Err == "" && r.unseenFrom == never && warned != wrong {
				t.Errorf("%s on the %v: %v, with the warnings %q", a.name, r.run, r.status(), r.Checked.Warnings)
			}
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
	"Pow":                   {"SoftMax"},
	"Ravel":                 {"Reshape"},
}

// inNoOneOp tells a fault that arises between ops, each of which is right alone.
func inNoOneOp(r result) bool {
	return r.machine == gradcheck.Tape && r.function == "Reshape"
}

func TestEveryWrongGradientGetsItsCulpritAndAdvice(t *testing.T) {
	spelling := regexp.MustCompile(`err := G\.(\w+)\(`)
	// A product of one-element tensors is right alone and harms other ops, so it is a Problem.
	spoiler := regexp.MustCompile(`DoDiff of G\.(HadamardProd|Mul)`)
	for _, a := range results(t) {
		for _, r := range a.results {
			if r.repaired != never || r.Checked.Verdict != gradcheck.Fail || !r.status().silent() {
				continue
			}
			if len(r.Checked.Culprits) == 0 && !inNoOneOp(r) && !spoiler.MatchString(strings.Join(r.Checked.Problems, "")) {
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
