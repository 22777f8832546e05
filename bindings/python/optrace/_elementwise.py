"""The array API's names for elementwise ops, where they are not the library's."""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from . import _core
from ._integers import range_of, widened, without_wrapping
from .ops import bitwise_not as bitwise_invert
from .ops import div as divide
from .ops import mul as multiply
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
    "floor_divide",
    "greater",
    "greater_equal",
    "inf",
    "less",
    "less_equal",
    "log_softmax",
    "logaddexp",
    "maximum",
    "minimum",
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "not_equal",
    "pi",
    "positive",
    "remainder",
    "sign",
    "signbit",
    "softmax",
    "subtract",
]

newaxis = None


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether elements are equal."""
    return _core.eq(*without_wrapping(x1, x2))


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether elements differ."""
    return _core.ne(*without_wrapping(x1, x2))


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether x1 < x2."""
    return _core.lt(*without_wrapping(x1, x2))


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether x1 <= x2."""
    return _core.le(*without_wrapping(x1, x2))


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether x1 > x2."""
    return _core.gt(*without_wrapping(x1, x2))


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Test whether x1 >= x2."""
    return _core.ge(*without_wrapping(x1, x2))


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Take the larger of two elements. A NaN wins."""
    return _core.maximum(*without_wrapping(x1, x2))


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Take the smaller of two elements. A NaN wins."""
    return _core.minimum(*without_wrapping(x1, x2))


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Divide, and round down."""
    return _core.floor_divide(*without_wrapping(x1, x2))


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Give what `floor_divide` leaves, which has x2's sign."""
    return _core.remainder(*without_wrapping(x1, x2))


def positive(x: ArrayLike, /) -> Array:
    """Copy an array."""
    return _core.clone(x)


def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None
) -> Array:
    """Bring each element into a range. None is no bound."""
    if (held := range_of(x)) is not None:
        min = held[0] if isinstance(min, int) and min < held[0] else min
        max = held[-1] if isinstance(max, int) and max > held[-1] else max
        x = widened(widened(x, min), max)
    if min is None:
        return _core.clone(x) if max is None else _core.minimum(x, max)
    return _core.maximum(x, min) if max is None else _core.clamp(x, min, max)


def sign(x: ArrayLike, /) -> Array:
    """Give -1, 0 or 1 by the sign of each element. A NaN stays."""
    return _core.where(_core.isnan(x), x, _core.sign(x))


def signbit(x: ArrayLike, /) -> Array:
    """Test for a negative sign, which -0.0 has too."""
    return _core.lt(_core.copysign(1.0, x), 0)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Compute log(exp(x1) + exp(x2)) without overflow."""
    # The gap between integers could wrap, and that between equal infinities would be NaN.
    larger, smaller = maximum(x1, x2) * 1.0, minimum(x1, x2) * 1.0
    gap = _core.where(_core.eq(larger, smaller), 0.0, smaller - larger)
    return larger + _core.log1p(_core.exp(gap))


def softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Scale exp(x) so that it sums to 1 along an axis."""
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Take the logarithm of the softmax along an axis, without underflow."""
    return _core.log_softmax(x, axis)
