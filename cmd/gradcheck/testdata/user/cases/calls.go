package main

import (
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"example.test/user/model"
)

// Each line that is marked "fault" or "warning" must get one such finding, and no other line any.
func init() {
	cases["calls"] = func() {
		functions()
		logarithms()
		merges()
		inputs()
		solvers()
	}
}

func compile(n *G.Node) { G.NewTapeMachine(n.Graph()) }

func functions() {
	G.Must(G.AveragePool1D(model.Input(1, 1, 1, 4), 2, 0, 2)) // @fault
	G.Must(G.AveragePool1D(model.Input(1, 1, 1, 4), 1, 0, 2))
	G.Must(G.MaxPool1D(model.Input(1, 1, 1, 4), 2, 0, 2))

	G.Must(G.Norm(model.Input(3), 0, 1)) // @fault
	G.Must(G.Norm(model.Input(3), 0, 2))
	G.Must(G.Norm(model.Input(3), 0, 4))
	G.Must(G.Norm(G.Must(G.Abs(model.Input(3))), 0, 3))
	G.Must(G.Norm(G.Must(G.Rectify(model.Input(3))), 0, 1))

	G.Must(G.SoftMax(model.Input(3, 1), -1)) // @fault
	G.Must(G.SoftMax(model.Input(3, 1)))
	G.Must(G.SoftMax(model.Input(3, 2), -1))

	compile(G.Must(G.Slice(model.Input(5), G.S(0, 5, 2)))) // @fault
	compile(G.Must(G.Slice(model.Input(6), G.S(0, 6, 2))))
}

func logarithms() {
	softMax := func() *G.Node { return G.Must(G.SoftMax(model.Input(2, 3))) }

	p := softMax()
	G.Must(G.Sum(p))
	G.Must(G.Log(p)) // @fault

	p = softMax()
	logP := G.Must(G.Log(p)) // @fault
	compile(G.Must(G.HadamardProd(p, logP)))

	p = softMax()
	p = G.Must(G.Log(p)) // @warning
	G.Must(G.Sum(p))
	compile(G.Must(G.Exp(p)))

	logP = G.Must(G.Log(G.Must(G.SoftMax(model.Input(2, 3)))))
	G.Must(G.Sum(logP))
	compile(G.Must(G.Exp(logP)))

	compile(G.Must(G.Sum(G.Must(G.Log(softMax())))))

	p = softMax()
	G.Must(G.BinaryXent(p, G.NodeFromAny(p.Graph(), model.Values(2, 3), G.WithName("y")))) // @fault

	x := model.Input(2, 3)
	G.Must(G.Sum(G.Must(G.Log(G.Must(G.SoftMax(x))))))
	compile(G.Must(G.Exp(G.Must(G.Log(G.Must(G.SoftMax(x)))))))

	x = model.Input(2, 3)
	G.Must(G.Sum(G.Must(G.Log(G.Must(G.SoftMax(x))))))
	compile(G.Must(G.SoftMax(x))) // @fault

	logP = G.Must(G.LogSoftMax(model.Input(2, 3)))
	compile(G.Must(G.HadamardProd(G.Must(G.Exp(logP)), logP)))

	x = model.Input(2, 3)
	cost := G.Must(G.Sum(G.Must(G.Pow(G.Must(G.SoftMax(x)), G.NewConstant(2.0)))))
	_, _ = G.Grad(cost, x) // @fault

	x = model.Input(2)
	G.Must(G.BinaryXent(x, G.Must(G.Sin(x))))
	difference := G.Must(G.Sub(G.NewConstant(1.0), G.Must(G.Tanh(x))))
	G.Must(G.Exp(difference))
	G.Must(G.Log(difference)) // @fault
}

