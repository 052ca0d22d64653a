package gradcheck_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gradcheck/gradcheck"
	"github.com/gradcheck/gradcheck/internal/values"
	"github.com/gradcheck/gradcheck/ops_extra"
)

// healthySteps is past the patience of every warning.
const healthySteps = 130

// watchFunc wraps a solver in a Watcher that has no cost.
type watchFunc = func(G.Solver) G.Solver

var (
	tapeOnly     = []setting{tape32}
	bothMachines = []setting{tape32, lisp64}
	bothDtypes   = []setting{tape32, tape64}
)

func relu(x *G.Node) *G.Node { return G.Must(ops_extra.Relu(x)) }

func (r *rig) hinge(h *G.Node) *G.Node {
	margin := G.Must(G.HadamardProd(r.dense(h, 1), r.y))
	return G.Must(G.Mean(G.Must(G.Rectify(G.Must(G.Sub(r.filled("ones", 1, rigRows, 1), margin))))))
}

func (r *rig) logistic(logits, targets *G.Node) *G.Node {
	return G.Must(G.Mean(G.Must(ops_extra.BinaryCrossEntropyWithLogits(logits, targets))))
}

func (r *rig) filled(name string, x float64, dims ...int) *G.Node {
	return G.NodeFromAny(r.g, r.value(slices.Repeat(numbers{x}, values.Size(dims)), dims...), G.WithName(name))
}

// trainOnOneBatch trains to convergence.
func (r *rig) trainOnOneBatch(solver G.Solver, steps int) {
	for range steps {
		r.run()
		must(r.t, solver.Step(r.model()))
	}
}

func (r *rig) transformerBlock(h *G.Node) *G.Node {
	query := r.dense(h, rigWidth)
	key := r.dense(h, rigWidth)
	scores := G.Must(ops_extra.MatMul(query, key, false, true))
	attended := G.Must(G.Mul(G.Must(ops_extra.SoftMax(scores, 1)), r.dense(h, rigWidth)))
	scale := r.learnable(0, rigWidth)
	values.AddTo(scale.Value(), slices.Repeat(numbers{1}, rigWidth))
	h = G.Must(ops_extra.LayerNorm(G.Must(G.Add(h, attended)), scale, r.learnable(0, rigWidth), 1e-5))
	return G.Must(G.Add(h, r.dense(G.Must(ops_extra.GELU(r.dense(h, rigWidth))), rigWidth)))
}

// trainGAN trains a critic and a generator in a graph each, with one Watcher. The generator's graph has
// the critic's weights too, with gradients that no solver uses.
func trainGAN(r *rig, solver G.Solver, criticSteps int) {
	critic := newRig(r.t, r.setting)
	critic.prefix = "critic "
	labels := critic.filled("labels", 0, rigRows, 1)
	values.AddTo(labels.Value(), slices.Repeat(numbers{1, 0}, rigRows/2))
	critic.minimise(critic.logistic(critic.dense(critic.hidden(critic.x), 1), labels))

	fake := r.dense(r.hidden(r.x), rigFeatures)
	own := len(r.learnables)
	logits := r.dense(r.hidden(fake), 1)
	r.share(r.learnables[own:], critic.learnables)
	var faked G.Value
	G.Read(fake, &faked)
	r.minimise(r.logistic(logits, r.filled("ones", 1, rigRows, 1)))
	r.learnables = r.learnables[:own]

	for range healthySteps / 2 {
		must(r.t, r.step(solver, nil))
		for range criticSteps {
			batch := slices.Clone(values.Floats(faked))
			for row := 0; row < rigRows; row += 2 {
				copy(batch[row*rigFeatures:], values.Floats(r.random(0.5, rigFeatures)))
			}
			must(r.t, G.Let(critic.x, r.value(batch, rigRows, rigFeatures)))
			critic.run()
			must(r.t, solver.Step(critic.model()))
		}
	}
}

// stepOnScaledBatch makes a step whose features and targets are multiplied by a factor.
func (r *rig) stepOnScaledBatch(solver G.Solver, factor float64) {
	r.nextBatch()
	addScaled(r.x.Value(), factor-1, r.x.Value())
	addScaled(r.y.Value(), factor-1, r.y.Value())
	r.run()
	must(r.t, solver.Step(r.model()))
}

