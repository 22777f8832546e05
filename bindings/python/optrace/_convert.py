"""Arrays to and from NumPy, Python's lists and DLPack."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy

from . import _core
from ._enums import DType, to_dtype
from ._errors import ArgumentError, fail
from ._scopes import Scope
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike, DTypeLike

__all__ = ["asarray", "astype", "from_dlpack"]

_CPU, _CUDA = 1, 2  # DLPack's device types
_WIDER = {"int16": "int32", "uint16": "int32", "uint32": "int64"}


def dtype_of(x: Array) -> DType:
    return DType(_core.dtype_of(x))


def on_device(device: str | None) -> contextlib.AbstractContextManager[None]:
    if device is None:
        return contextlib.nullcontext()
    return Scope(_core.enter_device, device)


def as_operand(value: ArrayLike) -> Array:
    return value if is_array(value) else asarray(value)


def _upload(data: Any, dtype: DType | None) -> Array:
    try:
        host = numpy.asarray(data, dtype.name if dtype and dtype.in_numpy else None)
    except ValueError as error:
        fail("bad_argument", f"this makes no array: {error}")
    name = _WIDER.get(host.dtype.name, host.dtype.name)
    if name == "float64" and not dtype and _is_plain(data):
        name = "float32"
    x = _core.empty(to_dtype(name).value, host.shape)
    _core.write(x, numpy.asarray(host, name, order="C"))
    return x


def _is_plain(data: Any) -> bool:
    """Whether it is made of Python's own numbers, whose floats have no width."""
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return not hasattr(data, "dtype") and isinstance(data, (int, float, list, tuple))


def _holds_arrays(data: Any) -> bool:
    if not isinstance(data, (list, tuple)):
        return False
    kinds = set(map(type, data))
    return any(issubclass(kind, _core.Handle) for kind in kinds) or (
        any(issubclass(kind, (list, tuple)) for kind in kinds)
        and any(map(_holds_arrays, data))
    )


def _download_foreign(source: Any) -> Array:
    """The producer may change its memory afterwards, so the copy has ended on return."""
    shared = from_dlpack(source)
    x = _core.empty(_core.dtype_of(shared), shared.shape)
    _core.copy(x, shared)
    _core.stream_synchronize(None)
    return x


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """Make an array of a NumPy array, a list, a number or any DLPack producer.

    The data is copied, unless it is an array of ours already or copy is False. Python's
    floats give float32. NumPy's dtypes stay, but for the integers that we lack, which widen.
    """
    wanted = None if dtype is None else to_dtype(dtype)
    if copy is False:
        x = obj if is_array(obj) else from_dlpack(obj)
        if wanted not in (None, dtype_of(x)) or device not in (None, x.device):
            fail("bad_argument", "another dtype or device needs a copy")
        return x
    if is_array(obj):
        x = obj if device in (None, obj.device) else obj.to_device(str(device))
        return astype(x, wanted or dtype_of(x), copy=bool(copy) and x is obj)
    with on_device(device):
        if _holds_arrays(obj):  # by way of the host, they would lose their gradients
            x = _core.stack(
                [asarray(item, dtype=wanted, device=device) for item in obj]
                if wanted or device
                else obj,
                0,
            )
        elif isinstance(obj, numpy.ndarray) or not hasattr(obj, "__dlpack__"):
            x = _upload(obj, wanted)
        elif (
            obj.__dlpack_device__()[0] == _CPU
            and (host := _numpy_view(obj)) is not None
        ):
            x = _upload(host, wanted)
        else:
            x = _download_foreign(obj)
    return x if wanted is None else astype(x, wanted, copy=False)


def _numpy_view(producer: Any) -> numpy.ndarray[Any, Any] | None:
    try:
        return numpy.from_dlpack(producer)
    except (BufferError, RuntimeError):  # NumPy lacks the dtype
        return None


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True) -> Array:
    """Convert an array to a dtype. Without copy, one that has it already is returned."""
    x, code = as_operand(x), to_dtype(dtype).value
    return _core.cast(x, code) if copy or _core.dtype_of(x) != code else x


def to_numpy(x: Array) -> numpy.ndarray[Any, Any]:
    if not dtype_of(x).in_numpy:
        x = astype(x, DType.float32)
    host = numpy.empty(x.shape, dtype_of(x).name)
    _core.read(x, host)
    return host


def from_dlpack(
    x: Any, /, *, device: str | None = None, copy: bool | None = None
) -> Array:
    """Make an array that shares its memory with another framework's.

    Ops run later than their calls, so synchronize before the other framework writes that
    memory, or reads what an op has written there.
    """
    if is_array(x) or copy or device is not None:
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        fail("bad_argument", f"the memory of a {type(x).__name__} cannot be shared")
    kind, number = x.__dlpack_device__()
    if kind != _CUDA:
        return _core.import_dlpack(_capsule_of(x))
    # The producer makes our stream wait for its work. DLPack calls the default stream 1.
    with on_device(f"cuda:{number}"):
        return _core.import_dlpack(_capsule_of(x, stream=_core.cuda_stream() or 1))


def _capsule_of(producer: Any, **options: int) -> object:
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # it is older than DLPack 1
        return producer.__dlpack__(**options)


def dlpack_device(x: Array) -> tuple[int, int]:
    """No other framework takes OpenCL's buffers, so those count as the host's, by a copy."""
    backend, _, number = x.device.partition(":")
    if backend == "cuda" and not _core.is_host(x):
        return _CUDA, int(number)
    return _CPU, 0


def _copy_on_host(x: Array) -> Array:
    host = _core.empty_host(_core.dtype_of(x), x.shape)
    _core.copy(host, x)
    return host


def to_dlpack(
    x: Array, is_versioned: bool, device: tuple[int, int] | None, copy: bool | None
) -> Any:
    own = dlpack_device(x)
    device = own if device is None else (int(device[0]), device[1])
    if device not in (own, (_CPU, 0)):
        raise BufferError(
            f"the array is on {x.device}, not on DLPack's device {device}"
        )
    with on_device(x.device):
        if device[0] == _CPU and not _core.is_host(x):
            if copy is False:
                raise BufferError(
                    f"an array on {x.device} reaches the host only by a copy"
                )
            x = _copy_on_host(x)
        elif copy:
            x = _copy_on_host(x) if device[0] == _CPU else _core.clone(x)
        else:
            x = _core.contiguous(x) if x.ndim == 0 else x  # a scalar has no memory
        try:
            return _lend(x, is_versioned, writes=True)
        except ArgumentError as error:
            if error.kind != "not_writable":
                raise
            if not is_versioned:
                raise BufferError("the array is read-only") from error
        return _lend(x, is_versioned, writes=False)


def _lend(x: Array, is_versioned: bool, writes: bool) -> Any:
    """The consumer's streams are not ours, so the host waits, also for a repaired race."""
    _core.stream_synchronize(None)
    capsule = _core.export_dlpack(x, is_versioned, writes)
    _core.stream_synchronize(None)
    return capsule
