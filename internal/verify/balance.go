package verify

import (
	"math"

	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck/internal/backprop"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/replay"
	"github.com/gradcheck/gradcheck/internal/vec"
)

// Along a direction, a right op conserves one number:
//
//	⟨upstream, change of its result⟩ = Σ ⟨its gradient for an operand, change of that operand⟩
//
// The difference is the op's residual, and the residuals of all ops add up to the gap between the
// analytic and the numeric slope. Each op is excused its residual as far as its own kinks, error
// bounds and rounding can explain it, and no further. So what one op may round never hides the
// fault of another, and only rounding that really happened is allowed for.

// ulps is the rounding that an op's backward is allowed, in units in the last place of its terms.
// It is generous, since a larger bound lets no error pass in silence: see Input.Resolution.
const ulps = 16

// noisy is how many times a custom op's error bound it is excused. The rounding in its forward that
// blurs the estimate reaches its backward too.
const noisy = 3

// rootSum is how many times the root of the sum of their squares a sum of errors is taken to be,
// if that is less than their plain sum.
const rootSum = 3

// balance adds up the residuals along one walk.
type balance struct {
	*verifier
	question
	trace *backprop.Trace

	residuals   float64 // all of them
	kinks       float64 // the parts that are a choice of subgradient
	explained   float64 // the parts within bounds
	uncertainty float64 // the bound on the replay's error
	slack       float64 // the bound on backprop's rounding
	scatter     float64 // the size of the excesses, before they cancel
	faults      []fault
	ties        []int // the ops that were excused a tie
	cause       int   // the op with the most explained or uncertain
	causeSize   float64
}

// fault is a residual that is not explained.
type fault struct {
	Suspect
	size float64
}

// account is what one op's residual comes to.
type account struct {
	residual, kinks, explained, uncertainty, slack float64
	scatter                                        float64 // the sum of the squares of its elements' excesses, which may cancel
}

func (a account) excess() float64 { return a.residual - a.kinks - a.explained }

// excuse splits a residual into a part between lo and hi, and one within a bound.
func (a *account) excuse(residual, lo, hi, bound float64) {
	kink := min(max(residual, lo), hi)
	explained := min(max(residual-kink, -bound), bound)
	excess := residual - kink - explained
	a.residual, a.kinks, a.explained, a.scatter = a.residual+residual, a.kinks+kink, a.explained+explained, a.scatter+excess*excess
}

func (v *verifier) newBalance(q question) *balance {
	return &balance{verifier: v, question: q, trace: v.Trace(), cause: graph.None}
}

func (b *balance) visit(s *replay.Step) {
	if b.trace == nil || b.trace.Ops[s.Node].Upstream == nil {
		return
	}
	a := b.weigh(s)
	excess := a.excess()
	if !vec.Finite(excess + a.slack + a.uncertainty) {
		return // a NaN or an infinity fails by itself, and is traced to its source apart
	}
	isTied := func() bool { return len(b.replay.Ties(s.Node)) > 0 }
	if !b.Nearby && b.UsesOpGradients() && (math.Abs(a.kinks) > a.slack && isTied() || math.Abs(excess) > a.slack && b.replay.Custom(s.Node) && isTied()) {
		// One direction cannot judge a tie, and shows only some slopes of a custom op's.
		if b.ties = append(b.ties, s.Node); b.replay.Custom(s.Node) {
			a.kinks, excess = a.kinks+excess, 0
		}
	}
	if math.Abs(excess) > ulps*double.eps*(math.Abs(a.residual)+a.slack) {
		b.faults = append(b.faults, fault{Suspect{b.Point, s.Node, b.wrongOperands(s)}, math.Abs(excess * b.scale)})
		b.scatter = math.Hypot(b.scatter, math.Sqrt(a.scatter)*b.scale)
	}
	b.residuals, b.kinks, b.explained = b.residuals+a.residual*b.scale, b.kinks+a.kinks*b.scale, b.explained+a.explained*b.scale
	b.uncertainty, b.slack = b.uncertainty+a.uncertainty*math.Abs(b.scale), math.Hypot(b.slack, a.slack*b.scale)
	if size := max(math.Abs(a.explained), a.uncertainty); size > b.causeSize {
		b.cause, b.causeSize = s.Node, size
	}
}

