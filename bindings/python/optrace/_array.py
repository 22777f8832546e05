"""The array type."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from . import (
    _convert,
    _core,
    _elementwise,
    _indexing,
    _linear_algebra,
    _manipulation,
    _sorting,
    _statistics,
    _ufuncs,
)
from ._axes import reduce
from ._errors import ArgumentError, ScopeError, fail
from ._scopes import is_differentiating

if TYPE_CHECKING:
    import builtins
    from types import ModuleType

    from ._enums import DType
    from ._types import ArrayLike, DTypeLike

    Binary = Callable[[ArrayLike, ArrayLike], "Array"]
    Method = Callable[["Array", ArrayLike], "Array"]

__all__ = ["Array"]

_CATEGORIES = {"bool": 0, "unsigned": 1, "signed": 1, "float": 2}


def _operators(op: Binary) -> tuple[Method, Method, Method]:
    """Give an op's method, its reflected one, and the one that works in place."""

    def forward(self: Array, other: ArrayLike) -> Array:
        return op(self, other)

    def reflected(self: Array, other: ArrayLike) -> Array:
        return op(other, self)

    def in_place(self: Array, other: ArrayLike) -> Array:
        result = op(self, other)
        own, new = self.dtype, result.dtype
        if own is not new and _CATEGORIES[new.kind] > _CATEGORIES[own.kind]:
            fail("bad_dtype", f"a result of {new} cannot go into an array of {own}")
        try:
            _core.copy(self, result)
        except ArgumentError as error:
            # A scalar has no memory. It is replaced, as Python's own numbers are.
            if error.kind != "not_writable" or self.ndim:
                raise
            return result
        return self

    return forward, reflected, in_place


def _method(function: Callable[..., Array]) -> Callable[..., Array]:
    """numpy.sum and its kin call an array's method, with NumPy's keywords."""

    @functools.wraps(function)
    def method(*args: Any, **options: Any) -> Array:
        given = {
            "correction" if name == "ddof" else name: value
            for name, value in options.items()
            if value is not None
        }
        return function(*args, **given)

    return method


def _spread(arguments: tuple[Any, ...]) -> Any:
    """NumPy's methods take a tuple, or its items."""
    is_tuple = len(arguments) == 1 and (
        isinstance(arguments[0], Sequence) or getattr(arguments[0], "ndim", 0) > 0
    )
    return arguments[0] if is_tuple else arguments


