package audit

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/ops_extra"
)

type broadcastOp = func(a, b *G.Node, left, right []byte) (*G.Node, error)

// operator is an elementwise function that has a broadcasting twin.
type operator struct {
	name      string
	plain     binaryOp
	broadcast broadcastOp
	domain    func(float64) float64
	formula   func(a, b float64) float64
}

func product(a, b float64) float64 { return a * b }

func operators() []operator {
	return []operator{
		{"Add", G.Add, G.BroadcastAdd, anywhere, func(a, b float64) float64 { return a + b }},
		{"Sub", G.Sub, G.BroadcastSub, anywhere, func(a, b float64) float64 { return a - b }},
		{"HadamardProd", G.HadamardProd, G.BroadcastHadamardProd, anywhere, product},
		{"HadamardDiv", G.HadamardDiv, G.BroadcastHadamardDiv, positive, func(a, b float64) float64 { return a / b }},
		{"Pow", G.Pow, G.BroadcastPow, positive, math.Pow},
		comparison("Eq", G.Eq, func(a, b float64) bool { return a == b }),
		comparison("Ne", G.Ne, func(a, b float64) bool { return a != b }),
		comparison("Gt", G.Gt, func(a, b float64) bool { return a > b }),
		comparison("Gte", G.Gte, func(a, b float64) bool { return a >= b }),
		comparison("Lt", G.Lt, func(a, b float64) bool { return a < b }),
		comparison("Lte", G.Lte, func(a, b float64) bool { return a <= b }),
	}
}

// comparison tries one as it is used: as a mask, in a/b where the mask is 1
// and 0 elsewhere. DivNoNan does that without the faults of Gorgonia's product.
func comparison(name string, op func(a, b *G.Node, retSame bool) (*G.Node, error), holds func(a, b float64) bool) operator {
	return operator{
		name: name, domain: positive,
		plain: func(a, b *G.Node) (*G.Node, error) {
			mask, err := op(a, b, true)
			if err != nil {
				return nil, err
			}
			return ops_extra.DivNoNan(G.Must(ops_extra.DivNoNan(a, b)), mask)
		},
		formula: func(a, b float64) float64 {
			if holds(a, b) {
				return a / b
			}
			return 0
		},
	}
}

func broadcasts() []function {
	auto := func(a, b *G.Node, _, _ []byte) (*G.Node, error) { return G.Auto(G.BroadcastHadamardProd, a, b) }
	both := func(a, b *G.Node, left, right []byte) (*G.Node, error) {
		a, b, err := G.Broadcast(a, b, G.NewBroadcastPattern(left, right))
		if err != nil {
			return nil, err
		}
		return G.HadamardProd(a, b)
	}
	list := []function{
		broadcast("Auto", operator{broadcast: auto, domain: anywhere, formula: product}),
		broadcast("Broadcast", operator{broadcast: both, domain: anywhere, formula: product}).and(repeated()),
	}
	for _, o := range operators() {
		if o.broadcast != nil {
			list = append(list, broadcast("Broadcast"+o.name, o))
		}
	}
	return list
}

// repeated broadcasts along an axis that is longer than 1, which repeats each element.
func repeated() trial {
	return call("along [0] and [], the first alone", sample(shape{2}),
		func(in G.Nodes) (*G.Node, error) {
			x, _, err := G.Broadcast(in[0], in[0], G.NewBroadcastPattern([]byte{0}, nil))
			return x, err
		},
		func(in []array) array { return pick(in[0], 0, 0, 0, 1, 1) })
}

func broadcast(name string, o operator) function {
	f := function{name: name, takes: "ranks 1 to 4"}
	add := func(s shape, left, right []int) {
		f.trials = append(f.trials, call(fmt.Sprintf("along %v and %v", left, right),
			mapped(o.domain, sample(with(s, 1, left...), with(s, 1, right...))...),
			func(in G.Nodes) (*G.Node, error) { return o.broadcast(in[0], in[1], pattern(left), pattern(right)) },
			func(in []array) array { return combine(o.formula, in[0], in[1]) }))
	}
	for _, s := range []shape{{2}, {1, 1}, {2, 2}, {2, 3}, {2, 3, 2}, {1, 2, 3, 2}, {2, 2, 2, 2}} {
		for axis := range s {
			add(s, nil, []int{axis})
		}
	}
	for axis := range 4 {
		add(shape{2, 1, 3, 2}, []int{axis}, nil)
	}
	add(shape{2, 3}, []int{0}, []int{1})
	add(shape{2, 3}, nil, []int{0, 1})
	add(shape{2, 2, 3, 2}, nil, []int{0, 2, 3})
	if name != "Auto" { // it wants two of one rank
		row := f.trials[0]
		row.detail, row.inputs = "along [] and [0]", mapped(o.domain, sample(shape{2, 3}, shape{3})...)
		row.formula = func(in []array) []array {
			return []array{combine(o.formula, in[0], array{Shape: shape{1, 3}, Data: in[1].Data})}
		}
		f = f.and(row)
	}
	return f
}

func pattern(axes []int) (bytes []byte) {
	for _, axis := range axes {
		bytes = append(bytes, byte(axis))
	}
	return bytes
}
