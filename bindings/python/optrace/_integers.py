"""Integers that an array's dtype cannot hold.

The library converts a number, or an array of rank 0, to the dtype of the array beside it. That
is right for a sum, which wraps anyway, but would make `bytes < 256` false.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from ._enums import DType
from ._errors import fail

if TYPE_CHECKING:
    from ._array import Array

_RANGES = {
    dtype.value: range(numpy.iinfo(dtype.name).min, numpy.iinfo(dtype.name).max + 1)
    for dtype in DType
    if dtype.kind in ("signed", "unsigned")
}


def range_of(x: Any) -> range | None:
    """What an integer array can hold. Anything else gives None."""
    return _RANGES.get(_core.dtype_of(x)) if getattr(x, "_has_dtype", False) else None


def widened(x: Any, other: Any) -> Any:
    """Give x, as int64 if `other` might wrap in its dtype."""
    own = None if isinstance(other, float) else range_of(x)
    if own is None:
        return x
    if isinstance(other, (int, numpy.integer)):
        fits = int(other) in own
    else:
        its = range_of(other)
        fits = its is None or (its[0] in own and its[-1] in own) or other.ndim > 0
    return x if fits else _core.cast(x, DType.int64.value)


def without_wrapping(x1: Any, x2: Any) -> tuple[Any, Any]:
    return widened(x1, x2), widened(x2, x1)


def check_fits(value: Any, x: Array) -> None:
    own = range_of(x) if isinstance(value, int) else None
    if own is not None and value not in own:
        fail("bad_argument", f"{value} does not fit in {x.dtype}")
