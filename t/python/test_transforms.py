"""Gradients, tangents and batches, against derivatives that are worked out by hand."""

from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import assert_same

X = np.linspace(0.1, 1.2, 12, dtype=np.float32).reshape(3, 4)
W = np.array([0.5, -1, 2, 0.25], np.float32)


def loss(weights: dict[str, ot.Array], x: ot.Array) -> ot.Array:
    return ot.sum(ot.sin(x * weights["w"] + weights["b"]))


def test_gradients_of_a_tree() -> None:
    value, gradients = ot.value_and_grad(loss)({"w": W, "b": 0.5}, X)
    assert_same(value, np.sin(X * W + 0.5).sum())
    assert_same(gradients["w"], (np.cos(X * W + 0.5) * X).sum(axis=0))
    assert_same(gradients["b"], np.cos(X * W + 0.5).sum())


def test_arguments_are_watched_apart() -> None:
    x = ot.asarray(W)
    f = ot.grad(
        lambda a, b: (ot.sum(a * a * b * x), "more"), argnums=(0, 1), has_aux=True
    )
    (of_a, of_b), more = f(x, x)
    assert_same(of_a, 2 * W**3)
    assert_same(of_b, W**3)
    assert more == "more"


def test_transforms_compose() -> None:
    cube: Any = ot.checkpoint(lambda x: x * x * x)
    second = ot.compile(ot.vmap(ot.grad(ot.grad(cube))), skip_body=True)
    for _ in range(3):
        assert_same(second(W), 6 * W)


def test_vjp_and_jvp() -> None:
    def f(x: ot.Array) -> tuple[ot.Array, ot.Array]:
        return x * x, ot.sum(x)

    x = ot.asarray(W)
    with ot.trace():
        (square, _), pullback = ot.vjp(f, x)
        (gradient,) = pullback((X[0], 2.0))
        _, tangents = ot.jvp(f, [x], [X[0]])
    assert_same(square, W * W)
    assert_same(gradient, 2 * W * X[0] + 2)
    assert_same(tangents[0], 2 * W * X[0])
    assert_same(tangents[1], X[0].sum())
    x[0] = 1
    with pytest.raises(ot.ScopeError, match="overwritten"):
        pullback((X[0], 2.0))


def test_vmap_runs_the_function_once() -> None:
    shapes = []

    def f(column: ot.Array, scale: ot.Array) -> dict[str, ot.Array]:
        shapes.append(column.shape)
        return {"sum": ot.sum(column * scale), "same": column}

    results = ot.vmap(f, in_axes=(1, None), out_axes=-1)(X, W[:3])
    assert shapes == [(3,)]
    assert_same(results["sum"], W[:3] @ X)
    assert_same(results["same"], X)


def test_mistakes() -> None:
    with pytest.raises(ot.ShapeError, match="one number"):
        ot.grad(ot.exp)(W)
    with pytest.raises(ot.ArgumentError, match="argnums"):
        ot.grad(ot.sum, argnums=1)(W)
    with pytest.raises(ot.ShapeError, match="test_transforms.py"):
        ot.vmap(ot.add)(X, W)
    with pytest.raises(ZeroDivisionError):
        ot.vmap(lambda x: 1 // 0)(X)


def test_no_gradient_is_lost_by_way_of_the_host() -> None:
    x = ot.asarray([1.0, 2.0])
    assert_same(ot.grad(lambda x: ot.asarray([[x[1], 3.0], x]).sum())(x), [1.0, 2.0])
    with pytest.raises(TypeError, match="gradient"):
        ot.grad(lambda x: ot.sum(np.exp(x)))(x)
    with pytest.raises(ot.ArgumentError, match="floats"):
        ot.grad(lambda n: n * 2)(3)


def test_in_axes_may_have_the_structure_of_the_arguments() -> None:
    with ot.fake():
        given = {"a": ot.empty((2, 3)), "b": [ot.empty(2), ot.empty(2)]}
        f = ot.vmap(lambda d: d["a"] * d["b"][1], ({"b": None, "a": 1},))
        assert f(given).shape == (3, 2)
        with pytest.raises(ot.ArgumentError, match="in_axes"):
            f({"a": given["a"]})


def test_a_pullback_does_not_call_the_function_again() -> None:
    state = {"factor": ot.asarray(W), "calls": 0}

    def scale(x):
        state["calls"] += 1
        return x * state["factor"], ot.argmax(x)

    pullback = ot.vjp(scale, W)[1]
    first, state["factor"] = state["factor"], ot.asarray(-W)
    assert_same(pullback((W, 0.0))[0], W * W)
    assert_same(ot.vmap(lambda v: pullback((v, 0.0))[0])(X), X * W)
    assert state["calls"] == 1
    assert_same(ot.vjp(ot.argmax, W)[1](0.0)[0], 0 * W)
    first[:] = state["factor"]
    with pytest.raises(ot.ScopeError, match="overwritten"):
        pullback((W, 0.0))


def test_a_pullback_in_a_body_that_would_be_skipped() -> None:
    f = ot.compile(lambda x: ot.vjp(ot.sin, x)[1](x)[0], skip_body=True)
    for x in (W, 2 * W, 3 * W):
        assert_same(f(x), x * np.cos(x))
