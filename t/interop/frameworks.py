"""Exchanges tensors with NumPy and PyTorch through their own DLPack code, and prints TAP."""

import ctypes
import gc
import importlib
import sys
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_uint64, c_void_p, py_object
from typing import Any

import numpy as np

READ, WRITE = 1, 2
CPU = (1, 0)
DTYPES = ["float32", "float64", "float16", "int32", "int64", "uint8", "int8", "bool"]
PLAIN, VERSIONED = b"dltensor", b"dltensor_versioned"
# A capsule keeps the address of its name.
USED = {PLAIN: b"used_dltensor", VERSIONED: b"used_dltensor_versioned"}

library = ctypes.CDLL(sys.argv[1])


class Diagnostic(ctypes.Structure):
    _fields_ = (("status", c_int), ("kind", c_char_p), ("message", c_char_p))


class Refused(Exception):
    """Its arguments are the error's kind and message."""


def call(name: str, result: Any, *arguments: Any) -> Any:
    """A handle is a struct of one uint64_t, which is passed as that number is."""
    function = getattr(library, "optrace_" + name)
    function.restype = result
    value = function(*arguments)
    library.optrace_error.restype = POINTER(Diagnostic)
    if error := library.optrace_error():
        refusal = Refused(error[0].kind.decode(), error[0].message.decode())
        library.optrace_clear_error()
        raise refusal
    return value


def op(name: str, *arguments: Any) -> c_uint64:
    return c_uint64(call(name, c_uint64, *arguments))


def capsule_call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(ctypes.pythonapi, "PyCapsule_" + name)
    function.restype = result
    return function(*arguments)


def take(array: Any, name: bytes = VERSIONED) -> c_uint64:
    versioned = name == VERSIONED
    capsule = py_object(
        array.__dlpack__(max_version=(1, 0)) if versioned else array.__dlpack__()
    )
    managed = c_void_p(capsule_call("GetPointer", c_void_p, capsule, name))
    tensor = op("from_dlpack_versioned" if versioned else "from_dlpack", managed)
    capsule_call("SetName", c_int, capsule, USED[name])
    return tensor


class Lent:
    """What a framework's from_dlpack takes. With no access it gets the plain struct."""

    def __init__(self, tensor: c_uint64, access: int | None) -> None:
        self.tensor, self.access = tensor, access

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __dlpack__(self, **_: Any) -> Any:
        if self.access is None:
            name, managed = PLAIN, call("to_dlpack", c_void_p, self.tensor)
        else:
            name = VERSIONED
            managed = call("to_dlpack_versioned", c_void_p, self.tensor, self.access)
        return capsule_call("New", py_object, c_void_p(managed), name, None)


def as_numpy(tensor: c_uint64, access: int | None) -> Any:
    lent: Any = Lent(tensor, access)
    return np.from_dlpack(lent)


def read(tensor: c_uint64, like: Any) -> Any:
    values = np.empty(like.shape, like.dtype)
    size = ctypes.c_size_t(values.nbytes)
    call("read", c_int, tensor, c_void_p(values.ctypes.data), size)
    return values


def is_refused(action: Callable[[], object]) -> bool:
    try:
        action()
    except Refused as refusal:
        return bool(refusal.args[0] == "not_writable")
    return False


def samples() -> list[Any]:
    """Every dtype, and views with an offset, gaps, swapped axes, no axes and no elements."""
    grid = np.arange(24, dtype=np.float32).reshape(4, 6)
    views = [grid[1:, 2:], grid[::2, ::3], grid.T, grid[1, 2, ...], grid[:0]]
    return [(grid[0] % 3).astype(dtype) for dtype in DTYPES] + views


