package replay

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/draw"
	"github.com/gradcheck/gradcheck/internal/failure"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// opaque is an op of which nothing is known but what running it shows.
type opaque struct {
	r    *Replay
	node *graph.Node
	run  graph.Func
	lock *sync.Mutex // nil if the op may run concurrently
	seed draw.Seed

	forms  []values.Form // of the operands, as the op is run
	x      [][]float64   // the operands that vary; nil for the others
	fixed  []G.Value     // the others
	y      []float64     // the result, as the op is run
	seen   []float64     // the result in the user's dtype
	narrow bool          // the op is run in float32
	eps    float64       // of the dtype that the op is run in

	profile func() *profile
	kinks   func() []int
}

func (r *Replay) newOpaque(i int) kernel {
	n := &r.program.Nodes[i]
	k := &opaque{r: r, node: n, seed: r.seed.Sub(i), seen: r.at(i)}
	switch {
	case !graph.Trusted(n.Op):
		k.lock = &r.foreign
	case graph.HasState(n.Op):
		k.lock = new(sync.Mutex)
	}
	uses32 := slices.ContainsFunc(append(slices.Clone(n.Operands), i), func(j int) bool { return r.base[j].Dtype() == tensor.Float32 })
	if !uses32 || !k.widen() {
		k.prepare(n.Func(), false)
		k.y, k.narrow = k.seen, uses32
	}
	if k.eps = epsOf(tensor.Float64); k.narrow {
		k.eps = epsOf(tensor.Float32)
	}
	if h := k.asHinge(); h != nil {
		return h
	}
	k.profile, k.kinks = sync.OnceValue(k.measure), sync.OnceValue(k.findKinks)
	return k
}

func (k *opaque) prepare(run graph.Func, wide bool) {
	count := len(k.node.Operands)
	k.run, k.forms, k.x, k.fixed = run, make([]values.Form, count), make([][]float64, count), make([]G.Value, count)
	for j, operand := range k.node.Operands {
		k.fixed[j] = k.r.base[operand]
		if k.forms[j] = values.FormOf(k.fixed[j]); wide && k.forms[j].Dtype == tensor.Float32 {
			k.forms[j].Dtype = tensor.Float64
			k.fixed[j] = k.forms[j].New(k.r.at(operand))
		}
		if k.r.varies[operand] {
			k.x[j] = k.r.at(operand)
		}
	}
}

// widen tries the op in float64, and reports whether it then does the same thing.
func (k *opaque) widen() bool {
	run := k.node.WideFunc()
	if run == nil {
		return false
	}
	k.prepare(run, true)
	v, err := k.do(make([]G.Value, len(k.forms)))
	if err != nil || v.Dtype() == tensor.Float32 || values.Size(v.Shape()) != len(k.seen) {
		return false
	}
	k.y = values.Floats(v)
	limit := 2e-2*largest(k.seen) + 1e-6
	return (largest(k.y) > 0 || largest(k.seen) == 0) &&
		slices.EqualFunc(k.y, k.seen, func(a, b float64) bool { return a == b || math.Abs(a-b) <= limit })
}

// do runs the op. operands holds the values that moved, and nil for the others.
func (k *opaque) do(operands []G.Value) (G.Value, error) {
	for j, v := range operands {
		switch {
		case v != nil:
		case k.lock == nil:
			operands[j] = k.fixed[j]
		default:
			operands[j] = values.Clone(k.fixed[j])
		}
	}
	if k.lock != nil {
		k.lock.Lock()
		defer k.lock.Unlock()
	}
	if err := k.r.ctx.Err(); err != nil {
		return nil, err
	}
	return k.run(operands)
}

// at returns the op's result for moved operands, or nil outside its domain.
func (k *opaque) at(operands []G.Value) []float64 {
	v, err := k.do(operands)
	if err != nil {
		k.r.recordCrash(k.node, err)
		return nil
	}
	if y := values.Floats(v); len(y) == len(k.y) {
		return y
	}
	return nil
}

func (r *Replay) recordCrash(n *graph.Node, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.crash == nil && failure.IsPanic(err) {
		r.crash = n.Crashed("forward", err)
	}
}

// moveEach returns the op's result with each varying element x, the e-th of
// operand j, replaced by to(j, e, x).
func (k *opaque) moveEach(to func(j, e int, x float64) float64) []float64 {
	operands := make([]G.Value, len(k.x))
	for j, x := range k.x {
		if x == nil || !values.IsFloat(k.forms[j].Dtype) {
			continue
		}
		moved := make([]float64, len(x))
		for e, v := range x {
			moved[e] = to(j, e, v)
		}
		operands[j] = k.forms[j].New(moved)
	}
	return k.at(operands)
}

