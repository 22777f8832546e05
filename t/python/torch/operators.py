"""Runs PyTorch's own operator samples through the back end, and counts the core ATen ops.

usage: operators.py [SAMPLES-FOR-EACH [NAME]...]

An op counts as covered if a sample reaches it, leaves nothing to PyTorch, and matches. Each kernel
takes long to build, so only a few samples of each op run, spread evenly over its list.
"""

import contextlib
import functools
import itertools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from optrace.torch._backend import compile_aten
from optrace.torch._lower import decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

# Operators whose samples also run backwards.
LAYERS = """
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d batch_norm conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d embedding group_norm layer_norm max_pool2d
    max_pool3d scaled_dot_product_attention unfold
"""
# Operators that reach a core op of another name, or that have a lowering though they are not core.
OTHERS = """
    bucketize cdist dropout getitem grid_sample interpolate logcumsumexp native_batch_norm pad
    pdist rand_like searchsorted split to
"""


def name_of(op: Any) -> str:
    name = op.name if hasattr(op, "sample_inputs") else op._schema.name
    return str(name).replace("::", ".").split(".")[-1].strip("_")


def core_ops() -> set[Any]:
    names = (name.partition(".") for name in torch._C._dispatch_get_all_op_names())
    ops = (
        getattr(
            getattr(torch.ops.aten, name.removeprefix("aten::")), overload or "default"
        )
        for name, _, overload in names
        if name.startswith("aten::")
    )
    return {op for op in ops if torch.Tag.core in op.tags}


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_backward: bool = False


def calls_of(info: Any) -> list[Call]:
    dtypes = [d for d in (torch.float32, torch.int64) if info.supports_dtype(d, "cpu")]
    return [
        Call(f"{info.name} on {x.summary()}", info.op, (x.input, *x.args), x.kwargs)
        for x in (info.sample_inputs("cpu", dtypes[0]) if dtypes else [])
    ]


def calls_of_overload(op: Any, calls: list[Call]) -> Iterator[Call]:
    """Give the samples that an overload accepts, with a number where it wants one."""
    for call in calls:
        try:
            args = tuple(
                x.flatten()[0].item()
                if isinstance(x, torch.Tensor) and str(wanted.type) == "number"
                else x
                for x, wanted in zip(call.args, op._schema.arguments, strict=False)
            )
            op(*args, **call.kwargs)
        except (IndexError, RuntimeError, TypeError):
            continue
        yield Call(f"{op} for {call.name}", op, args, call.kwargs)


