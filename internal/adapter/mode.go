package adapter

import (
	"reflect"

	G "gorgonia.org/gorgonia"
)

// InEvalMode reports whether op is in eval mode. known is false for a user's own op, which has no
// method that tells.
func InEvalMode(op G.Op) (eval, known bool) {
	op = Unwrap(op)
	switch {
	case op == nil:
	case KindOf(op) == OpDropout:
		return !fieldsOf(op).bool("isTraining"), true
	case KindOf(op) == OpBatchNorm:
		return !fieldsOf(op).bool("training"), true
	case IsFromOpsExtra(op):
		flag := fieldsOf(op).op.FieldByName("eval")
		if flag.IsValid() {
			atomic, ok := unlock(flag).Addr().Interface().(interface{ Load() bool })
			return ok && atomic.Load(), ok
		}
	}
	return false, false
}

// flagDepth is how many structs deep a user's op is searched for flags.
const flagDepth = 2

// Flags returns the booleans that an op holds, one in each bit. A user's op that changes its mode
// almost always changes one of them.
func Flags(op G.Op) uint64 { return addFlags(0, reflect.ValueOf(Unwrap(op)), flagDepth) }

func addFlags(flags uint64, v reflect.Value, depth int) uint64 {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case v.Kind() == reflect.Bool && v.Bool():
		return flags<<1 | 1
	case v.Kind() == reflect.Bool:
		return flags << 1
	case v.Kind() == reflect.Struct && depth > 0:
		for i := range v.NumField() {
			flags = addFlags(flags, v.Field(i), depth-1)
		}
	}
	return flags
}
