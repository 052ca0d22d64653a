// Package failure holds the three kinds of error that end a check without a verdict.
package failure

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/gradcheck/gradcheck/internal/stack"
)

// The kinds, which the root package exports.
var (
	ErrBadInput   = errors.New("gradcheck: bad input")
	ErrNoGradient = errors.New("gradcheck: no gradient")
	ErrCrash      = errors.New("gradcheck: crash")
)

// ErrNotFinite marks a NaN or an infinity. The root package exports it too.
var ErrNotFinite = errors.New("gradcheck: not finite")

// NotFinite formats an error of the kind ErrBadInput that is also ErrNotFinite.
func NotFinite(format string, args ...any) error { return notFinite{BadInput(format, args...)} }

type notFinite struct{ error }

func (e notFinite) Unwrap() []error { return []error{e.error, ErrNotFinite} }

// BadInput formats an error of the kind ErrBadInput.
func BadInput(format string, args ...any) error { return wrap(ErrBadInput, format, args) }

// NoGradient formats an error of the kind ErrNoGradient.
func NoGradient(format string, args ...any) error { return wrap(ErrNoGradient, format, args) }

// Crash formats an error of the kind ErrCrash.
func Crash(format string, args ...any) error { return wrap(ErrCrash, format, args) }

func wrap(kind error, format string, args []any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}

// HasKind reports whether err is already of one of the kinds.
func HasKind(err error) bool {
	return errors.Is(err, ErrBadInput) || errors.Is(err, ErrNoGradient) || errors.Is(err, ErrCrash)
}

// IsNil reports whether an argument of an interface type is nil, or holds a nil pointer.
func IsNil[T any](argument T) bool {
	v := reflect.ValueOf(argument)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// Panic is a recovered panic.
type Panic stack.Panic

// Error gives the panic's value, and the user's line if their code was running.
func (p *Panic) Error() string { return "panic: " + (*stack.Panic)(p).String() }

// Unwrap returns the panic's value if that is an error, as it is after G.Must.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

// IsPanic reports whether err comes from a recovered panic.
func IsPanic(err error) bool {
	var p *Panic
	return errors.As(err, &p)
}

// Catch calls f and returns its error, or its panic as a *Panic.
func Catch(f func() error) (err error) {
	if caught := stack.Catch(func() { err = f() }); caught != nil {
		return (*Panic)(caught)
	}
	return err
}

// OpError is an error that one op is the cause of.
type OpError struct {
	Op       string // the label of the op and its node, which its copies share
	Backward bool   // it arose in the op's backward pass
	// GradientOf names the function of Gorgonia's whose gradient the op computes, if it is such an op.
	GradientOf string
	Err        error
}

func (e *OpError) Error() string { return e.Err.Error() }

func (e *OpError) Unwrap() error { return e.Err }

// IsBackwardPanic reports whether err comes from a panic in an op's backward pass.
func IsBackwardPanic(err error) bool {
	var inOp *OpError
	return errors.As(err, &inOp) && inOp.Backward && IsPanic(err)
}
