"""Runs PyTorch's own operator samples through the back end, and counts the core ATen ops.

usage: operators.py [SAMPLES-FOR-EACH [NAME]...]

An op counts as covered if one of its samples left nothing to PyTorch. Each kernel takes long to
build, so only a few samples of each op run, spread evenly over its list.
"""

import itertools
import logging
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from optrace.torch._backend import compile_aten
from optrace.torch._lower import decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

UNREPEATABLE = (
    "empty",
    "rand",
    "dropout",
    "normal",
    "bernoulli",
    "resize",
    "as_strided",
)

# Operators whose samples reach a core op of another name.
ALIASES = {
    *(
        "batch_norm",
        "conv1d",
        "conv2d",
        "group_norm",
        "interpolate",
        "layer_norm",
        "max_pool2d",
    ),
    *(
        "pad",
        "getitem",
        "to",
        "grid_sample",
        "fold",
        "scaled_dot_product_attention",
        "split",
    ),
}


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


def samples(info: Any, count: int) -> Iterator[Any]:
    dtypes = [d for d in (torch.float32, torch.int64) if info.supports_dtype(d, "cpu")]
    listed = list(info.sample_inputs("cpu", dtypes[0])) if dtypes else []
    for number in sorted(
        {len(listed) * (2 * i + 1) // (2 * count) for i in range(count)}
    ):
        yield from listed[number : number + 1]


def graphs_of(info: Any, sample: Any) -> tuple[Any, Any, list[torch.Tensor]]:
    """Give the sample's graph before and after the decompositions, and its inputs."""
    leaves, tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*tensors: torch.Tensor) -> list[Any]:
        given = dict(zip(places, tensors, strict=True))
        args, kwargs = pytree.tree_unflatten(
            [given.get(i, x) for i, x in enumerate(leaves)], tree
        )
        return pytree.tree_leaves(info.op(*args, **kwargs))

    inputs = [leaves[i] for i in places]
    pure = torch.func.functionalize(call)
    plain = make_fx(pure, tracing_mode="fake")(*inputs)
    return plain, make_fx(plain, decompositions(), tracing_mode="fake")(*inputs), inputs


class Case(NamedTuple):
    name: str
    plain: Any
    lowered: Any
    inputs: list[torch.Tensor]


def cases(core: set[Any], count: int, names: list[str]) -> Iterator[Case]:
    """Give the samples that leave nothing to PyTorch."""
    wanted = names or ALIASES | {
        op._schema.name.removeprefix("aten::").strip("_") for op in core
    }
    for info in op_db:
        if info.name.split(".")[-1].strip("_") not in wanted:
            continue
        for sample in (
            []
            if any(word in info.name for word in UNREPEATABLE)
            else samples(info, count)
        ):
            try:
                case = Case(
                    f"{info.name} on {sample.summary()}", *graphs_of(info, sample)
                )
            except Exception as error:  # noqa: BLE001 (PyTorch cannot trace every sample)
                print(f"{info.name} is not traced: {type(error).__name__}")
                continue
            graph: Any = compile_aten(case.lowered)
            if not graph.left:
                yield case


def run_together(batch: list[Case]) -> Any:
    """One graph takes fewer kernels than one for each case."""
    graph, outputs = torch.fx.Graph(), []
    for case in batch:
        outputs.append(graph.graph_copy(case.lowered.graph, {}))
    graph.output(outputs)
    for node in graph.find_nodes(op="placeholder"):
        node.target = node.name  # each graph has named its own from 0
    constants = {name: x for case in batch for name, x in case.lowered.named_buffers()}
    inputs = [x for case in batch for x in case.inputs]
    return compile_aten(torch.fx.GraphModule(constants, graph))(inputs)


def main() -> int:
    count = int(sys.argv[1]) if sys.argv[1:] else 2
    logging.getLogger("optrace.torch").setLevel(logging.ERROR)
    core, covered, failures, runs = core_ops(), set(), 0, 0
    remaining = cases(core, count, sys.argv[2:])
    while chosen := list(itertools.islice(remaining, 24)):
        # Each graph numbers its constants from 0, so one that has any runs alone.
        alone = [[case] for case in chosen if list(case.lowered.buffers())]
        for batch in [
            [case for case in chosen if not list(case.lowered.buffers())],
            *alone,
        ]:
            for case, got in zip(batch, run_together(batch), strict=True):
                runs += 1
                try:
                    wanted = list(case.plain(*case.inputs))
                    torch.testing.assert_close(
                        list(got), wanted, rtol=2e-4, atol=2e-4, equal_nan=True
                    )
                except AssertionError as error:
                    failures += 1
                    print(f"{case.name} differs: {error}", flush=True)
                    continue
                nodes = [*case.plain.graph.nodes, *case.lowered.graph.nodes]
                covered |= {node.target for node in nodes} & core
    print(f"{runs} samples ran, and {failures} differ")
    print(
        f"{len(covered)} of the {len(core)} core ATen ops are covered. The others are:"
    )
    print(" ".join(sorted(str(op).removeprefix("aten.") for op in core - covered)))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
