package ops_extra

import "sync"

// scratch lends the float64 buffers in which a float32 op does its arithmetic.
type scratch struct {
	buffers [][]float64
	lent    int
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrowScratch() *scratch { return scratches.Get().(*scratch) }

// take returns n elements of any value, which are valid until release.
func (s *scratch) take(n int) []float64 {
	if s.lent == len(s.buffers) {
		s.buffers = append(s.buffers, nil)
	}
	buffer := &s.buffers[s.lent]
	s.lent++
	if len(*buffer) < n {
		*buffer = make([]float64, n)
	}
	return (*buffer)[:n:n]
}

func (s *scratch) release() {
	s.lent = 0
	scratches.Put(s)
}
