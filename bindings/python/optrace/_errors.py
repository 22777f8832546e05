"""The exceptions. Where NumPy raises a built-in one, ours is a subclass of that too."""

from typing import NoReturn

from . import _core

__all__ = [
    "ArgumentError",
    "DTypeError",
    "DeviceError",
    "Error",
    "HandleError",
    "LimitError",
    "NoDeviceError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "RaceError",
    "ScopeError",
    "ShapeError",
]


class Error(Exception):
    """Any failure of the library's."""

    kind = ""
    """A stable name for the cause, such as "shape_mismatch"."""
    hint = ""
    """What to do about it."""


class ArgumentError(Error, ValueError):
    """An argument has a value that the op does not accept."""


class HandleError(Error):
    """An object cannot be used, such as the result of a trace that failed."""


class ShapeError(Error, ValueError):
    """The shapes do not fit the op or each other."""


class DTypeError(Error, TypeError):
    """The op does not take this dtype."""


class ScopeError(Error):
    """The open scopes do not allow the call."""


class RaceError(Error):
    """Nothing orders the call with an earlier one, and the race policy is "error"."""


class OutOfRangeError(Error, IndexError, ValueError):
    """An index or an axis is out of range."""


class LimitError(Error):
    """One of the library's limits is reached."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has no memory left."""


class DeviceError(Error):
    """The device, its driver or a callback has failed."""


class NoDeviceError(DeviceError):
    """There is no device, or not the one that was asked for."""


_BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: HandleError,
    3: ShapeError,
    4: DTypeError,
    5: ScopeError,
    6: RaceError,
    7: OutOfRangeError,
    8: LimitError,
    9: OutOfMemoryError,
    10: NoDeviceError,
    11: DeviceError,
}


def make_error(status: int, kind: str, message: str, hint: str) -> Error:
    is_range = kind in ("bad_axis", "bad_range")
    error = (OutOfRangeError if is_range else _BY_STATUS.get(status, Error))(message)
    error.kind, error.hint = kind, hint
    if hint:
        error.add_note(f"hint: {hint}")
    return error


def fail(kind: str, message: str) -> NoReturn:
    """Raise an error as the library does, with the caller's line in its message."""
    try:
        _core.set_error(kind, message)
    except Error as error:
        # The library's hints are about its own ops.
        error.hint, error.__notes__ = "", []
        raise
    raise AssertionError("set_error always fails")
