"""Records PyTorch's outputs and gradients for ops_extra and models.

Run it from anywhere, with a Python that has PyTorch:

    python internal/testkit/golden/generate.py

It rewrites ops_extra/testdata/pytorch.json and models/testdata/pytorch.json.
A case's name is a key of the table in the Go test, then a slash and a label.
"""

import json
import math
import pathlib
import random

import torch
import torch.nn.functional as F

ROOT = pathlib.Path(__file__).resolve().parents[3]
torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)
rng = random.Random(0)


def sample(shape, draw):
    return torch.tensor([draw() for _ in range(math.prod(shape))]).reshape(shape)


def signed(*shape):
    """Odd multiples of 1/64: short in JSON, exact in float32, and never 0."""
    return sample(shape, lambda: (2 * rng.randrange(-48, 48) + 1) / 64)


def weights(*shape):
    return signed(*shape) / 2


def positive(*shape):
    return signed(*shape).abs() + 0.25


def unit(*shape):
    return sample(shape, lambda: rng.choice([0.0, 0.25, 0.75, 1.0]))


def labels(classes, *shape):
    return sample(shape, lambda: rng.randrange(classes))


def flat(t):
    return t.detach().reshape(-1).tolist()


def encode(t):
    encoded = {"shape": list(t.shape), "data": flat(t)}
    if not t.is_floating_point():
        encoded["integer"] = True
    return encoded


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def case(name, f, *inputs):
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = as_tuple(f(*inputs))
    upstreams = [signed(*y.shape) for y in outputs]
    sum((y * up).sum() for y, up in zip(outputs, upstreams)).backward()
    return {
        "name": name,
        "inputs": [encode(x) for x in inputs],
        "upstreams": [flat(up) for up in upstreams],
        "outputs": [encode(y) for y in outputs],
        "gradients": [flat(x.grad) if x.requires_grad else None for x in inputs],
    }


def second_order(name, f, *inputs):
    """The case whose last input is f's upstream, and whose outputs are f and its gradients."""

    def with_gradients(*args):
        y = f(*args[:-1])
        floats = [x for x in args[:-1] if x.requires_grad]
        return (y, *torch.autograd.grad(y, floats, args[-1], create_graph=True))

    return case(name + "/second order", with_gradients, *inputs, signed(*f(*inputs).shape))


def div_no_nan(x, y):
    zero = y == 0
    return torch.where(zero, 0.0, x / torch.where(zero, 1.0, y))


def sparse_loss(logits, classes):
    rows = F.cross_entropy(logits.reshape(-1, logits.shape[-1]), classes.reshape(-1), reduction="none")
    return rows.reshape(classes.shape)


def sparse_loss_and_backprop(logits, classes):
    return sparse_loss(logits, classes), logits.softmax(-1) - F.one_hot(classes, logits.shape[-1])


def binary_loss(logits, targets):
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def layer_norm(x, scale, bias):
    return F.layer_norm(x, scale.shape, scale, bias, 1e-5)


def split_mix(seed, i):
    mask = 2**64 - 1
    z = (seed + (i + 1) * 0x9E3779B97F4A7C15) & mask
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & mask
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & mask
    return z ^ z >> 31


def dropout(x, p=0.2, seed=7):
    """PyTorch cannot be given a mask, so this applies its formula to our first draw."""
    stream = split_mix(split_mix(seed, 0), 0)
    keep = [split_mix(stream, i) >> 11 >= int(p * 2**53) for i in range(x.numel())]
    return x * torch.tensor(keep).reshape(x.shape) / (1 - p)


SHAPES = [(), (1,), (1, 1), (3,), (3, 1), (1, 3), (2, 3), (2, 1, 3), (1, 2, 3, 2)]


