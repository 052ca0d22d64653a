package repair_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

var reshaped = flag.Int("reshaped", 60, "how many random graphs of Reshapes to repair")

// The oracle is the same graph with a Reshape that copies, which nothing can corrupt.
func TestNoValueIsOverwrittenThroughAReshape(t *testing.T) {
	corrupted, needless := 0, map[bool]int{}
	for seed := range uint64(*reshaped) {
		want, _ := runReshapes(t, seed, ops_extra.Reshape, nil)
		plain, _ := runReshapes(t, seed, G.Reshape, nil)
		right := floats.EqualApprox(plain, want, 1e-9)
		if !right {
			corrupted++
		}
		for _, afterGrad := range []bool{false, true} {
			got, faults := runReshapes(t, seed, G.Reshape, &setting{afterGrad: afterGrad})
			if !floats.EqualApprox(got, want, 1e-9) {
				t.Errorf("seed %d, after G.Grad %v, %d faults: got\n%v, want\n%v", seed, afterGrad, faults, got, want)
			}
			if right && faults > 0 {
				needless[afterGrad]++
			}
		}
	}
	t.Logf("%d of %d graphs were corrupted; of the rest, %d were changed before G.Grad, and %d after", corrupted, *reshaped, needless[false], needless[true])
	if corrupted < *reshaped/10 {
		t.Error("too few graphs were corrupted to test Repair")
	}
}

// runReshapes runs a random graph twice and then parts of it, and returns all that a user would read. It is
// repaired unless s is nil. Some variables are data, and some results are metrics.
func runReshapes(t *testing.T, seed uint64, reshape func(*G.Node, tensor.Shape) (*G.Node, error), s *setting) (seen []float64, faults int) {
	random, g := rand.New(rand.NewPCG(seed, 7)), G.NewGraph()
	shapes := []tensor.Shape{{6}, {2, 3}, {3, 2}}
	unary := []func(*G.Node) (*G.Node, error){G.Tanh, G.Sin, G.Sigmoid, G.Abs, G.Square, G.Rectify, G.Softplus,
		func(x *G.Node) (*G.Node, error) { return times(x, 0.7), nil }}
	binary := []func(a, b *G.Node) (*G.Node, error){G.Add, G.Add, G.Sub, G.HadamardProd}
	var nodes G.Nodes
	for i := range 3 {
		nodes = append(nodes, wave(g, G.Float64, fmt.Sprint("x", i), shapes[random.IntN(3)]...))
	}
	pick := func() *G.Node { return nodes[len(nodes)-1-random.IntN(min(len(nodes), 4))] }
	fit := func(x *G.Node, shape tensor.Shape) *G.Node {
		if slices.Equal(x.Shape(), shape) {
			return x
		}
		return must(reshape(x, shape.Clone()))
	}
	for range 2 + random.IntN(7) {
		switch x := pick(); random.IntN(3) {
		case 0:
			nodes = append(nodes, fit(x, shapes[random.IntN(3)]))
		case 1:
			nodes = append(nodes, must(unary[random.IntN(len(unary))](x)))
		default:
			nodes = append(nodes, must(binary[random.IntN(len(binary))](x, fit(pick(), x.Shape()))))
		}
	}
	read, wrt := make([]G.Value, 2), nodes[:1+random.IntN(3)]
	cost := must(G.Mul(fit(nodes[len(nodes)-1], shapes[0]), variable(g, "c", []float64{1, -2, 3, 5, -4, 2})))
	for _, x := range wrt { // so that the cost depends on each
		cost = must(G.Add(cost, sum(must(G.Cos(x)))))
	}
	G.Read(pick(), &read[0])
	G.Read(cost, &read[1])

	metrics := slices.DeleteFunc(slices.Clone(nodes[3:]), func(n *G.Node) bool { return g.To(n.ID()).Len() > 0 })

	var grads G.Nodes
	if s == nil || s.afterGrad {
		grads = grad(t, cost, wrt...)
	}
	if s != nil {
		found, err := gradcheck.Repair(g)
		ok(t, err)
		if faults = len(found); !s.afterGrad {
			grads = grad(t, cost, wrt...)
		}
	}
	vm := G.NewTapeMachine(g)
	for range 2 {
		vm.Reset()
		ok(t, vm.RunAll())
	}
	for _, n := range slices.Concat(grads, nodes[:3], metrics) {
		read = append(read, n.Value())
	}
	for _, v := range read {
		seen = append(seen, values.Floats(v)...)
	}
	// Some nodes, alone or with a gradient or another node, are then the whole of a machine.
	for range 2 {
		root := nodes[3+random.IntN(len(nodes)-3)]
		for _, other := range (G.Nodes{root, grads[random.IntN(len(grads))], nodes[random.IntN(len(nodes))]}) {
			roots := G.Nodes{root, other}
			ok(t, G.NewTapeMachine(g.SubgraphRoots(roots...)).RunAll())
			// The machine may write over a root that the other needs, as over any value in between.
			if other != root && graph.Reach(other)[root] {
				roots = G.Nodes{other}
			} else if graph.Reach(root)[other] {
				roots = G.Nodes{root}
			}
			for _, n := range slices.Concat(roots, nodes[:3]) {
				seen = append(seen, values.Floats(n.Value())...)
			}
		}
	}
	return seen, faults
}
