package live

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck/internal/adapter"
	"github.com/gradcheck/gradcheck/internal/graph"
	"github.com/gradcheck/gradcheck/internal/values"
)

// LooksFrozen reports whether the idle learnables of a cost are whole layers that come before or after
// all the trained ones, as in fine-tuning or in a GAN. One that was forgotten stands among or beside
// the trained ones, or is only a bias.
func LooksFrozen(cost *G.Node, idle, trained G.Nodes) bool {
	order, _ := graph.Ancestors(G.Nodes{cost}) // a check reports a broken graph
	idleReaders := firstReaders(order, idle)
	trainedReaders := firstReaders(order, trained)
	if len(idleReaders) == 0 || len(trainedReaders) == 0 {
		return false
	}
	first := slices.Min(trainedReaders)
	last := slices.Max(trainedReaders)
	if slices.ContainsFunc(idleReaders, func(i int) bool { return first <= i && i <= last }) {
		return false
	}
	return slices.ContainsFunc(idle, func(n *G.Node) bool {
		return isMatrix(n) && inSeries(order, G.Nodes{n}, trained)
	})
}

// firstReaders returns, for each of some leaves, the position of the first op that combines it with
// anything else.
func firstReaders(order, leaves G.Nodes) (positions []int) {
	sourceOf := map[*G.Node]*G.Node{} // for a leaf, and for what is made of it alone
	for _, n := range leaves {
		sourceOf[n] = n
	}
	done := graph.NodeSet{}
	for i, n := range order {
		operands := adapter.Operands(n)
		for _, operand := range operands {
			leaf := sourceOf[operand]
			switch {
			case leaf == nil, done[leaf]:
			case len(operands) == 1:
				sourceOf[n] = leaf
			default:
				done[leaf] = true
				positions = append(positions, i)
			}
		}
	}
	return positions
}

// inSeries reports whether the layer of one of a feeds that of one of b, or the other way round. The
// op that first reads a learnable stands for its layer.
func inSeries(order, a, b G.Nodes) bool {
	feeds := func(from, to G.Nodes) bool {
		return slices.ContainsFunc(firstReaders(order, to), func(i int) bool {
			upstream := graph.Reach(order[i])
			isLayer := order[i].Shape().TotalSize() > 1 // and not the sum of two costs
			return isLayer && slices.ContainsFunc(from, func(n *G.Node) bool { return upstream[n] })
		})
	}
	return feeds(b, a) || feeds(a, b)
}

func isMatrix(n *G.Node) bool {
	return len(n.Shape()) >= 2 && values.Size(n.Shape()) > slices.Max(n.Shape())
}