def op_cases():
    def both(name, f, *inputs):
        yield case(name + "/" + " ".join(str(list(x.shape)) for x in inputs), f, *inputs)
        if not any(x.numel() == 1 for x in inputs):
            yield second_order(name, f, *inputs)

    def once(name, label, f, *inputs):
        return case(f"{name}/{label}", f, *inputs)

    elementwise = [
        ("Relu", F.relu, [signed]),
        ("Clip", lambda x: x.clamp(-0.5, 0.75), [signed]),
        ("GELU", F.gelu, [signed]),
        ("Log2", torch.log2, [positive]),
        ("Dropout", dropout, [signed]),
        ("DivNoNan", div_no_nan, [signed, signed]),
        ("BinaryCrossEntropy", binary_loss, [signed, unit]),
    ]
    for name, f, draws in elementwise:
        for shape in SHAPES:
            yield once(name, list(shape), f, *(draw(*shape) for draw in draws))
        yield second_order(name, f, *(draw(2, 3) for draw in draws))
    for shape in SHAPES:
        yield once("IdentityN", list(shape), lambda x, y: (x * 1, y * 1), signed(*shape), signed(2))
        yield once("Shared", list(shape), shared, signed(*shape))
    yield once("StopGradient", "one of two paths", lambda x: x * F.gelu(x).detach(), signed(2, 3))

    huge = torch.tensor([[1e4, -1e4, 0.0], [-1e4, -1e4, -9999.0], [40.0, -40.0, 1e4]])
    yield once("Relu", "at 0", F.relu, torch.tensor([0.0, -1.0, 1.0]))
    yield once("Clip", "at the bounds", lambda x: x.clamp(-0.5, 0.75), torch.tensor([-0.5, 0.75, 1.0]))
    yield once("GELU", "extreme", F.gelu, huge)
    yield once("BinaryCrossEntropy", "extreme", binary_loss, huge, unit(3, 3))
    yield once("DivNoNan", "by 0", div_no_nan, torch.tensor([2.0, 0.0, 1.0]), torch.tensor([0.0, 0.0, 4.0]))
    yield once("DivNoNan", "by a scalar", div_no_nan, signed(2, 3), signed())
    yield once("DivNoNan", "of a scalar", div_no_nan, signed(), signed(2, 3))

    for shape in [(1,), (3,), (1, 1), (3, 1), (2, 3), (2, 1, 3), (2, 2, 3, 2)]:
        yield from both("BiasAdd", torch.add, signed(*shape), signed(shape[-1]))
        yield once("LayerNorm", list(shape), layer_norm, signed(*shape), signed(shape[-1]), signed(shape[-1]))
        rows = signed(*shape), labels(shape[-1], *shape[:-1])
        yield from both("CrossEntropy", sparse_loss, *rows)
        yield once("CrossEntropyAndBackprop", list(shape), sparse_loss_and_backprop, *rows)
    yield once("CrossEntropyAndBackprop", "extreme", sparse_loss_and_backprop, huge, torch.tensor([1, 0, 2]))
    yield once("LayerNorm", "two axes", layer_norm, signed(2, 3, 2), signed(3, 2), signed(3, 2))
    yield once("LayerNorm", "offset", layer_norm, signed(2, 4) + 1024, signed(4), signed(4))

    def channels_first(x, bias):
        return x + bias.reshape(-1, *[1] * (x.dim() - 2))

    for shape in [(1, 1), (2, 3), (2, 3, 2), (2, 3, 2, 2)]:
        yield from both("BiasAddChannelsFirst", channels_first, signed(*shape), signed(shape[1]))

    for ta in (False, True):
        for tb in (False, True):
            for batch, m, k, n in [((), 2, 3, 4), ((), 1, 1, 1), ((), 3, 1, 2), ((), 1, 3, 1), ((2, 1), 2, 3, 2)]:
                a, b = signed(*batch, *((k, m) if ta else (m, k))), signed(*batch, *((n, k) if tb else (k, n)))
                name = "MatMul" + "NT"[ta] + "NT"[tb]
                yield from both(name, lambda a, b: (a.mT if ta else a) @ (b.mT if tb else b), a, b)

    for shape, axes in [((1,), [0]), ((3,), [0]), ((2, 3), [0, 1, -1]), ((3, 1), [0, 1]), ((2, 2, 3, 2), [1, 2, 3])]:
        for axis in axes:
            yield from both(f"LogSumExp{axis}", lambda x: x.logsumexp(axis), signed(*shape))
    for shape, axis in [((1,), 0), ((3,), 0), ((3, 1), 1), ((2, 3), 0), ((2, 3), 1), ((2, 3, 2, 2), 1)]:
        yield from both(f"SoftMax{axis}", lambda x: x.softmax(axis), signed(*shape))
    yield once("SoftMax1", "extreme", lambda x: x.softmax(1), huge)
    yield once("LogSumExp1", "extreme", lambda x: x.logsumexp(1), huge)

    for table, picks in [((1,), ()), ((3,), (4,)), ((3, 2), ()), ((3, 2), (1,)), ((3, 2), (2, 3)), ((2, 2, 3), (3,))]:
        yield from both("Gather", lambda t, i: t[i], signed(*table), labels(table[0], *picks))

    yield from both("AveragePool2x2", lambda x: F.avg_pool2d(x, 2), signed(1, 2, 4, 5))
    yield from both("AveragePool2x2", lambda x: F.avg_pool2d(x, 2), signed(1, 1, 2, 2))
    yield from both("AveragePoolPadded", lambda x: F.avg_pool2d(x, (3, 2), (2, 1), (1, 1)), signed(2, 1, 4, 3))
    for shape in [(1, 1, 1, 1), (2, 3, 2, 3)]:
        yield from both("GlobalAveragePool", lambda x: F.adaptive_avg_pool2d(x, 1), signed(*shape))

    yield from replacement_cases(both, once)


