"""Lowerings of views, joins and indexing."""

from __future__ import annotations

import math
from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import are_equal, lowers, require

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
    return p.slice(
        x, dim, 0 if start is None else start, _END if end is None else end, step
    )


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


@lowers("gather")
def _gather(
    p: Program, x: Value, dim: int, index: Value, sparse_grad: bool = False
) -> Any:
    return p.gather(x, dim, index)


@lowers("index_select")
def _index_select(p: Program, x: Value, dim: int, index: Value) -> Any:
    return p.index_select(x, dim, p.flatten(index))


@lowers("embedding")
def _embedding(p: Program, weight: Value, indices: Value, *_: Any, **__: Any) -> Any:
    return p.reshape(p.index_select(weight, 0, p.flatten(indices)), p.out.shape)


@lowers("scatter.src", "scatter.value")
def _scatter(p: Program, x: Value, dim: int, index: Value, source: Any) -> Any:
    return p.scatter(x, dim, index, source)


@lowers("scatter_add")
def _scatter_add(p: Program, x: Value, dim: int, index: Value, source: Value) -> Any:
    return p.scatter_add(x, dim, index, source)


@lowers("scatter_reduce.two")
def _scatter_reduce(
    p: Program,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str,
    include_self: bool = True,
) -> Any:
    require(reduce in ("sum", "amax", "amin"), f"there is no scatter for {reduce}")
    if not include_self:
        # Any of the values that reach a place is a neutral start for their extreme.
        x = p.scatter(x, dim, index, 0 if reduce == "sum" else source)
    return p.call(
        f"scatter_{'add' if reduce == 'sum' else reduce}", x, dim, index, source
    )


class _Indexing:
    """x with the indexed axes merged into one, and the positions along it. A bad one is -1."""

    def __init__(self, p: Program, x: Value, indices: list[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        require(
            all(i.dtype.kind == "signed" for i in given.values()), "an index is a mask"
        )
        others = [axis for axis in range(x.ndim) if axis not in given]
        self.axis = min(given) if max(given) - min(given) < len(given) else 0
        self.order = [*others[: self.axis], *given, *others[self.axis :]]
        self.outer = [x.shape[axis] for axis in others[: self.axis]]
        self.inner = [x.shape[axis] for axis in others[self.axis :]]
        length = math.prod(x.shape[axis] for axis in given)
        self.merged = p.reshape(
            p.permute(x, self.order), [*self.outer, length, *self.inner]
        )

        position, is_bad = 0, p.ne(0, 0)
        for axis, index in given.items():
            size, wide = x.shape[axis], p.convert(index, DType.int64)
            wide = p.where(p.lt(wide, 0), p.add(wide, size), wide)
            is_bad = p.logical_or(is_bad, p.logical_or(p.lt(wide, 0), p.ge(wide, size)))
            position = p.add(p.mul(position, size), wide)
        self.positions = p.flatten(p.where(is_bad, -1, position))
        rank = max(index.ndim for index in given.values())
        self.index_shape: list[Any] = [1] * rank
        for index in given.values():
            for axis, size in enumerate(index.shape, rank - index.ndim):
                if not are_equal(size, 1):
                    self.index_shape[axis] = size


@lowers("index.Tensor", "_unsafe_index.Tensor")
def _index(p: Program, x: Value, indices: list[Value | None]) -> Any:
    at = _Indexing(p, x, indices)
    return p.reshape(p.index_select(at.merged, at.axis, at.positions), p.out.shape)


@lowers("index_put.default", "_unsafe_index_put")
def _index_put(
    p: Program,
    x: Value,
    indices: list[Value | None],
    values: Value,
    accumulate: bool = False,
) -> Any:
    at = _Indexing(p, x, indices)
    values = p.expand(
        p.convert(values, x.dtype), [*at.outer, *at.index_shape, *at.inner]
    )
    values = p.reshape(values, [*at.outer, math.prod(at.index_shape), *at.inner])
    op = "index_add" if accumulate else "index_copy"
    result = p.call(op, at.merged, at.axis, at.positions, values)
    result = p.reshape(result, [x.shape[axis] for axis in at.order])
    return p.permute(result, sorted(range(x.ndim), key=at.order.__getitem__))
