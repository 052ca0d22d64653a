package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gradcheck/gradcheck/cmd/gradcheck/internal/journal"
	"github.com/gradcheck/gradcheck/internal/finding"
)

const usage = `gradcheck checks the gradients of a Gorgonia program, with no edit to it.

Usage:

	gradcheck run   [flags] [go build flags] package [arguments]
	gradcheck test  [flags] [go test flags] [packages]
	gradcheck build [flags] [go build flags] package

Flags, which come before the package:

	-repair        repair each graph just before a machine is made of it
	-steps n       end the program after n solver steps (not for test)
	-every n       check every n-th step, and not steps 1, 2, 4, 8 and so on
	-ignore kinds  drop the findings of these kinds, given with commas; never a failed check
	-report file   also write the findings to a .html or .json file
	-clipped       the program clips its gradients by hand
	-summed        the program sums its gradients over batches, or edits them

The exit status is the program's own if that is not 0. Otherwise it is 3 if a fault
is certain and was not repaired, and 0 if there were only warnings.
`

const (
	verbRun   = "run"
	verbTest  = "test"
	verbBuild = "build"
)

// request is what the command line asks for.
type request struct {
	verb      string
	settings  journal.Settings
	directory string   // of -C
	mod       string   // of -mod
	goFlags   []string // each as one word: -race or -tags=a,b
	packages  []string // patterns, or the files of one package
	arguments []string // all that follows the packages
}

// goFlagsWithValue are the flags of go build and go test whose value may be the next word.
var goFlagsWithValue = strings.Fields(`C asmflags bench benchtime blockprofile blockprofilerate buildmode compiler
	count covermode coverpkg coverprofile cpu cpuprofile exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags
	installsuffix ldflags list memprofile memprofilerate mod modfile mutexprofile mutexprofilefraction o outputdir
	overlay p parallel pgo pkgdir run shuffle skip tags timeout toolexec trace vet`)

// parse reads the command line. It returns flag.ErrHelp if that asks for the usage.
func parse(words []string) (*request, error) {
	if len(words) == 0 {
		return nil, errors.New("say what to do: run, test or build")
	}
	if words[0] == "help" || isHelp(words[0]) {
		return nil, flag.ErrHelp
	}
	req := &request{verb: words[0]}
	if !slices.Contains([]string{verbRun, verbTest, verbBuild}, req.verb) {
		return nil, fmt.Errorf("unknown command %q; use run, test or build", req.verb)
	}
	rest, err := req.takeFlags(words[1:])
	if err != nil {
		return nil, err
	}
	req.takePackages(rest)
	return req, req.validate()
}

func isHelp(word string) bool { return word == "-h" || word == "-help" || word == "--help" }

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

func isGoFile(word string) bool { return strings.HasSuffix(word, ".go") }

// splitFlag returns the parts of -name=value.
func splitFlag(word string) (name, value string, hasValue bool) {
	return strings.Cut(strings.TrimLeft(word, "-"), "=")
}

// takeFlags reads the flags before the packages, in which ours and the go tool's may be mixed.
func (r *request) takeFlags(words []string) (rest []string, err error) {
	own := r.ownFlags()
	for len(words) > 0 && isFlag(words[0]) && words[0] != "-args" {
		word := words[0]
		words = words[1:]
		if isHelp(word) {
			return nil, flag.ErrHelp
		}
		if word == "--" {
			break
		}
		name, _, hasValue := splitFlag(word)
		if !hasValue && takesValue(own, name) {
			if len(words) == 0 {
				return nil, fmt.Errorf("the flag -%s needs a value", name)
			}
			word += "=" + words[0]
			words = words[1:]
		}
		if own.Lookup(name) == nil {
			r.goFlags = append(r.goFlags, word)
		} else if err := own.Parse([]string{word}); err != nil {
			return nil, err
		}
	}
	return words, nil
}

func takesValue(own *flag.FlagSet, name string) bool {
	if f := own.Lookup(name); f != nil {
		_, isSwitch := f.Value.(interface{ IsBoolFlag() bool })
		return !isSwitch
	}
	return slices.Contains(goFlagsWithValue, strings.TrimPrefix(name, "test."))
}

