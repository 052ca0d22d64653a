//go:build !((amd64 || arm64) && gc)

package frames

import "runtime"

// returnAddresses asks the runtime, since there are no frame pointers.
func returnAddresses(into []uintptr) int {
	const ownFrames = 3 // runtime.Callers, this function and Fingerprint
	return runtime.Callers(ownFrames, into)
}