// healthyLoops are loops that nobody would want a warning on.
var healthyLoops = []struct {
	name     string
	settings []setting
	noEffect bool // it has a bias without effect
	train    func(r *rig, watch watchFunc)
}{
	{"an MLP", bothMachines, false, func(r *rig, watch watchFunc) {
		r.fit(r.hidden(r.x)).train(watch(adam()), healthySteps, nil)
	}},
	{"Rectify and momentum", bothMachines, false, func(r *rig, watch watchFunc) {
		r.fit(G.Must(G.Rectify(r.dense(r.x, rigWidth)))).train(watch(G.NewMomentum(G.WithLearnRate(0.01))), healthySteps, nil)
	}},
	{"BatchNorm after a bias", tapeOnly, true, func(r *rig, watch watchFunc) {
		h, _ := r.batchNorm(r.dense(r.x, rigWidth))
		r.fit(G.Must(G.Tanh(h))).train(watch(descent(0.05)), healthySteps, nil)
	}},
	{"a transformer", bothMachines, true, func(r *rig, watch watchFunc) {
		r.fit(r.transformerBlock(r.dense(r.x, rigWidth))).train(watch(descent(0.01)), healthySteps, nil)
	}},
	{"a transformer with a warm-up from 0", tapeOnly, true, func(r *rig, watch watchFunc) {
		r.fit(r.transformerBlock(r.dense(r.x, rigWidth)))
		inner := adam()
		solver := watch(inner)
		for step := range healthySteps {
			G.WithLearnRate(1e-3 * float64(step) / 1000)(inner)
			must(r.t, r.step(solver, nil))
		}
	}},
	{"a GAN", tapeOnly, false, func(r *rig, watch watchFunc) { trainGAN(r, watch(descent(0.05)), 1) }},
	{"a GAN whose critic is frozen", tapeOnly, false, func(r *rig, watch watchFunc) { trainGAN(r, watch(adam()), 0) }},
	{"an L1 loss and an L1 penalty", bothMachines, false, func(r *rig, watch watchFunc) {
		loss := G.Must(G.Mean(G.Must(G.Abs(G.Must(G.Sub(r.dense(r.x, 1), r.y))))))
		penalty := G.Must(G.Mul(r.constant(0.01), G.Must(G.Sum(G.Must(G.Abs(r.learnables[0]))))))
		r.minimise(G.Must(G.Add(loss, penalty))).train(watch(descent(0.02)), healthySteps, nil)
	}},
	{"a hinge loss that is satisfied", bothMachines, false, func(r *rig, watch watchFunc) {
		r.minimise(r.hinge(r.hidden(r.x))).trainOnOneBatch(watch(descent(0.5)), healthySteps)
	}},
	{"a hinge loss with a penalty", bothMachines, false, func(r *rig, watch watchFunc) {
		loss := r.hinge(r.hidden(r.x))
		penalty := G.Must(G.Mul(r.constant(1e-4), sumOfSquares(r.learnables[0])))
		r.minimise(G.Must(G.Add(loss, penalty))).trainOnOneBatch(watch(descent(0.5)), healthySteps)
	}},
	{"a hinge loss with prefetched batches", bothMachines, false, func(r *rig, watch watchFunc) {
		r.minimise(r.hinge(r.x))
		solver := watch(descent(2))
		for range healthySteps {
			r.run()
			r.nextBatch()
			must(r.t, solver.Step(r.model()))
		}
	}},
	{"unscaled data", bothMachines, false, func(r *rig, watch watchFunc) {
		r.fit(r.x)
		solver := watch(adam())
		for range healthySteps {
			r.stepOnScaledBatch(solver, 2e4)
		}
	}},
	{"a few hard examples among easy ones", bothMachines, false, func(r *rig, watch watchFunc) {
		r.fit(r.x)
		solver := watch(descent(0.01))
		for step := range healthySteps {
			factor := 1e-5
			if step%40 == 2 {
				factor = 1
			}
			r.stepOnScaledBatch(solver, factor)
		}
	}},
	{"fine-tuning, with gradients of the head alone", bothMachines, false, func(r *rig, watch watchFunc) {
		h := r.hidden(r.hidden(r.x))
		r.learnables = nil
		r.prefix = "head "
		r.fit(h).train(watch(adam()), healthySteps, nil)
	}},
	{"fine-tuning, and then all layers", tapeOnly, false, func(r *rig, watch watchFunc) {
		r.fit(r.hidden(r.hidden(r.x)))
		all := r.learnables
		solver := watch(descent(0.05))
		r.learnables = all[4:]
		r.train(solver, healthySteps/2, nil)
		r.learnables = all
		clearGradients(all)
		r.train(solver, healthySteps/2, nil)
	}},
	{"layers that start at zero", bothMachines, false, func(r *rig, watch watchFunc) {
		h := r.hidden(r.x)
		h = G.Must(G.Add(h, r.scaledDense(r.hidden(h), rigWidth, 0)))
		r.minimise(meanSquare(G.Must(G.Sub(r.scaledDense(h, 1, 0), r.y)))).train(watch(descent(0.05)), healthySteps, nil)
	}},
	{"convergence to rounding", bothDtypes, false, func(r *rig, watch watchFunc) {
		r.fit(r.x).trainOnOneBatch(watch(G.NewMomentum(G.WithLearnRate(0.1), G.WithMomentum(0.6))), 4*healthySteps)
	}},
	{"convergence with weight decay by hand", bothDtypes, false, func(r *rig, watch watchFunc) {
		r.fit(r.x)
		solver := watch(descent(0.2))
		for range 4 * healthySteps {
			r.run()
			addScaled(r.learnables[0].Value(), -1e-6, r.learnables[0].Value())
			must(r.t, solver.Step(r.model()))
		}
	}},
	{"Dropout", bothMachines, false, func(r *rig, watch watchFunc) {
		h := G.Must(ops_extra.Dropout(relu(r.dense(r.x, rigWidth)), 0.3, 1))
		r.fit(h).train(watch(G.NewRMSPropSolver()), healthySteps, nil)
	}},
	{"Gorgonia's Dropout", bothMachines, false, func(r *rig, watch watchFunc) {
		r.fit(G.Must(G.Dropout(r.hidden(r.x), 0.5))).train(watch(adam()), healthySteps, nil)
	}},
	{"an RNN that carries its state", bothMachines, false, func(r *rig, watch watchFunc) {
		state := r.input("state", 0, rigRows, rigWidth)
		recurrent := G.Must(G.Mul(state, r.learnable(0.3, rigWidth, rigWidth)))
		next := G.Must(G.Tanh(G.Must(G.Add(r.dense(r.x, rigWidth), recurrent))))
		var carried G.Value
		if r.machine == gradcheck.Tape {
			G.Read(next, &carried)
		}
		r.fit(next).train(watch(adam()), healthySteps, func() {
			if r.machine == gradcheck.Lisp {
				carried = next.Value()
			}
			must(r.t, G.Let(state, values.Clone(carried)))
		})
	}},
	{"embeddings, most of them unused", tapeOnly, false, func(r *rig, watch watchFunc) {
		tokens := G.NodeFromAny(r.g, gradcheck.NewTensor([]int{0, 3, 3, 7, 1, 0, 2, 9}), G.WithName("tokens"))
		r.fit(G.Must(ops_extra.Gather(r.learnable(1, 60, rigWidth), tokens))).train(watch(adam()), healthySteps, nil)
	}},
	{"a classifier that becomes sure", tapeOnly, false, func(r *rig, watch watchFunc) {
		labels := G.NodeFromAny(r.g, gradcheck.NewTensor([]int{0, 1, 2, 0, 1, 2, 0, 1}), G.WithName("labels"))
		loss, _, err := ops_extra.SparseSoftmaxCrossEntropyWithLogits(r.dense(relu(r.dense(r.x, 16)), 3), labels)
		must(r.t, err)
		r.minimise(G.Must(G.Mean(loss))).trainOnOneBatch(watch(G.NewAdamSolver(G.WithLearnRate(0.3))), healthySteps)
	}},
	{"a variational autoencoder", tapeOnly, false, func(r *rig, watch watchFunc) {
		mean := r.dense(r.x, 2)
		logSpread := r.dense(r.x, 2)
		spread := G.Must(G.Exp(logSpread))
		code := G.Must(G.Add(mean, G.Must(G.HadamardProd(spread, G.GaussianRandomNode(r.g, r.dtype, 0, 1, rigRows, 2)))))
		divergence := G.Must(G.Sub(G.Must(G.Add(meanSquare(mean), meanSquare(spread))), G.Must(G.Mean(logSpread))))
		loss := meanSquare(G.Must(G.Sub(r.dense(code, rigFeatures), r.x)))
		r.minimise(G.Must(G.Add(loss, divergence))).train(watch(adam()), healthySteps, nil)
	}},
	{"a cost that falls through zero", bothMachines, false, func(r *rig, watch watchFunc) {
		reward := G.Must(G.Mean(G.Must(G.HadamardProd(G.Must(G.Tanh(r.dense(r.hidden(r.x), 1))), r.y))))
		r.minimise(G.Must(G.Neg(reward))).train(watch(adam()), healthySteps, nil)
	}},
	{"a deep residual network", tapeOnly, false, func(r *rig, watch watchFunc) {
		h := r.dense(r.x, rigWidth)
		for range 8 {
			h = G.Must(G.Add(h, r.scaledDense(G.Must(G.Sigmoid(h)), rigWidth, 1/math.Sqrt(8))))
		}
		r.fit(h).train(watch(G.NewAdamSolver(G.WithClip(1), G.WithL2Reg(1e-4), G.WithBatchSize(rigRows))), healthySteps, nil)
	}},
}

func TestAHealthyLoopGetsNoWarning(t *testing.T) {
	for _, c := range healthyLoops {
		t.Run(c.name, func(t *testing.T) {
			within(t, c.settings, func(t *testing.T, s setting) {
				var log journal
				var w *gradcheck.Watcher
				c.train(newRig(t, s), func(solver G.Solver) G.Solver {
					w = gradcheck.Watch(solver, nil, log.option())
					return w
				})
				wantNoWarning(t, w.Report())
				if c.noEffect {
					log.wantLines(t, "INFO gradcheck: The terms of the gradient")
				} else {
					log.wantLines(t)
				}
				if checks := checksOf(t, w); checks < 7 || checks > 20 || strings.Contains(w.String(), "could not be made") {
					t.Errorf("want the checks of the schedule, got\n%v", w)
				}
			})
		})
	}
}