func orOne(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Abs(x)
}

// round rounds to the dtype that the op is run in.
func (k *opaque) round(x float64) float64 {
	if k.narrow {
		return float64(float32(x))
	}
	return x
}

// ulp returns the spacing of that dtype at x.
func (k *opaque) ulp(x float64) float64 {
	if x == 0 {
		return 0
	}
	_, exponent := math.Frexp(x)
	return math.Ldexp(k.eps, exponent-1)
}

func (k *opaque) operandSize() (size int) {
	for _, form := range k.forms {
		size += form.Size()
	}
	return size
}

func (k *opaque) change(s *step) delta {
	out := s.buffer(0, len(k.y))
	y := k.y
	if moved := k.move(s); moved != nil {
		if y = k.at(moved); y == nil {
			s.failed = true
			return delta{}
		}
	}
	for j := range out {
		if out[j] = 0; y[j] != k.y[j] { // an infinite result that stays so has not changed
			out[j] = y[j] - k.y[j]
		}
	}
	if s.touched != nil {
		k.touch(s)
	}
	if s.mode != plain {
		k.disturb(s, out)
	}
	return delta{0, out}
}

// touch notes the results on a kink that the step bears on. Inside an op that is not
// elementwise, several kinks may meet in one result, even so that it does not change.
func (k *opaque) touch(s *step) {
	for _, j := range k.kinks() {
		if !k.profile().elementwise {
			if slices.ContainsFunc(s.in, func(d delta) bool { return largest(d.v) > 0 }) {
				s.touch(j)
				s.touch(-1)
			}
			return
		}
		if slices.ContainsFunc(s.in, func(d delta) bool { return d.at(j) != 0 }) {
			s.touch(j)
		}
	}
}

// move returns the operands that have a change, with that change, or nil if none has.
func (k *opaque) move(s *step) (operands []G.Value) {
	if s.lent == nil {
		s.lent = make([]G.Value, len(s.in))
	}
	for j, d := range s.in {
		if d.v == nil {
			continue
		}
		if operands == nil {
			operands = make([]G.Value, len(s.in))
		}
		// A stateless op leaves a tensor as it was, so the same one serves again.
		reusable := k.lock == nil && k.forms[j].Dtype == tensor.Float64 && len(k.forms[j].Shape) > 0
		var moved []float64
		if s.lent[j] != nil {
			moved = values.Floats(s.lent[j])
			copy(moved, k.x[j])
		} else {
			moved = slices.Clone(k.x[j])
		}
		part := moved[d.lo:d.hi()]
		for e, v := range d.v {
			x := part[e]
			part[e] = k.round(x + v)
			if s.mode == noisy && part[e]-x != v {
				part[e] += math.Copysign(k.ulp(part[e]), s.seed.Sub(j).Weight(e))
			}
		}
		if operands[j] = s.lent[j]; operands[j] == nil {
			operands[j] = k.forms[j].New(moved)
		}
		if reusable {
			s.lent[j] = operands[j]
		}
	}
	return operands
}

// disturb adds to a change what the step's mode asks for.
func (k *opaque) disturb(s *step, out []float64) {
	if s.mode == rough {
		for j, y := range k.y {
			if y := math.Abs(y); y <= math.MaxFloat64 {
				out[j] += s.seed.Weight(j) * k.eps * y
			}
		}
		return
	}
	var overall, common float64
	for _, d := range s.in {
		overall = max(overall, largest(d.v))
	}
	if s.mode == unitSlope {
		for j := range out {
			out[j] += s.seed.Weight(j) * share * overall
		}
		return
	}
	p := k.profile()
	// An op that mixes its elements may take their mean, whose error they all share.
	for j, d := range s.in {
		if d.v != nil && !p.elementwise {
			common += s.seed.Weight(-2-j) * floats.Sum(d.v) / float64(len(k.x[j]))
		}
	}
	for j := range out {
		moved := overall
		if p.elementwise {
			moved = 0
			for _, d := range s.in {
				moved += math.Abs(d.at(j))
			}
		}
		switch {
		case moved == 0:
		case s.mode == noisy:
			out[j] += s.seed.Weight(j) * p.noise[j]
		case s.mode == terms:
			out[j] += share * (s.seed.Weight(j)*moved + common) * p.terms[j]
		default:
			out[j] += s.seed.Weight(j) * share * moved * p.saturated[j]
		}
	}
}

func (k *opaque) onKink() []int { return k.kinks() }