def spread(calls: list[Call], count: int) -> list[Call]:
    numbers = {len(calls) * (2 * i + 1) // (2 * count) for i in range(count)}
    return [call for number, call in enumerate(calls) if number in numbers]


class Witness(TorchDispatchMode):
    """In inference mode it also sees the ops that a graph holds only the parts of."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: set[Any] = set()

    def __torch_dispatch__(self, op: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
        self.ops.add(op)
        return op(*args, **kwargs or {})


class Case(NamedTuple):
    name: str
    lowered: Any
    inputs: list[torch.Tensor]
    wanted: list[Any]
    ops: set[Any]


class Sample:
    """A call, as a function of its tensors."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.leaves, self.tree = pytree.tree_flatten((call.args, call.kwargs))
        self.places = [i for i, x in enumerate(self.leaves) if torch.is_tensor(x)]
        self.inputs = [self.leaves[i].detach() for i in self.places]
        self.function = self.backward if call.is_backward else self.forward

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        given = dict(zip(self.places, tensors, strict=True))
        leaves = [given.get(i, x) for i, x in enumerate(self.leaves)]
        args, kwargs = pytree.tree_unflatten(leaves, self.tree)
        return pytree.tree_leaves(self.call.function(*args, **kwargs))

    def backward(self, *tensors: torch.Tensor) -> list[Any]:
        statistics = (1, 2) if "batch_norm" in self.call.name else ()
        given = [
            x.clone().requires_grad_(x.is_floating_point() and i not in statistics)
            for i, x in enumerate(tensors)
        ]
        result = self.forward(*given)[0]
        loss = (result.flatten() * torch.arange(result.numel()).sin()).sum()
        return list(torch.autograd.grad(loss, [x for x in given if x.requires_grad]))

    def copies(self) -> list[torch.Tensor]:
        """Batch normalisation writes its arguments."""
        return [x.clone() if "norm" in self.call.name else x for x in self.inputs]

    def ops(self) -> set[Any]:
        with Witness() as witness:
            self.function(*self.copies())
            with torch.inference_mode():
                self.forward(*self.copies())
        return witness.ops

    def trace(self, function: Any, table: Any = None) -> Any:
        return make_fx(lambda *x: function(*x), table, tracing_mode="fake")(
            *self.inputs
        )

    def case(self) -> Case:
        with enable_python_dispatcher():  # as under torch.compile
            plain = self.trace(self.function)
        pure = self.trace(torch.func.functionalize(plain))
        lowered, update = (
            self.trace(pure, decompositions()),
            torch.ops.aten.copy_.default,
        )
        for node in lowered.graph.find_nodes(op="call_function", target=update):
            lowered.graph.erase_node(node)  # torch.compile updates the inputs itself
        lowered.graph.eliminate_dead_code()
        nodes = [*plain.graph.nodes, *lowered.graph.nodes]
        ops = self.ops() | {node.target for node in nodes}
        name = f"{self.call.name}{', backwards' if self.call.is_backward else ''}"
        return Case(name, lowered, self.inputs, self.function(*self.copies()), ops)


@functools.cache
def say_once(text: str) -> None:
    print(text)


def whole_cases(calls: list[Call]) -> Iterator[Case]:
    """Give those that leave nothing to PyTorch."""
    for call in calls:
        try:
            case = Sample(call).case()
        except Exception as error:  # noqa: BLE001 (PyTorch cannot trace every sample)
            say_once(f"{call.name.split()[0]} is not traced: {error!r:.100}")
            continue
        graph: Any = compile_aten(case.lowered)
        for reason in graph.left:
            say_once(f"{call.name.split()[0]} leaves to PyTorch {reason}")
        if not graph.left:
            yield case


def cases_of(
    info: Any, core: set[Any], reached: set[Any], count: int
) -> Iterator[Case]:
    """First a spread of the samples, and then any that reach a core op for the first time."""
    name, forwards = name_of(info), calls_of(info)
    backwards = [call._replace(is_backward=True) for call in forwards]
    for calls in [forwards, backwards] if name in LAYERS.split() else [forwards]:
        yield from whole_cases(spread(calls, count))
        for call in spread(calls, 24):
            is_new = False
            with contextlib.suppress(RuntimeError):  # not every sample has a gradient
                is_new = bool(Sample(call).ops() & core - reached)
            yield from whole_cases([call] if is_new else [])
    for op in sorted(core - reached, key=str):
        if name_of(op) == name and not op._schema.is_mutable:
            accepted = spread([*calls_of_overload(op, forwards)], 4 * count)
            yield from itertools.islice(whole_cases(accepted), count)


def cases(core: set[Any], count: int, names: list[str]) -> Iterator[Case]:
    wanted = names or {*LAYERS.split(), *OTHERS.split(), *map(name_of, core)}
    reached: set[Any] = set()
    for info in op_db:
        if name_of(info) in wanted and not info.name.startswith(("masked.", "sparse.")):
            for case in cases_of(info, core, reached, count):
                reached |= case.ops
                yield case


def run_together(batch: list[Case]) -> Any:
    """One graph takes fewer kernels than one for each case."""
    graph, outputs, constants = torch.fx.Graph(), [], {}
    for number, case in enumerate(batch):
        copies: dict[Any, Any] = {}
        outputs.append(graph.graph_copy(case.lowered.graph, copies))
        for node in copies.values():  # each graph has named its own from 0
            if node.op == "get_attr":
                constants[f"{node.name}_{number}"] = getattr(case.lowered, node.target)
            if node.op in ("get_attr", "placeholder"):
                node.target = f"{node.name}_{number}"
    graph.output(outputs)
    inputs = [x for case in batch for x in case.inputs]
    return compile_aten(torch.fx.GraphModule(constants, graph))(inputs)


def compare(case: Case, got: list[Any]) -> None:
    """Random numbers have only their shapes compared, and test_backend.py checks the rest."""
    wanted, nodes = case.wanted, case.lowered.graph.nodes
    if "empty" in case.name or any("aten.rand" in str(x.target) for x in nodes):
        got, wanted = ([torch.zeros_like(x) for x in side] for side in (got, wanted))
    torch.testing.assert_close(got, wanted, rtol=2e-4, atol=2e-4, equal_nan=True)


def main() -> int:
    count = int(sys.argv[1]) if sys.argv[1:] else 2
    logging.getLogger("optrace.torch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    core, covered, failures, runs = core_ops(), set(), 0, 0
    remaining = cases(core, count, sys.argv[2:])
    while batch := list(itertools.islice(remaining, 24)):
        for case, got in zip(batch, run_together(batch), strict=True):
            runs += 1
            try:
                compare(case, list(got))
                covered |= case.ops & core
            except AssertionError as error:
                failures += 1
                print(f"{case.name} differs: {error}", flush=True)
    print(f"{runs} samples ran, and {failures} differ")
    print(
        f"{len(covered)} of the {len(core)} core ATen ops are covered. The others are:"
    )
    print(" ".join(sorted(str(op).removeprefix("aten.") for op in core - covered)))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
