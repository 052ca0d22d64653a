package loop

import (
	"fmt"
	"math"
	"runtime/debug"
	"runtime/metrics"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/values"
)

// What a passing check holds at its peak, in bytes, rounded up from measurements.
const (
	bytesPerWeight = 10 // for each element of a learnable
	bytesPerResult = 16 // for each element of the other values of the forward pass
)

// roomForCheck returns an error if a check of a part would take the program past GOMEMLIMIT.
func roomForCheck(pt *part) error {
	room := freeMemory()
	if math.IsInf(room, 1) || pt.Graph == nil {
		return nil
	}
	needed := checkMemory(pt)
	if needed <= room {
		return nil
	}
	const megabyte = 1 << 20
	return fmt.Errorf("a check needs about %.0f MB, and GOMEMLIMIT leaves %.0f MB, so only the cheap tests are made; "+
		"raise the limit or check a smaller model", math.Ceil(needed/megabyte), max(room, 0)/megabyte)
}

// checkMemory estimates the bytes that a check of a part adds.
func checkMemory(pt *part) float64 {
	var weights, all float64
	for _, p := range pt.Params {
		weights += float64(p.size)
	}
	for _, n := range pt.Graph.AllNodes() {
		isGradient := adapter.IsGradientTerm(n) || len(n.DerivOf()) > 0
		if !isGradient {
			all += float64(values.Size(n.Shape()))
		}
	}
	return bytesPerWeight*weights + bytesPerResult*max(all-weights, 0)
}

// freeMemory returns the bytes between what the program holds and its memory limit, or +Inf if it has
// no limit. Garbage does not count, since the collector frees it when the limit is near.
func freeMemory() float64 {
	limit := debug.SetMemoryLimit(-1) // a negative limit only reads it
	if limit == math.MaxInt64 {
		return math.Inf(1)
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	held := samples[0].Value.Uint64()
	if held == 0 { // there has been no collection yet
		held = samples[1].Value.Uint64()
	}
	return float64(limit) - float64(held)
}
