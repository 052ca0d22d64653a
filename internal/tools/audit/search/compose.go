package search

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"
)

// composer draws a network step by step, and keeps only the steps whose formulas are defined.
type composer struct {
	draw    *drawer
	network *network
	ledger  *ledger
	grids   []grid // the network's values
}

// largeMask is the finite value that programs put in place of -Inf.
const largeMask = -1e9

// attempts is how often a step is drawn before it is given up.
const attempts = 10

// newCase returns the network of a seed.
func newCase(seed uint64) *network {
	d := newDrawer(seed)
	compose := oneOf(d,
		(*composer).oneCall, (*composer).oneCall, (*composer).pair, (*composer).rewrite,
		(*composer).chain, (*composer).chain)
	for {
		n := &network{isFloat32: d.isFloat32, isEval: d.isEval}
		c := &composer{draw: d, network: n, ledger: &ledger{precision: n.precision()}}
		if !compose(c) {
			continue
		}
		c.chooseOutputs()
		if n.expect(nil) != nil {
			return n
		}
	}
}

func (c *composer) oneCall() bool {
	f := oneOf(c.draw, functions...)
	mask := largeMask
	if f.takesMasks && c.draw.oneIn(2) {
		mask = math.Inf(-1)
	}
	return c.apply(f, c.firstInput(f, mask))
}

// pair makes calls of one function on one input, which Gorgonia may merge.
func (c *composer) pair() bool {
	f := oneOf(c.draw, functions...)
	x := c.firstInput(f, largeMask)
	second := f
	if f.name == "SoftMax" && c.draw.oneIn(2) {
		second = named("LogSoftMax")
	}
	return c.apply(f, x) && c.apply(second, x)
}

// rewrites are the chains that Gorgonia's stabiliser rewrites, as they are built or within G.Grad.
var rewrites = [][]function{
	{named("Sigmoid"), named("Log")},
	{named("Sigmoid"), oneMinus},
	{named("Sigmoid"), oneMinus, named("Log")},
	{named("Sigmoid"), named("Neg"), named("Log1p")},
	{named("Sigmoid"), named("BinaryXent")},
	{named("Sigmoid"), named("Pow")},
	{named("Sigmoid"), oneMinus, named("Pow")},
	{plusOne, named("Log")},
	{plusOne, named("Pow")},
	{oneMinus, named("Log")},
	{oneMinus, named("Pow")},
	{named("Exp"), minusOne},
	{named("Exp"), named("Log1p")},
	{named("Exp"), plusOne, named("Log")},
	{named("Neg"), named("Neg")},
	{named("SoftMax"), named("Log")},
	{named("SoftMax"), named("Pow")},
	{named("SoftMax"), named("BinaryXent")},
	{named("SoftMax"), named("HadamardProd"), named("Log")},
}

var (
	plusOne = function{name: "Add", ranks: anyRank, domain: math.Abs, draw: func(d *drawer, _ shape) *call {
		return d.maybeSwapped(binaryCall(G.Add, add, constantOperand(1)))
	}}
	minusOne = function{name: "Sub", ranks: anyRank, draw: func(*drawer, shape) *call {
		return binaryCall(G.Sub, sub, constantOperand(1))
	}}
	oneMinus = function{name: "Sub", ranks: anyRank, domain: probability, draw: func(*drawer, shape) *call {
		return binaryCall(G.Sub, sub, constantOperand(1)).swapped()
	}}
)

// rewrite makes one of the rewrites, and sometimes one more call on any of its values.
func (c *composer) rewrite() bool {
	chain := oneOf(c.draw, rewrites...)
	// The stabiliser knows only Gorgonia's own constant 1. BinaryXent puts that in the graph, and a
	// later constant 1 is merged with it.
	binaryXent := named("BinaryXent")
	if c.draw.oneIn(3) && !c.apply(binaryXent, c.firstInput(binaryXent, largeMask)) {
		return false
	}
	x := c.firstInput(chain[0], largeMask)
	for _, f := range chain {
		if !c.apply(f, x) {
			return false
		}
		x = len(c.grids) - 1
	}
	return !c.draw.oneIn(3) || c.extend()
}