def sparsemax(x, axis):
    ordered = x.movedim(axis, -1).sort(descending=True).values
    ranks = torch.arange(1, x.shape[axis] + 1)
    support = 1 + ranks * ordered > ordered.cumsum(-1)
    threshold = ((ordered * support).sum(-1) - 1) / support.sum(-1)
    return (x - threshold.unsqueeze(axis)).relu()


def batch_norm_eval(x, scale, bias, mean, variance):
    """F.batch_norm gives the statistics no gradient, so it only confirms the formula."""
    s, b, m, v = (t.reshape(-1, *[1] * (x.dim() - 2)) for t in (scale, bias, mean, variance))
    y = (x - m) * (v + 1e-5).rsqrt() * s + b
    assert torch.allclose(y, F.batch_norm(x, mean.detach(), variance.detach(), scale, bias, eps=1e-5))
    return y


def ctc_loss(reduction):
    """PyTorch's gradient holds only for normalised rows, so their sums are taken out."""

    def loss(x, targets, steps, lengths):
        counted = torch.arange(x.shape[0])[:, None] < steps
        each = F.ctc_loss(x.log_softmax(2), targets, steps, lengths, reduction="none") - (x.logsumexp(2) * counted).sum(0)
        return each.sum() if reduction == "Sum" else (each / lengths.clamp(min=1)).mean()

    return loss


def replacement_cases(both, once):
    """The ops that stand in for those which docs/audit.md finds wrong."""
    for shape in SHAPES:
        yield once("InverseSqrt", list(shape), torch.rsqrt, positive(*shape))
    yield second_order("InverseSqrt", torch.rsqrt, positive(2, 3))
    for n, m in [(1, 1), (1, 3), (3, 1), (2, 2), (2, 3)]:
        yield from both("OuterProd", torch.outer, signed(n), signed(m))

    def distinct(*shape):
        n = math.prod(shape)
        return torch.tensor(rng.sample(range(-n, n), n)).reshape(shape) / 8

    reductions = [((), ()), ((1,), ()), ((2, 3), ()), ((3, 1), (-1,)), ((2, 3), (-1,)), ((2, 2, 3, 2), (2,)),
                  ((1, 2, 1, 2), (2,)), ((2, 2, 3, 2), (3, 0, 2))]
    for name, f in [("Sum", torch.sum), ("Mean", torch.mean), ("Max", torch.amax)]:
        for shape, axes in reductions:
            yield from both(name + "".join(map(str, axes)), lambda x: f(x, axes), distinct(*shape))
    yield once("Max-1", "tied", lambda x: x.amax(-1), torch.tensor([[2.0, 2.0, 2.0], [0.0, 1.0, 1.0]]))
    for shape in [(), (1,), (2,), (3, 1), (2, 1, 2), (1, 2, 1, 1), (2, 2, 3, 2)]:
        yield from both("BroadcastTo", lambda x: x.expand(2, 2, 3, 2) * 1, signed(*shape))

    for shape, picks, axis in [((3,), (2,), -1), ((1, 1), (2,), 1), ((2, 3), (), 1), ((2, 3), (4,), -1), ((2, 3, 2), (2, 2), 1)]:
        before = (slice(None),) * (axis % len(shape))
        yield from both(f"ByIndices{axis}", lambda x, i: x[(*before, i)], signed(*shape), labels(shape[axis], *picks))
    for shape, axis in [((1,), 0), ((4,), 0), ((3, 2), 0), ((3, 1), 1), ((2, 4), 1), ((2, 3, 2, 2), 1)]:
        yield from both(f"Sparsemax{axis}", lambda x: sparsemax(x, axis), weights(*shape))
    yield once("Sparsemax0", "offset", lambda x: sparsemax(x, 0), weights(4) + 1024)
    for shape in [(1, 1), (3, 2), (2, 2, 3), (2, 3, 2, 2)]:
        channels = shape[1]
        yield once("BatchNormEval", list(shape), batch_norm_eval,
                   signed(*shape), signed(channels), signed(channels), signed(channels), positive(channels))

    for label, shape, targets, steps, lengths in [
        ("one step", (1, 1, 2), [[1]], [1], [1]),
        ("repeats", (5, 2, 3), [[1, 1, 2], [2, 1, 2]], [5, 5], [3, 3]),
        ("padded", (4, 3, 4), [[3, 1], [2, 0], [0, 0]], [4, 2, 3], [2, 1, 0]),
        ("end to end", (4, 2, 3), [2, 1, 1], [3, 4], [1, 2]),
    ]:
        for reduction in ("Sum", "Mean"):
            yield once("CTCLoss" + reduction, label, ctc_loss(reduction), signed(*shape), *map(torch.tensor, (targets, steps, lengths)))


