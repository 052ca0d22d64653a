package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
)

// These tests build testdata/user/cases once for each set of flags, and run it many times.

// buildCases returns a function that runs one case.
func buildCases(u *user, flags ...string) func(t *testing.T, name string) result {
	program := filepath.Join(u.t.TempDir(), "cases.exe")
	u.gradcheck(slices.Concat([]string{"build", "-o", program, "-ldflags=-s -w"}, flags, []string{"./cases"})...).expect(0)
	return func(t *testing.T, name string) result {
		runner := *u
		runner.t = t
		return runner.run(program, name)
	}
}

func wrongLog2(t testing.TB) string {
	return marked(t, "cases/loops.go", "log2")[0] + ": G.Log2: The gradient "
}

func TestWhatTheHooksFind(t *testing.T) {
	u := newUser(t)
	report := filepath.Join(t.TempDir(), "report.json")
	run := buildCases(u, "-report", report)
	log2 := wrongLog2(t)
	ownOp := marked(t, "cases/op.go", "scale")[0] + ": scale: The gradient "
	callers := fmt.Sprintf("\n    called from %s\n    called from %s\n    called from %s\n    At ",
		marked(t, "model/model.go", "model.f")[0], marked(t, "model/model.go", "model.OnTape")[0],
		marked(t, "cases/loops.go", "wrong")[0])
	step := marked(t, "model/model.go", "model.Step")[0] + ": Step: "

	for _, c := range []struct {
		name   string
		status int
		texts  []string
	}{
		{"right", 0, []string{"gradcheck: ok: 0 faults; 5 checks\n"}}, // steps 1, 2, 4, 8 and 16
		{"wrong", 3, []string{log2, callers, "Run with -repair", "gradcheck: FAIL: 1 fault; 5 checks\n"}},
		{"no solver", 3, []string{log2, "1 fault; 1 check\n"}},
		{"no solver, right", 0, []string{"ok: 0 faults; 1 check\n"}},
		{"no solver, Lisp", 3, []string{ownOp}},
		{"early graph", 3, []string{ownOp}},
		{"forward only", 0, []string{"0 faults; nothing was checked"}},
		{"a warning", 0, []string{"G.Log: warning: ", "ok: 0 faults, 1 warning; 1 check\n"}},
		{"exit 0", 3, []string{log2, "FAIL"}},
		{"exit 0 under another name", 3, []string{log2, "FAIL"}},
		{"a deferred exit", 3, []string{log2, "FAIL"}},
		{"an exit through a variable", 3, []string{log2, "FAIL"}},
		{"exit 5", 5, []string{log2, "FAIL"}},
		{"extra run", 3, []string{step, "[solver-gradient]", "1 fault;"}},
		{"no Reset", 3, []string{step, "Call the TapeMachine's Reset before each RunAll", "1 fault;"}},
		{"an unused solver", 3, []string{log2, "1 fault; 1 check\n"}},
		{"an unused solver, right", 0, []string{"ok: 0 faults; 1 check\n"}},
		{"by hand beside a solver", 3, []string{log2, "1 fault; 4 checks\n"}},
		{"by hand beside a solver, right", 0, []string{"ok: 0 faults; 4 checks\n"}},
		{"frozen beside a solver", 0, []string{"ok: 0 faults; 3 checks\n"}},
		{"lifted", 3, []string{marked(t, "cases/loops.go", "lifted")[0] + ": G.L"}},
		{"clipped", 3, []string{step, "run with -clipped"}},
		{"NaN", 3, []string{marked(t, "cases/loops.go", "NaN")[0] + ": G.Sqrt: ", "[not-finite]", "1 fault"}},
		{"a solver for each step", 0, []string{"ok: 0 faults; 15 checks\n"}}, // 8, and then 1, 2, 4 to 64 of the others
		{"a solver for each step, and a late extra run", 3, []string{step, "[solver-gradient]", "1 fault;"}},
		{"many short trainings", 0, []string{"ok: 0 faults; "}},
		{"a graph for each step", 3, []string{log2, "1 fault; 12 checks\n"}},
		{"goroutines", 3, []string{log2, "1 fault;"}},
	} {
		t.Run(c.name, func(t *testing.T) { run(t, c.name).expect(c.status, c.texts...) })
	}

	t.Run("a solver's panic reaches the program", func(t *testing.T) {
		run(t, "the solver panics").expect(3, "G.NewAdamW: ").expectOutput("true\n")
	})
	t.Run("calls", func(t *testing.T) {
		r := run(t, "calls").expect(3)
		got := map[journal.Severity][]string{}
		for _, f := range readReport(t, report).Findings {
			got[f.Severity] = append(got[f.Severity], f.Position)
		}
		for _, severity := range []journal.Severity{journal.Fault, journal.Warning} {
			want := marked(t, "cases/calls.go", string(severity))
			if !slices.Equal(slices.Sorted(slices.Values(got[severity])), slices.Sorted(slices.Values(want))) {
				t.Errorf("%ss are at\n%v, want\n%v\n%s", severity, got[severity], want, r.stderr)
			}
		}
	})
}

