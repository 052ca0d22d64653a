// Package adapter holds all that the checker knows of Gorgonia's unexported fields and type names.
// [Decode] turns an op into its kind and its arguments, and the other packages work from those.
//
// The exported ways to the same facts are wrong (ExprGraph.From after a rewrite), write to the
// user's graph (the same method, which fills a cache), or do not exist.
package adapter

import (
	"reflect"
	"unsafe"

	"github.com/chewxy/hm"
	// Gorgonia panics at start-up with an older version of this module. The
	// import keeps our requirement direct, so that it reaches our users.
	_ "go4.org/unsafe/assume-no-moving-gc"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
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

// field returns a function that finds a field of type T in a Struct. It panics at start-up if
// there is none, because nothing here is safe with another layout.
func field[Struct, T any](name string) func(*Struct) *T {
	owner := reflect.TypeFor[Struct]()
	f, ok := owner.FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[T]() || len(f.Index) != 1 {
		panic("gradcheck: this version of Gorgonia has no " + owner.Name() + "." + name +
			"; require gorgonia.org/gorgonia v0.9.18")
	}
	offset := f.Offset
	return func(s *Struct) *T { return (*T)(unsafe.Add(unsafe.Pointer(s), offset)) }
}

// unlock returns an addressable value without its mark of being unexported.
func unlock(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
}

// opFields reads the fields of one of Gorgonia's ops by name.
type opFields struct{ op reflect.Value }

func fieldsOf(op G.Op) opFields { return opFields{reflect.Indirect(reflect.ValueOf(op))} }

func (f opFields) bool(name string) bool     { return f.op.FieldByName(name).Bool() }
func (f opFields) float(name string) float64 { return f.op.FieldByName(name).Float() }
func (f opFields) int(name string) int       { return int(f.op.FieldByName(name).Int()) }
func (f opFields) uint(name string) uint64   { return f.op.FieldByName(name).Uint() }

// ints reads several integer fields.
func (f opFields) ints(names ...string) []int {
	list := make([]int, len(names))
	for i, name := range names {
		list[i] = f.int(name)
	}
	return list
}

// list reads one field that is a slice of integers.
func (f opFields) list(name string) []int {
	slice := f.op.FieldByName(name)
	list := make([]int, slice.Len())
	for i := range list {
		list[i] = int(slice.Index(i).Int())
	}
	return list
}

// unlocked returns a field of any type. The op must be a pointer.
func (f opFields) unlocked(name string) reflect.Value { return unlock(f.op.FieldByName(name)) }

// SameFunc reports whether a and b, which must be of a func type, are one function value. Such a
// value is a pointer to its code and to what it captured, but Go refuses to compare two.
func SameFunc[F any](a, b F) bool {
	return *(*unsafe.Pointer)(unsafe.Pointer(&a)) == *(*unsafe.Pointer)(unsafe.Pointer(&b))
}
