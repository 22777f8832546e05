"""Branches and loops that depend on an array."""

from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import RUNS_ALL, assert_same

A = np.array([1.0, 4.0, 9.0], dtype=np.float32)
slow = pytest.mark.skipif(not RUNS_ALL, reason="it builds many kernels")


def halved_or_doubled(x: Any) -> Any:
    return ot.cond(x.sum() > 0, lambda: {"y": x * 0.5}, lambda: {"y": x * 2.0})


def halvings(x: Any) -> Any:
    return ot.while_loop(
        lambda s: s[0].sum() > 1, lambda s: (s[0] * 0.5, s[1] + 1), (x, 0)
    )


def test_a_branch() -> None:
    f = ot.compile(halved_or_doubled, full_graph=True)
    assert_same(f(A)["y"], A / 2)
    assert_same(f(-A)["y"], A * -2)


def test_a_loop() -> None:
    x, count = ot.compile(halvings, full_graph=True)(A)
    assert_same(x, A / 16)
    assert_same(count, 4)


def test_what_is_refused() -> None:
    with ot.fake():
        x = ot.empty(3)
        with pytest.raises(ot.ArgumentError, match="same structure"):
            ot.cond(x[0], lambda: x, lambda: (x, x))
        with pytest.raises(ot.ShapeError, match="test_control.py"):
            ot.while_loop(lambda y: y[0], lambda y: y[1:], x)
        with pytest.raises(ot.Error) as raised:
            ot.cond(x[0], lambda: x, lambda: x.__iadd__(1))
        assert raised.value.kind == "changes_outer_value"
        with pytest.raises(ZeroDivisionError):
            ot.while_loop(lambda y: y[0], lambda y: y * (1 / 0), x)


@slow
def test_in_a_function_that_skips_its_body() -> None:
    f = ot.compile(lambda x: halvings(halved_or_doubled(x)["y"]), skip_body=True)
    for scale, count in ((1, 3), (4, 5), (-1, 0), (2, 4), (16, 7)):
        assert_same(f(A * scale)[1], count)


@slow
def test_under_transforms() -> None:
    gradient = ot.grad(lambda x: halvings(halved_or_doubled(x)["y"])[0].sum())
    assert_same(gradient(A), np.full(3, 1 / 16))
    batch = np.stack([A, -A, 4 * A])
    assert_same(
        ot.vmap(halved_or_doubled)(batch)["y"], np.stack([A / 2, -2 * A, 2 * A])
    )
    assert_same(ot.vmap(halvings)(batch)[1], [4, 0, 6])


def test_a_shared_result_takes_the_writes_of_each_example() -> None:
    def f(x: ot.Array, w: ot.Array) -> ot.Array:
        chosen, largest = ot.cond(w[0], lambda: w, lambda: -w), ot.topk(w, 2, 0)[0]
        chosen += x
        largest += x
        return ot.concat([chosen, largest])

    with ot.fake():
        assert ot.vmap(f, (0, None))(ot.empty(5), ot.empty(3)).shape == (5, 5)


def test_the_keys_of_a_dict_may_come_in_any_order() -> None:
    with ot.fake():
        x, y = ot.empty(1), ot.empty(2)
        chosen = ot.cond(x, lambda: [{"x": x, "y": y}], lambda: [{"y": y, "x": x}])
        assert chosen[0]["y"].shape == (2,)
        point, direction = {"x": x, "y": y}, {"y": y, "x": x}
        assert ot.jvp(lambda d: d["x"], [point], [direction])[1].shape == (1,)


def test_vjp_in_a_branch() -> None:
    with ot.fake():
        x = ot.empty(3)
        assert ot.cond(x[0], lambda: ot.vjp(ot.sin, x)[1](x)[0], lambda: x).shape == (
            3,
        )
