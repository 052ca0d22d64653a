package main

import (
	"math"
	"math/rand/v2"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const (
	points = 32
	hidden = 8
)

// network fits a sine with one hidden layer. G.Grad has been called on its cost.
type network struct {
	cost    *G.Node
	weights G.Nodes
}

func newNetwork() network {
	g := G.NewGraph()
	rng := rand.New(rand.NewPCG(1, 1))
	random := func(int) float64 { return rng.NormFloat64() }
	position := func(i int) float64 { return 6*float64(i)/points - 3 }

	x := matrix(g, "x", points, 1, position)
	y := matrix(g, "y", points, 1, func(i int) float64 { return math.Sin(position(i)) })
	w1 := matrix(g, "w1", 1, hidden, random)
	b1 := matrix(g, "b1", 1, hidden, random)
	w2 := matrix(g, "w2", hidden, 1, func(i int) float64 { return random(i) / 10 })

	h := G.Must(G.BroadcastAdd(G.Must(G.Mul(x, w1)), b1, nil, []byte{0}))
	h = G.Must(G.Tanh(normalise(h)))
	prediction := G.Must(G.Mul(h, w2))
	cost := G.Must(G.Mean(G.Must(G.Square(G.Must(G.Sub(prediction, y))))))

	weights := G.Nodes{w1, b1, w2}
	if _, err := G.Grad(cost, weights...); err != nil {
		panic(err)
	}
	return network{cost: cost, weights: weights}
}

// normalise divides each row of h by its root mean square, as RMSNorm does.
func normalise(h *G.Node) *G.Node {
	meanSquare := G.Must(G.Mean(G.Must(G.Square(h)), 1))
	scale := G.Must(G.InverseSqrt(G.Must(G.Add(meanSquare, G.NewConstant(1e-6)))))
	return G.Must(G.BroadcastHadamardProd(h, scale, nil, []byte{1}))
}

// matrix returns an input node whose i-th element, in row-major order, is element(i).
func matrix(g *G.ExprGraph, name string, rows, columns int, element func(i int) float64) *G.Node {
	data := make([]float64, rows*columns)
	for i := range data {
		data[i] = element(i)
	}
	return G.NodeFromAny(g, tensor.New(tensor.WithShape(rows, columns), tensor.WithBacking(data)), G.WithName(name))
}
