"""The array API's products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _core
from ._axes import axes_from_zero, reduce
from ._convert import as_operand, astype
from ._dtypes import result_type
from ._errors import fail
from ._manipulation import moveaxis

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Multiply matrices, or batches of them, in the dtype that the two promote to."""
    a, b = as_operand(x1), as_operand(x2)
    if _core.dtype_of(a) != _core.dtype_of(b):
        dtype = result_type(a, b)
        a, b = astype(a, dtype, copy=False), astype(b, dtype, copy=False)
    return _core.matmul(a, b)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """View an array with its last two axes swapped."""
    return _core.transpose(x, -2, -1)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Take the dot products along an axis."""
    a, b = as_operand(x1), as_operand(x2)
    if _core.size(a, axis) != _core.size(b, axis):
        fail(
            "shape_mismatch",
            f"the shapes {a.shape} and {b.shape} differ on axis {axis}",
        )
    if a.ndim != b.ndim:  # broadcasting would pair other axes
        a, b, axis = moveaxis(a, axis, -1), moveaxis(b, axis, -1), -1
    return reduce(_core.sum, _core.mul(a, b), axis, False)


def tensordot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    axes: int | tuple[Sequence[int], Sequence[int]] = 2,
) -> Array:
    """Sum products over the last axes of x1 and the first of x2, or over those listed."""
    a, b = as_operand(x1), as_operand(x2)
    listed = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    of_a, of_b = axes_from_zero(listed[0], a.ndim), axes_from_zero(listed[1], b.ndim)
    summed = [a.shape[axis] for axis in of_a]
    if summed != [b.shape[axis] for axis in of_b]:
        fail(
            "shape_mismatch", f"the shapes {a.shape} and {b.shape} differ on those axes"
        )
    a = _core.permute(a, [i for i in range(a.ndim) if i not in of_a] + of_a)
    b = _core.permute(b, of_b + [i for i in range(b.ndim) if i not in of_b])
    rows, columns = a.shape[: a.ndim - len(summed)], b.shape[len(summed) :]
    product = matmul(
        _core.reshape(a, (math.prod(rows), math.prod(summed))),
        _core.reshape(b, (math.prod(summed), math.prod(columns))),
    )
    return _core.reshape(product, rows + columns)
