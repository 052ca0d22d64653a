//go:build (amd64 || arm64) && gc

package frames

// returnAddresses fills a slice from the chain of frame pointers, and returns the count. It is in assembly
// so that the stack cannot move meanwhile. It stops at a pointer that leaves the goroutine's stack, as
// one does in a callback from C.
//
//go:noescape
func returnAddresses(into []uintptr) int