// chain makes two to four calls of any functions.
func (c *composer) chain() bool {
	f := oneOf(c.draw, functions...)
	if !c.apply(f, c.firstInput(f, largeMask)) {
		return false
	}
	for range oneOf(c.draw, 1, 1, 2, 3) {
		if !c.extend() {
			return false
		}
	}
	return true
}

// extend adds a call of any function, most often on the latest result.
func (c *composer) extend() bool {
	x := len(c.grids) - 1
	if c.draw.oneIn(4) {
		x = oneOf(c.draw, c.varying()...)
	}
	for range attempts {
		if c.apply(oneOf(c.draw, functions...), x) {
			return true
		}
	}
	return false
}

// varying returns the values that have a gradient.
func (c *composer) varying() (positions []int) {
	for i, v := range c.network.values {
		if v.kind == variable || v.kind == computed {
			positions = append(positions, i)
		}
	}
	return positions
}

func (c *composer) firstInput(f function, mask float64) int {
	s := c.draw.shape(c.draw.from(f.ranks.lowest, f.ranks.highest))
	return c.addInput(variable, operand{shape: s, domain: f.domain}, mask)
}

func (c *composer) addInput(kind valueKind, o operand, mask float64) int {
	v := value{shape: o.shape, kind: kind, data: o.fixed}
	if v.data == nil {
		v.data = c.draw.values(o.shape, mask)
	}
	if o.domain != nil {
		for i, x := range v.data {
			v.data[i] = o.domain(x)
		}
	}
	return c.addValue(v, v.enter(c.ledger))
}

func (c *composer) addValue(v value, g grid) int {
	c.network.values = append(c.network.values, v)
	c.grids = append(c.grids, g)
	return len(c.grids) - 1
}

// supply returns a value for the operand: a new input, or one that the network has.
func (c *composer) supply(o operand) int {
	switch {
	case o.isInteger:
		return c.addInput(integer, o, largeMask)
	case o.fixed != nil, c.draw.oneIn(8):
		return c.addInput(constant, o, largeMask)
	}
	fitting := slices.DeleteFunc(c.varying(), func(i int) bool { return !slices.Equal(c.grids[i].shape, o.shape) })
	if len(fitting) > 0 && c.draw.oneIn(4) {
		return oneOf(c.draw, fitting...)
	}
	return c.addInput(variable, o, largeMask)
}

// apply adds a call of f on value x, and reports whether it found one that is defined.
func (c *composer) apply(f function, x int) bool {
	rank := len(c.grids[x].shape)
	if rank < f.ranks.lowest || rank > f.ranks.highest {
		return false
	}
	before := len(c.grids)
	for range attempts {
		drawn := f.draw(c.draw, c.grids[x].shape)
		if drawn != nil && c.addStep(step{function: f.name, call: drawn, operands: []int{x}}) {
			return true
		}
		c.network.values = c.network.values[:before]
		c.grids = c.grids[:before]
	}
	return false
}

func (c *composer) addStep(s step) bool {
	for _, o := range s.call.others {
		if o.shape.size() > mostElements {
			return false
		}
		s.operands = append(s.operands, c.supply(o))
	}
	c.ledger.undefined = false
	results := s.evaluate(c.grids, nil)
	for _, g := range results {
		if c.ledger.undefined || g.hasInfinity() || len(g.data) > mostElements {
			return false
		}
		s.results = append(s.results, c.addValue(value{shape: g.shape, kind: computed}, g))
	}
	c.network.steps = append(c.network.steps, s)
	return true
}

// chooseOutputs gives the cost each result that no step reads, and some other values too.
func (c *composer) chooseOutputs() {
	n := c.network
	for _, i := range c.varying() {
		isRandom := slices.ContainsFunc(n.steps, func(s step) bool { return s.call.isRandom && s.results[0] == i })
		isWanted := n.uses(i) == 0 || isRandom || c.draw.oneIn(5)
		if !isWanted || c.grids[i].hasInfinity() {
			continue
		}
		upstream := make([]float64, len(c.grids[i].data))
		for k := range upstream {
			upstream[k] = c.draw.ordinary()
		}
		n.outputs = append(n.outputs, i)
		n.upstreams = append(n.upstreams, upstream)
	}
}
