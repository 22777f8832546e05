"""The table of lowerings. Each takes a Program and an ATen op's arguments, and gives its result.

That is converted to the dtype that PyTorch expects. Of several results, each may be a function
that gives it if it is needed, or None if it cannot be computed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._program import Unsupported, example_of

Lowering = Callable[..., Any]
L = TypeVar("L", bound=Lowering)

# A key is an overload, as in "sum.dim_IntList", or an op with all its overloads, as in "sum".
LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[L], L]:
    def register(lowering: L) -> L:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def lowering_of(op: Any) -> Lowering | None:
    schema = getattr(op, "_schema", None)
    if schema is None or schema.is_mutable:
        return None
    name = str(op).removeprefix("aten.")
    return LOWERINGS.get(name) or LOWERINGS.get(name.rpartition(".")[0])


def require(condition: object, lack: str) -> None:
    if not condition:
        raise Unsupported(lack)


def are_equal(size: Any, other: Any) -> bool:
    """Whether that holds at all sizes. Unlike ==, it adds no guard."""
    return bool(statically_known_true(size == other))


def for_each_axis(count: int, values: Any) -> list[Any]:
    """One number may stand for the same along each axis."""
    given = list(values) if isinstance(values, (list, tuple)) else [values]
    return given * (count // len(given))


def packed_order(tensor: Any) -> list[int]:
    """Give the axes of a fake tensor from the outermost in memory to the innermost."""
    order = sorted(range(tensor.ndim), key=lambda a: -example_of(tensor.stride(a)))
    step = 1
    for axis in reversed(order):
        size = tensor.shape[axis]
        is_packed = are_equal(size, 1) or are_equal(tensor.stride(axis), step)
        require(is_packed, "a tensor has gaps, or overlaps itself")
        step *= size
    return order
