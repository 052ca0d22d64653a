package replay

import (
	"math/rand/v2"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
)

// In these graphs any node may be read again much later, directly or through a reshape that shares its buffer.
func TestNoBufferIsReusedWhileItIsStillRead(t *testing.T) {
	for seed := range uint64(30) {
		f := func(x *G.Node) (*G.Node, error) {
			rng := rand.New(rand.NewPCG(seed, 1))
			nodes := G.Nodes{x}
			for range 12 {
				last := nodes[len(nodes)-1]
				earlier := nodes[rng.IntN(len(nodes))]
				next := []function{
					G.Sin,
					chain(reshape(8, 8), reshape(imageForm.Shape...)),
					func(x *G.Node) (*G.Node, error) { return G.Add(x, earlier) },
					with(G.Sub, chain(sumAlong(), G.Tanh)),
				}[rng.IntN(4)]
				nodes = append(nodes, G.Must(next(last)))
			}
			return nodes[len(nodes)-1], nil
		}
		expectSlopes(t, "a random graph", weightedReplay(t, f, imageForm.New(random(2)(imageForm.Size())), random(1)))
	}
}

func TestAChainNeedsTwoBuffers(t *testing.T) {
	r := replayOf(t, chain(G.Sin, G.Cos, reshape(2, 2), G.Exp, G.Tanh, sumAlong()), vector(G.Float64, 1, 2, 3, 4))
	if !slices.Equal(r.schedule.bufferSizes, []int{4, 4}) {
		t.Errorf("got buffers of the sizes %v", r.schedule.bufferSizes)
	}
}

func TestThePoolGivesTheSmallestBufferThatFits(t *testing.T) {
	var pool bufferPool
	large := pool.take(100)
	small := pool.take(1)
	medium := pool.take(10)
	for _, buffer := range []int{large, small, medium} {
		pool.release(buffer)
	}
	got := []int{pool.take(5), pool.take(200), pool.take(1)}
	if !slices.Equal(got, []int{medium, large, small}) || pool.sizes[large] != 200 {
		t.Errorf("got the buffers %v, and the sizes %v", got, pool.sizes)
	}
}

func TestFillStandsForAChange(t *testing.T) {
	r := replayOf(t, with(G.HadamardProd, G.Square), vector(G.Float64, 1, 2))
	walker := r.NewWalker()
	fill := func(change []float64) { copy(change, []float64{1, -1}) }
	got := []float64{
		walker.Walk([]Move{{Node: r.input(), Fill: fill}}, Options{}).Value,
		walker.Walk(nil, Options{}).Value,
	}
	expectNear(t, "3x², and then no move", got, []float64{3 - 12, 0}, 0)
}

func TestOneElementIsCheapUntilAnOpSpreadsIt(t *testing.T) {
	x := vector(G.Float64, random(2)(10000)...)
	for name, c := range map[string]struct {
		f           function
		least, most float64 // the share of the full work
	}{
		"elementwise": {chain(G.Sin, G.Exp, sumAlong()), 0.001, 0.01},
		"matrices":    {chain(reshape(100, 100), with(G.Mul, G.Sin)), 0.01, 0.1},
		"broadcast":   {with(G.Add, sumAlong()), 0.5, 1},
		"softmax":     {chain(softMaxAlong(0), G.Sin), 0.99, 1.01},
	} {
		r := replayOf(t, c.f, x)
		share := r.Work(r.input()) / r.FullWork()
		if share < c.least || share > c.most {
			t.Errorf("%s: one element costs %v of all", name, share)
		}
	}
}
