package judge

import "github.com/gradcheck/gradcheck/internal/diff"

// Explorer looks further into an input that has failed.
type Explorer struct{ t *trial }

// Affordable returns how many more elements, up to most, are worth comparing.
func (x Explorer) Affordable(most int) int { return x.t.affordable(most) }

// Compare adds the elements at some positions to r.
func (x Explorer) Compare(r *Result, positions []int) {
	if positions = r.unseen(positions); len(positions) > 0 {
		x.t.compareAll(r, positions, func() {})
	}
}

// Curve returns an element's central differences over many steps.
func (x Explorer) Curve(position int) []diff.Point {
	if x.t.New == nil {
		return nil
	}
	f := x.t.New()
	l := x.t.element(f, position)
	return diff.Curve(f.At, 1e-15*l.scale, l.scale, max(6, min(31, int(1e8/max(x.t.Work, 1)))))
}
