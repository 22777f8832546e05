"""Makes the library's reductions, which take one axis and keep it, follow the array API."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from . import _core
from ._convert import as_operand
from ._errors import fail

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike, Axes


def axis_from_zero(axis: int, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        fail("bad_axis", f"the axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_from_zero(axes: Axes, rank: int) -> list[int]:
    """None stands for all. The order stays."""
    if axes is None:
        return list(range(rank))
    given = axes if isinstance(axes, Sequence) else [axes]
    found = [axis_from_zero(axis, rank) for axis in given]
    if len(set(found)) < len(found):
        fail("bad_argument", f"an axis is repeated in {tuple(given)}")
    return found


def reduce(
    op: Callable[[Array, int], Array], x: ArrayLike, axes: Axes, keepdims: bool
) -> Array:
    x = as_operand(x)
    if isinstance(axes, int):
        result = op(x, axes)
        return result if keepdims else _core.squeeze(result, axes)
    if axes is None:
        return _core.reshape(op(_core.flatten(x), 0), [1] * x.ndim if keepdims else ())
    # The axes gather where the last of them stands, so neighbours merge with no copy.
    shape = x.shape
    gone = sorted(axes_from_zero(axes, len(shape)))
    left = [axis for axis in range(len(shape)) if axis not in gone]
    before = [axis for axis in left if gone and axis < gone[-1]]
    after = left[len(before) :]
    merged = _core.reshape(
        _core.permute(x, before + gone + after),
        [math.prod(shape[axis] for axis in part) for part in (before, gone, after)],
    )
    kept = [1 if axis in gone else size for axis, size in enumerate(shape)]
    return _core.reshape(op(merged, 1), kept if keepdims else [shape[i] for i in left])
