// Package adapter holds all that the checker knows of Gorgonia's unexported fields and type names.
// [Decode] turns an op into its kind and its arguments, and the other packages work from those.
//
// The exported ways to the same facts are wrong (ExprGraph.From after a rewrite), write to the
// user's graph (the same method, which fills a cache), or do not exist.
package adapter

import (
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"github.com/chewxy/hm"
	// Gorgonia panics at start-up with an older version of this module. The
	// import keeps our requirement direct, so that it reaches our users.
	_ "go4.org/unsafe/assume-no-moving-gc"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// The unexported fields of a node.
var (
	boundField    = field[G.Node, G.Value]("boundTo")
	childrenField = field[G.Node, G.Nodes]("children")
	derivField    = field[G.Node, *G.Node]("deriv")
	derivOfField  = field[G.Node, G.Nodes]("derivOf")
	graphField    = field[G.Node, *G.ExprGraph]("g")
	groupField    = field[G.Node, string]("group")
	hashField     = field[G.Node, uint32]("hash")
	hashedField   = field[G.Node, bool]("hashed")
	idField       = field[G.Node, int64]("id")
	isStmtField   = field[G.Node, bool]("isStmt")
	nameField     = field[G.Node, string]("name")
	opField       = field[G.Node, G.Op]("op")
	shapeField    = field[G.Node, tensor.Shape]("shape")
	typeField     = field[G.Node, hm.Type]("t")
)

// The unexported fields of a graph.
var (
	allField       = field[G.ExprGraph, G.Nodes]("all")
	byHashField    = field[G.ExprGraph, map[uint32]*G.Node]("byHash")
	byIDField      = field[G.ExprGraph, map[int64]int]("byID")
	collidedField  = field[G.ExprGraph, map[uint32]G.Nodes]("evac")
	constantsField = field[G.ExprGraph, G.Nodes]("constants")
	counterField   = field[G.ExprGraph, uint]("counter")
	leavesField    = field[G.ExprGraph, G.Nodes]("leaves")
	readersField   = field[G.ExprGraph, map[*G.Node]G.Nodes]("to")
	rootsField     = field[G.ExprGraph, G.Nodes]("roots")
)

// The unexported fields of a tensor.
var (
	maskField          = field[tensor.Dense, []bool]("mask")
	untransposedField  = field[tensor.Dense, tensor.AP]("old")
	transposeWithField = field[tensor.Dense, []int]("transposeWith")
)

// missingFields lists the fields above that the linked Gorgonia lacks. It is filled at start-up.
var missingFields []string

// field returns a function that finds a field of type T in a Struct. If there is none, the function
// gives a variable that is part of nothing, and [Validate] gives an error.
func field[Struct, T any](name string) func(*Struct) *T {
	owner := reflect.TypeFor[Struct]()
	f, ok := owner.FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[T]() || len(f.Index) != 1 {
		missingFields = append(missingFields, owner.Name()+"."+name)
		return func(*Struct) *T { return new(T) }
	}
	offset := f.Offset
	return func(s *Struct) *T { return (*T)(unsafe.Add(unsafe.Pointer(s), offset)) }
}

// Validate returns an error if the linked Gorgonia lacks a field that this package reads: of a node,
// a graph or a tensor, or of op, which may be nil. What the package says of them then means nothing.
func Validate(op G.Op) error {
	missing := missingFields
	if len(missing) == 0 {
		missing = missingFieldsOf(Unwrap(op))
	}
	if len(missing) == 0 {
		return nil
	}
	return failure.BadInput("the Gorgonia that is linked has no field %s of the expected type; gradcheck supports "+
		"gorgonia.org/gorgonia v0.9.18 with gorgonia.org/tensor v0.9.24, so require those", strings.Join(missing, " or "))
}

// missingByType remembers missingFieldsOf for each reflect.Type.
var missingByType sync.Map

func missingFieldsOf(op G.Op) []string {
	if !IsGorgonias(op) {
		return nil
	}
	if missing, found := missingByType.Load(reflect.TypeOf(op)); found {
		return missing.([]string)
	}
	fields := fieldsOf(op)
	d := Decoded{Kind: KindOf(op)}
	d.readArguments(op, fields)
	switch d.Kind {
	case OpDropout:
		fields.dropoutSource()
	case OpBatchNorm:
		fields.batchVariance()
	}
	missingByType.Store(reflect.TypeOf(op), fields.missing)
	return fields.missing
}

// unlock returns an addressable value without its mark of being unexported.
func unlock(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
}

// opFields reads the fields of one of Gorgonia's ops by name. One that is missing reads as zero.
type opFields struct {
	op      reflect.Value
	missing []string
}

func fieldsOf(op G.Op) *opFields { return &opFields{op: reflect.Indirect(reflect.ValueOf(op))} }

// lookUpField returns a field whose underlying type is T's.
func lookUpField[T any](f *opFields, name string) reflect.Value {
	want := reflect.TypeFor[T]()
	if f.op.Kind() == reflect.Struct {
		v := f.op.FieldByName(name)
		if v.IsValid() && v.Type().ConvertibleTo(want) && v.Kind() == want.Kind() {
			return v
		}
	}
	f.missing = append(f.missing, f.op.Type().Name()+"."+name)
	return reflect.New(want).Elem()
}

func (f *opFields) bool(name string) bool     { return lookUpField[bool](f, name).Bool() }
func (f *opFields) float(name string) float64 { return lookUpField[float64](f, name).Float() }
func (f *opFields) int(name string) int       { return int(lookUpField[int](f, name).Int()) }
func (f *opFields) byte(name string) uint64   { return lookUpField[byte](f, name).Uint() }
func (f *opFields) uint(name string) uint64   { return lookUpField[uint](f, name).Uint() }

// ints reads several integer fields.
func (f *opFields) ints(names ...string) []int {
	list := make([]int, len(names))
	for i, name := range names {
		list[i] = f.int(name)
	}
	return list
}

// list reads one field that is a slice of integers.
func (f *opFields) list(name string) []int {
	slice := lookUpField[[]int](f, name)
	list := make([]int, slice.Len())
	for i := range list {
		list[i] = int(slice.Index(i).Int())
	}
	return list
}

// The ops that have the following fields are pointers, so the fields can be unlocked.

func (f *opFields) dtype(name string) tensor.Dtype {
	return unlock(lookUpField[tensor.Dtype](f, name)).Interface().(tensor.Dtype)
}

func (f *opFields) dropoutSource() reflect.Value {
	return unlock(lookUpField[func() float64](f, "rndGen"))
}

func (f *opFields) batchVariance() *tensor.Dense {
	return unlock(lookUpField[*tensor.Dense](f, "saveVariance")).Interface().(*tensor.Dense)
}

// SameFunc reports whether a and b, which must be of a func type, are one function value. Such a
// value is a pointer to its code and to what it captured, but Go refuses to compare two.
func SameFunc[F any](a, b F) bool {
	return *(*unsafe.Pointer)(unsafe.Pointer(&a)) == *(*unsafe.Pointer)(unsafe.Pointer(&b))
}
