"""The array API's names for elementwise ops, where they are not the library's."""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from . import _core
from .ops import bitwise_not as bitwise_invert
from .ops import div as divide
from .ops import eq as equal
from .ops import ge as greater_equal
from .ops import gt as greater
from .ops import le as less_equal
from .ops import lt as less
from .ops import mul as multiply
from .ops import ne as not_equal
from .ops import neg as negative
from .ops import sub as subtract

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike

__all__ = [
    "bitwise_invert",
    "clip",
    "divide",
    "e",
    "equal",
    "greater",
    "greater_equal",
    "inf",
    "less",
    "less_equal",
    "log_softmax",
    "logaddexp",
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "not_equal",
    "pi",
    "positive",
    "signbit",
    "softmax",
    "subtract",
]

newaxis = None


def positive(x: ArrayLike, /) -> Array:
    """Copy an array."""
    return _core.clone(x)


def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None
) -> Array:
    """Bring each element into a range. None is no bound."""
    if min is None:
        return _core.clone(x) if max is None else _core.minimum(x, max)
    return _core.maximum(x, min) if max is None else _core.clamp(x, min, max)


def signbit(x: ArrayLike, /) -> Array:
    """Test for a negative sign, which -0.0 has too."""
    return _core.lt(_core.copysign(1.0, x), 0)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Compute log(exp(x1) + exp(x2)) without overflow."""
    # Equal infinities would give NaN.
    gap = _core.where(_core.eq(x1, x2), 0.0, _core.abs(_core.sub(x1, x2)))
    return _core.maximum(x1, x2) + _core.log1p(_core.exp(-gap))


def softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Scale exp(x) so that it sums to 1 along an axis."""
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Take the logarithm of the softmax along an axis, without underflow."""
    return _core.log_softmax(x, axis)
