package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// project is the module in which a reader follows a page.
type project struct {
	t   *testing.T
	dir string
}

// newProject returns an empty module that imports gradcheck from this checkout.
func newProject(t *testing.T) project {
	if testing.Short() {
		t.Skip("this test builds programs")
	}
	if runtime.GOARCH != "amd64" {
		t.Skip("the manual shows the last digits of amd64")
	}
	checkout, err := filepath.Abs(root)
	must(t, err)
	dependOnSources(t, checkout)
	p := project{t: t, dir: t.TempDir()}
	p.write("go.mod", "module mymodel\n\ngo 1.23.0\n")
	p.write("go.work", fmt.Sprintf("go 1.23.0\n\nuse .\nuse %q\n", checkout))
	return p
}

// dependOnSources lists every directory of the checkout. go test does not know which files a child
// process reads, and would otherwise reuse a cached result after the library has changed.
func dependOnSources(t *testing.T, checkout string) {
	must(t, filepath.WalkDir(checkout, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	}))
}

func (p project) write(name, text string) {
	must(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644))
}

// replace edits a file, which must hold old exactly once.
func (p project) replace(name, old, replacement string) {
	text := read(p.t, filepath.Join(p.dir, name))
	if count := strings.Count(text, old); count != 1 {
		p.t.Fatalf("%s holds this text %d times, want once:\n%s", name, count, old)
	}
	p.write(name, strings.Replace(text, old, replacement, 1))
}

// patch applies a diff of one file. Its hunks are separated by a line "@@".
func (p project) patch(name, diff string) {
	for _, hunk := range strings.Split(diff, "@@\n") {
		var before, after string
		for _, line := range strings.SplitAfter(hunk, "\n") {
			switch {
			case strings.HasPrefix(line, "-"):
				before += line[1:]
			case strings.HasPrefix(line, "+"):
				after += line[1:]
			default:
				before += strings.TrimPrefix(line, " ")
				after += strings.TrimPrefix(line, " ")
			}
		}
		p.replace(name, before, after)
	}
}

// These parts of go test's output change from run to run.
var (
	testDuration   = regexp.MustCompile(`\(\d+\.\d+s\)`)
	packageSummary = regexp.MustCompile(`(?m)^(ok  |FAIL)\tmymodel\t.*\n`)
)

// run runs a go command, and returns what a terminal would show.
func (p project) run(command string) string {
	arguments, isGo := strings.CutPrefix(command, "go ")
	if !isGo {
		p.t.Fatalf("cannot run %q, which is no go command", command)
	}
	cmd := exec.Command("go", strings.Fields(arguments)...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "GOWORK="+filepath.Join(p.dir, "go.work"))
	output, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); !errors.As(err, &exit) { // a page may show a command that fails
		must(p.t, err)
	}
	text := packageSummary.ReplaceAllString(string(output), "")
	return testDuration.ReplaceAllString(text, "(0.00s)")
}
