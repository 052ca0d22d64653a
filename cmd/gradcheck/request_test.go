package main

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
)

func TestTheCommandLineIsDividedAsTheGoToolWould(t *testing.T) {
	for line, want := range map[string]string{ // go flags, packages, arguments, flags that select files
		"run . -repair -steps 2":                   "[] [.] [-repair -steps 2] []",
		"run -race -repair -tags a,b ./x y":        "[-race -tags=a,b] [./x] [y] [-race -tags=a,b]",
		"run --steps=3 a.go b.go c -in=d.go":       "[] [a.go b.go] [c -in=d.go] []",
		"run a.go -in=d.go":                        "[] [a.go] [-in=d.go] []",
		"run -mod vendor -- . -tags x":             "[] [.] [-tags x] []",
		"test":                                     "[] [] [] []",
		"test -v -run A -every 2 ./a ./b -tags x":  "[-v -run=A] [./a ./b] [-tags x] [-tags x]",
		"test -short -args -race":                  "[-short] [] [-args -race] []",
		"build -o out -ignore wrong-value ./train": "[-o=out] [./train] [] []",
	} {
		req, err := parse(strings.Fields(line))
		must(t, err)
		if got := fmt.Sprint(req.goFlags, req.packages, req.arguments, req.selectingFlags()); got != want {
			t.Errorf("%s gives %s, want %s", line, got, want)
		}
	}
}

func TestABadCommandLineSaysWhatToDo(t *testing.T) {
	for line, want := range map[string]string{
		"":                        "run, test or build",
		"run":                     "which package",
		"run -steps":              "needs a value",
		"run -steps 0 .":          "1 or more",
		"run -every often .":      "1 or more",
		"run -ignore nonsense .":  `"nonsense"`,
		"run -report out.txt .":   ".html or .json",
		"run example.test/x@v1.0": "clone its module",
		"test -steps 2":           "use it with run or build",
		"test -c":                 "leave out -c",
		"build . -o out":          "put -o before",
	} {
		if _, err := parse(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives the error %v, want one with %s", line, err, want)
		}
	}
	for _, line := range []string{"help", "-h", "run -help"} {
		if _, err := parse(strings.Fields(line)); !errors.Is(err, flag.ErrHelp) {
			t.Errorf("%q gives %v, want the usage", line, err)
		}
	}
}
