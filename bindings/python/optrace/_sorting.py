"""The array API's scans, sorts and searches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from . import _core
from ._convert import as_operand, astype
from ._errors import fail

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._array import Array
    from ._types import ArrayLike, DTypeLike

__all__ = [
    "argsort",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "nonzero",
    "searchsorted",
    "sort",
    "topk",
]


def _scan(
    op: Callable[[Array, int], Array],
    x: ArrayLike,
    axis: int | None,
    dtype: DTypeLike | None,
    initial: int | None,
) -> Array:
    array = as_operand(x) if dtype is None else astype(x, dtype, copy=False)
    if axis is None:
        array, axis = _core.flatten(array), 0
    result = op(array, axis)
    if dtype is not None:
        result = astype(result, dtype, copy=False)
    return result if initial is None else _core.pad(result, axis, 1, 0, initial)


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Give the running sums along an axis or, with None, of the flattened array."""
    return _scan(_core.cumsum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Give the running products along an axis or, with None, of the flattened array."""
    return _scan(_core.cumprod, x, axis, dtype, 1 if include_initial else None)


cumsum, cumprod = cumulative_sum, cumulative_prod


def sort(
    x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """Sort along an axis. The sort is always stable, and a NaN is the largest."""
    return _core.sort(x, axis, descending)


def argsort(
    x: ArrayLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """Give the indices that sort along an axis."""
    return _core.argsort(x, axis, descending)


def topk(x: ArrayLike, k: int, /, axis: int = -1) -> tuple[Array, Array]:
    """Give the k largest elements along an axis, the largest first, and their indices."""
    return _core.topk(x, k, axis)


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: Literal["left", "right"] = "left"
) -> Array:
    """Find where each element of x2 would go in the sorted x1."""
    if side not in ("left", "right"):
        fail("bad_argument", f"side is {side!r}, not 'left' or 'right'")
    return _core.searchsorted(x1, x2, side == "right")


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """Give the indices along each axis of the elements that are not zero. The host waits."""
    return tuple(_core.nonzero(x).T)