func readReport(t *testing.T, path string) (summary journal.Summary) {
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(content, &summary))
	return summary
}

func TestTheFlags(t *testing.T) {
	run := buildCases(newUser(t), "-repair", "-steps=10", "-every", "3", "-clipped", "-ignore", "merged-inputs,not-finite")
	repaired := marked(t, "cases/loops.go", "log2")[0] + ": G.Log2: repaired: "

	t.Run("repair gives the right slope on each machine", func(t *testing.T) {
		run(t, "slopes").expect(0, repaired).expectOutput(strings.Repeat("0.7213\n", 5)) // 1/(2 ln 2)
	})
	t.Run("repair passes the checks", func(t *testing.T) {
		run(t, "wrong").expect(0, repaired, "ok: 0 faults, 1 repair; 4 checks\n") // steps 1, 4, 7 and 10
	})
	t.Run("steps", func(t *testing.T) {
		if r := run(t, "endless").expect(0, "gradcheck: ok"); !strings.HasSuffix(r.stdout, "step 9\nstep 10\n") {
			t.Errorf("the program did not end at step 10:\n%s", r.stdout)
		}
	})
	t.Run("clipped", func(t *testing.T) { run(t, "clipped").expect(0, "gradcheck: ok") })
	t.Run("ignore leaves a failed check", func(t *testing.T) { run(t, "NaN").expect(3, "[not-finite]") })
	t.Run("ignore", func(t *testing.T) {
		r := run(t, "calls").expect(3, "G.AveragePool1D: ", "G.Pow: repaired")
		if strings.Contains(r.stderr, "[merged-inputs]") {
			t.Errorf("an ignored kind is reported:\n%s", r.stderr)
		}
	})
}

func TestSummedGradientsCanBeDeclared(t *testing.T) {
	newUser(t).gradcheck("run", "-summed", "./cases", "extra run").expect(0, "gradcheck: ok")
}

// usesLibrary is a program that imports gradcheck.
const usesLibrary = `package main

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"example.test/user/model"
	"github.com/gradcheck/gradcheck"
)

func log2(x *G.Node) (*G.Node, error) { return G.Log2(x) }

type wrapper struct{ G.Solver }

func main() {
	report, err := gradcheck.Check(gradcheck.Unary(log2), []G.Value{model.Values(3)})
	model.Must(err)
	net := model.OnTape(log2)
	faults, err := gradcheck.Scan(net.W.Graph())
	model.Must(err)
	watcher := gradcheck.Watch(wrapper{G.NewAdamSolver()}, net.Cost, gradcheck.WarnOnly(), gradcheck.WithLogger(nil))
	net.Train(watcher, 1)
	fmt.Println(report.Culprits[0].Position, faults[0].Position, watcher.Report().Culprits[0].Position)
	model.OnTape(G.Tanh).Train(gradcheck.Watch(G.NewAdamSolver(), nil), 4)
}
`

func TestAProgramThatUsesTheLibrary(t *testing.T) {
	u := newUser(t)
	root, err := filepath.Abs(filepath.Join("..", ".."))
	must(t, err)
	u.goTool("mod", "edit", "-go=1.23.0", "-require="+gradcheckPath+"@v0.0.0", "-replace="+gradcheckPath+"="+root)
	u.write("own/main.go", usesLibrary)
	// The checks are those of the program's two Watchers: step 1, and steps 1, 2 and 4.
	r := u.gradcheck("run", "./own").expect(3, "main.go:12: G.Log2: ", "FAIL: 1 fault; 4 checks\n")
	r.expectOutput("main.go:12 main.go:12 main.go:12\n")
}
