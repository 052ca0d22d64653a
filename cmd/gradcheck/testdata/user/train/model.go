package main

import G "gorgonia.org/gorgonia"

func newModel(g *G.ExprGraph) (cost *G.Node, learnables G.Nodes) {
	matrix := func(name string, rows, columns int) *G.Node {
		return G.NewMatrix(g, G.Float64, G.WithName(name), G.WithShape(rows, columns), G.WithInit(G.GlorotN(1)))
	}
	x := matrix("x", 16, 4)
	w1 := matrix("w1", 4, 8)
	w2 := matrix("w2", 8, 2)

	hidden := G.Must(G.Tanh(G.Must(G.Mul(x, w1))))
	hidden = G.Must(G.Dropout(hidden, 0.1))
	output := G.Must(G.Mul(hidden, w2))
	return G.Must(G.Mean(G.Must(G.Square(output)))), G.Nodes{w1, w2}
}
