"""Names for the types in annotations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy

from . import _core

if TYPE_CHECKING:
    from ._array import Array
    from ._enums import DType

ArrayLike: TypeAlias = (
    "Array | float | numpy.ndarray[Any, Any] | numpy.generic | Sequence[Any]"
)
Axes: TypeAlias = int | Sequence[int] | None
Buffer: TypeAlias = "bytes | bytearray | memoryview | numpy.ndarray[Any, Any]"
DTypeLike: TypeAlias = "DType | numpy.dtype[Any] | type | str"
Shape: TypeAlias = int | Sequence[int]


def is_array(value: object) -> TypeGuard[Array]:
    """Tell arrays from host data. The library refuses any other handle in an array's place."""
    return isinstance(value, _core.Handle)
