"""NumPy's ufuncs on our arrays, through which its operators come too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array

_REFLECTED: dict[numpy.ufunc, str] = {
    numpy.add: "__radd__",
    numpy.subtract: "__rsub__",
    numpy.multiply: "__rmul__",
    numpy.divide: "__rtruediv__",
    numpy.floor_divide: "__rfloordiv__",
    numpy.remainder: "__rmod__",
    numpy.divmod: "__rdivmod__",
    numpy.power: "__rpow__",
    numpy.matmul: "__rmatmul__",
    numpy.bitwise_and: "__rand__",
    numpy.bitwise_or: "__ror__",
    numpy.bitwise_xor: "__rxor__",
    numpy.left_shift: "__rlshift__",
    numpy.right_shift: "__rrshift__",
    numpy.equal: "__eq__",
    numpy.not_equal: "__ne__",
    numpy.less: "__gt__",
    numpy.less_equal: "__ge__",
    numpy.greater: "__lt__",
    numpy.greater_equal: "__le__",
}


def _on_host(value: Any) -> Any:
    return numpy.asarray(value) if is_array(value) else value


def apply(
    x: Array,
    ufunc: numpy.ufunc,
    method: str,
    inputs: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """`a + x` is our op. NumPy does the rest on copies, so that `a += x` writes its `a`."""
    if ufunc in _REFLECTED and method == "__call__" and not options and inputs[1] is x:
        return getattr(x, _REFLECTED[ufunc])(inputs[0])
    written = inputs[:1] if method == "at" else options.get("out", ())
    if any(map(is_array, written)):
        return NotImplemented  # it would write only a copy
    options = {name: _on_host(value) for name, value in options.items()}
    return getattr(ufunc, method)(*map(_on_host, inputs), **options)
