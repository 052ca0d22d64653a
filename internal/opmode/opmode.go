// Package opmode puts users' own ops in train or eval mode for a check, and puts them back.
//
// A user's op cannot be copied, so the op itself must be switched. No method tells an op's mode.
// It is read by setting each mode in turn, and seeing which of the two the op's state was like.
package opmode

import (
	"reflect"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// Mode is the mode that a check needs ops to be in.
type Mode int

// The modes.
const (
	Own Mode = iota // each op stays in the mode that its user left it in
	Train
	Eval
)

// shared is the state of all open claims. They all want one mode, and a claim for another waits
// until they are released.
var shared = struct {
	sync.Mutex
	claims int
	mode   Mode
	ops    map[identity]*switchedOp
}{ops: map[identity]*switchedOp{}}

var released = sync.NewCond(&shared.Mutex)

// identity tells one op from another: by its type, and the first address that it holds.
type identity struct {
	opType  reflect.Type
	address uintptr
}

// switchedOp is an op that may be in another mode than its own, until its last user is done.
type switchedOp struct {
	users      int
	restorable bool // its own mode is known
	restore    func()
}

// Claim holds some ops in one mode. The zero Claim holds none.
type Claim struct {
	open bool
	ops  []identity
}

// Hold puts op in a mode until Release. It reports whether the op's own mode can then be put back.
func (c *Claim) Hold(op G.TrainModeOp, mode Mode) (restorable bool, err error) {
	shared.Lock()
	defer shared.Unlock()
	if !c.open {
		for shared.claims > 0 && shared.mode != mode {
			released.Wait()
		}
		shared.claims++
		shared.mode = mode
		c.open = true
	}
	if mode == Own {
		return true, nil
	}

	before := stateOf(op)
	id := identity{reflect.TypeOf(op), before.address}
	c.ops = append(c.ops, id)
	if held, ok := shared.ops[id]; ok {
		held.users++
		return held.restorable, op.SetTraining(mode == Train)
	}
	switched := &switchedOp{users: 1, restore: func() {}}
	shared.ops[id] = switched
	err = switched.set(op, mode == Train, before)
	return switched.restorable, err
}

// set puts op in a mode, and finds how to undo that.
func (s *switchedOp) set(op G.TrainModeOp, training bool, before state) error {
	restoreFields := saveFields(op)
	s.restore = restoreFields // in case SetTraining panics

	_ = op.SetTraining(!training) // an op may refuse a mode that the check does not need
	opposite := stateOf(op)
	err := op.SetTraining(training)
	wanted := stateOf(op)

	wasOpposite := before.resembles(opposite, wanted)
	wasWanted := before.resembles(wanted, opposite)
	s.restorable = wasOpposite || wasWanted
	if wasOpposite && !wasWanted {
		s.restore = func() {
			_ = op.SetTraining(!training) // it took that mode a moment ago
			restoreFields()
		}
	}
	return err
}

// saveFields returns a function that gives the struct that op points to its present fields again.
func saveFields(op G.TrainModeOp) (restore func()) {
	v := reflect.ValueOf(op)
	if v.Kind() != reflect.Pointer {
		return func() {}
	}
	saved := reflect.New(v.Type().Elem()).Elem()
	saved.Set(v.Elem())
	return func() { v.Elem().Set(saved) }
}

// Release puts back the mode of each op that no other Claim holds.
func (c *Claim) Release() {
	if !c.open {
		return
	}
	shared.Lock()
	defer shared.Unlock()
	defer released.Broadcast()
	shared.claims--
	for _, id := range slices.Backward(c.ops) {
		switched := shared.ops[id]
		switched.users--
		if switched.users > 0 {
			continue
		}
		delete(shared.ops, id)
		_ = failure.Catch(func() error { // the other ops must be put back even if this one panics
			switched.restore()
			return nil
		})
	}
	*c = Claim{}
}
