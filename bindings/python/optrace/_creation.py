"""The array API's functions that make arrays. Floats are float32 unless a dtype says otherwise."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from ._convert import asarray, astype, dtype_of, on_device
from ._enums import DType, to_dtype
from ._integers import check_fits
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike, DTypeLike, Shape

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "rand",
    "randint",
    "randn",
    "zeros",
    "zeros_like",
]


def _code(dtype: DTypeLike | None, default: DType = DType.float32) -> int:
    return (default if dtype is None else to_dtype(dtype)).value


def _dtype_for(number: Any) -> DType:
    if isinstance(number, (bool, numpy.bool_)):
        return DType.bool
    return DType.int64 if isinstance(number, numbers.Integral) else DType.float32


def empty(
    shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Make an array whose values are not set."""
    with on_device(device):
        return _core.empty(_code(dtype), shape)


def zeros(
    shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Make an array of zeros."""
    with on_device(device):
        return _core.zeros(_code(dtype), shape)


def ones(
    shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Array:
    """Make an array of ones."""
    with on_device(device):
        return _core.ones(_code(dtype), shape)


def full(
    shape: Shape,
    fill_value: float | Array,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Make an array with one value everywhere. That value gives the default dtype."""
    own = dtype_of(fill_value) if is_array(fill_value) else _dtype_for(fill_value)
    with on_device(device):
        x = _core.empty(_code(dtype, own), shape)
        check_fits(fill_value, x)
        _core.copy(x, fill_value)  # a double would round large integers
    return x


def empty_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """Make an array of x's shape whose values are not set, by default of x's dtype."""
    like = _core.empty_like(x)
    if dtype is None and device is None:
        return like
    return empty(like.shape, dtype=dtype or like.dtype, device=device or like.device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: float | Array,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Make an array of x's shape with one value everywhere, by default of x's dtype."""
    result = empty_like(x, dtype=dtype, device=device)
    check_fits(fill_value, result)
    _core.copy(result, fill_value)
    return result


def zeros_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """Make an array of zeros of x's shape, by default of x's dtype."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """Make an array of ones of x's shape, by default of x's dtype."""
    return full_like(x, 1, dtype=dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Count from start up to stop, which is left out. With one number, count from 0."""
    start, stop = (0, start) if stop is None else (start, stop)
    is_whole = all(isinstance(n, numbers.Integral) for n in (start, stop, step))
    if step and (stop - start) * step < 0:
        stop = start
    code = _code(dtype, DType.int64 if is_whole else DType.float32)
    with on_device(device):
        if is_whole and max(abs(start), abs(stop)) > 2**53:  # past what a double holds
            count = len(range(int(start), int(stop), int(step)))
            steps = _core.arange(DType.int64.value, 0, count, 1)
            return astype(steps * step + start, DType(code), copy=False)
        return _core.arange(code, start, stop, step)


def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """Give num evenly spaced numbers from start to stop."""
    host = numpy.linspace(start, stop, num, endpoint=endpoint)
    if DType(_code(dtype)).kind in ("signed", "unsigned"):
        host = numpy.floor(host)
    with on_device(device):
        return asarray(host, dtype=DType(_code(dtype)))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Make a matrix with ones on the diagonal that lies k above the main one."""
    rows = arange(n_rows, device=device)
    columns = arange(n_rows if n_cols is None else n_cols, device=device)
    return _core.cast(_core.eq(_core.unsqueeze(rows, 1) + k, columns), _code(dtype))


def rand(shape: Shape, *, seed: int | Array, dtype: DTypeLike | None = None) -> Array:
    """Draw floats uniformly from 0 up to 1. The same seed gives the same numbers."""
    return _core.rand(_code(dtype), shape, seed)


def randn(shape: Shape, *, seed: int | Array, dtype: DTypeLike | None = None) -> Array:
    """Draw standard normal floats. The same seed gives the same numbers."""
    return _core.randn(_code(dtype), shape, seed)


def randint(
    low: int,
    high: int,
    shape: Shape,
    *,
    seed: int | Array,
    dtype: DTypeLike | None = None,
) -> Array:
    """Draw integers from low up to high, which is left out."""
    return _core.randint(_code(dtype, DType.int64), shape, low, high, seed)
