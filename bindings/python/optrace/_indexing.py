"""NumPy's indexing. Integers and slices make a view, and index arrays then pick from that."""

from __future__ import annotations

import math
import operator
import sys
from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from ._convert import as_operand, asarray, astype, dtype_of
from ._enums import DType
from ._errors import fail
from ._integers import check_fits
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike


def _parse(part: Any) -> Any:
    """Give None, Ellipsis, a slice, an int, an integer array of ours, or an array of NumPy's."""
    if part is None or part is Ellipsis or type(part) in (int, slice):
        return part
    if is_array(part):
        if dtype_of(part).kind == "float":
            fail("bad_range", "an index array must hold integers or bools")
        # The result's shape depends on a mask, so the host must see it.
        return part.numpy() if dtype_of(part) is DType.bool else part
    host = numpy.asarray(part)
    if host.size == 0 and not isinstance(part, numpy.ndarray):
        return host.astype(numpy.int64)
    if host.dtype.kind not in "biu":
        fail("bad_range", f"{part!r} is no integer, slice, None, ... or index array")
    return int(host) if host.ndim == 0 and host.dtype.kind != "b" else host


def _is_mask(part: Any) -> bool:
    return isinstance(part, numpy.ndarray) and part.dtype.kind == "b"


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return int(part.ndim) if _is_mask(part) else 1


def _bound(value: Any, default: int) -> int:
    if value is None:
        return default
    return max(-sys.maxsize, min(operator.index(value), sys.maxsize))


class _Selection:
    """What a key selects: the elements of `view`, reversed along `flipped`, at `indices`."""

    def __init__(self, x: Array, key: Any) -> None:
        parts = [_parse(part) for part in (key if isinstance(key, tuple) else (key,))]
        self.view = x
        self.flipped: list[int] = []
        self.indices: dict[int, Any] = {}
        spare = x.ndim - sum(map(_axes_taken, parts))
        if spare < 0:
            fail("bad_range", f"there are too many indices for rank {x.ndim}")
        if sum(part is Ellipsis for part in parts) > 1:
            fail("bad_range", "an index has at most one ...")
        self.is_element = not spare and all(isinstance(part, int) for part in parts)
        axis = 0
        for part in parts:
            axis += spare if part is Ellipsis else self._take(part, axis)
        # Beside index arrays an integer counts as one. If they stand apart, their axes come first.
        places = [
            place
            for place, part in enumerate(parts)
            if not (part is None or part is Ellipsis or isinstance(part, slice))
        ]
        stand_apart = places and places[-1] - places[0] >= len(places)
        self.first = 0 if stand_apart else min(self.indices, default=0)

    def _take(self, part: Any, axis: int) -> int:
        """Give the number of axes that the part leaves in the view."""
        if part is None:
            self.view = _core.unsqueeze(self.view, axis)
        elif isinstance(part, int):
            self.view = _core.select(self.view, axis, _bound(part, 0))
            return 0
        elif isinstance(part, slice):
            self._take_slice(part, axis)
        elif _is_mask(part):
            return self._take_mask(part, axis)
        else:
            self.indices[axis] = part
        return 1

    def _take_slice(self, part: slice, axis: int) -> None:
        step = _bound(part.step, 1)
        if step >= 0:
            start, stop = _bound(part.start, 0), _bound(part.stop, sys.maxsize)
        else:
            chosen = range(_core.size(self.view, axis))[part][::-1]
            start, stop = (chosen[0], chosen[-1] + 1) if chosen else (0, 0)
            self.flipped.append(axis)
        self.view = _core.slice(self.view, axis, start, stop, abs(step))

    def _take_mask(self, mask: Any, axis: int) -> int:
        if mask.ndim == 0:
            self.view, mask = _core.unsqueeze(self.view, axis), mask[None]
        covered = self.view.shape[axis : axis + mask.ndim]
        if covered != mask.shape:
            fail("bad_range", f"the mask has the shape {mask.shape}, not {covered}")
        self.indices.update(enumerate(mask.nonzero(), axis))
        return int(mask.ndim)

    def flip(self, x: Array) -> Array:
        for axis in self.flipped:
            x = _core.flip(x, axis)
        return x

    def positions(self) -> Array:
        """Merge the index arrays into one for the merged axes. A bad index stays bad."""
        shapes = [index.shape for index in self.indices.values()]
        try:
            is_empty = 0 in numpy.broadcast_shapes(*shapes)
        except ValueError:
            fail("bad_range", f"index arrays of the shapes {shapes} do not broadcast")
        merged: Any = 0
        is_bad: Any = False
        for axis, index in self.indices.items():
            size = _core.size(self.view, axis)
            if is_array(index):
                index = astype(index, DType.int64, copy=False)
                is_bad = (index < -size) | (index >= size) | is_bad
            elif not is_empty and (index.min() < -size or index.max() >= size):
                fail(
                    "bad_range", f"an index is out of range for an axis of size {size}"
                )
            else:
                index = index.astype(numpy.int64)
            merged = merged * size + index % max(size, 1)
        if is_bad is False:
            return asarray(merged)
        return _core.where(is_bad, index if len(shapes) == 1 else -1, merged)


