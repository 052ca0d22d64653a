package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const wrongDropout = "model.go:14: G.Dropout: The gradient "

func TestRunReportsAFaultAtItsLine(t *testing.T) {
	u := newUser(t)
	report := filepath.Join(t.TempDir(), "report.html")
	r := u.gradcheck("run", "-report", report, "./train", "-epochs", "2")
	r.expect(3, wrongDropout, "9 times", "\n    called from main.go:17\n", "gradcheck: FAIL: 1 fault; 2 checks\n")
	r.expectOutput("trained for 2 epochs\n")

	page, err := os.ReadFile(report)
	must(t, err)
	for _, want := range []string{wrongDropout, "gradcheck.Assert(t, "} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the report has no %q", want)
		}
	}
}

// expectSameAsGoRun compares all that testdata/user/plain prints.
func (u *user) expectSameAsGoRun(packages ...string) {
	u.t.Helper()
	u.stdin = "some input"
	arguments := slices.Concat([]string{"run"}, packages, []string{"-repair", "two words", ""})
	want := u.goTool(arguments...).stdout
	u.gradcheck(arguments...).expect(0, "gradcheck: ok: 0 faults; 5 checks\n").expectOutput(want)
}

func TestTheProgramBehavesAsUnderGoRun(t *testing.T) {
	newUser(t).expectSameAsGoRun("./plain")
}

func TestTheProgramGetsASignal(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a signal to one process")
	}
	u := newUser(t)
	cmd := u.prepare(u.command, "run", filepath.Join("plain", "main.go"), "wait")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	_, _ = stdout.ReadString('\n') // the program is waiting, or else it has failed, which shows below
	_ = cmd.Process.Signal(syscall.SIGTERM)
	rest, err := io.ReadAll(stdout)
	must(t, err)
	_ = cmd.Wait()
	r := result{t: t, status: cmd.ProcessState.ExitCode(), stdout: string(rest), stderr: stderr.String()}
	r.expect(7, "nothing was checked").expectOutput("terminated\n")
}

func TestAFaultFailsARunOfTests(t *testing.T) {
	u := newUser(t)
	r := u.gradcheck("test", "./...", "-v").expect(3, marked(t, "model/model.go", "model.f")[0]+": G.Log2: ",
		"called from "+marked(t, "model/model_test.go", "TestWrong")[0], "gradcheck: FAIL: 1 fault;")
	if !strings.Contains(r.stdout, "--- PASS: TestRight") {
		t.Errorf("go test did not get its flag:\n%s", r.stdout)
	}
}

func TestWhatCannotBeRunGetsAClearMessage(t *testing.T) {
	u := newUser(t)
	u.write("hello/main.go", "package main\n\nfunc main() {}\n")
	u.gradcheck("run", "./hello").expect(0, "nothing was checked")
	u.gradcheck("run", "./model").expect(1, "is not a main package")
	u.gradcheck("run", "./...").expect(1, "name the one to run")
	u.gradcheck("run", "./missing").expect(1, "directory not found")
	u.gradcheck("run", "-report=missing/r.json", "./train").expect(1, "make its directory")
	u.gradcheck("run", "-overlay=o.json", "./train").expect(1, "-overlay cannot be combined")
	u.gradcheck("test", "./model", "-overlay=o.json").expect(1, "-overlay cannot be combined")
	u.gradcheck("test", "./model", "-c").expect(2, "leave out -c")
	u.gradcheck("run", "-C", t.TempDir(), ".").expect(1, "in no Go module")
	u.gradcheck("walk").expect(2, "unknown command")

	u.edit("train/model.go", "G.Tanh(", "G.Tangent(")
	u.gradcheck("run", "./train").expect(1, "model.go:13:21: undefined: G.Tangent", "the program does not build")

	u.write("fork/go.mod", "module gorgonia.org/gorgonia\n")
	u.write("fork/graph.go", "package gorgonia\n\nfunc NewGraph() {}\n")
	u.goTool("mod", "edit", "-replace=gorgonia.org/gorgonia=./fork")
	u.gradcheck("run", "./train").expect(1, "cannot instrument the Gorgonia in ", "it has no newNode")

	u.env = []string{"PATH=" + t.TempDir()}
	u.gradcheck("run", "./train").expect(1, "the go tool builds the program")
}
