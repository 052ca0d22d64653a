package verify

import (
	"slices"

	"github.com/gradcheck/gradcheck/internal/replay"
)

// A kink is a point where an op has two slopes, as |x| has at 0. There the op may take any
// subgradient, and a comparison accepts the nearest. That leaves three things open:
//
//   - Where elements are tied, as in the largest of [2 2 2], one direction cannot show that the
//     choice is a subgradient (ties.go).
//   - A gradient can be valid on its kinks, as a zero often is, and wrong beside them. So the
//     whole is checked again at points nearby (nearby.go).
//   - Where kinks meet, valid choices can add up to a slope that is not valid (meeting.go).

// followUp is what the kinks that were met leave to do.
type followUp struct {
	tiedOps     []int // the ops to test alone
	checkNearby bool
	// nearbyDecides says that the comparison here accepted any slope, so that the input passes
	// only if it does at the point nearby.
	nearbyDecides bool
}

func (f *followUp) add(more followUp) {
	f.tiedOps = union(f.tiedOps, more.tiedOps)
	f.checkNearby = f.checkNearby || more.checkNearby
	f.nearbyDecides = f.nearbyDecides || more.nearbyDecides
}

// systematicKinkShare is the share of a node's results from which its kinks are not there by
// chance. A large float32 network often has a stray one, which is worth a second check only if that is cheap.
const systematicKinkShare = 1e-3

// followUpOf returns what is left to do after a walk that met a kink.
func (v *verifier) followUpOf(q query, slope replay.Slope) followUp {
	isCheap := v.replay.FullWork() < smallBudget
	return followUp{
		tiedOps:     v.point.strategy.tiedOps(v.replay, slope.Kinks),
		checkNearby: q.isElement() || isCheap || slope.KinkShare >= systematicKinkShare,
	}
}

// noteDirection records a direction that moved an input, perhaps among others. Only the kinks
// between that input and the outputs are the input's.
func (v *verifier) noteDirection(in *Input, c Comparison) {
	if len(c.Kinks) > 0 {
		dependsOnInput := v.point.Program.Between(in.node)
		isUnrelated := func(node int) bool { return !dependsOnInput[node] }
		c.Kinks = slices.DeleteFunc(slices.Clone(c.Kinks), isUnrelated)
		c.followUp.tiedOps = slices.DeleteFunc(slices.Clone(c.followUp.tiedOps), isUnrelated)
		if len(c.Kinks) == 0 {
			c.followUp = followUp{}
		}
	}
	in.note(&c)
}

// recheckKinks finishes the check of those of some inputs that met a kink.
func (v *verifier) recheckKinks(inputs []int) {
	v.point.strategy.checkTies(v, inputs)

	var onKinks []int
	for _, k := range inputs {
		in := v.input(k)
		if in.Right() && in.followUp.checkNearby {
			onKinks = append(onKinks, k)
		}
	}
	if len(onKinks) > 0 {
		v.recheckNearby(onKinks)
	}
	v.checkMeetings(inputs)
}