func merges() {
	x := model.Input(3, 3)
	G.Must(G.Tanh(x))
	G.Must(G.Tanh(x))
	G.Must(G.Dropout(x, 0.1))
	G.Must(G.Dropout(x, 0.9)) // @fault
	G.Must(G.Dropout(x, 0.1)) // @fault
	G.Must(G.Sparsemax(x, 1))
	G.Must(G.Sparsemax(x, 1))
	G.Must(G.Sparsemax(x, 0)) // @fault
	G.Must(G.SoftMax(x))
	G.Must(G.SoftMax(x))
	G.Must(G.LogSoftMax(x)) // @fault

	G.Must(G.ApplyOp(scaleOp{2}, x))
	G.Must(G.ApplyOp(scaleOp{2}, x))
	G.Must(G.ApplyOp(scaleOp{3}, x)) // @fault

	G.UniformRandomNode(x.Graph(), G.Float64, 0, 1, 3)
	G.UniformRandomNode(x.Graph(), G.Float64, 0, 1, 3) // @fault

	x = model.Input(600)
	G.Must(G.Slice(x, G.S(0, 2)))
	G.Must(G.Slice(x, G.S(0, 2)))
	G.Must(G.Slice(x, G.S(256, 258))) // @fault

	x = model.Input(1, 2, 3, 3)
	filter := G.NodeFromAny(x.Graph(), model.Values(1, 2, 2, 2), G.WithName("filter"))
	kernel := tensor.Shape{2, 2}
	G.Must(G.Conv2d(x, filter, kernel, []int{0, 0}, []int{2, 2}, []int{1, 1}))
	G.Must(G.Conv2d(x, filter, kernel, []int{0, 0}, []int{2, 2}, []int{1, 1}))
	G.Must(G.Conv2d(x, filter, kernel, []int{0, 0}, []int{2, 2}, []int{2, 2})) // @fault
	G.Must(G.GroupNorm(x, x, x, 1, 2, 1e-5))
	G.Must(G.GroupNorm(x, x, x, 1, 2, 1e-5))
	G.Must(G.GroupNorm(x, x, x, 1, 2, 1e-2)) // @fault

	x = model.Input(20)
	G.Must(G.Add(x, G.OneHotVector(9, 20, G.Float64)))
	G.Must(G.Sub(x, G.OneHotVector(9, 20, G.Float64)))
	G.Must(G.Add(x, G.OneHotVector(10, 20, G.Float64))) // @fault
	G.Must(G.Add(x, G.NewConstant(2.0)))
	G.Must(G.Sub(x, G.NewConstant(2.0)))
	G.Must(G.Add(x, G.NewConstant(3.0, G.WithName("c"))))
	G.Must(G.Sub(x, G.NewConstant(4.0, G.WithName("c")))) // @fault
}

func inputs() {
	g := G.NewGraph()
	G.NewVector(g, G.Float64, G.WithShape(2))
	G.NewVector(g, G.Float64, G.WithShape(2)) // @fault

	G.NewVector(g, G.Float64, G.WithShape(2), G.WithName("w"), G.WithInit(G.GlorotN(1)))
	G.NewVector(g, G.Float64, G.WithShape(2), G.WithName("w"))
	G.NewVector(g, G.Float64, G.WithShape(2), G.WithName("w"), G.WithInit(G.Zeroes())) // @fault

	G.NodeFromAny(g, 1.0)
	G.NodeFromAny(g, 1.0)

	G.NewVector(g, G.Float64, G.WithShape(3), G.WithInit(G.Zeroes()))
	bias := G.NewVector(g, G.Float64, G.WithShape(3), G.WithInit(G.Zeroes())) // @fault
	_, _ = G.Grad(G.Must(G.Sum(bias)), bias)
}

type wrapper struct{ G.Solver }

func solvers() {
	step := func(solver G.Solver) { model.OnTape(G.Tanh).Train(solver, 1) }
	step(G.NewAdamW())                      // @fault
	step(G.NewMomentum(G.WithL2Reg(0.1)))   // @fault
	step(G.NewRMSPropSolver(G.WithClip(1))) // @fault
	step(G.NewMomentum(G.WithClip(1)))
	step(G.NewAdamSolver(G.WithL2Reg(0.1), G.WithBatchSize(8), G.WithMomentum(0.5)))
	step(G.NewAdaGradSolver())

	G.NewAdaGradSolver(
		G.WithLearnRate(0.1), // @fault
		G.WithBatchSize(1),
	)
	for _, penalty := range []float64{0, 0, 0.1} {
		G.NewRMSPropSolver(G.WithL1Reg(penalty)) // @fault
	}
	G.WithLearnRate(0.1)(wrapper{G.NewAdamSolver()}) // @fault
}
