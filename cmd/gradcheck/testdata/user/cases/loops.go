package main

import (
	"fmt"
	"os"
	"sync"

	G "gorgonia.org/gorgonia"

	"example.test/user/model"
)

func log2(x *G.Node) (*G.Node, error) {
	return G.Log2(x) // @log2
}

func init() {
	cases["right"] = func() { model.OnTape(G.Tanh).Train(G.NewAdamSolver(), 20) }
	cases["wrong"] = func() { model.OnTape(log2).Train(G.NewAdamSolver(), 20) } // @wrong
	cases["no solver"] = func() { model.OnTape(log2).Run() }
	cases["no solver, right"] = func() { model.OnTape(G.Tanh).Run() }
	cases["no solver, Lisp"] = func() {
		cost := model.Cost(scale(3), model.Input(2, 3))
		model.Must(G.NewLispMachine(cost.Graph()).RunAll())
	}
	cases["forward only"] = func() {
		cost := model.Cost(log2, model.Input(2, 3))
		model.Must(G.NewTapeMachine(cost.Graph()).RunAll())
		model.Must(G.NewLispMachine(cost.Graph(), G.ExecuteFwdOnly()).RunAll())
	}
	cases["a warning"] = func() {
		readTwice := func(x *G.Node) (*G.Node, error) {
			p := G.Must(G.SoftMax(x))
			p = G.Must(G.Log(p))
			return G.Add(G.Must(G.Sin(p)), p)
		}
		model.OnTape(readTwice).Run()
	}
	cases["exit 0"] = func() {
		model.OnTape(log2).Run()
		os.Exit(0)
	}
	cases["exit 5"] = func() {
		model.OnTape(log2).Run()
		os.Exit(5)
	}
	cases["endless"] = func() {
		net := model.OnTape(G.Tanh)
		solver := G.NewAdamSolver()
		for step := 1; ; step++ {
			fmt.Println("step", step)
			net.Train(solver, 1)
		}
	}
	cases["extra run"] = func() {
		net := model.OnTape(G.Tanh)
		solver := G.NewAdamSolver()
		net.Train(solver, 5)
		net.Run()
		net.Train(solver, 5)
	}
	cases["no Reset"] = func() {
		net := model.OnTape(G.Tanh)
		solver := G.NewAdamSolver()
		net.Train(solver, 1)
		model.Must(net.Machine.RunAll())
		net.Step(solver)
	}
	withUnusedSolver := func(f model.Unary) func() {
		return func() {
			G.NewAdamSolver()
			net := model.OnTape(f)
			for i := 0; i < 3; i++ {
				net.Run()
			}
		}
	}
	cases["an unused solver"] = withUnusedSolver(log2)
	cases["an unused solver, right"] = withUnusedSolver(G.Tanh)
	// The solver trains only b, whose gradient does not pass through f.
	besideASolver := func(f model.Unary, rate float64) func() {
		return func() {
			w := model.Input(2, 3)
			b := G.NodeFromAny(w.Graph(), model.Values(2, 3), G.WithName("b"))
			_, err := G.Grad(G.Must(G.Add(model.Cost(f, w), model.Cost(G.Sin, b))), w, b)
			model.Must(err)
			net := model.Net{W: b, Machine: G.NewTapeMachine(w.Graph(), G.BindDualValues(w, b))}
			solver := G.NewAdamSolver()
			for step := 0; step < 4; step++ {
				net.Train(solver, 1)
				grad, _ := w.Grad()
				for i, slope := range grad.Data().([]float64) {
					w.Value().Data().([]float64)[i] -= rate * slope
				}
				G.ZeroValue(grad)
			}
		}
	}
	cases["by hand beside a solver"] = besideASolver(log2, 0.01)
	cases["by hand beside a solver, right"] = besideASolver(G.Tanh, 0.01)
	cases["frozen beside a solver"] = besideASolver(log2, 0)
	cases["lifted"] = func() {
		model.OnTape(func(x *G.Node) (*G.Node, error) {
			return G.Lift1(G.Log2)(x).Node(), nil // @lifted
		}).Run()
	}
	cases["clipped"] = func() {
		net := model.OnTape(G.Tanh)
		solver := G.NewAdamSolver()
		net.Run()
		grad, _ := net.W.Grad()
		for i := range grad.Data().([]float64) {
			grad.Data().([]float64)[i] /= 2
		}
		net.Step(solver)
	}
	cases["NaN"] = func() {
		root := func(x *G.Node) (*G.Node, error) {
			return G.Sqrt(G.Must(G.Neg(x))) // @NaN
		}
		model.OnTape(root).Train(G.NewAdamSolver(), 3)
	}
	cases["a solver for each step"] = func() {
		net := model.OnTape(G.Tanh)
		for i := 0; i < 100; i++ {
			net.Train(G.NewVanillaSolver(), 1)
		}
	}
	cases["a solver for each step, and a late extra run"] = func() {
		net := model.OnTape(G.Tanh)
		for step := 1; step <= 60; step++ {
			if step == 51 {
				net.Run()
			}
			net.Train(G.NewVanillaSolver(), 1)
		}
	}
	cases["many short trainings"] = func() {
		flat := func(x *G.Node) (*G.Node, error) { // its gradient is zero, which is worth a warning only if it stays so
			return G.Add(G.Must(G.Rectify(G.Must(G.Neg(x)))), G.NewConstant(1.0))
		}
		for i := 0; i < 20; i++ {
			model.OnTape(flat).Train(G.NewVanillaSolver(), 1)
		}
	}
	cases["a graph for each step"] = func() {
		for i := 0; i < 100; i++ {
			model.OnTape(G.Tanh).Run()
		}
		model.OnTape(log2).Run()
	}
	cases["goroutines"] = func() {
		shared := G.NewVanillaSolver()
		var all sync.WaitGroup
		for _, f := range []model.Unary{G.Tanh, log2, G.Sin, log2} {
			all.Add(1)
			go func(f model.Unary) {
				defer all.Done()
				model.OnTape(f).Train(G.NewAdamSolver(), 8)
				model.OnTape(f).Train(shared, 2)
			}(f)
		}
		all.Wait()
	}
	cases["the solver panics"] = func() {
		defer func() { fmt.Println(recover() != nil) }()
		w := G.NewScalar(G.NewGraph(), G.Float64, G.WithName("w"), G.WithValue(2.0))
		G.Must(G.Square(w))
		model.Must(G.NewLispMachine(w.Graph()).RunAll())
		_ = G.NewAdamW().Step(G.NodesToValueGrads(G.Nodes{w}))
	}
	cases["early graph"] = func() {
		w := G.NodeFromAny(early, model.Values(2, 3), G.WithName("w"))
		model.Cost(scale(3), w)
		model.Must(G.NewLispMachine(early).RunAll())
	}

	// Each of these prints the gradient of log₂ at 2, which is 0.7213.
	slope := func(machineOf func(w, cost *G.Node) G.VM) {
		w := G.NewScalar(G.NewGraph(), G.Float64, G.WithName("w"), G.WithValue(2.0))
		cost := G.Must(log2(w))
		model.Must(machineOf(w, cost).RunAll())
		grad, _ := w.Grad()
		fmt.Printf("%.4f\n", grad.Data())
	}
	gradient := func(w, cost *G.Node) *G.Node {
		grads, err := G.Grad(cost, w)
		model.Must(err)
		return grads[0]
	}
	cases["slopes"] = func() {
		slope(func(w, cost *G.Node) G.VM {
			gradient(w, cost)
			return G.NewTapeMachine(w.Graph())
		})
		slope(func(w, cost *G.Node) G.VM { return G.NewLispMachine(w.Graph()) })
		slope(func(w, cost *G.Node) G.VM { return G.NewLispMachine(w.Graph().SubgraphRoots(cost)) })
		slope(func(w, cost *G.Node) G.VM {
			grads, err := G.Backpropagate(G.Nodes{cost}, G.Nodes{w.Graph().Constant(G.NewF64(1))}, G.Nodes{w})
			model.Must(err)
			return G.NewTapeMachine(w.Graph().SubgraphRoots(cost, grads[0]))
		})
		slope(func(w, cost *G.Node) G.VM {
			program, places, err := G.CompileFunction(w.Graph(), G.Nodes{w}, G.Nodes{cost, gradient(w, cost)})
			model.Must(err)
			return G.NewTapeMachine(w.Graph(), G.WithPrecompiled(program, places))
		})
	}
}
