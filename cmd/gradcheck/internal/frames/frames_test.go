package frames

import (
	"reflect"
	"testing"
)

// below returns the fingerprint under some more frames, which are large so that the stack has to move.
func below(depth int) uint64 {
	var padding [512]uint64
	if depth == 0 {
		return Fingerprint()
	}
	return below(depth-1) + padding[depth]
}

func inlined() uint64 { return Fingerprint() }

func TestEachStackHasItsOwnFingerprint(t *testing.T) {
	var rounds [][]uint64
	for range 2 {
		done := make(chan []uint64)
		go func() {
			done <- []uint64{
				Fingerprint(),
				Fingerprint(),
				inlined(),
				inlined(),
				below(Depth - 5),
				below(Depth - 5),
				reflect.ValueOf(inlined).Call(nil)[0].Uint(),
				reflect.ValueOf(inlined).Call(nil)[0].Uint(),
			}
		}()
		rounds = append(rounds, <-done)
	}
	if !reflect.DeepEqual(rounds[0], rounds[1]) {
		t.Errorf("the same lines give\n%x in one goroutine, and\n%x in another", rounds[0], rounds[1])
	}
	seen := map[uint64]bool{}
	for k, fingerprint := range rounds[0] {
		if seen[fingerprint] {
			t.Errorf("call %d has the fingerprint of an earlier one", k)
		}
		seen[fingerprint] = true
	}
}

func TestADeepRecursionHasOneFingerprint(t *testing.T) {
	if below(Depth+1) != below(2*Depth) {
		t.Error("frames beyond Depth count")
	}
}
