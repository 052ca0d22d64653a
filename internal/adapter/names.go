package adapter

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// OpName returns op.String(), or its type if that panics.
func OpName(op G.Op) string {
	var name string
	err := failure.Catch(func() error {
		name = op.String()
		return nil
	})
	if err != nil {
		return fmt.Sprintf("%T", op)
	}
	return name
}

// qualifiedCall finds the first call of a package's function in a Go expression.
var qualifiedCall = regexp.MustCompile(`(\w+\.\w+)\(`)

// FuncName returns what the user typed to apply op to so many operands, such as G.HadamardProd or
// ops_extra.GELU. For an op that does not say, it is [OpName].
func FuncName(op G.Op, operands int) string {
	if function := Decode(op).Func; function != "" {
		return "G." + function
	}
	var source string
	_ = failure.Catch(func() error { // a user's GoExpr may panic, and then the String will do
		if expresser, ok := op.(GoExpresser); ok {
			source = expresser.GoExpr(make([]string, operands))
		}
		return nil
	})
	call := qualifiedCall.FindStringSubmatch(source)
	if call == nil || strings.HasPrefix(call[1], "G.") {
		return OpName(op)
	}
	return call[1]
}

// Key identifies a kind of op in a registry. It is the op's type and its String, without the mode
// that Dropout puts there and the input's shape that the pools do.
func Key(op G.Op) string {
	op = Unwrap(op)
	name := OpName(op)
	switch KindOf(op) {
	case OpDropout:
		name = ""
	case OpMaxPool, OpAveragePool:
		_, name, _ = strings.Cut(name, "}")
	}
	return fmt.Sprintf("%T %s", op, name)
}

// Fingerprint writes out every field of op, so two ops with one fingerprint do the same.
func Fingerprint(op G.Op) string { return fmt.Sprintf("%#v", Unwrap(op)) }

// Identity is equal for two ops that Gorgonia should merge if their operands are the same.
type Identity struct {
	opType reflect.Type
	hash   uint32
	name   string  // a Slice's hash holds only the last byte of each bound
	pad    Padding // a pool's hash and name hold only two of its four pads
}

// IdentityOf returns op's Identity.
func IdentityOf(op G.Op) Identity {
	return Identity{opType: reflect.TypeOf(op), hash: op.Hashcode(), name: OpName(op), pad: Decode(op).Pad}
}