// weigh returns a step's account. The sizes of the op's inner terms are costly, and are found
// only if the plain bound does not explain the residual.
func (b *balance) weigh(s *replay.Step) account {
	op, p := &b.trace.Ops[s.Node], double
	if b.Program.Nodes[s.Node].Form.Dtype == tensor.Float32 {
		p = single
	}
	weigh := p.weighWhole
	if s.Elementwise() {
		weigh = p.weighEach
	}
	a := weigh(s, op, nil)
	if math.Abs(a.excess()) > ulps*double.eps*math.Abs(a.residual) || !b.UsesOpGradients() {
		if terms := s.Terms(); terms != nil {
			a = weigh(s, op, terms)
		}
	}
	return a
}

// kinkRange returns how far a kink lets the weighted change lie below and above the replay's.
func kinkRange(s *replay.Step, k replay.Sides, upstream []float64) (lo, hi float64) {
	u, out := upstream[k.Position], s.Out.At(k.Position)
	ahead, behind := u*(k.Ahead-out), u*(k.Behind-out)
	return min(ahead, behind, 0), max(ahead, behind, 0)
}

// window returns the positions at which an elementwise op's operands change.
func window(s *replay.Step) (lo, hi int) {
	lo = math.MaxInt
	for _, c := range s.In {
		if c.V != nil {
			lo, hi = min(lo, c.Lo), max(hi, c.Hi())
		}
	}
	return lo, hi
}

// weighEach balances each element of an elementwise op by itself.
func (p precision) weighEach(s *replay.Step, op *backprop.OpTrace, terms []float64) (a account) {
	var errs, errSquares, slackSquares float64
	kinks := s.Kinks
	for j, hi := window(s); j < hi; j++ {
		var given, size, moved float64
		for k := range s.In {
			if d := s.In[k].At(j); d != 0 {
				if moved += math.Abs(d); op.Given[k] != nil {
					given, size = given+op.Given[k][j]*d, size+math.Abs(op.Given[k][j]*d)
				}
				if op.Held[k] != nil {
					size += math.Abs(op.Held[k][j] * d)
				}
			}
		}
		u, out := op.Upstream[j], s.Out.At(j)
		if moved == 0 || !vec.Finite(size+u) {
			continue
		}
		var err float64
		if size += math.Abs(u * out); terms != nil {
			size += math.Abs(u) * terms[j-s.Out.Lo]
		}
		if s.Errs != nil {
			err = math.Abs(u) * s.Errs[j-s.Out.Lo]
		}
		slack := ulps*p.eps*size + underflow(p, moved*(1+math.Abs(u)), size)
		switch residual, bound := given-u*out, slack+noisy*err; {
		case len(kinks) > 0 && kinks[0].Position == j:
			lo, hi := kinkRange(s, kinks[0], op.Upstream)
			a.excuse(residual, lo, hi, bound)
			kinks = kinks[1:]
		case math.Abs(residual) <= bound: // as excuse would find, but far faster
			a.residual, a.explained = a.residual+residual, a.explained+residual
		default:
			a.excuse(residual, 0, 0, bound)
		}
		errs, errSquares, slackSquares = errs+err, errSquares+err*err, slackSquares+slack*slack
	}
	a.uncertainty, a.slack = min(errs, rootSum*math.Sqrt(errSquares)), math.Sqrt(slackSquares)
	return a
}

// underflow bounds what is lost where a slope or a gradient is too small for its dtype. It is
// skipped beside terms that dwarf it, since arithmetic on such numbers is slow.
func underflow(p precision, moved, size float64) float64 {
	if size > 0x1p-60*moved {
		return 0
	}
	return p.smallest * moved
}

// weighWhole balances an op as a whole. The rounding of a sum of n terms grows as √n times their
// typical size if they have random signs, and as n times the sum if they have one sign.
func (p precision) weighWhole(s *replay.Step, op *backprop.OpTrace, terms []float64) (a account) {
	var given, gradSquares, gradSizes, moved, elements float64
	for k, c := range s.In {
		if c.V != nil && op.Given[k] != nil {
			sum, squares, sizes := products(op.Given[k][c.Lo:], c.V)
			given, gradSquares, gradSizes = given+sum, gradSquares+squares, gradSizes+sizes
		}
		if c.V != nil && op.Held[k] != nil {
			_, squares, _ := products(op.Held[k][c.Lo:], c.V)
			gradSquares += squares
		}
		moved, elements = moved+vec.Norm(c.V), elements+float64(len(c.V))
	}
	upstream := op.Upstream[s.Out.Lo:s.Out.Hi()]
	taken, squares, sizes := products(upstream, s.Out.V)
	_, termSquares, termSizes := products(upstream, terms)
	_, errSquares, errs := products(upstream, s.Errs)
	depth := s.Depth()
	random, oneSigned := math.Sqrt(squares+termSquares), (sizes+termSizes)/math.Sqrt(elements)
	a.slack = p.eps * (math.Sqrt(depth)*(ulps*random+oneSigned/4) + (ulps+depth/4)*math.Sqrt(gradSquares))
	if coherence := s.Coherence(); coherence > 0 {
		a.slack += p.eps * (ulps + depth/4) * coherence * termSizes
	}
	a.slack += underflow(p, depth*moved*(1+vec.Norm(upstream)), random)
	ownSums := double.eps * math.Sqrt(elements) * (gradSizes + sizes) // the rounding of the sums above, and of the replay's
	a.uncertainty = min(errs, rootSum*math.Sqrt(errSquares)) + ownSums
	var lo, hi float64
	for _, k := range s.Kinks {
		below, above := kinkRange(s, k, op.Upstream)
		lo, hi = lo+below, hi+above
	}
	a.excuse(given-taken, lo, hi, a.slack+noisy*errs+ownSums)
	return a
}

