"""The array API's questions about dtypes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from . import _core
from ._convert import dtype_of
from ._enums import DType, to_dtype
from ._errors import fail
from ._scopes import Scope
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array
    from ._types import DTypeLike

__all__ = ["can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {
    "bool": ("bool",),
    "signed integer": ("signed",),
    "unsigned integer": ("unsigned",),
    "integral": ("signed", "unsigned"),
    "real floating": ("float",),
    "complex floating": (),
    "numeric": ("signed", "unsigned", "float"),
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype(given: Array | DTypeLike) -> DType:
    return dtype_of(given) if is_array(given) else to_dtype(given)


@functools.cache
def _promoted(a: DType, b: DType | type) -> DType:
    with Scope(_core.enter_fake):
        other = _core.empty(b.value, 1) if isinstance(b, DType) else b(0)
        return dtype_of(_core.maximum(_core.empty(a.value, 1), other))


def result_type(*arrays_and_dtypes: Array | DTypeLike | float) -> DType:
    """Give the dtype that arrays, dtypes and Python's numbers promote to, by PyTorch's rules."""
    given: list[Any] = list(arrays_and_dtypes)
    numbers = [type(x) for x in given if type(x) in (bool, int, float)]
    dtypes = [_dtype(x) for x in given if type(x) not in numbers]
    return functools.reduce(_promoted, [*dtypes, *numbers], DType.bool)


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Tell whether one dtype promotes to another."""
    return result_type(from_, to) is to_dtype(to)


def isdtype(dtype: DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Tell whether a dtype is another, or of a kind such as "integral" or "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if kind in _KINDS:
        return to_dtype(dtype).kind in _KINDS[str(kind)]
    return to_dtype(dtype) is to_dtype(kind)


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """Give the limits of a float dtype."""
    dtype = _dtype(type)
    if dtype.kind != "float":
        fail("bad_dtype", f"{dtype} is no float")
    bits = 8 * dtype.itemsize
    eps = 2.0 ** (dtype.exponent_bits + 1 - bits)
    bias = 2 ** (dtype.exponent_bits - 1) - 1
    largest = (2 - eps) * 2.0**bias
    return FloatInfo(bits, eps, largest, -largest, 2.0 ** (1 - bias), dtype)


def iinfo(type: Array | DTypeLike, /) -> IntegerInfo:
    """Give the limits of an integer dtype."""
    dtype = _dtype(type)
    if not isdtype(dtype, "integral"):
        fail("bad_dtype", f"{dtype} is no integer")
    limits = numpy.iinfo(dtype.name)
    return IntegerInfo(limits.bits, limits.max, limits.min, dtype)
