package backprop

import (
	"context"
	"errors"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// inPlace is an op with all three ways of running. Each gives its own number, unless fault is set.
type inPlace struct {
	G.Iop
	fault func() (G.Value, error)
}

const (
	byDo = iota + 1
	byUnsafeDo
	byPreallocDo
)

func (op inPlace) give(way float64) (G.Value, error) {
	if op.fault != nil {
		return op.fault()
	}
	return G.NewF64(way), nil
}

func (op inPlace) Do(...G.Value) (G.Value, error)       { return op.give(byDo) }
func (op inPlace) UnsafeDo(...G.Value) (G.Value, error) { return op.give(byUnsafeDo) }

func (op inPlace) UsePreallocDo(G.Value, ...G.Value) (G.Value, error) { return op.give(byPreallocDo) }

// doOnly hides an op's ways of running in place.
type doOnly struct{ G.Op }

func guarded(op G.Op, lisp bool) *guard {
	n := &graph.Node{Kind: graph.Apply, Op: op, Form: values.Form{Dtype: G.Float64, Scalar: true}}
	return newGuard(op, n, newRunState(context.Background(), lisp))
}

// ways calls a guard in each way that a machine may.
var ways = map[float64]func(*guard) (G.Value, error){
	byDo:         func(g *guard) (G.Value, error) { return g.Do() },
	byUnsafeDo:   func(g *guard) (G.Value, error) { return g.UnsafeDo() },
	byPreallocDo: func(g *guard) (G.Value, error) { return g.UsePreallocDo(G.NewF64(0)) },
}

var errBoom = errors.New("boom")

var faults = map[string]func() (G.Value, error){
	"error":       func() (G.Value, error) { return nil, errBoom },
	"panic":       func() (G.Value, error) { panic(errBoom) },
	"wrong dtype": func() (G.Value, error) { return G.NewF32(1), nil },
}

func wantResult(t *testing.T, g *guard, way, want float64) {
	t.Helper()
	v, err := ways[way](g)
	if err != nil || v.Data() != want {
		t.Errorf("way %v gives %v and the error %v, want %v", way, v, err, want)
	}
}

func TestAGuardRunsInPlaceWhereItsOpWould(t *testing.T) {
	for way := range ways {
		wantResult(t, guarded(inPlace{}, false), way, way)
		wantResult(t, guarded(doOnly{inPlace{}}, false), way, byDo)

		unneeded := guarded(inPlace{fault: faults["panic"]}, false)
		unneeded.unneeded = true
		wantResult(t, unneeded, way, 0)
	}
}

func TestOnlyAPlainErrorOfUsePreallocDoMayBeRetried(t *testing.T) {
	for way, call := range ways {
		for name, fault := range faults {
			g := guarded(inPlace{fault: fault}, false)
			_, err := call(g)
			if err == nil {
				t.Fatalf("way %v hides a %s", way, name)
			}
			g.Op = inPlace{}
			_, err = g.Do()
			wantRetry := way == byPreallocDo && name == "error"
			if (err == nil) != wantRetry || (g.state.retryable != nil) != wantRetry {
				t.Errorf("after a %s in way %v, Do gives %v", name, way, err)
			}
		}
	}
}

func TestTheLispMachineGetsZerosAfterAFailure(t *testing.T) {
	for way := range ways {
		for name, fault := range faults {
			g := guarded(inPlace{fault: fault}, true)
			wantResult(t, g, way, 0)
			first := g.state.fatal
			g.Op = inPlace{}
			wantResult(t, g, way, 0)
			if !errors.Is(first, failure.ErrCrash) || g.state.fatal != first {
				t.Errorf("a %s in way %v is kept as %v, and then as %v", name, way, first, g.state.fatal)
			}
		}
	}
}

// scripted is a machine that does as it is told.
type scripted struct {
	G.VM
	runAll func() error
}

func (m scripted) RunAll() error { return m.runAll() }
func (m scripted) Close() error  { return nil }

func TestARetryableErrorCountsOnlyIfTheMachineFails(t *testing.T) {
	errMachine := errors.New("the machine's own")
	for _, c := range []struct{ retryable, machine, want error }{
		{errBoom, nil, nil},
		{errBoom, errMachine, errBoom},
		{nil, errMachine, errMachine},
		{nil, errMachine, failure.ErrCrash},
	} {
		r := emptyRig(context.Background(), 0, false)
		r.state.retryable = c.retryable
		err := r.run(1, func() G.VM { return scripted{runAll: func() error { return c.machine }} })
		if !errors.Is(err, c.want) {
			t.Errorf("for %+v the run gives %v", c, err)
		}
	}
}

func TestAGuardHidesSetTraining(t *testing.T) {
	var op G.Op = guarded(&G.BatchNormOp{}, false)
	_, exposed := op.(G.TrainModeOp)
	if exposed {
		t.Error("a new machine would reset the op")
	}
}

func TestALargeLeafIsSharedOnlyWithTheProductsOfATape(t *testing.T) {
	large := values.Form{Dtype: G.Float64, Shape: []int{40, 40}}.Zero()
	p, err := new(graph.Reader).FromModel(func(in G.Nodes) (G.Nodes, error) {
		product, err := G.Mul(in[0], in[0])
		return G.Nodes{product}, err
	}, []G.Value{large})
	if err != nil {
		t.Fatal(err)
	}
	x := p.Inputs[0]
	for _, lisp := range []bool{false, true} {
		r, err := newRig(context.Background(), p.Nodes, p.Outputs, lisp)
		if err != nil {
			t.Fatal(err)
		}
		shared := r.value(x).Uintptr() == p.Nodes[x].Value.Uintptr()
		if shared == lisp {
			t.Errorf("on the LispMachine: %v; the leaf is shared: %v", lisp, shared)
		}
	}
}

func TestAnIsolatedOpDoesNotLendItsOwnMemory(t *testing.T) {
	own := G.NewF64(5)
	v, err := isolated{inPlace{fault: func() (G.Value, error) { return own, nil }}}.Do()
	if err != nil || v == G.Value(own) || !values.Same(v, own) {
		t.Errorf("got %v and the error %v, want a copy of %v", v, err, own)
	}
}
