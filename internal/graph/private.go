package graph

import (
	"hash/fnv"
	"reflect"
	"slices"
	"unsafe"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// This package reaches Gorgonia's unexported fields through unlock and nodeField.
// The exported ways round are wrong (ExprGraph.From after a rewrite), write to
// the user's graph (the same, which fills a cache), or do not exist.

// unlock returns an addressable value without its mark of being unexported.
func unlock(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
}

// nodeField returns a function that finds a field of a G.Node.
func nodeField[T any](name string) func(*G.Node) *T {
	f, ok := reflect.TypeFor[G.Node]().FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[T]() {
		panic("gradcheck: this version of Gorgonia has no Node." + name + "; require gorgonia.org/gorgonia v0.9.18")
	}
	return func(n *G.Node) *T { return (*T)(unsafe.Add(unsafe.Pointer(n), f.Offset)) }
}

var (
	childrenField = nodeField[G.Nodes]("children")
	nameField     = nodeField[string]("name")
	boundField    = nodeField[G.Value]("boundTo")
	hashField     = nodeField[uint32]("hash")
	hashedField   = nodeField[bool]("hashed")
)

// Operands returns the nodes that n reads.
func Operands(n *G.Node) G.Nodes { return *childrenField(n) }

func givenName(n *G.Node) string { return *nameField(n) }
func boundTo(n *G.Node) G.Value  { return *boundField(n) }

// hashOf returns the hash by which the TapeMachine knows n. Hashcode would write to n if it had none.
func hashOf(n *G.Node) uint32 {
	if *hashedField(n) {
		return *hashField(n)
	}
	h := fnv.New32a()
	n.WriteHash(h)
	return h.Sum32()
}

// cloneStorage copies t with its strides, its mask and its being a view, all of which Clone loses.
func cloneStorage(t *tensor.Dense) *tensor.Dense {
	c := t.ShallowClone()
	c.Raw = slices.Clone(t.Raw)
	// These go back to a pool when an op undoes the transposition.
	fields := reflect.ValueOf(c).Elem()
	old, axes := unlock(fields.FieldByName("old")).Addr().Interface().(*tensor.AP), unlock(fields.FieldByName("transposeWith"))
	if !old.IsZero() {
		*old = old.Clone()
	}
	axes.Set(reflect.ValueOf(slices.Clone(axes.Interface().([]int))))
	unlock(fields.FieldByName("mask")).Set(reflect.ValueOf(slices.Clone(t.Mask())))
	return c
}

// withHash gives a new node of our own graph a hash. The TapeMachine takes two nodes with
// one hash for one node, and among thousands of 32-bit hashes that is not rare.
func withHash(hash uint32) G.NodeConsOpt {
	return func(n *G.Node) { *hashField(n), *hashedField(n) = hash, true }
}

// leavesOf lists a leaf once for each time that it was made, so a leaf that
// swallowed another is there twice.
func leavesOf(g *G.ExprGraph) G.Nodes {
	return unlock(reflect.ValueOf(g).Elem().FieldByName("leaves")).Interface().(G.Nodes)
}

// readerCount counts the edges into n. A second G.Read of n makes no new node, but it adds an edge.
func readerCount(n *G.Node) int {
	return len(unlock(reflect.ValueOf(n.Graph()).Elem().FieldByName("to")).Interface().(map[*G.Node]G.Nodes)[n])
}

// opField returns a field of one of Gorgonia's ops, to be read by kind.
func opField(op G.Op, name string) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(Unamended(op))).FieldByName(name)
}

func opInt(op G.Op, name string) int { return int(opField(op, name).Int()) }

func opInts(op G.Op, name string) []int {
	f := opField(op, name)
	ints := make([]int, f.Len())
	for i := range ints {
		ints[i] = int(f.Index(i).Int())
	}
	return ints
}

// setOpField sets a field of a private copy of a pointer op.
func setOpField(op G.Op, name string, to any) {
	f := unlock(opField(op, name))
	f.Set(reflect.ValueOf(to).Convert(f.Type()))
}
