"""vmap against a loop, inside and around each other transform, on all that steers a gradient."""

import itertools

import numpy as np
import optrace as ot
import pytest
from support import RUNS_ALL


def detached(x):
    return x * x * ot.detach(x)[:]


def computed_without_grad(x):
    with ot.no_grad():
        y = x * x
    return x * x * y


def viewed_without_grad(x):
    with ot.no_grad():
        y = x[:]
    return x * x * y


def viewed_in_inference(x):
    with ot.inference(True):
        y = x[:]
    return x * x * y


def written_after_detaching(x):
    y = ot.detach(x * x)
    y += x * x * x
    return y * y


def detached_before_writing(x):
    y = ot.zeros(1)
    constant = ot.detach(y)
    y[:] = x * x
    return x * y * constant


def with_checkpoint(x):
    return ot.checkpoint(lambda y: ot.sin(y * ot.detach(y)) * y)(x)


def with_closure(x):
    return ot.cond(x > 1, lambda: ot.sqrt(x - 1) * ot.detach(x), lambda: ot.log(1 - x))


def with_loop(x):
    def shrink(y):
        return y - ot.sqrt(x - 1)

    return ot.while_loop(lambda y: y > 1, shrink, x)


BODIES = [
    detached,
    computed_without_grad,
    viewed_without_grad,
    viewed_in_inference,
    written_after_detaching,
    detached_before_writing,
    with_checkpoint,
    with_closure,
    with_loop,
]


def each_body(x):
    """One function for all bodies, so that they share their kernels."""
    return ot.concat([body(x[i : i + 1]) for i, body in enumerate(BODIES)])


def loop(f):
    return lambda x: ot.stack([f(x[i]) for i in range(len(x))])


def nested(order, mapping):
    transforms = {
        "g": lambda f: ot.grad(lambda x: ot.sum(f(x))),
        "j": lambda f: lambda x: ot.jvp(f, [x], [ot.ones_like(x)])[1],
        "p": lambda f: lambda x: ot.vjp(f, x)[1](ot.ones_like(x))[0],
        "v": mapping,
    }
    f = each_body
    for letter in reversed(order):
        f = transforms[letter](f)
    return f


ALL_ORDERS = [
    "".join(order)
    for length in (2, 3)
    for order in itertools.product("gjpv", repeat=length)
    if order.count("v") in (1, 2)
]


@pytest.mark.parametrize("order", ALL_ORDERS if RUNS_ALL else ["gv", "jv"])
def test_vmap_agrees_with_a_loop(order):
    examples = np.float32([[0.5, 1.75], [1.5, 0.25]])
    examples = examples if order.count("v") == 2 else examples[0]
    x = ot.asarray(np.repeat(examples[..., None], len(BODIES), -1))
    wanted = np.asarray(nested(order, loop)(x))
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(nested(order, ot.vmap)(x), wanted, rtol=1e-4, atol=1e-5)