def shared(x):
    """An operand used twice by one op, and nodes with several readers."""
    h = F.gelu(x)
    return binary_loss(h, h), F.relu(h), div_no_nan(x, x.clamp(-0.5, 0.75)), h


def mlp(x, w1, b1, w2, b2, w3, b3, y):
    return F.cross_entropy(((x @ w1 + b1).tanh() @ w2 + b2).tanh() @ w3 + b3, y)


def convnet(x, f1, b1, f2, b2, w, b, y):
    h = F.avg_pool2d(F.conv2d(x, f1, b1, padding=1).relu(), 2)
    h = F.gelu(F.conv2d(h, f2, b2, padding=1)).mean((2, 3))
    return F.cross_entropy(h @ w + b, y)


def lstm(*inputs):
    w, u, b = (torch.cat(inputs[i:12:3], -1) for i in range(3))
    state = inputs[12:14]
    for x in inputs[14:]:
        state = torch.lstm_cell(x, state, w.T, u.T, b, torch.zeros_like(b))
    return tuple(state)


def transformer(tokens, embedding, positions, s1, b1, q, k, v, o, s2, b2, w1, c1, w2, c2, targets):
    h = F.embedding(tokens, embedding) + positions
    n = layer_norm(h, s1, b1)
    h = h + F.scaled_dot_product_attention(n @ q, n @ k, n @ v) @ o
    h = h + F.gelu(layer_norm(h, s2, b2) @ w1 + c1) @ w2 + c2
    return F.cross_entropy(h @ embedding.T, targets)


def model_cases():
    """Every model, in the shapes that models.Inputs gives at size 1."""

    def layer(n, m):
        return weights(n, m), weights(m)

    def norm(n):
        return positive(n), weights(n)

    for name, f in [("Add", torch.add), ("Sub", torch.sub), ("Mul", torch.mul), ("DivNoNan", div_no_nan)]:
        yield case(name, f, signed(2, 3), signed(2, 3))
    for name, f in [("Neg", torch.neg), ("Exp", torch.exp), ("Relu", F.relu)]:
        yield case(name, f, signed(2, 3))
    for name, f in [("Sqrt", torch.sqrt), ("Log1p", torch.log1p)]:
        yield case(name, f, positive(2, 3))
    yield case("BiasAdd", torch.add, signed(2, 3), signed(3))
    yield case("MatMul", torch.matmul, signed(2, 3), signed(3, 4))
    yield case("SparseSoftmaxCrossEntropy", sparse_loss, signed(2, 3), labels(3, 2))
    yield case("IdentityN", lambda x, y: (x * 1, y * 1), signed(2, 3), signed(2, 3))
    yield case("MNIST", lambda x, w1, w2, y: sparse_loss((x @ w1).relu() @ w2, y),
               signed(4, 3), weights(3, 8), weights(8, 2), labels(2, 4))
    yield case("LinearRegression", lambda x, w, b, y: F.mse_loss(x @ w + b, y),
               signed(3, 2), *layer(2, 1), signed(3, 1))
    yield case("LogisticRegression", lambda x, w, b, y: binary_loss(x @ w + b, y).mean(),
               signed(3, 2), *layer(2, 1), unit(3, 1))
    yield case("MLP", mlp, signed(2, 3), *layer(3, 5), *layer(5, 4), *layer(4, 3), labels(3, 2))
    yield case("ConvNet", convnet, signed(2, 2, 4, 6), weights(2, 2, 3, 3), weights(2),
               weights(3, 2, 3, 3), weights(3), *layer(3, 2), labels(2, 2))
    gates = [w for _ in range(4) for w in (weights(4, 3), *layer(3, 3))]
    yield case("LSTM", lstm, *gates, signed(2, 3), signed(2, 3), *(signed(2, 4) for _ in range(3)))
    yield case("Transformer", transformer, torch.tensor([3, 1, 3]), weights(5, 4), weights(3, 4), *norm(4),
               *(weights(4, 4) for _ in range(4)), *norm(4), *layer(4, 8), *layer(8, 4), labels(5, 3))


def write(package, cases):
    lines = [json.dumps(c, separators=(",", ":"), allow_nan=False) for c in cases]
    (ROOT / package / "testdata" / "pytorch.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    print(f"{package}: {len(lines)} cases from PyTorch {torch.__version__}")


if __name__ == "__main__":
    write("ops_extra", op_cases())
    rng.seed(1)
    write("models", model_cases())
