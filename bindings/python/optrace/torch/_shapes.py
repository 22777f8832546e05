"""Lowerings of views, joins and pads."""

from __future__ import annotations

from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._enums import DType
from ._program import Program, Value
from ._table import are_equal, lowers, packed_order, require

_END = 2**63 - 1


@lowers("view.default", "_unsafe_view", "squeeze")
def _view(p: Program, x: Value, *_: Any) -> Any:
    return p.reshape(x, p.out.shape)


@lowers("unsqueeze")
def _unsqueeze(p: Program, x: Value, dim: int) -> Any:
    return p.unsqueeze(x, dim)


@lowers("permute")
def _permute(p: Program, x: Value, dims: list[int]) -> Any:
    return p.permute(x, dims)


@lowers("expand")
def _expand(p: Program, x: Value, size: Any, implicit: bool = False) -> Any:
    added = len(size) - x.ndim
    wanted = p.out.shape
    kept = [
        -1 if are_equal(a, b) else b
        for a, b in zip(x.shape, wanted[added:], strict=True)
    ]
    return p.expand(x, [*wanted[:added], *kept])


@lowers("prims.broadcast_in_dim")
def _broadcast_in_dim(p: Program, x: Value, shape: Any, dims: list[int]) -> Any:
    for axis in sorted(set(range(len(shape))) - set(dims)):
        x = p.unsqueeze(x, axis)
    return p.expand(x, shape)


@lowers("select.int")
def _select(p: Program, x: Value, dim: int, index: Any) -> Any:
    return p.select(x, dim, index)


@lowers("slice.Tensor")
def _slice(
    p: Program,
    x: Value,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Any:
    # An exported file could not compute an end such as `length + 1`.
    if end is None or (x.shape and are_equal(end, x.shape[dim])):
        end = _END
    return p.slice(x, dim, 0 if start is None else start, end, step)


@lowers("diagonal")
def _diagonal(
    p: Program, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Any:
    return p.diagonal(x, offset, dim1, dim2)


@lowers("unfold")
def _unfold(p: Program, x: Value, dimension: int, size: int, step: int) -> Any:
    return p.unfold(x, dimension, size, step)


@lowers("split_with_sizes")
def _split(p: Program, x: Value, sizes: list[Any], dim: int = 0) -> Any:
    return [p.narrow(x, dim, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@lowers("slice_scatter")
def _slice_scatter(
    p: Program, x: Value, source: Value, *where: Any, **named: Any
) -> Any:
    result = p.clone(x)
    p.copy(_slice(p, result, *where, **named), source)
    return result


@lowers("select_scatter")
def _select_scatter(p: Program, x: Value, source: Value, dim: int, index: Any) -> Any:
    result = p.clone(x)
    p.copy(p.select(result, dim, index), source)
    return result


@lowers("cat")
def _cat(p: Program, parts: list[Value], dim: int = 0) -> Any:
    # PyTorch skips an empty vector, whatever the rank of the others.
    return p.cat(
        [p.convert(x, p.out_dtype) for x in parts if x.ndim == p.out.ndim], dim
    )


@lowers("flip")
def _flip(p: Program, x: Value, dims: list[int]) -> Any:
    for dim in dims:
        x = p.flip(x, dim)
    return x


@lowers("repeat")
def _repeat(p: Program, x: Value, repeats: list[Any]) -> Any:
    return p.repeat(x, repeats)


@lowers("tril")
def _tril(p: Program, x: Value, diagonal: Any = 0) -> Any:
    return p.tril(x, diagonal)


@lowers("triu")
def _triu(p: Program, x: Value, diagonal: Any = 0) -> Any:
    return p.triu(x, diagonal)


def _padded(p: Program, op: str, x: Value, pad: list[Any], *value: Any) -> Any:
    for axis in range(len(pad) // 2):
        x = p.call(op, x, -1 - axis, pad[2 * axis], pad[2 * axis + 1], *value)
    return x


@lowers("constant_pad_nd")
def _constant_pad(p: Program, x: Value, pad: list[Any], value: Any = 0) -> Any:
    require(
        not isinstance(value, int) or abs(value) < 2**53,
        "a double cannot hold the value",
    )
    return _padded(p, "pad", x, pad, value)


@lowers("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def _reflection_pad(p: Program, x: Value, padding: list[Any]) -> Any:
    return _padded(p, "pad_reflect", x, padding)


@lowers("replication_pad1d", "replication_pad2d", "replication_pad3d")
def _replication_pad(p: Program, x: Value, padding: list[Any]) -> Any:
    return _padded(p, "pad_edge", x, padding)


@lowers("as_strided")
def _as_strided(
    p: Program, x: Value, size: Any, stride: Any, storage_offset: Any = None
) -> Any:
    """Our x has none of the storage around it, so the result must lie within it."""
    layout = x.traced
    order, length = packed_order(layout), layout.numel()
    first = 0 if storage_offset is None else storage_offset - layout.storage_offset()
    last = first + sum((n - 1) * apart for n, apart in zip(size, stride, strict=True))
    is_inside = statically_known_true(first >= 0) and statically_known_true(
        last < length
    )
    require(is_inside, "it may reach outside its argument")
    places = p.cast(first, DType.int64)
    for count, apart in zip(size, stride, strict=True):
        steps = p.mul(p.arange(DType.int64, 0, count, 1), apart)
        places = p.add(p.unsqueeze(places, -1), steps)
    elements = p.flatten(p.permute(x, order))
    return p.reshape(p.index_select(elements, 0, p.flatten(places)), size)
