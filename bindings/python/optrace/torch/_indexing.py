"""Lowerings of gathers, scatters and indexing."""

from __future__ import annotations

import math
from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import are_equal, lowers, require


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
    require(reduce != "prod", "there is no scatter for products")
    if reduce == "mean":
        sums = _scatter_reduce(p, x, dim, index, source, "sum", include_self)
        counts = p.full(DType.int64, x.shape, include_self)
        counts = p.maximum(p.scatter_add(counts, dim, index, 1), 1)
        return p.call(
            "div" if x.dtype.kind == "float" else "floor_divide", sums, counts
        )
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


@lowers("masked_scatter")
def _masked_scatter(p: Program, x: Value, mask: Value, source: Value) -> Any:
    """An element that the mask leaves alone reads a zero that stands before the source."""
    shape = p.out.shape
    mask = p.flatten(p.expand(mask, shape))
    places = p.where(mask, p.cumsum(mask, 0), 0)
    taken = p.index_select(p.pad(p.flatten(source), 0, 1, 0, 0), 0, places)
    return p.where(p.reshape(mask, shape), p.reshape(taken, shape), x)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    p: Program,
    weight: Value,
    indices: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """The other results serve PyTorch's own backward pass."""
    is_mean, is_max = mode == 1, mode == 2
    if not include_last_offset:
        offsets = p.pad(offsets, 0, 0, 1, indices.shape[0])
    is_kept = p.unsqueeze(p.ne(indices, padding_idx), 1)
    rows, sizes = p.index_select(weight, 0, indices), p.segment_sum(is_kept, 0, offsets)
    if per_sample_weights is not None:
        rows = p.mul(rows, p.unsqueeze(per_sample_weights, 1))
    if is_max:
        bags = p.segment_amax(p.where(is_kept, rows, -math.inf), 0, offsets)
        bags = p.where(p.gt(sizes, 0), bags, 0)
    else:
        bags = p.segment_sum(p.where(is_kept, rows, 0), 0, offsets)
    return p.div(bags, p.maximum(sizes, 1)) if is_mean else bags, None, None, None


@lowers("searchsorted.Tensor")
def _searchsorted(
    p: Program,
    line: Value,
    values: Value,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    **_: Any,
) -> Any:
    line = line if sorter is None else p.gather(line, -1, sorter)
    return p.searchsorted(line, values, right or side == "right")


@lowers("bucketize.Tensor")
def _bucketize(
    p: Program, x: Value, boundaries: Value, right: bool = False, **_: Any
) -> Any:
    return p.searchsorted(boundaries, x, right)
