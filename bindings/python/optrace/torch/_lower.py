"""Lowers one node of a graph of ATen ops."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx import Node

from .. import _core
from .._errors import Error
from .._scopes import Scope
from . import (  # noqa: F401 (they fill the table)
    _attention,
    _indexing,
    _pointwise,
    _pooling,
    _products,
    _reductions,
    _shapes,
)
from ._program import Program, Unsupported, Value, dtype_for, example_of, leaves
from ._table import lowering_of, require

_aten = torch.ops.aten
# These are core ops that PyTorch can also write with others.
_ALSO_DECOMPOSED = [
    _aten._native_batch_norm_legit,
    _aten._native_batch_norm_legit_functional,
    _aten._native_batch_norm_legit_no_training,
    _aten.grid_sampler_2d,
    _aten.native_dropout,
    _aten.native_group_norm,
    _aten.upsample_bicubic2d,
    _aten.upsample_bilinear2d,
    _aten.upsample_nearest1d,
    _aten.upsample_nearest2d,
    _aten.upsample_nearest3d,
]


@functools.cache
def decompositions() -> dict[Any, Any]:
    """PyTorch's ways to write ops with core ATen, for those that have no lowering."""
    table = {
        **dict(core_aten_decompositions().items()),
        **get_decompositions(_ALSO_DECOMPOSED),
        _attention.BACKWARD: _attention.decompose_backward,
    }
    return {op: rule for op, rule in table.items() if not lowering_of(op)}


def value_of(node: Node) -> Any:
    """The fake tensor or the symbolic number that PyTorch has traced it with."""
    return node.meta.get("val")


def is_size(node: Node) -> bool:
    """Or a number that is computed from sizes, such as the ratio of two."""
    return isinstance(value_of(node), (torch.SymInt, torch.SymFloat, int, float))


def _check_tensor(tensor: Any) -> None:
    require(isinstance(tensor, torch.Tensor), "a value is no tensor")
    require(tensor.device.type == "cpu", f"a tensor is on {tensor.device}")
    require(tensor.layout == torch.strided, "a tensor is not dense")
    dtype_for(tensor.dtype)


def _finish(p: Program, result: Any, wanted: Any) -> Value:
    result = result() if callable(result) else result
    require(result is not None, "one of its results cannot be computed")
    _check_tensor(wanted)
    value = p.convert(result, dtype_for(wanted.dtype))
    require(
        list(value.example.shape) == example_of(wanted.shape), "the shapes would differ"
    )
    return Value(value.name, value.example, tuple(wanted.shape), wanted)


def _lower(p: Program, node: Node, get: Callable[[Node], Value]) -> dict[Node, Value]:
    lowering = lowering_of(node.target)
    if lowering is None:
        raise Unsupported("it has no lowering")

    def argument(given: Node) -> Any:
        if is_size(given):
            return value_of(given)
        _check_tensor(value_of(given))
        return get(given)

    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), argument)
    for number in leaves([args, list(kwargs.values())]):
        require(not isinstance(number, complex), "a number is complex")
    p.out = value_of(node)
    result = lowering(p, *args, **kwargs)
    if not isinstance(p.out, (list, tuple)):
        return {node: _finish(p, result, p.out)}
    require(
        all(user.target is operator.getitem for user in node.users),
        "its results stay a list",
    )
    positions: dict[Node, Any] = {user: user.args[1] for user in node.users}
    return {user: _finish(p, result[at], p.out[at]) for user, at in positions.items()}


def lower(p: Program, node: Node, get: Callable[[Node], Value]) -> dict[Node, Value]:
    """Give the node's value or, if it has several, those of the nodes that take them apart.

    `get` gives the value of an argument. After Unsupported, the program is as it was.
    """
    count = len(p.statements)
    try:
        with Scope(_core.enter_fake):
            return _lower(p, node, get)
    except (Error, OverflowError, Unsupported) as error:
        del p.statements[count:]
        raise Unsupported(str(error).partition(" (at ")[0]) from error
