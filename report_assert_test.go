package gradcheck_test

import (
	"flag"
	"strconv"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
)

// assertLog2 returns what a failing assertion says, with go test's -v on or off.
func assertLog2(t *testing.T, verbose bool) *logger {
	t.Helper()
	before := flag.Lookup("test.v").Value.String()
	must(t, flag.Set("test.v", strconv.FormatBool(verbose)))
	var l logger
	gradcheck.Assert(&l, unary(G.Log2), tape64.waves(1, 3))
	must(t, flag.Set("test.v", before))
	if len(l.errors) != 1 {
		t.Fatalf("the assertion said %+v", l)
	}
	return &l
}

func TestAVerboseAssertionLogsTheReproducer(t *testing.T) {
	l := assertLog2(t, true)
	if len(l.logs) != 1 {
		t.Fatalf("got the logs %q", l.logs)
	}
	wantWords(t, l.logs[0], tape64.check(t, fail, unary(G.Log2), tape64.waves(1, 3)).Culprits[0].Reproducer)
	wantNoWords(t, l.errors[0], "go test -v")
}

func TestAQuietAssertionSaysHowToGetTheReproducer(t *testing.T) {
	l := assertLog2(t, false)
	if len(l.logs) > 0 {
		t.Errorf("got the logs %q", l.logs)
	}
	wantWords(t, l.errors[0], "run go test -v")
}