// ownFlags returns the flags that are not passed on to the go tool as they are.
func (r *request) ownFlags() *flag.FlagSet {
	s := &r.settings
	own := flag.NewFlagSet("gradcheck", flag.ContinueOnError)
	own.SetOutput(io.Discard)
	own.BoolVar(&s.Repair, "repair", false, "")
	own.BoolVar(&s.Clipped, "clipped", false, "")
	own.BoolVar(&s.Summed, "summed", false, "")
	own.Func("steps", "", setCount(&s.Steps))
	own.Func("every", "", setCount(&s.Every))
	own.Func("ignore", "", r.addIgnored)
	own.StringVar(&s.Report, "report", "", "")
	own.StringVar(&r.directory, "C", "", "")
	own.StringVar(&r.mod, "mod", "", "")
	return own
}

func setCount(count *int) func(string) error {
	return func(value string) (err error) {
		*count, err = strconv.Atoi(value)
		if err != nil || *count < 1 {
			return errors.New("give a whole number, 1 or more")
		}
		return nil
	}
}

func (r *request) addIgnored(kinds string) error {
	for _, name := range strings.Split(kinds, ",") {
		name = strings.TrimSpace(name)
		if _, found := finding.Named(name); !found {
			return fmt.Errorf("no kind of finding is called %q; docs/findings.md lists them", name)
		}
		r.settings.Ignore = append(r.settings.Ignore, name)
	}
	return nil
}

// takePackages divides the words after the flags as the go tool would.
func (r *request) takePackages(words []string) {
	end := slices.IndexFunc(words, isFlag)
	switch {
	case r.verb == verbRun && len(words) > 0 && isGoFile(words[0]):
		end = slices.IndexFunc(words, func(word string) bool { return !isGoFile(word) || isFlag(word) })
	case r.verb == verbRun:
		end = min(len(words), 1)
	}
	if end < 0 {
		end = len(words)
	}
	r.packages = slices.Clone(words[:end])
	r.arguments = words[end:]
}

func (r *request) validate() error {
	extension := filepath.Ext(r.settings.Report)
	_, onlyCompiles := lastValue(r.goWords(), "c")
	switch {
	case r.verb == verbRun && len(r.packages) == 0:
		return errors.New("say which package to run; a dot stands for the one in this directory")
	case r.verb == verbBuild && len(r.arguments) > 0:
		return fmt.Errorf("put %s before the package", r.arguments[0])
	case r.verb == verbTest && r.settings.Steps > 0:
		return errors.New("-steps would end a test binary before it has told of failed tests; use it with run or build")
	case r.verb == verbTest && onlyCompiles:
		return errors.New("a test binary cannot sum up its findings without the command; leave out -c")
	case r.settings.Report != "" && extension != ".html" && extension != ".json":
		return fmt.Errorf("the name of the report, %s, must end in .html or .json", r.settings.Report)
	case slices.ContainsFunc(r.packages, func(p string) bool { return strings.Contains(p, "@") && !isLocal(p) }):
		return errors.New("a package cannot be given with a version; clone its module, and run gradcheck there")
	}
	return nil
}

// isLocal reports whether a package is named by its place on the disk.
func isLocal(pattern string) bool {
	return strings.HasPrefix(pattern, ".") || filepath.IsAbs(pattern) || isGoFile(pattern)
}

// validateReport finds a wrong place for the report before the training, and not after it.
func (r *request) validateReport() error {
	if r.settings.Report == "" || r.verb == verbBuild {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(r.settings.Report)); err != nil {
		return fmt.Errorf("the report cannot be written; make its directory first: %w", err)
	}
	return nil
}

// goWords returns the words that the go tool reads itself.
func (r *request) goWords() []string {
	if r.verb != verbTest {
		return r.goFlags
	}
	words := slices.Concat(r.goFlags, r.arguments) // go test takes flags after the packages too
	if end := slices.Index(words, "-args"); end >= 0 {
		return words[:end]
	}
	return words
}

// selectingFlags returns the user's flags that decide which files are built.
func (r *request) selectingFlags() (selecting []string) {
	words := r.goWords()
	for k, word := range words {
		name, _, hasValue := splitFlag(word)
		switch {
		case !isFlag(word):
		case name == "tags" && !hasValue && k+1 < len(words):
			selecting = append(selecting, word, words[k+1])
		case name == "tags", name == "race", name == "msan", name == "asan":
			selecting = append(selecting, word)
		}
	}
	return selecting
}
