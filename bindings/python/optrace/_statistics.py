"""The array API's reductions that differ from the library's in more than their axes."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from . import _core
from ._axes import reduce
from ._convert import as_operand, astype, dtype_of
from ._enums import DType
from ._errors import fail

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._array import Array
    from ._types import ArrayLike, Axes, DTypeLike

__all__ = [
    "all",
    "any",
    "count_nonzero",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


def _as_float(x: ArrayLike) -> Array:
    array = as_operand(x)
    return array if dtype_of(array).kind == "float" else astype(array, DType.float32)


def _whole(correction: float) -> int:
    if correction != int(correction):
        fail("bad_argument", f"the correction, {correction}, must be a whole number")
    return int(correction)


def _accumulate(
    op: Callable[[Array, int], Array],
    x: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    keepdims: bool,
) -> Array:
    if dtype is None:
        return reduce(op, x, axis, keepdims)
    total = reduce(op, astype(x, dtype, copy=False), axis, keepdims)
    return astype(total, dtype, copy=False)


def sum(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Add up along some axes, by default all. Integers and bools give int64."""
    return _accumulate(_core.sum, x, axis, dtype, keepdims)


def prod(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Multiply along some axes, by default all. Integers and bools give int64."""
    return _accumulate(_core.prod, x, axis, dtype, keepdims)


def any(
    x: ArrayLike, /, axis: Axes = None, *, keepdims: builtins.bool = False
) -> Array:
    """Test whether some element along some axes, by default all, is not zero."""
    return reduce(_core.any, astype(x, DType.bool, copy=False), axis, keepdims)


def all(
    x: ArrayLike, /, axis: Axes = None, *, keepdims: builtins.bool = False
) -> Array:
    """Test whether no element along some axes, by default all, is zero."""
    return reduce(_core.all, astype(x, DType.bool, copy=False), axis, keepdims)


def count_nonzero(
    x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False
) -> Array:
    """Count the elements along some axes, by default all, that are not zero."""
    return reduce(_core.sum, _core.ne(x, 0), axis, keepdims)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Take the largest element along some axes, by default all. A NaN wins."""
    return reduce(_core.amax, x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Take the smallest element along some axes, by default all. A NaN wins."""
    return reduce(_core.amin, x, axis, keepdims)


def mean(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Average along some axes, by default all. Integers and bools give float32."""
    array = _as_float(x) if dtype is None else x
    return _accumulate(_core.mean, array, axis, dtype, keepdims)


def logsumexp(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Compute log(sum(exp(x))) along some axes, by default all, without overflow."""
    return reduce(_core.logsumexp, _as_float(x), axis, keepdims)


def var(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """Take the variance. The sum of squares is divided by the count less correction."""
    less = _whole(correction)
    return reduce(lambda a, at: _core.var(a, at, less), _as_float(x), axis, keepdims)


def std(
    x: ArrayLike, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False
) -> Array:
    """Take the standard deviation, which is the square root of `var`."""
    less = _whole(correction)
    return reduce(lambda a, at: _core.std(a, at, less), _as_float(x), axis, keepdims)
