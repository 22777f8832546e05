"""What the tests share. Each new kernel takes long to build, so many cases go in one trace."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import optrace as ot

RUNS_ALL = bool(os.environ.get("OPTRACE_TEST_ALL"))


def assert_same(got: ot.Array, wanted: Any, name: object = "") -> None:
    wanted = np.asarray(wanted)
    assert got.shape == wanted.shape, name
    assert got.numpy().dtype.kind == wanted.dtype.kind, name
    np.testing.assert_allclose(
        got.numpy(), wanted, rtol=2e-5, atol=1e-6, err_msg=str(name)
    )


def check_against_numpy(cases: Mapping[str, Callable[..., Any]], *inputs: Any) -> None:
    """Each case gets a module, ours or NumPy, and the inputs as that module's arrays."""
    arrays = [ot.asarray(x) for x in inputs]
    with ot.trace():
        # Reading a view would take a kernel of its own.
        results = {name: case(ot, *arrays).copy() for name, case in cases.items()}
    for name, case in cases.items():
        assert_same(results[name], case(np, *inputs), name)


def launches_of(work: Callable[[], object]) -> int:
    before = ot.counter("kernel_launches")
    work()
    return ot.counter("kernel_launches") - before
