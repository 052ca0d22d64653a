package opmode

import (
	"fmt"
	"reflect"

	G "gorgonia.org/gorgonia"
)

// state is what can be seen of an op's mode: the flags, numbers and strings that it holds,
// directly or through a few pointers.
type state struct {
	address uintptr           // the first that it holds
	fields  map[string]string // by their paths
}

// stateDepth is how many fields and pointers deep an op's state is read.
const stateDepth = 8

func stateOf(op G.TrainModeOp) state {
	s := state{fields: map[string]string{}}
	s.read(reflect.ValueOf(op), "", stateDepth)
	return s
}

func (s *state) read(v reflect.Value, path string, depth int) {
	if depth == 0 {
		return
	}
	kind := v.Kind()
	isFlagOrNumber := kind >= reflect.Bool && kind <= reflect.Float64
	switch {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			s.read(v.Field(i), fmt.Sprint(path, ".", i), depth-1)
		}
	case kind == reflect.Pointer, kind == reflect.Interface:
		if kind == reflect.Pointer && s.address == 0 {
			s.address = v.Pointer()
		}
		s.read(v.Elem(), path, depth-1)
	case isFlagOrNumber, kind == reflect.String:
		s.fields[path] = fmt.Sprint(v)
	}
}

// resembles reports whether s agrees with like in some field that tells like from unlike.
func (s state) resembles(like, unlike state) bool {
	for path, value := range like.fields {
		if value != unlike.fields[path] && value == s.fields[path] {
			return true
		}
	}
	return false
}
