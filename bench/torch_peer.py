"""PyTorch's side of the benchmark, on the CPU. bench/ratios starts it, and gives it turns.

It answers each line of its standard input with one line:
  version                    PyTorch's version, and its threads
  set_up WORKLOAD [WORD...]  makes the tensors of one of WORKLOADS
  run VARIANT STEPS          the seconds that those steps took; nan if there is no such variant

The variants are "eager", one PyTorch op at a time; "compiled", the same function under
torch.compile; and "builtin", PyTorch's own hand-fused op. raw_workloads.c has the formulas.
"""

import ctypes
import gzip
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch._inductor import config as inductor
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

Variants = dict[str, Callable[[int], object]]
Formula = Callable[..., object]


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(*shape).uniform_(low, high)


def adam_formula(
    p: Tensor, m: Tensor, v: Tensor, g: Tensor, step: Tensor | float, c: Tensor | float
) -> None:
    m.mul_(0.9).add_(0.1 * g)
    v.mul_(0.999).add_(0.001 * g * g)
    p.sub_(step * m / (v.sqrt() * c + 1e-8))


def blackscholes_formula(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    def cdf(d: Tensor) -> Tensor:
        return (torch.erf(d * math.sqrt(0.5)) + 1) * 0.5

    w = 0.3 * years.sqrt()
    d1 = (torch.log(spot / strike) + 0.065 * years) / w
    return spot * cdf(d1) - strike * torch.exp(-0.02 * years) * cdf(d1 - w)


def softmax_formula(x: Tensor) -> Tensor:
    e = torch.exp(x - x.amax(-1, keepdim=True))
    return e / e.sum(-1, keepdim=True)


def layernorm_formula(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    d = x - x.mean(-1, keepdim=True)
    return d / torch.sqrt((d * d).mean(-1, keepdim=True) + 1e-5) * weight + bias


def multi_tensor_formula(ps: list[Tensor], gs: list[Tensor]) -> None:
    for p, g in zip(ps, gs, strict=True):
        p.sub_(0.01 * g)


def fanout_formula(xs: list[Tensor]) -> None:
    """A CPU has no streams, so the four chains run one after another."""
    for q, x in enumerate(xs):
        for _ in range(8):
            x.mul_(0.99).add_(0.01 * (q + 1))


def compiled(formula: Formula) -> Formula:
    torch.compiler.reset()
    fast: Formula = torch.compile(formula, fullgraph=True, dynamic=False)
    return fast


def fixed(formula: Formula, builtin: Formula | None, *args: object) -> Variants:
    fast = compiled(formula)
    variants: Variants = {
        "eager": lambda _: formula(*args),
        "compiled": lambda _: fast(*args),
    }
    if builtin:
        variants["builtin"] = lambda _: builtin(*args)
    return variants


def adam(n: int) -> Variants:
    p, m = uniform(-1, 1, n), uniform(-1, 1, n)
    v, g = uniform(0.1, 1, n), uniform(0.1, 1, n)
    numbers = [
        (1e-3 / (1 - 0.9**t), 1 / math.sqrt(1 - 0.999**t)) for t in range(1, 101)
    ]
    # As tensors, so that nothing recompiles.
    tensors = [tuple(map(torch.tensor, pair)) for pair in numbers]
    counts = [torch.tensor(float(t)) for t in range(1, 101)]
    fast = compiled(adam_formula)
    settings = {
        "lr": 1e-3,
        "beta1": 0.9,
        "beta2": 0.999,
        "weight_decay": 0.0,
        "eps": 1e-8,
    }
    switches = {"amsgrad": False, "maximize": False}
    return {
        "eager": lambda k: adam_formula(p, m, v, g, *numbers[k % 100]),
        "compiled": lambda k: fast(p, m, v, g, *tensors[k % 100]),
        "builtin": lambda k: torch._fused_adam_(
            [p], [g], [m], [v], [], [counts[k % 100]], **settings, **switches
        ),
    }


def matmul(rows: str, depth: str, columns: str, form: str) -> Variants:
    """A prime in the form marks a transposed view; a plus adds a bias and a relu."""

    def operand(height: int, width: int, is_transposed: bool) -> Tensor:
        return (
            uniform(-1, 1, width, height).T
            if is_transposed
            else uniform(-1, 1, height, width)
        )

    a = operand(int(rows), int(depth), "a'" in form)
    b = operand(int(depth), int(columns), "b'" in form)
    bias = uniform(-1, 1, int(columns))
    if "+" in form:
        return {"eager": lambda _: torch.addmm(bias, a, b).relu_()}
    return {"eager": lambda _: torch.mm(a, b)}


def function(name: str, elements: str) -> Variants:
    x, op = uniform(0.25, 2, int(elements)), getattr(torch, name)
    operands = (x, 1.7) if name == "pow" else (x,)
    return {"eager": lambda _: op(*operands)}


def convolutions(batch: str, order: str) -> Variants:
    """ResNet-18's, as in solvers/convolutions.c."""
    layers = [(1, 3, 224, 64, 7, 2), (4, 64, 56, 64, 3, 1)]
    for width, side in (64, 56), (128, 28), (256, 14):
        layers += [(1, width, side, 2 * width, taps, 2) for taps in (3, 1)]
        layers += [(3, 2 * width, side // 2, 2 * width, 3, 1)]
    layout = torch.channels_last if order == "last" else torch.contiguous_format
    calls = []
    for count, channels, side, filters, taps, stride in layers:
        for _ in range(count):
            x = uniform(-1, 1, int(batch), channels, side, side)
            weight = uniform(-1, 1, filters, channels, taps, taps)
            x, weight = (t.contiguous(memory_format=layout) for t in (x, weight))
            calls.append((x, weight, None, stride, taps // 2))

    def step(_: int) -> None:
        for call in calls:
            torch.conv2d(*call)

    return {"eager": step}


def attention(form: str, *numbers: str) -> Variants:
    trains, batch, heads, key_heads, queries, keys, width = map(int, numbers)
    q = uniform(0, 1, batch, heads, queries, width)
    k, v = (uniform(0, 1, batch, key_heads, keys, width) for _ in range(2))
    mask = uniform(0, 1, queries, keys) > 0.3 if form == "masked" else None
    inputs = [t.requires_grad_(bool(trains)) for t in (q, k, v)]

    def attend(_: int) -> Tensor:
        return scaled_dot_product_attention(
            q, k, v, mask, is_causal=form == "causal", enable_gqa=heads != key_heads
        )

    def train(step: int) -> object:
        with torch.enable_grad():
            return torch.autograd.grad(attend(step), inputs, q)

    return {"builtin": train if trains else attend}


def read_images(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    def read(name: str, header_bytes: int) -> Tensor:
        path = folder / f"{part}-{name}-ubyte"
        packed = path.with_suffix(".gz")
        data = (
            gzip.decompress(packed.read_bytes())
            if packed.exists()
            else path.read_bytes()
        )
        return torch.frombuffer(bytearray(data[header_bytes:]), dtype=torch.uint8)

    return read("images-idx3", 16).view(-1, 784), read("labels-idx1", 8).long()


def training(folder: str) -> Variants:
    """A step is an epoch of examples/train, with its test."""
    pixels, labels = read_images(Path(folder), "train")
    test_pixels, test_labels = read_images(Path(folder), "t10k")
    model = torch.nn.Linear(784, 10)

    def epoch(optimizer: torch.optim.Optimizer) -> tuple[float, float]:
        with torch.enable_grad():
            for x, y in zip(pixels.split(128), labels.split(128), strict=True):
                optimizer.zero_grad()
                cross_entropy(model(x / 255), y).backward()
                optimizer.step()
        logits = model(test_pixels / 255)
        hits = logits.argmax(1) == test_labels
        return float(cross_entropy(logits, test_labels)), float(hits.float().mean())

    plain = torch.optim.Adam(model.parameters())
    fused = torch.optim.Adam(model.parameters(), fused=True)
    return {"eager": lambda _: epoch(plain), "builtin": lambda _: epoch(fused)}


def embedding_gradient(words: str, width: str, count: str) -> Variants:
    tokens = torch.randint(int(words), (int(count),))
    rows = uniform(-1, 1, int(count), int(width))
    backward = torch.ops.aten.embedding_dense_backward
    return {"builtin": lambda _: backward(rows, tokens, int(words), -1, False)}


def transformer_loss(parameters: list[Tensor], text: Tensor) -> Tensor:
    """The model of examples/byte_model.c, with its parameters in the same order."""
    take = iter(parameters).__next__

    def normalise(x: Tensor) -> Tensor:
        return torch.layer_norm(x, x.shape[-1:], take(), take())

    def linear(x: Tensor) -> Tensor:
        return torch.nn.functional.linear(x, take().T, take())

    x = torch.nn.functional.embedding(text[:, :-1], take()) + take()
    for _ in range((len(parameters) - 6) // 12):
        q, k, v = linear(normalise(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        heads = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True
        )
        x = x + linear(heads.transpose(1, 2).flatten(2))
        x = x + linear(torch.nn.functional.gelu(linear(normalise(x))))
    return cross_entropy(linear(normalise(x)).flatten(0, 1), text[:, 1:].flatten())


def descend(
    optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor]
) -> Callable[[int], object]:
    def step(_: int) -> None:
        with torch.enable_grad():
            optimizer.zero_grad()
            torch.autograd.backward(loss())
        optimizer.step()

    return step


def transformer(batch: str) -> Variants:
    width = 256
    norm: list[tuple[int, ...]] = [(width,), (width,)]
    block = [*norm, (width, 3 * width), (3 * width,), (width, width), (width,)]
    block += [*norm, (width, 4 * width), (4 * width,), (4 * width, width), (width,)]
    shapes = [(256, width), (128, width), *block * 4, *norm, (width, 256), (256,)]
    parameters = [uniform(-0.03, 0.03, *shape).requires_grad_() for shape in shapes]
    text = torch.randint(256, (int(batch), 129))
    compiled = torch.compile(transformer_loss)
    plain = torch.optim.AdamW(parameters)
    fused = torch.optim.AdamW(parameters, fused=True)
    return {
        "eager": descend(plain, lambda: transformer_loss(parameters, text)),
        "compiled": descend(fused, lambda: compiled(parameters, text)),
    }


def convnet(batch: str) -> Variants:
    nn = torch.nn
    first = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    x, y = uniform(-1, 1, int(batch), 1, 28, 28), torch.randint(10, (int(batch),))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    return {"eager": descend(optimizer, lambda: cross_entropy(model(x), y))}


def per_example(batch: str) -> Variants:
    def loss(first: Tensor, second: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(torch.tanh(x @ first) @ second, y)

    weights = uniform(-0.03, 0.03, 784, 128), uniform(-0.1, 0.1, 128, 10)
    x, y = uniform(-1, 1, int(batch), 784), torch.randint(10, (int(batch),))
    gradients = torch.func.vmap(torch.func.grad(loss, (0, 1)), (None, None, 0, 0))
    return {"eager": lambda _: gradients(*weights, x, y)}


WORKLOADS: dict[str, Callable[..., Variants]] = {
    "transformer": transformer,
    "convnet": convnet,
    "per_example": per_example,
    "embedding_gradient": embedding_gradient,
    "adam_small": lambda: adam(4096),
    "adam_large": lambda: adam(1 << 24),
    "blackscholes": lambda: fixed(
        blackscholes_formula,
        None,
        uniform(5, 30, 1 << 22),
        uniform(1, 100, 1 << 22),
        uniform(0.25, 10, 1 << 22),
    ),
    "softmax": lambda: fixed(
        softmax_formula, lambda x: torch.softmax(x, -1), uniform(-4, 4, 4096, 1024)
    ),
    "layernorm": lambda: fixed(
        layernorm_formula,
        lambda x, weight, bias: torch.layer_norm(x, (1024,), weight, bias),
        uniform(-4, 4, 4096, 1024),
        uniform(0.5, 1.5, 1024),
        uniform(-1, 1, 1024),
    ),
    "multi_tensor": lambda: fixed(
        multi_tensor_formula,
        lambda ps, gs: torch._foreach_add_(ps, gs, alpha=-0.01),
        [uniform(-1, 1, 1024) for _ in range(64)],
        [uniform(0.1, 1, 1024) for _ in range(64)],
    ),
    "fanout": lambda: fixed(
        fanout_formula, None, [uniform(0.1, 1, 4096) for _ in range(4)]
    ),
    "matmul": matmul,
    "attention": attention,
    "convolutions": convolutions,
    "function": function,
    "training": training,
}


def run_batch(step: Callable[[int], object] | None, steps: int) -> float:
    if not step:
        return math.nan
    start = time.perf_counter()
    for k in range(steps):
        step(k)
    return time.perf_counter() - start


def keep_freed_memory() -> None:
    """Stops glibc giving large temporaries back, so that page faults are not timed."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(-4, 0)  # M_MMAP_MAX
        mallopt(-1, 2**31 - 1)  # M_TRIM_THRESHOLD


def keep_inductor_vectorised() -> None:
    """Where SLEEF is a library of its own (conda-forge), Inductor's probe for vector
    support fails to load, and it silently emits scalar code that is many times slower."""
    for library in Path(sys.prefix, "lib").glob("libsleef.so*"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        inductor.cpp.vec_isa_ok = True


def main() -> None:
    keep_freed_memory()
    keep_inductor_vectorised()
    inductor.compile_threads = (
        1  # no helper processes, which would run in others' turns
    )
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    variants: Variants = {}
    for line in sys.stdin:
        answer = ""
        match line.split():
            case ["version"]:
                answer = (
                    f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads"
                )
            case ["set_up", workload, *words] if workload in WORKLOADS:
                variants.clear()
                variants = WORKLOADS[workload](*words)
            case ["run", variant, steps]:
                answer = str(run_batch(variants.get(variant), int(steps)))
            case _:
                sys.exit(f"torch_peer.py: cannot answer {line!r}\n\n{__doc__}")
        print(answer, flush=True)


if __name__ == "__main__":
    main()
