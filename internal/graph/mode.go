package graph

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
)

// A user's op cannot be copied, so a check that needs it in train or eval mode must switch the op
// itself, and switch it back. No method tells an op's mode. It is read by setting each mode in turn,
// and seeing which of the two the op's state was like before.

// switches holds the users' ops whose modes some readers rely on. All those readers want the same
// mode, and any other waits for them.
var switches = struct {
	sync.Mutex
	idle    *sync.Cond
	readers int
	wanted  modeWanted
	ops     map[opIdentity]*switched
}{ops: map[opIdentity]*switched{}}

func init() { switches.idle = sync.NewCond(&switches.Mutex) }

type modeWanted int

const (
	ownMode modeWanted = iota
	trainMode
	evalMode
)

// opIdentity tells one op from another: by its type, and the first address that it holds.
type opIdentity struct {
	typ     reflect.Type
	address uintptr
}

// switched is an op that is in another mode than its own, until its last user is done.
type switched struct {
	users int
	known bool // its own mode
	undo  func()
}

// wantedMode returns the mode that users' ops are to be in. Those of a model have met no machine
// yet, and may wait for one to put them in train mode.
func (r *Reader) wantedMode() modeWanted {
	switch {
	case r.Training != nil && !*r.Training:
		return evalMode
	case r.Training != nil || r.fresh:
		return trainMode
	}
	return ownMode
}

// claimMode puts a user's op in the reader's mode until Close. It reports whether the op's own mode
// can then be put back.
func (r *Reader) claimMode(op G.TrainModeOp) (known bool, err error) {
	switches.Lock()
	defer switches.Unlock()
	wanted := r.wantedMode()
	if r.claimed == nil {
		for switches.readers > 0 && switches.wanted != wanted {
			switches.idle.Wait()
		}
		switches.readers, switches.wanted, r.claimed = switches.readers+1, wanted, []opIdentity{}
	}
	if wanted == ownMode {
		return true, nil
	}
	before := stateOf(op)
	id := opIdentity{reflect.TypeOf(op), before.address}
	s, ok := switches.ops[id]
	if !ok {
		s = &switched{undo: func() {}}
		switches.ops[id] = s
	}
	s.users, r.claimed = s.users+1, append(r.claimed, id)
	if !ok {
		return s.known, s.set(op, wanted == trainMode, before)
	}
	return s.known, op.SetTraining(wanted == trainMode)
}

// set puts op in a mode, and finds how to undo that.
func (s *switched) set(op G.TrainModeOp, training bool, before state) error {
	restoreFields := func() {}
	if v := reflect.ValueOf(op); v.Kind() == reflect.Pointer {
		saved := reflect.New(v.Type().Elem()).Elem()
		saved.Set(v.Elem())
		restoreFields = func() { v.Elem().Set(saved) }
	}
	s.undo = restoreFields
	_ = op.SetTraining(!training) // an op may refuse a mode that the check does not need
	other := stateOf(op)
	err := op.SetTraining(training)
	wanted := stateOf(op)
	likeOther, likeWanted := before.resembles(other, wanted), before.resembles(wanted, other)
	if s.known = likeOther || likeWanted; likeOther && !likeWanted {
		s.undo = func() { _ = op.SetTraining(!training); restoreFields() } // it took that mode a moment ago
	}
	return err
}

// Close puts back the mode of the user's own ops.
func (r *Reader) Close() {
	if r.claimed == nil {
		return
	}
	switches.Lock()
	defer switches.Unlock()
	defer switches.idle.Broadcast()
	claimed := r.claimed
	switches.readers, r.claimed = switches.readers-1, nil
	for _, id := range slices.Backward(claimed) {
		s := switches.ops[id]
		if s.users--; s.users == 0 {
			delete(switches.ops, id)
			_ = failure.Catch(func() error { s.undo(); return nil })
		}
	}
}

// state is what can be seen of an op's mode: the flags, integers and strings that it holds, directly
// or through a few pointers, by their paths.
type state struct {
	address uintptr // the first that it holds
	leaves  map[string]string
}

// stateDepth is how many fields and pointers deep an op's state is read.
const stateDepth = 8

func stateOf(op G.TrainModeOp) state {
	s := state{leaves: map[string]string{}}
	s.read(reflect.ValueOf(op), "", stateDepth)
	return s
}

func (s *state) read(v reflect.Value, path string, depth int) {
	switch kind := v.Kind(); {
	case depth == 0:
	case kind == reflect.Struct:
		for i := range v.NumField() {
			s.read(v.Field(i), fmt.Sprint(path, ".", i), depth-1)
		}
	case kind == reflect.Pointer || kind == reflect.Interface:
		if kind == reflect.Pointer && s.address == 0 {
			s.address = v.Pointer()
		}
		s.read(v.Elem(), path, depth-1)
	case kind >= reflect.Bool && kind <= reflect.Float64 || kind == reflect.String:
		s.leaves[path] = fmt.Sprint(v)
	}
}

// resembles reports whether s agrees with like in something that tells like from unlike.
func (s state) resembles(like, unlike state) bool {
	for path, leaf := range like.leaves {
		if leaf != unlike.leaves[path] && leaf == s.leaves[path] {
			return true
		}
	}
	return false
}
