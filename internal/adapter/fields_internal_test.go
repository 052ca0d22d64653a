package adapter

import (
	"errors"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

func TestAMissingFieldOfANodeIsAnError(t *testing.T) {
	if err := Validate(nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { missingFields = nil })
	absent := field[G.Node, int]("absent")
	field[G.Node, int]("name") // a string
	if got := *absent(new(G.Node)); got != 0 {
		t.Errorf("a missing field reads as %d", got)
	}
	err := Validate(nil)
	if !errors.Is(err, failure.ErrBadInput) {
		t.Fatalf("got %v, want bad input", err)
	}
	for _, want := range []string{"Node.absent", "Node.name", "v0.9.18"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}
}

// An op of one kind, read as each other kind, lacks that kind's fields as a fork's op might.
func TestAMissingFieldOfAnOpIsNoted(t *testing.T) {
	x := G.NewMatrix(G.NewGraph(), G.Float64, G.WithShape(2, 2))
	op := G.Must(G.SoftMax(x)).Op()
	for kind, want := range map[Kind]string{
		OpSum: "along", OpDropout: "probability", OpConvType: "to", OpMaxPool: "padEast", OpProduct: "transA",
	} {
		fields := fieldsOf(op)
		d := Decoded{Kind: kind}
		d.readArguments(op, fields)
		if !slices.Contains(fields.missing, "softmaxOp."+want) {
			t.Errorf("the missing fields are %v, want %s among them", fields.missing, want)
		}
	}
	if err := Validate(op); err != nil {
		t.Error(err)
	}
}
