"""Times PyTorch's and JAX's gradient checkers on the workloads of the benchmarks.

    python internal/proof/peers.py [name ...]

With no names it times them all. The six networks follow internal/testkit/networks, but in float64,
which PyTorch's checker needs. Both libraries install from conda-forge, as pytorch-cpu and jax.
"""

import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from jax.test_util import check_grads

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(1)


def op(lib, convert):
    return lambda a, b: lib.tanh(a @ b), [rng.normal(size=(4, 5)), rng.normal(size=(5, 3)) / 2]


def net(widths, batch):
    def make(lib, convert):
        x, y = (convert(rng.normal(size=(batch, width))) for width in (widths[0], widths[-1]))

        def cost(*weights):
            h = x
            for w in weights[:-1]:
                h = lib.tanh(h @ w)
            return ((h @ weights[-1] - y) ** 2).mean()

        return cost, [rng.normal(size=shape) / shape[0] ** 0.5 for shape in zip(widths, widths[1:])]

    return make


def normal(*shape, mean=0.0, deviation=1.0):
    return torch.tensor(rng.normal(mean, deviation, shape))


def matrix(rows, columns):
    return [normal(rows, columns, deviation=rows**-0.5)]


def dense(rows, columns):
    return matrix(rows, columns) + [normal(columns, deviation=0.1)]


def filters(before, after):
    return [normal(after, before, 3, 3, deviation=(9 * before) ** -0.5)]


# Each network returns its weights, and a function from an iterator over them to a prediction.


def convnet():
    x = normal(16, 1, 28, 28)

    def predict(w):
        h = x
        for _ in range(3):
            h = F.max_pool2d(F.conv2d(h, next(w), padding=1).relu(), 2)
        return (h.flatten(1) @ next(w) + next(w)).relu() @ next(w) + next(w)

    return filters(1, 32) + filters(32, 64) + filters(64, 128) + dense(128 * 9, 625) + dense(625, 10), predict


def resnet():
    x = normal(8, 3, 16, 16)

    def predict(w):
        def normalised(h):
            return F.batch_norm(F.conv2d(h, next(w), padding=1), None, None, next(w), next(w), training=True)

        h = F.conv2d(x, next(w), padding=1)
        for _ in range(6):
            h = (h + normalised(normalised(h).relu())).relu()
        return h.flatten(1) @ next(w) + next(w)

    weights = filters(3, 16)
    for _ in range(12):
        weights += filters(16, 16) + [normal(16, mean=1, deviation=0.1), normal(16, deviation=0.1)]
    return weights + dense(16**3, 10), predict


def deep(layers):
    x = normal(32, 128)

    def predict(w):
        h = x
        for _ in range(layers):
            h = h + (h @ next(w) + next(w)).tanh()
        return h

    return [w for _ in range(layers) for w in dense(128, 128)], predict


def lstm():
    steps, states = normal(20, 32, 64), normal(2, 32, 128)

    def predict(w):
        gates = [(next(w), next(w)) for _ in range(4)]
        hidden, cell = states
        for x in steps:
            enter, forget, candidate, out = (x @ a + hidden @ b for a, b in gates)
            cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            hidden = out.sigmoid() * cell.tanh()
        return hidden

    return [w for _ in range(4) for w in matrix(64, 128) + matrix(128, 128)], predict


def attention():
    x = normal(64, 128)

    def predict(w):
        h = x
        for _ in range(4):
            query, key, value = (h @ next(w) for _ in range(3))
            h = h + (query @ key.T * 128**-0.5).softmax(-1) @ value @ next(w)
            h = h + (h @ next(w) + next(w)).relu() @ next(w) + next(w)
        return h

    weights = []
    for _ in range(4):
        weights += [w for _ in range(4) for w in matrix(128, 128)] + dense(128, 512) + dense(512, 128)
    return weights, predict


def median_ms(check, runs=21):
    check()  # JAX compiles on the first call
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        check()
        times.append(time.perf_counter() - start)
    return f"{1e3 * statistics.median(times):.4g} ms"


def time_workload(name, make):
    f, arrays = make(torch, torch.tensor)
    inputs = tuple(torch.tensor(a, requires_grad=True) for a in arrays)
    slow = "not run" if name == "large" else median_ms(lambda: torch.autograd.gradcheck(f, inputs))
    fast = median_ms(lambda: torch.autograd.gradcheck(f, inputs, fast_mode=True))
    g, arrays = make(jnp, jnp.asarray)
    args = tuple(jnp.asarray(a) for a in arrays)
    # JAX's default step fails the right gradient of the large net.
    theirs = median_ms(lambda: check_grads(g, args, order=1, modes=["rev"], eps=1e-6))
    print(f"{name}: gradcheck {slow}, fast mode {fast}, check_grads {theirs}")


def time_network(name, make):
    weights, predict = make()
    targets = normal(*predict(iter(weights)).shape)
    inputs = tuple(w.requires_grad_() for w in weights)

    def cost(*w):
        return ((predict(iter(w)) - targets) ** 2).mean()

    one_pass = median_ms(lambda: torch.autograd.grad(cost(*inputs), inputs), runs=7)
    fast = median_ms(lambda: torch.autograd.gradcheck(cost, inputs, fast_mode=True), runs=7)
    print(f"{name}: {len(inputs)} tensors, a pass {one_pass}, fast mode {fast}")


workloads = {"op": op, "small": net([32, 32, 32, 10], 16), "large": net([784, 1024, 256, 10], 32)}
networks = {
    "convnet": convnet,
    "resnet": resnet,
    "deep10": lambda: deep(10),
    "deep100": lambda: deep(100),
    "lstm": lstm,
    "attention": attention,
}

print(f"PyTorch {torch.__version__}, JAX {jax.__version__}")
for name in sys.argv[1:] or [*workloads, *networks]:
    if name in workloads:
        time_workload(name, workloads[name])
    else:
        time_network(name, networks[name])