// products returns the sum of the products of x and d, of their squares and of their sizes. A
// change of 0 counts for nothing even beside an infinite gradient.
func products(x, d []float64) (sum, squares, sizes float64) {
	x = x[:len(d)]
	for j, v := range d {
		if v != 0 {
			t := x[j] * v
			sum, squares, sizes = sum+t, squares+t*t, sizes+math.Abs(t)
		}
	}
	return sum, squares, sizes
}

// wrongOperands returns the positions of the operands that leave an excess when they alone move.
func (b *balance) wrongOperands(s *replay.Step) (positions []int) {
	operands := b.Program.Nodes[s.Node].Operands
	var moved []int
	for k, c := range s.In {
		if c.V != nil {
			moved = append(moved, k)
		}
	}
	for _, k := range moved {
		if len(moved) == 1 || b.VerdictOnly {
			return moved
		}
		a := b.weigh(s.Only(func(other int) bool { return operands[other] == operands[k] }))
		if !(math.Abs(a.excess()) <= ulps*double.eps*math.Abs(a.residual)) {
			positions = append(positions, k)
		}
	}
	if positions == nil {
		return moved
	}
	return positions
}

// close fills in a comparison's last two terms, and its suspects.
func (b *balance) close(c *Comparison, blur float64) {
	// What no op accounts for comes from adding up gradients, or from a machine or a gradient model
	// that computes in another order. It is held to the rounding of all ops together.
	rest := c.Analytic - c.Numeric - b.residuals
	c.Numeric, c.Shift = c.Numeric+b.kinks, b.kinks
	if !b.UsesOpGradients() {
		b.explained, rest = 0, c.Analytic-c.Numeric
		b.slack += b.uncertainty
	}
	if vec.Finite(rest) {
		b.explained += min(max(rest, -b.slack), b.slack)
	}
	c.excess = c.Analytic - c.Numeric - b.explained
	c.Uncertainty, c.Slack = c.Uncertainty+b.uncertainty, b.slack
	c.Error += min(math.Abs(b.explained), b.uncertainty)
	if vec.Finite(b.scatter) { // a wrong op gives a wrong weight to the errors of those before it
		c.Error += (ulps*b.eps + min(blur, confirming)) * b.scatter
	}
	switch { // the gradients that weighed the errors above are not the true ones
	case !vec.Finite(c.Analytic):
		c.Uncertainty += b.promised * math.Abs(c.Numeric)
	case len(b.faults) > 0 && vec.Finite(blur):
		c.Uncertainty += min(blur, b.promised) * math.Abs(c.Numeric)
	}
	if b.verifier.Tolerance == nil { // a user's tolerance says how much rounding they accept
		c.Rounding = max(math.Abs(b.explained)-b.uncertainty, 0)
	}
	if c.Doubt == NoDoubt {
		c.Cause = b.cause
	}
	for _, node := range b.ties {
		c.Kinks = union(c.Kinks, []int{node})
		c.needs.add(kinkNeeds{ties: []int{node}, nearby: b.replay.Custom(node), relies: b.replay.Custom(node)})
	}
	c.suspects = b.suspects(c.Tolerance())
}

// minor is the share of the largest fault below which one that is within the tolerance is passed over.
const minor = 1.0 / 8

// suspects returns the ops whose faults matter.
func (b *balance) suspects(tolerance float64) (suspects []Suspect) {
	var largest float64
	for _, f := range b.faults {
		largest = max(largest, f.size)
	}
	for _, f := range b.faults {
		if f.size >= min(tolerance, minor*largest) && f.size >= minor*minor*tolerance {
			suspects = append(suspects, f.Suspect)
		}
	}
	return suspects
}
