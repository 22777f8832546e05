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
    "multiply",
    "nan",
    "negative",
    "newaxis",
    "not_equal",
    "pi",
    "positive",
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


def softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Scale exp(x) so that it sums to 1 along an axis."""
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: int = -1) -> Array:
    """Take the logarithm of the softmax along an axis, without underflow."""
    return _core.log_softmax(x, axis)
