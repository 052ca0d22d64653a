package parallel

import (
	"slices"
	"testing"
)

func TestChunksVisitsEachIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 7, 8, 100} {
		visits := make([]int, n)
		Chunks(n, 8, func(i int) { visits[i]++ })
		if !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
			t.Errorf("of %d: %v", n, visits)
		}
	}
}

func TestAPanicReachesTheCaller(t *testing.T) {
	for name, f := range map[string]func(){
		"For":  func() { For(4, true, func() func(int) { return func(int) { panic("boom") } }) },
		"Both": func() { Both(true, func() { panic("boom") }, func() {}) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if v := recover(); v != "boom" {
					t.Errorf("recovered %v", v)
				}
			}()
			f()
		})
	}
}
