"""The array API's scans, sorts and searches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from . import _core
from ._convert import as_operand, astype
from ._errors import fail

if TYPE_CHECKING:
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


def _scanned(
    x: ArrayLike, axis: int | None, dtype: DTypeLike | None
) -> tuple[Array, int]:
    array = as_operand(x) if dtype is None else astype(x, dtype, copy=False)
    return (_core.flatten(array), 0) if axis is None else (array, axis)


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Give the running sums along an axis or, with None, of the flattened array."""
    array, axis = _scanned(x, axis, dtype)
    sums = _core.cumsum(array, axis)
    sums = sums if dtype is None else astype(sums, dtype, copy=False)
    return _core.pad(sums, axis, 1, 0, 0) if include_initial else sums


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Give the running products along an axis or, with None, of the flattened array."""
    array, axis = _scanned(x, axis, dtype)
    products = _core.cumprod(array, axis)
    products = products if dtype is None else astype(products, dtype, copy=False)
    return _core.pad(products, axis, 1, 0, 1) if include_initial else products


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
