package known

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/callsite"
	"github.com/gradcheck/gradcheck/internal/values"
)

// This file judges Gorgonia's merges. It keeps one node for all calls that have the same hash, which is
// harmless unless the calls differ or are random.

// mergeRows names the row of unseenFaults for a merge of each kind of op.
var mergeRows = map[adapter.Kind]string{
	adapter.OpAveragePool:    "MaxPool2D",
	adapter.OpBatchNorm:      "BatchNorm",
	adapter.OpDropout:        "Dropout",
	adapter.OpGroupNorm:      "GroupNorm",
	adapter.OpIm2Col:         "Conv2d",
	adapter.OpMaxPool:        "MaxPool2D",
	adapter.OpRandom:         "UniformRandomNode",
	adapter.OpSlice:          "Unconcat",
	adapter.OpSoftmax:        "LogSoftMax",
	adapter.OpSparsemax:      "Sparsemax",
	adapter.OpTensorConstant: "NewConstant",
}

// These merges come from what the user wrote, so the audit has no row for them.
var (
	sameName = &Fault{
		Effect:  WrongValue,
		Cause:   "Gorgonia merges two inputs or constants that have one name, though their values or types differ.",
		Instead: "a different G.WithName for each",
	}
	sameHash = &Fault{
		Effect:  WrongValue,
		Cause:   "Gorgonia merges two ops that have one hash, though their parameters or their operands differ.",
		Instead: "every parameter in the op's WriteHash, or " + copyForTheSecond,
	}
)

// Merged is told that the graph has kept an earlier node in place of a new one.
func (c *Calls) Merged(kept, lost *G.Node) {
	site := callsite.Of(lost)
	// A merge inside a gradient makes that wrong, and a check finds it.
	if !site.IsKnown() || isBackprop(site) {
		return
	}
	if t := c.turnedOf(kept); t != nil {
		if funcOf(lost) == "SoftMax" {
			t.askedAgain = site
		} else {
			t.rightUses++
		}
		return
	}
	if funcOf(kept) == "SoftMax" {
		if c.madeTwice == nil {
			c.madeTwice = map[*G.Node]bool{}
		}
		c.madeTwice[kept] = true
	}
	sighting := Sighting{Site: site, First: callsite.Of(kept)}
	if kept.Op() == nil && lost.Op() == nil {
		c.mergedInputs(kept, lost, sighting)
		return
	}
	if sighting.Fault = faultOfMerge(kept, lost); sighting.Fault != nil {
		c.Report(sighting)
	}
}

// mergedInputs lets a program look an input up by its name. Two inputs with no name are meant to be two,
// but while they hold equal values no harm is done.
func (c *Calls) mergedInputs(kept, lost *G.Node, sighting Sighting) {
	holdSame := sameValue(kept.Value(), lost.Value())
	if adapter.GivenName(lost) != "" {
		if lost.Value() != nil && !holdSame {
			sighting.Fault = sameName
			c.Report(sighting)
		}
		return
	}
	sighting.Fault = unseen("NewVector")
	if !holdSame {
		c.Report(sighting)
		return
	}
	if c.twins == nil {
		c.twins = map[*G.Node]Sighting{}
	}
	c.twins[kept] = sighting
}

// Changes is told of inputs that are trained or given a new value.
func (c *Calls) Changes(inputs ...*G.Node) {
	for _, n := range inputs {
		if sighting, isTwin := c.twins[n]; isTwin {
			delete(c.twins, n)
			c.Report(sighting)
		}
	}
}

// faultOfMerge returns the row for a merge of two nodes that are not both inputs, or nil if it is harmless.
func faultOfMerge(kept, lost *G.Node) *Fault {
	first := adapter.Decode(kept.Op())
	second := adapter.Decode(lost.Op())
	var harmless bool
	switch {
	case first.Kind == adapter.OpRandom || second.Kind == adapter.OpRandom:
		return unseen(mergeRows[adapter.OpRandom])
	case second.Kind == adapter.OpScalarConstant || second.Kind == adapter.OpTensorConstant:
		harmless = sameValue(kept.Value(), lost.Value())
		if !harmless && adapter.GivenName(lost) != fmt.Sprint(lost.Value()) { // the name that Gorgonia gives it
			return sameName
		}
	case !slices.Equal(adapter.Operands(kept), adapter.Operands(lost)):
		return sameHash
	case second.Kind == adapter.OpDropout:
		harmless = first.Probability == 0 && second.Probability == 0
	case second.Kind == adapter.OpCustom:
		// A run may have changed the state of the first.
		harmless = adapter.IsBound(kept) || sameParameters(reflect.ValueOf(kept.Op()), reflect.ValueOf(lost.Op()), parameterDepth)
	default:
		harmless = reflect.DeepEqual(canonical(first, lost), canonical(second, lost))
	}
	switch row, hasRow := mergeRows[second.Kind]; {
	case harmless:
		return nil
	case hasRow:
		return unseen(row)
	case second.Kind == adapter.OpScalarConstant:
		return sameName
	}
	return sameHash
}

// canonical returns an op's arguments, spelled the same for two calls that mean the same. n has the op's shape.
func canonical(d adapter.Decoded, n *G.Node) adapter.Decoded {
	d.RunningVariance = nil
	d.Eval = false
	d.Pad.Explicit = false
	if d.Slice != nil {
		d.Slice = G.S(d.Slice.Start(), d.Slice.End(), max(d.Slice.Step(), 1))
	}
	switch d.Kind {
	case adapter.OpSoftmax:
		d.Axes = d.Describe(n.Shape()).Axes
	case adapter.OpSparsemax:
		if d.Axes[0] < 0 {
			d.Axes = []int{d.Axes[0] + n.Dims()}
		}
	}
	return d
}

// sameValue reports whether there are two values, and they are equal.
func sameValue(a, b G.Value) bool {
	if values.Validate(a) != nil || values.Validate(b) != nil {
		return a != nil && reflect.DeepEqual(a, b)
	}
	return a.Dtype() == b.Dtype() && slices.Equal(a.Shape(), b.Shape()) && values.Identical(a, b)
}

// parameterDepth is how far into a custom op its parameters are looked for.
const parameterDepth = 4

// sameParameters compares the numbers, flags and strings in two custom ops. Functions, maps and the like
// cannot be compared, and count as equal.
func sameParameters(a, b reflect.Value, depth int) bool {
	switch {
	case depth == 0 || !a.IsValid() || !b.IsValid():
		return true
	case a.Type() != b.Type():
		return false
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return sameParameters(a.Elem(), b.Elem(), depth-1)
	case reflect.Struct:
		for k := range a.NumField() {
			if !sameParameters(a.Field(k), b.Field(k), depth-1) {
				return false
			}
		}
	case reflect.Slice, reflect.Array:
		for k := range min(a.Len(), b.Len()) {
			if !sameParameters(a.Index(k), b.Index(k), depth-1) {
				return false
			}
		}
		return a.Len() == b.Len()
	case reflect.Float32, reflect.Float64:
		return cmp.Compare(a.Float(), b.Float()) == 0 // for which NaN equals NaN
	case reflect.Func, reflect.Map, reflect.Chan, reflect.UnsafePointer, reflect.Uintptr:
	default:
		return a.Equal(b)
	}
	return true
}
