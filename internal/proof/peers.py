"""Times PyTorch's and JAX's gradient checkers on the workloads of bench_test.go.

    python internal/proof/peers.py

Both install from conda-forge, as pytorch-cpu and jax.
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import torch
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


def median_ms(check):
    check()  # JAX compiles on the first call
    times = []
    for _ in range(21):
        start = time.perf_counter()
        check()
        times.append(time.perf_counter() - start)
    return f"{1e3 * statistics.median(times):.3g} ms"


print(f"PyTorch {torch.__version__}, JAX {jax.__version__}")
for name, make in [("op", op), ("small", net([32, 32, 32, 10], 16)), ("large", net([784, 1024, 256, 10], 32))]:
    f, arrays = make(torch, torch.tensor)
    inputs = tuple(torch.tensor(a, requires_grad=True) for a in arrays)
    slow = "not run" if name == "large" else median_ms(lambda: torch.autograd.gradcheck(f, inputs))
    fast = median_ms(lambda: torch.autograd.gradcheck(f, inputs, fast_mode=True))
    g, arrays = make(jnp, jnp.asarray)
    args = tuple(jnp.asarray(a) for a in arrays)
    # JAX's default step fails the right gradient of the large net.
    theirs = median_ms(lambda: check_grads(g, args, order=1, modes=["rev"], eps=1e-6))
    print(f"{name}: gradcheck {slow}, fast mode {fast}, check_grads {theirs}")
