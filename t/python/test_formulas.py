"""Formulas, against NumPy."""

import inspect
from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import RUNS_ALL, assert_same

A = np.linspace(-1, 2, 12, dtype=np.float32).reshape(3, 4)


@ot.pointwise
def mixture(x: ot.Expr, table: ot.Expr, *, scale: float) -> Any:
    row, column = ot.position(0), ot.position(1)
    total = ot.where(x > 0, ot.exp(x), -1) * scale
    total += x.shifted(1, other=7) + table[(row + column) % table.length(0)]
    return {
        "total": total,
        "masked": table.load(column, mask=column < 3).astype(ot.int32),
    }


def test_a_pointwise_formula() -> None:
    table = np.array([10, 20, 30], dtype=np.float32)
    got = mixture(A, table, scale=2)
    rows, columns = np.indices(A.shape)
    shifted = np.pad(A[:, 1:], ((0, 0), (0, 1)), constant_values=7)
    wanted = np.where(A > 0, np.exp(A), -1) * 2 + shifted + table[(rows + columns) % 3]
    assert_same(got["total"], wanted)
    assert_same(got["masked"], np.tile([10, 20, 30, 0], (3, 1)))


def test_a_reduction_of_several_values() -> None:
    low, high = ot.reduce(
        lambda a, b: (ot.minimum(a[0], b[0]), ot.maximum(a[1], b[1])),
        A,
        axis=1,
        element=lambda x: (x, x * x),
    )
    assert_same(low, A.min(axis=1))
    assert_same(high, (A * A).max(axis=1))


@pytest.mark.skipif(not RUNS_ALL, reason="it builds several kernels")
def test_a_scan_and_its_gradient() -> None:
    def decayed(x: ot.Array) -> Any:
        return ot.associative_scan(
            lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (0.5, x)
        )[1]

    assert_same(decayed(ot.asarray([1.0, 4, 0])), [1, 4.5, 2.25])
    assert_same(ot.grad(lambda x: decayed(x)[-1])(A[0]), [0.125, 0.25, 0.5, 1])


def test_what_is_refused() -> None:
    x = ot.asarray(A)
    with pytest.raises(TypeError, match="optrace.where"):
        ot.pointwise(lambda v: v if v > 0 else 1)(x)
    with pytest.raises(TypeError, match="its arguments"):
        ot.pointwise(lambda v: v + x)(x)
    with pytest.raises(TypeError, match="elementwise"):
        ot.pointwise(ot.sum)(x)
    with pytest.raises(ot.ArgumentError, match="structure"):
        ot.reduce(lambda a, b: (a, b), x)

    def masks(v: ot.Expr) -> ot.Array:
        return v & 1

    with pytest.raises(
        ot.DTypeError, match=f"py:{inspect.getsourcelines(masks)[1] + 1}"
    ):
        ot.pointwise(masks)(x)
