// Gradcheck checks the gradients of a Gorgonia program that has not been edited for it.
//
// It builds the program against a Gorgonia that has a few hooks, as go test -race builds with a
// detector. The hooks watch every solver, and report each fault at the line that made it.
//
// Usage:
//
//	gradcheck run   [flags] [go build flags] package [arguments]
//	gradcheck test  [flags] [go test flags] [packages]
//	gradcheck build [flags] [go build flags] package
//
// Run "gradcheck help" for the flags. The manual's page is docs/command.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
)

// The command's own exit statuses. journal.StatusFault is the third.
const (
	statusCannotRun = 1
	statusUsage     = 2
)

func main() {
	req, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	}
	if err != nil {
		tell("%v\nRun 'gradcheck help' for usage.", err)
		os.Exit(statusUsage)
	}
	status, err := execute(req)
	if err != nil {
		tell("%v", err)
		os.Exit(max(status, statusCannotRun))
	}
	os.Exit(status)
}

// tell writes a message of the command's own.
func tell(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "gradcheck: "+format+"\n", args...)
}

// execute carries out a request, and returns the exit status.
func execute(req *request) (int, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return 0, fmt.Errorf("the go tool builds the program, so install it from https://go.dev/dl and put it in PATH: %w", err)
	}
	if req.directory != "" {
		if err := os.Chdir(req.directory); err != nil {
			return 0, err
		}
	}
	if err := req.validateReport(); err != nil {
		return 0, err
	}
	scratch, err := os.MkdirTemp("", "gradcheck-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // a leftover there does no harm
	if req.verb != verbBuild {
		req.settings.Journal = filepath.Join(scratch, "journal")
	}

	b, err := prepare(req, scratch)
	if err != nil {
		return 0, err
	}
	switch req.verb {
	case verbRun:
		return b.run()
	case verbTest:
		return b.test()
	}
	return 0, b.compile()
}

// compile runs go build.
func (b *build) compile(flags ...string) error {
	status, err := supervise(b.goCommand("build", slices.Concat(flags, b.goFlags, b.packages)...))
	if err != nil || status == 0 {
		return err
	}
	if err := b.blameHooks(); err != nil {
		return err
	}
	return errors.New("the program does not build, so nothing was checked")
}

// run builds the program and runs it.
func (b *build) run() (int, error) {
	directory := filepath.Join(b.scratch, "bin") + string(filepath.Separator)
	flags := []string{"-o", directory}
	if !b.hasGoFlag("ldflags") {
		flags = append(flags, "-ldflags=-s -w") // as go run does, since it halves the time to link
	}
	if err := b.compile(flags...); err != nil {
		return 0, err
	}
	built, err := os.ReadDir(directory)
	if err != nil || len(built) != 1 {
		return 0, errors.New("go build made no program to run; leave out flags such as -n")
	}
	status, err := supervise(exec.Command(filepath.Join(directory, built[0].Name()), b.arguments...))
	if err != nil {
		return 0, err
	}
	reader := journal.Reader{Path: b.settings.Journal}
	if err := reader.PrintNews(io.Discard); err != nil { // the hooks have printed them
		return status, err
	}
	return reader.Summary.Conclude(os.Stderr, b.settings.Report, status)
}

// test runs go test. That hides the output of a package that passes, so the findings are printed here.
func (b *build) test() (int, error) {
	reader := journal.Reader{Path: b.settings.Journal}
	stopFollowing := reader.Follow(os.Stderr)
	// A result from the cache would come with no findings. A -count of the user's comes later, and wins.
	arguments := slices.Concat([]string{"-count=1"}, b.goFlags, b.packages, b.arguments)
	status, err := supervise(b.goCommand("test", arguments...))
	if err := errors.Join(err, stopFollowing()); err != nil {
		return status, err
	}
	if status != 0 && reader.Summary.Checks == 0 {
		if err := b.blameHooks(); err != nil {
			return status, err
		}
	}
	return reader.Summary.Conclude(os.Stderr, b.settings.Report, status)
}
