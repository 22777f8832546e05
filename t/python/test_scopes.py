"""Scopes, streams, errors, the life of handles, and threads."""

import inspect
import os
import sys
import threading
import time
import weakref

import numpy as np
import optrace as ot
import pytest
from support import assert_same, launches_of

A = np.linspace(0, 1, 12, dtype=np.float32).reshape(3, 4)


def here(lines_on: int = 0) -> str:
    return f"{__file__}:{inspect.stack()[1].lineno + lines_on}"


def test_a_trace_fuses_and_its_arrays_outlive_it() -> None:
    x, side = ot.asarray(A), ot.Stream()
    races, launches = ot.counter("races"), ot.counter("kernel_launches")
    with ot.trace("outer"):
        side.wait_stream(ot.current_stream())
        with ot.trace("inner"), side:
            assert ot.current_stream() == side
            y = ot.sum(ot.exp(x), axis=1)
            done = side.record_event()
    done.wait()
    assert ot.counter("kernel_launches") == launches + 1
    assert_same(y, np.exp(A).sum(axis=1))
    assert ot.counter("races") == races


def test_a_scope_is_a_decorator() -> None:
    x = ot.asarray(A)
    assert launches_of(ot.trace()(lambda: ot.sum(ot.exp(x), axis=1))) == 1


def test_an_exception_ends_a_trace_as_it_would_plain_calls() -> None:
    x = ot.asarray(A)
    with pytest.raises(ot.ShapeError), ot.trace():
        y = x + 1
        x + x.T
    assert_same(y, A + 1)


def test_errors_name_the_line() -> None:
    x = ot.asarray(A)
    with pytest.raises(ot.ShapeError) as caught:
        x + x.T
    assert here(-1) in str(caught.value)
    assert caught.value.kind == "shape_mismatch"
    assert caught.value.hint
    with pytest.raises(ot.OutOfRangeError) as other:
        ot.sum(x, axis=(0, 2))
    assert here(-1) in str(other.value)


def test_races_name_both_lines() -> None:
    x = ot.asarray(A)
    ot.device_synchronize()
    with ot.Stream("side"):
        y = x + 1
    with pytest.raises(ot.RaceError) as caught, ot.race_policy("error"):
        y + 1
    assert here(-3) in str(caught.value)
    assert here(-2) in str(caught.value)


def test_wrong_arguments() -> None:
    x = ot.asarray(A)
    for call in (
        lambda: ot.exp(None),  # type: ignore[arg-type]
        lambda: x + "text",
        lambda: ot.softmax(x, 0.5),  # type: ignore[arg-type]
        lambda: ot.wait_stream(1, 2),  # type: ignore[arg-type]
        lambda: ot.read(x, bytes(48)),
    ):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(OverflowError):
        ot.softmax(x, 2**32)
    with pytest.raises(ot.HandleError):
        ot.exp(ot.Stream())  # type: ignore[arg-type]
    with pytest.raises(ot.ArgumentError, match="'repair'"):
        ot.race_policy("mend")  # type: ignore[arg-type]


def test_scopes_end_innermost_first() -> None:
    outer, inner = ot.trace(), ot.annotation("inner")
    with outer, inner, pytest.raises(ot.ScopeError):
        outer.__exit__()


def test_the_last_reference_frees_an_array() -> None:
    x = ot.asarray(np.zeros(1 << 20, np.float32))
    alive = weakref.ref(x)
    assert ot.counter("held_bytes") >= 4 << 20
    del x
    ot.empty_cache()
    assert alive() is None
    assert ot.counter("held_bytes") == 0


def test_an_array_may_end_on_another_thread() -> None:
    x = ot.asarray(A)
    with ot.trace():
        made = [x + 1, x + 1]
        thread = threading.Thread(target=made.pop)
        thread.start()
        thread.join()
    assert_same(made[0], A + 1)


def test_other_threads_run_while_a_call_blocks() -> None:
    """With a switch interval of an hour, a thread runs only if a call lets go of the lock."""
    x, go, ran = ot.asarray(A), threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: ran.set() if go.wait() else None)
    thread.start()
    interval, deadline = sys.getswitchinterval(), time.monotonic() + 60
    sys.setswitchinterval(3600)
    try:
        go.set()
        while not ran.is_set() and time.monotonic() < deadline:
            ot.read(x, memoryview(bytearray(48)))
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_gets_an_error_and_may_drop_arrays() -> None:
    x = ot.asarray(A)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    status = 1
    try:
        del x
        ot.zeros(1)
    except ot.Error as error:
        status = error.kind != "used_after_fork"
    finally:
        os._exit(status)
