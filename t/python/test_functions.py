"""Compiled functions."""

import gc
import os
from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import assert_same, launches_of

A = np.linspace(0, 1, 12, dtype=np.float32).reshape(3, 4)
VERIFIES = bool(os.environ.get("OPTRACE_VERIFY"))  # it runs a skipped body after all


def test_a_compiled_function_is_one_trace_and_sees_its_globals() -> None:
    scale = 2.0
    f = ot.compile(lambda x: ot.exp(x) * scale + 1)
    x = ot.asarray(A)
    assert launches_of(lambda: f(x)) == 1
    scale = 3.0
    assert_same(f(A), np.exp(A) * 3 + 1)


def test_skipping_the_body() -> None:
    runs = []

    @ot.compile(skip_body=True)
    def f(pair: dict[str, Any], scale: float, mode: str) -> Any:
        runs.append(mode)
        return {"y": ot.exp(pair["x"]) * scale + 1, "mode": mode}

    x = ot.asarray(A)
    for number in range(6):
        mode = "ab"[number == 5]
        result = f({"x": x}, number / 2, mode=mode)
        assert result["mode"] == mode
        assert_same(result["y"], np.exp(A) * number / 2 + 1)
    assert VERIFIES or runs == ["a", "a", "b"]
    assert "1 variant" in ot.explain(f)


def test_an_exception_passes_through_a_body() -> None:
    kept: list[ot.Array] = []

    @ot.compile(skip_body=True)
    def f(x: ot.Array) -> ot.Array:
        if kept:
            raise KeyError("mine")
        return x + 1

    kept.append(f(ot.asarray(A)))
    with pytest.raises(KeyError, match="mine"):
        f(kept[0])
    assert_same(kept.pop(), A + 1)


def test_arrays_that_a_body_stores_stay_valid() -> None:
    kept = []

    @ot.compile(skip_body=True)
    def f(x: ot.Array) -> ot.Array:
        kept.append(x + 1)
        return x

    with ot.trace():
        for _ in range(3):
            f(ot.asarray(A))
    assert len(kept) == 3
    while kept:
        assert_same(kept.pop(), A + 1)


def test_the_collector_does_not_keep_a_body_from_being_skipped() -> None:
    @ot.compile(skip_body=True)
    def f(x: ot.Array) -> ot.Array:
        gc.collect()
        return x + 1

    x = ot.asarray(A)
    for _ in range(2):
        cycle: list[Any] = [ot.asarray(A)]
        cycle.append(cycle)
        del cycle
        f(x)
    assert "outer_handle" not in ot.explain(f)
    assert "1 variant" in ot.explain(f)


def test_a_full_graph_refuses_a_read() -> None:
    f = ot.compile(lambda x: (x + 1).numpy(), full_graph=True)
    with pytest.raises(ot.ScopeError):
        f(A)
