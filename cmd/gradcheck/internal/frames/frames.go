// Package frames tells one stack from another in much less time than runtime.Callers takes to read it.
package frames

// Depth is how many of the innermost frames count. A node may be made a dozen frames inside Gorgonia.
const Depth = 48

// Fingerprint returns a number that is the same for two calls if the same lines have led to them.
//
//go:noinline
func Fingerprint() (fingerprint uint64) {
	const mix = 0x9e3779b97f4a7c15 // odd, so that no bit is lost
	var addresses [Depth]uintptr
	count := returnAddresses(addresses[:])
	for _, address := range addresses[:count] {
		fingerprint = (fingerprint ^ uint64(address)) * mix
		fingerprint ^= fingerprint >> 32
	}
	return fingerprint
}
