package stack_test

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/stack"
)

// here returns the position of its call.
func here() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", path.Base(file), line)
}

func TestAPanicHasTheUsersOwnLine(t *testing.T) {
	var want string
	var none []int
	for name, f := range map[string]func(){
		"explicit":                func() { want = here(); panic("boom") },
		"of the runtime":          func() { want = here(); none[0]++ },
		"in the standard library": func() { want = here(); _ = slices.Max(none) },
		"in Gorgonia":             func() { want = here(); G.Must(nil, errors.New("boom")) },
	} {
		if caught := stack.Catch(f); caught == nil || caught.Position != want {
			t.Errorf("%s: got %v, want a panic at %s", name, caught, want)
		}
	}
}

func TestTheLineThatOnlyStartedTheWorkIsNotBlamed(t *testing.T) {
	caught := stack.Catch(nil)
	if caught == nil || caught.Position != "" || caught.String() != fmt.Sprint(caught.Value) {
		t.Errorf("got %v, want a panic with no position", caught)
	}
	if caught := stack.Catch(func() {}); caught != nil {
		t.Errorf("got %v with no panic", caught)
	}
}

func callerPosition() string {
	file, line := stack.Caller()
	if file == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", path.Base(file), line)
}

func TestCaller(t *testing.T) {
	if got, want := callerPosition(), here(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := reflect.ValueOf(callerPosition).Call(nil)[0].String(); got != "" {
		t.Errorf("got %s for a call by reflection, want no position", got)
	}
}
