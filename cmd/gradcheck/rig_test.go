package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var setups = flag.Bool("setups", false, "also test workspaces, vendoring, forks, old versions, -race and Gorgonia's examples")

// scratch holds the command and the programs that several tests share.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "gradcheck-test-"); err != nil {
		panic(err)
	}
	status := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buildCommand builds the command once. It returns its path, and a cache that outlives the tests, so
// that they need not compile Gorgonia again.
var buildCommand = sync.OnceValues(func() (string, error) {
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return "", err
	}
	if err := os.Setenv("GRADCHECK_CACHE", filepath.Join(strings.TrimSpace(string(cache)), "gradcheck-tests")); err != nil {
		return "", err
	}
	command := filepath.Join(scratch, "gradcheck.exe")
	if output, err := exec.Command("go", "build", "-trimpath=false", "-o", command, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return command, nil
})

// user is a copy of the module in testdata/user.
type user struct {
	t       testing.TB
	dir     string
	command string
	env     []string
	stdin   string
}

// newUser gives the module gradcheck's own requirements, which need no download, and the go line 1.20.
func newUser(t testing.TB) *user {
	if testing.Short() {
		t.Skip("it builds programs")
	}
	command, err := buildCommand()
	must(t, err)
	u := &user{t: t, dir: filepath.Join(t.TempDir(), "a user"), command: command}
	must(t, os.CopyFS(u.dir, os.DirFS("testdata/user")))
	for _, name := range []string{"go.mod", "go.sum"} {
		must(t, copyIfPresent(filepath.Join("..", "..", name), filepath.Join(u.dir, name)))
	}
	u.goTool("mod", "edit", "-module=example.test/user", "-go=1.20")
	return u
}

func needsSetups(t *testing.T) {
	if !*setups {
		t.Skip("it is slow, or needs the module proxy; give -setups")
	}
}

func (u *user) write(name, content string) {
	u.t.Helper()
	must(u.t, writeFile(filepath.Join(u.dir, name), []byte(content)))
}

func (u *user) read(name string) string {
	u.t.Helper()
	content, err := os.ReadFile(filepath.Join(u.dir, name))
	must(u.t, err)
	return string(content)
}

// edit replaces a text in a file.
func (u *user) edit(name, old, replacement string) {
	u.t.Helper()
	content := u.read(name)
	if !strings.Contains(content, old) {
		u.t.Fatalf("%s has no %q", name, old)
	}
	u.write(name, strings.Replace(content, old, replacement, 1))
}

// files returns the content of each of the user's files.
func (u *user) files() map[string]string {
	files := map[string]string{}
	must(u.t, fs.WalkDir(os.DirFS(u.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = u.read(name)
		}
		return err
	}))
	return files
}

// result is how a program ended.
type result struct {
	t              testing.TB
	status         int
	stdout, stderr string
}

func (u *user) prepare(program string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(program, arguments...)
	cmd.Dir = u.dir
	cmd.Env = append(cmd.Environ(), u.env...)
	cmd.Stdin = strings.NewReader(u.stdin)
	return cmd
}

func (u *user) run(program string, arguments ...string) result {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.prepare(program, arguments...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(u.t, err)
	}
	return result{t: u.t, status: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

func (u *user) goTool(arguments ...string) result {
	u.t.Helper()
	return u.run("go", arguments...).expect(0)
}

// gradcheck runs the command, and fails the test if that changes a file of the user's.
func (u *user) gradcheck(arguments ...string) result {
	u.t.Helper()
	before := u.files()
	r := u.run(u.command, arguments...)
	if !maps.Equal(before, u.files()) {
		u.t.Errorf("gradcheck %s changed the user's files", arguments)
	}
	return r
}

// expect fails the test unless the status is as given, and each text is on standard error exactly once.
func (r result) expect(status int, texts ...string) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("the exit status is %d, want %d\n%s%s", r.status, status, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if n := strings.Count(r.stderr, text); n != 1 {
			r.t.Errorf("standard error has %q %d times, want once:\n%s", text, n, r.stderr)
		}
	}
	return r
}

func (r result) expectOutput(want string) {
	r.t.Helper()
	if r.stdout != want {
		r.t.Errorf("standard output is\n%s\nwant\n%s", r.stdout, want)
	}
}

// marked returns the positions of the lines of a file in testdata/user that end in "// @name".
func marked(t testing.TB, file, name string) (positions []string) {
	content, err := os.ReadFile(filepath.Join("testdata", "user", file))
	must(t, err)
	mark := regexp.MustCompile(`// @` + regexp.QuoteMeta(name) + `\s*$`)
	for k, line := range strings.Split(string(content), "\n") {
		if mark.MatchString(line) {
			positions = append(positions, fmt.Sprintf("%s:%d", filepath.Base(file), k+1))
		}
	}
	if len(positions) == 0 {
		t.Fatalf("%s has no line marked @%s", file, name)
	}
	return positions
}