class Array(_core.Handle):
    """An array on a device. `optrace.asarray` and the ops make them.

    An op returns before its work is done. Whatever brings values to the host, such as
    `numpy`, `item` or `repr`, waits for them.
    """

    __slots__ = ("__weakref__",)
    _has_dtype = True
    __hash__ = None  # type: ignore[assignment]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return _core.shape_of(self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return _core.rank(self)

    @property
    def size(self) -> int:
        """The number of elements."""
        return _core.numel(self)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return self.size * self.itemsize

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return _convert.dtype_of(self)

    @property
    def device(self) -> str:
        """The device's id, such as "opencl:0"."""
        return _core.device_of(self)

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return _core.permute(self, range(self.ndim)[::-1])

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return _core.transpose(self, -2, -1)

    def numpy(self) -> np.ndarray[Any, Any]:
        """Wait for the values, and copy them to the host. bfloat16 gives float32."""
        return _convert.to_numpy(self)

    def item(self) -> Any:
        """Give the only element as a Python number."""
        if self.size != 1:
            fail(
                "shape_mismatch",
                f"an array of the shape {self.shape} is not one number",
            )
        return self.numpy().item()

    def tolist(self) -> Any:
        """Give the values as nested lists."""
        return self.numpy().tolist()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """Convert the array to a dtype."""
        return _convert.astype(self, dtype, copy=copy)

    def copy(self) -> Array:
        """Copy the array into new row-major memory."""
        return _core.clone(self)

    def to_device(self, device: str, /) -> Array:
        """Give a copy on a device."""
        return _core.to_device(self, device)

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """Give the same elements another shape, as a view if that can be done."""
        return _core.reshape(self, _spread(shape))

    def flatten(self) -> Array:
        """Copy the elements into one axis."""
        return _core.flatten(_core.clone(self))

    def ravel(self) -> Array:
        """Give the elements in one axis, as a view if that can be done."""
        return _core.flatten(self)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """View the array with two axes swapped."""
        return _core.transpose(self, axis1, axis2)

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """View the array with its axes in this order, by default in reverse."""
        is_given = axes and axes[0] is not None
        return _core.permute(self, _spread(axes)) if is_given else self.T

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """Find the first largest element."""
        return reduce(_core.argmax, self, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """Find the first smallest element."""
        return reduce(_core.argmin, self, axis, keepdims)

    sum = _method(_statistics.sum)
    prod = _method(_statistics.prod)
    any = _method(_statistics.any)
    all = _method(_statistics.all)
    max = _method(_statistics.max)
    min = _method(_statistics.min)
    mean = _method(_statistics.mean)
    var = _method(_statistics.var)
    std = _method(_statistics.std)
    clip = _method(_elementwise.clip)
    cumsum = _method(_sorting.cumsum)
    cumprod = _method(_sorting.cumprod)
    squeeze = _method(_manipulation.squeeze)

    __add__, __radd__, __iadd__ = _operators(_core.add)
    __sub__, __rsub__, __isub__ = _operators(_core.sub)
    __mul__, __rmul__, __imul__ = _operators(_core.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(_core.div)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(_elementwise.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(_elementwise.remainder)
    __pow__, __rpow__, __ipow__ = _operators(_core.pow)
    __matmul__, __rmatmul__, __imatmul__ = _operators(_linear_algebra.matmul)
    __and__, __rand__, __iand__ = _operators(_core.bitwise_and)
    __or__, __ror__, __ior__ = _operators(_core.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(_core.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(_core.bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(_core.bitwise_right_shift)
    __lt__, __le__ = _elementwise.less, _elementwise.less_equal
    __gt__, __ge__ = _elementwise.greater, _elementwise.greater_equal

    def __eq__(self, other: object) -> Array:  # type: ignore[override]
        return _elementwise.equal(self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Array:  # type: ignore[override]
        return (
            _elementwise.not_equal(self, other)
            if _is_numeric(other)
            else NotImplemented
        )

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Array:
        return _core.neg(self)

    def __pos__(self) -> Array:
        return _core.clone(self)

    def __abs__(self) -> Array:
        return _core.abs(self)

    def __invert__(self) -> Array:
        return _core.bitwise_not(self)

    def __getitem__(self, key: Any) -> Array:
        return _indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        _indexing.set_item(self, key, value)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array of rank 0 has no length")
        return _core.size(self, 0)

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: ArrayLike) -> builtins.bool:
        return bool(_elementwise.equal(self, value).any())

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind in ("float", "bool"):
            raise TypeError("only an integer array of rank 0 can be an index")
        return operator.index(self.item())

    def __array__(
        self, dtype: Any = None, copy: builtins.bool | None = None
    ) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("this needs a copy; numpy.from_dlpack shares host memory")
        if is_differentiating() and self.dtype.kind == "float":
            raise TypeError(
                "NumPy would lose this array's gradient: use optrace's functions,"
                " or .numpy() to make a constant of it"
            )
        return np.asarray(self.numpy(), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
    ) -> Any:
        return _ufuncs.apply(self, ufunc, method, inputs, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return sys.modules["optrace"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        is_versioned = max_version is not None and max_version[0] >= 1
        return _convert.to_dlpack(self, is_versioned, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _convert.dlpack_device(self)

    # Pickle's way leads through the host, where the gradient and the device are lost.
    def __copy__(self) -> Array:
        return _core.clone(self)

    def __deepcopy__(self, memo: object) -> Array:
        return _core.clone(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.numpy(), self.dtype.name)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __str__(self) -> str:
        values = self._values()
        return repr(self) if values is None else str(values)

    def __repr__(self) -> str:
        values = self._values()
        if values is None:
            return f"Array(shape={self.shape}, dtype={self.dtype})"
        text = np.array2string(values, separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if "..." in text or not values.size else ""
        return f"Array({text}{shape}, dtype={self.dtype})"

    def _values(self) -> np.ndarray[Any, Any] | None:
        """None where the scopes allow no read, as in a fake scope."""
        try:
            return self.numpy()
        except ScopeError:
            return None


def _is_numeric(value: object) -> TypeGuard[ArrayLike]:
    return isinstance(value, (int, float, list, tuple)) or hasattr(value, "__array__")


def _unpickle(values: np.ndarray[Any, Any], dtype: str) -> Array:
    return _convert.asarray(values, dtype=dtype)


_core.set_class("tensor", Array)