class _Picking:
    """The view with its indexed axes merged into one, and the positions along that axis."""

    def __init__(self, selection: _Selection) -> None:
        view, self.axis = selection.view, selection.first
        shape, indexed = view.shape, list(selection.indices)
        others = [axis for axis in range(len(shape)) if axis not in indexed]
        before, after = others[: self.axis], others[self.axis :]
        self.order = before + indexed + after
        self.moved = _core.permute(selection.flip(view), self.order)
        outer, inner = [shape[i] for i in before], [shape[i] for i in after]
        length = math.prod(shape[axis] for axis in indexed)
        self.merged = _core.reshape(self.moved, [*outer, length, *inner])
        positions = selection.positions()
        self.positions = _core.flatten(positions)
        self.picked_shape = [*outer, positions.size, *inner]
        self.shape = [*outer, *positions.shape, *inner]


def get_item(x: Array, key: Any) -> Array:
    selection = _Selection(x, key)
    if selection.is_element:  # NumPy gives a number, which later writes leave alone
        return _core.clone(selection.view)
    if not selection.indices:
        return selection.flip(selection.view)
    picking = _Picking(selection)
    picked = _core.index_select(picking.merged, picking.axis, picking.positions)
    return _core.reshape(picked, picking.shape)


def _without_spare_axes(value: ArrayLike, dtype: DType, rank: int) -> Array:
    """As in NumPy, a value may have more axes than its place, if they have length 1."""
    array = value if is_array(value) else asarray(value, dtype=dtype)
    while array.ndim > rank and array.shape[0] == 1:
        array = _core.squeeze(array, 0)
    return array


def set_item(x: Array, key: Any, value: ArrayLike) -> None:
    dtype = dtype_of(x)
    is_number = isinstance(value, (int, float))
    check_fits(value, x)
    if is_number and is_array(key) and key.dtype is DType.bool and key.shape == x.shape:
        _core.copy(x, _core.where(key, _core.cast(value, dtype.value), x))
        return
    selection = _Selection(x, key)
    view = selection.view
    if not selection.indices:
        if not is_number:
            value = _without_spare_axes(value, dtype, view.ndim)
            if selection.flipped:
                value = selection.flip(_core.expand(value, view.shape))
        _core.copy(view, value)
        return
    picking = _Picking(selection)
    source = as_operand(_without_spare_axes(value, dtype, len(picking.shape)))
    source = _core.expand(astype(source, dtype, copy=False), picking.shape)
    source = _core.reshape(source, picking.picked_shape)
    updated = _core.index_copy(picking.merged, picking.axis, picking.positions, source)
    back = sorted(range(view.ndim), key=picking.order.__getitem__)
    updated = _core.permute(_core.reshape(updated, picking.moved.shape), back)
    _core.copy(view, selection.flip(updated))