def round_trips(convert: Any, from_dlpack: Any, name: bytes) -> bool:
    for array in samples():
        tensor = take(convert(array), name)
        back = np.asarray(
            from_dlpack(Lent(tensor, WRITE if name == VERSIONED else None))
        )
        is_same = back.dtype == array.dtype and np.array_equal(back, array)
        is_in_place = not array.size or back.ctypes.data == array.ctypes.data
        if array.flags.c_contiguous:
            is_same = is_same and np.array_equal(read(tensor, array), array)
        call("free", None, tensor)
        del back  # the next import may reach beyond this one
        if not (is_same and is_in_place):
            print(f"# {array.dtype} {array.shape} {array.strides} came back changed")
            return False
    return True


def sees_our_work(convert: Any, from_dlpack: Any) -> bool:
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    wanted = array.T * array.T
    tensor = take(convert(array.T))
    call("copy", c_int, tensor, op("mul", tensor, tensor))
    call("device_synchronize", c_int)
    back = from_dlpack(Lent(tensor, WRITE))
    back[0, 0] = wanted[0, 0] = -1
    return bool(np.array_equal(np.asarray(back), wanted) and array[0, 0] == -1)


def keeps_read_only() -> bool:
    array = np.arange(4, dtype=np.float32)
    array.flags.writeable = False
    tensor = take(array)
    writes: list[Callable[[], object]] = [
        lambda: call("fill", c_int, tensor, c_double(7)),
        lambda: call("copy", c_int, op("unsqueeze", tensor, 0), op("neg", tensor)),
        lambda: as_numpy(tensor, WRITE),
        lambda: as_numpy(tensor, None),
    ]
    return (
        all(map(is_refused, writes))
        and np.array_equal(read(op("neg", tensor), array), [0, -1, -2, -3])
        and not as_numpy(tensor, READ).flags.writeable
    )


def keeps_owner_alive() -> bool:
    array = np.ones(4, dtype=np.float32)
    owner, tensor = weakref.ref(array), take(array)
    back = as_numpy(tensor, READ)
    call("free", None, tensor)
    del array
    gc.collect()
    was_alive = owner() is not None and back.sum() == 4
    del back
    gc.collect()
    return was_alive and owner() is None


count = failures = 0


def report(name: str, lack: str | None, test: Callable[..., bool], *given: Any) -> None:
    global count, failures
    count += 1
    passed = lack or test(*given)
    failures += not passed
    skip = f" # SKIP {lack}" if lack else ""
    print(f"{'' if passed else 'not '}ok {count} - {name}{skip}", flush=True)


def test_framework(name: str, lack: str | None, old: str | None, *ways: Any) -> None:
    subject = f"{name}'s arrays make the round trip in place"
    report(f"{subject}, in the plain struct", lack, round_trips, *ways, PLAIN)
    report(
        f"{subject}, in the versioned one", lack or old, round_trips, *ways, VERSIONED
    )
    report(
        f"{name} sees our writes, and writes in place",
        lack or old,
        sees_our_work,
        *ways,
    )


def is_older(module: Any, version: tuple[int, int]) -> bool:
    return tuple(map(int, module.__version__.split(".")[:2])) < version


def main() -> int:
    try:
        call("device_name", c_char_p)
    except Refused as refusal:
        print(f"1..0 # SKIP {refusal.args[1]}")
        return 0
    lack = "NumPy 1.25 is needed" if is_older(np, (1, 25)) else None
    old = "NumPy 2.1 is needed" if is_older(np, (2, 1)) else None
    test_framework("NumPy", lack, old, np.asarray, np.from_dlpack)
    report("a read-only array stays so, both ways", old, keeps_read_only)
    report("an array lives until its last borrower is gone", old, keeps_owner_alive)
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        test_framework("PyTorch", "there is no PyTorch", None)
    else:
        old = "PyTorch 2.9 is needed" if is_older(torch, (2, 9)) else None
        test_framework("PyTorch", None, old, torch.from_numpy, torch.from_dlpack)
    call("device_synchronize", c_int)
    print(f"1..{count}")
    return failures > 0


sys.exit(main())
