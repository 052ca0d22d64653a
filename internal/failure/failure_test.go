package failure

import (
	"errors"
	"io"
	"testing"
)

func TestAnErrorHasItsKindAndItsCause(t *testing.T) {
	for kind, wrap := range map[error]func(string, ...any) error{ErrBadInput: BadInput, ErrNoGradient: NoGradient, ErrCrash: Crash} {
		if err := wrap("reading: %w", io.EOF); !errors.Is(err, kind) || !errors.Is(err, io.EOF) || !HasKind(err) {
			t.Errorf("%v is not both %v and its cause", err, kind)
		}
	}
	if HasKind(io.EOF) {
		t.Error("a plain error has a kind")
	}
}

func TestCatchTellsAPanicFromAnError(t *testing.T) {
	if err := Catch(func() error { panic(io.EOF) }); !IsPanic(err) || !errors.Is(err, io.EOF) {
		t.Errorf("a panic gave %v", err)
	}
	if err := Catch(func() error { return io.EOF }); IsPanic(err) || !errors.Is(err, io.EOF) {
		t.Errorf("an error gave %v", err)
	}
}
