"""The array API's functions that rearrange elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from ._axes import axes_from_zero, axis_from_zero
from ._convert import as_operand, asarray, astype
from ._dtypes import result_type
from ._enums import DType
from ._errors import fail
from ._integers import widened
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike, Axes, Shape

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "diff",
    "expand_dims",
    "flip",
    "meshgrid",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "tril",
    "triu",
    "unstack",
]


def reshape(x: ArrayLike, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """Give the same elements another shape, as a view if that can be done."""
    if copy is False:
        fail("bad_argument", "reshape cannot promise a view: pass copy=None")
    return _core.reshape(_core.clone(x) if copy else x, shape)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """View an array with its axes in another order."""
    return _core.permute(x, axes)


def moveaxis(x: ArrayLike, source: Shape, destination: Shape, /) -> Array:
    """View an array with some axes moved. The others keep their order."""
    array = as_operand(x)
    moved, places = (axes_from_zero(axes, array.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        fail("bad_argument", "source and destination must list as many axes")
    order = [axis for axis in range(array.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _core.permute(array, order)


def expand_dims(x: ArrayLike, /, axis: Shape = 0) -> Array:
    """View an array with new axes of length 1, at these places of the result."""
    if not isinstance(axis, Sequence):
        return _core.unsqueeze(x, axis)
    array = as_operand(x)
    places = sorted(axes_from_zero(axis, array.ndim + len(axis)))
    return functools.reduce(_core.unsqueeze, places, array)


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """View an array without some axes of length 1, by default without all of them."""
    array = as_operand(x)
    shape = array.shape
    for gone in sorted(axes_from_zero(axis, len(shape)), reverse=True):
        if axis is not None and shape[gone] != 1:
            fail(
                "shape_mismatch", f"axis {gone} of the shape {shape} is not of length 1"
            )
        array = _core.squeeze(array, gone)
    return array


def broadcast_to(x: ArrayLike, /, shape: Shape) -> Array:
    """View an array with its axes of length 1 repeated."""
    return _core.expand(x, shape)


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Give the shape that these broadcast to."""
    try:
        return numpy.broadcast_shapes(*shapes)
    except ValueError:
        fail("shape_mismatch", f"the shapes {shapes} do not broadcast")


def broadcast_arrays(*arrays: ArrayLike) -> list[Array]:
    """View arrays in the shape that they broadcast to."""
    operands = [as_operand(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in operands))
    return [_core.expand(x, shape) for x in operands]


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> list[Array]:
    """Repeat vectors as the coordinates of a grid. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        fail("bad_argument", f"indexing is {indexing!r}, not 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = ([-1 if axis == own else 1 for axis in sorted(axes)] for own in axes)
    views = broadcast_arrays(*map(_core.reshape, arrays, shapes))
    return [_core.clone(view) for view in views]


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """Join arrays along an axis. With None they are flattened first."""
    if axis is None:
        return _core.cat([_core.flatten(x) for x in arrays], 0)
    return _core.cat(arrays, axis)


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis."""
    return _core.stack(arrays, axis)


def unstack(x: ArrayLike, /, axis: int = 0) -> tuple[Array, ...]:
    """View each position of an axis."""
    array = as_operand(x)
    return tuple(_core.select(array, axis, i) for i in range(_core.size(array, axis)))


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """Reverse the order of the elements along some axes, by default all."""
    array = as_operand(x)
    axes = axes_from_zero(axis, array.ndim)
    return functools.reduce(_core.flip, axes, array) if axes else _core.clone(array)


def roll(x: ArrayLike, /, shift: Shape, axis: Axes = None) -> Array:
    """Shift elements along some axes, round the ends. With None, the flattened array shifts."""
    array = as_operand(x)
    if axis is None:
        return _core.reshape(roll(_core.flatten(array), shift, 0), array.shape)
    moves = numpy.broadcast(shift, axis)
    for by, along in moves:
        array = _core.roll(array, by, along)
    return array if moves.size else _core.clone(array)


def _as_edge(part: ArrayLike, array: Array, shape: list[int]) -> Array:
    """A number stands for a slice, and promotes as it does in a sum."""
    if isinstance(part, (int, float)):
        return asarray(
            numpy.full(shape, part), dtype=result_type(widened(array, part), part)
        )
    operand = as_operand(part)
    return operand if operand.ndim else _core.expand(operand, shape)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Subtract each element from the next along an axis, n times over."""
    if n < 0:
        fail("bad_argument", f"n is {n}, but must not be negative")
    array = as_operand(x)
    edge = list(array.shape)
    edge[axis_from_zero(axis, array.ndim)] = 1
    parts = [part for part in (prepend, array, append) if part is not None]
    array = concat([_as_edge(part, array, edge) for part in parts], axis)
    minus = _core.ne if array.dtype is DType.bool else _core.sub
    for _ in range(n):
        later = _core.slice(array, axis, 1, _core.size(array, axis), 1)
        array = minus(later, _core.slice(array, axis, 0, -1, 1))
    return array


def tile(x: ArrayLike, repetitions: Shape, /) -> Array:
    """Repeat the whole array along each axis."""
    array, counts = as_operand(x), numpy.atleast_1d(repetitions).tolist()
    return _core.repeat(array, [1] * (array.ndim - len(counts)) + counts)


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Repeat each element along an axis or, with None, of the flattened array."""
    array = _core.flatten(x) if axis is None else as_operand(x)
    axis = axis_from_zero(axis or 0, array.ndim)
    before, size, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if not isinstance(repeats, int) or repeats < 0:
        return take(
            array, numpy.repeat(numpy.arange(size), numpy.asarray(repeats)), axis
        )
    wider = _core.expand(
        _core.unsqueeze(array, axis + 1), (*before, size, repeats, *after)
    )
    return _core.reshape(_core.clone(wider), (*before, size * repeats, *after))


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Zero what lies above a diagonal of each matrix: the one k above the main one."""
    return _core.tril(x, k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Zero what lies below a diagonal of each matrix: the one k above the main one."""
    return _core.triu(x, k)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """Pick slices along an axis or, with None, elements of the flattened array."""
    array = _core.flatten(x) if axis is None else as_operand(x)
    # As an index, an integer would give a view, and bools would be a mask.
    index: Any = indices if is_array(indices) else numpy.asarray(indices)
    if index.dtype == "bool" or not index.size:
        index = index.astype("int64")
    picked = array[(slice(None),) * axis_from_zero(axis or 0, array.ndim) + (index,)]
    return picked if index.ndim else _core.clone(picked)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """Pick elements along an axis by indices of the same rank. The other axes broadcast."""
    array, index = as_operand(x), asarray(indices)
    axis = axis_from_zero(axis, array.ndim)
    if index.ndim != array.ndim or index.dtype.kind in ("float", "bool"):
        fail("bad_argument", "the indices must be integers, of the array's rank")
    others = list(
        broadcast_shapes(
            *(a.shape[:axis] + a.shape[axis + 1 :] for a in (array, index))
        )
    )
    shape = [*others[:axis], -1, *others[axis:]]
    index = astype(index, DType.int64, copy=False)
    index = _core.where(index < 0, index + _core.size(array, axis), index)
    return _core.gather(_core.expand(array, shape), axis, _core.expand(index, shape))
