"""Operators and the array API's functions, against NumPy."""

import copy
import inspect
import operator
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import RUNS_ALL, assert_same, check_against_numpy

RANDOM = np.random.default_rng(1)
A, B = RANDOM.uniform(0.5, 2, (2, 2, 3, 4)).astype(np.float32)
I, J = RANDOM.integers(1, 9, (2, 2, 3, 4)).astype(np.int32)


def binary_cases(*names: str) -> dict[str, Any]:
    ops = {name: getattr(operator, name) for name in names}
    return {
        **{name: lambda _, a, b, op=op: op(a, b) for name, op in ops.items()},
        **{f"3 {name}": lambda _, a, b, op=op: op(3, a) for name, op in ops.items()},
    }


def test_operators() -> None:
    on_floats = binary_cases(
        "add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge"
    )
    check_against_numpy({**on_floats, "neg": lambda _, a, b: abs(-a) + (+b)}, A, B)
    on_integers = binary_cases(
        "floordiv", "mod", "and_", "or_", "xor", "lshift", "rshift"
    )
    on_integers |= binary_cases("eq", "ne")
    check_against_numpy({**on_integers, "invert": lambda _, a, b: ~a}, I, J)


def test_numpy_operands_on_either_side() -> None:
    x = ot.asarray(A)
    for result in (B + x, x + B, x + B.tolist()):
        assert isinstance(result, ot.Array)
        assert_same(result, A + B)


def test_numpy_writes_its_own_array_in_place() -> None:
    whole = np.zeros(4, np.float32)
    part, x = whole[1:3], ot.asarray([1.0, 2.0])
    part += x
    assert whole.tolist() == [0, 1, 2, 0]
    assert isinstance(np.float32(2) * x, ot.Array)
    assert (np.float64(1.5) < x).numpy().tolist() == [False, True]
    assert np.add.reduce(x, where=x > 1) == 2
    with pytest.raises(TypeError):
        np.sqrt(part, out=x)
    with pytest.raises(TypeError):
        np.add.at(x, 0, 1)


def test_operators_in_place_write_through_views() -> None:
    x = ot.asarray(A)
    row = x[0]
    row += 1
    assert_same(x, A + [[[1]], [[0]]])
    whole = ot.asarray(I)
    with pytest.raises(ot.DTypeError):
        whole /= 2


def test_reductions() -> None:
    names = [
        "sum",
        "prod",
        "max",
        "min",
        "mean",
        "var",
        "std",
        "any",
        "all",
        "count_nonzero",
        "argmax",
        "argmin",
    ]
    cases: dict[str, Any] = {}
    for number, name in enumerate(names):
        axes = [None, 1, -1] + ([] if "arg" in name else [(0, 2), (-1, 1), ()])
        for axis in axes if RUNS_ALL or name == "sum" else [axes[number % len(axes)]]:
            for keepdims in (False, True):
                options = {"axis": axis, "keepdims": keepdims}
                cases[f"{name} {options}"] = lambda xp, a, name=name, options=options: (
                    getattr(xp, name)(a, **options)
                )
    check_against_numpy(cases, A)


def test_views_and_joins() -> None:
    cases = {
        "T": lambda xp, a: a.T,
        "mT": lambda xp, a: a.mT,
        "reshape": lambda xp, a: xp.reshape(a, (4, -1)).reshape(2, 12).reshape((24,)),
        "permute_dims": lambda xp, a: xp.permute_dims(a, (1, 2, 0)).transpose(0, 2, 1),
        "moveaxis": lambda xp, a: xp.moveaxis(a, (0, 1), (-1, 0)),
        "squeeze": lambda xp, a: xp.squeeze(xp.expand_dims(a[:1], axis=-1)),
        "broadcast_to": lambda xp, a: xp.broadcast_to(a[:, :1], (5, 2, 3, 4)),
        "meshgrid": lambda xp, a: xp.stack(
            xp.meshgrid(a[0, 0], a[0, :, 0], a[:, 0, 0])
        ),
        "concat": lambda xp, a: xp.concat([a, a[:, :1]], axis=1),
        "unstack": lambda xp, a: xp.unstack(a, axis=1)[2],
        "flip": lambda xp, a: xp.flip(a, axis=(0, 2)),
        "roll": lambda xp, a: xp.roll(a, (1, -2), axis=(1, 2)) + xp.roll(a, 5),
        "tile": lambda xp, a: xp.tile(a, (2, 1)),
        "repeat": lambda xp, a: xp.repeat(a, 2, axis=1),
        "repeat by counts": lambda xp, a: xp.repeat(a, [2, 0, 1], axis=1),
        "triangles": lambda xp, a: xp.tril(a, k=1) - 2 * xp.triu(a),
        "take": lambda xp, a: xp.take(a, xp.asarray([3, -4]), axis=2),
        "take_along_axis": lambda xp, a: xp.take_along_axis(
            a, xp.asarray([[[1, -1]]]), axis=2
        ),
        "clip": lambda xp, a: (
            xp.clip(a, 1, 1.5) + xp.clip(a, max=1) + xp.clip(a, min=1)
        ),
        "where": lambda xp, a: xp.where(xp.greater(a, 1), xp.negative(a), 0.5),
    }
    check_against_numpy(cases, A)


def test_scans_and_sorts() -> None:
    cases = {
        "cumulative_sum": lambda xp, a: xp.cumulative_sum(
            a, axis=1, include_initial=True
        ),
        "cumprod": lambda xp, a: xp.cumprod(a),
        "sort": lambda xp, a: xp.sort(a, axis=0),
        "argsort": lambda xp, a: xp.argsort(a),
        "searchsorted": lambda xp, a: xp.searchsorted(xp.sort(a[0]), a, side="right"),
        "nonzero": lambda xp, a: xp.nonzero(a > 1)[1],
    }
    check_against_numpy(cases if RUNS_ALL else {"sort": cases["sort"]}, A[0])


def test_products() -> None:
    cases = {
        "mixed dtypes": lambda xp, a, i: a @ i.mT,
        "vecdot": lambda xp, a, i: xp.vecdot(a, a[0]),
        "tensordot": lambda xp, a, i: xp.tensordot(a, a, axes=([2, 0], [2, 0])),
    }
    check_against_numpy(cases, A, I)


def test_making_arrays() -> None:
    cases = {
        "zeros": lambda xp, i: xp.zeros((2, 3)) + xp.ones(3, dtype=xp.float32),
        "full": lambda xp, i: xp.full((2,), 2**62 + 1) - 2**62,
        "like": lambda xp, i: xp.ones_like(i) + xp.full_like(i, 4) + xp.zeros_like(i),
        "like as floats": lambda xp, i: xp.ones_like(i, dtype=xp.float32),
        "arange": lambda xp, i: xp.concat(
            [xp.arange(4), xp.arange(9, 2, -3), xp.arange(5, 2)]
        ),
        "huge arange": lambda xp, i: xp.arange(2**60 + 1, 2**60 + 4) - 2**60,
        "linspace": lambda xp, i: xp.linspace(-1, 2, 7) + xp.arange(0, 3.5, 0.5),
        "eye": lambda xp, i: xp.eye(3, 4, k=1),
    }
    check_against_numpy(cases, I)


def test_dtypes() -> None:
    assert ot.asarray([1.5]).dtype is ot.float32
    assert ot.asarray([1]).dtype == np.int64
    assert ot.asarray(np.float64(1)).dtype is ot.float64
    assert ot.asarray([True]).dtype is ot.bool
    assert ot.asarray(np.ones(2, np.uint16)).dtype is ot.int32
    assert ot.asarray([0.1], dtype="float64").item() == 0.1
    assert ot.asarray([1.5], dtype=ot.bfloat16).tolist() == [1.5]
    assert ot.result_type(ot.float16, ot.bfloat16, np.int64) is ot.float32
    with ot.fake():
        assert (ot.ones(1, dtype=ot.float16) * 2.5).dtype is ot.float16
        assert (ot.ones(1, dtype=ot.bool) & True).dtype is ot.bool
    with pytest.raises(ot.DTypeError, match="complex128"):
        ot.asarray([1j])


def test_any_layout_is_uploaded() -> None:
    for source in (A.T, A[:, ::-1, ::2], A.astype(">f4"), A[:0], A[0, 0, 0]):
        assert_same(ot.asarray(source), source)


def test_python_protocols() -> None:
    x = ot.asarray([[1, 2], [3, 4]])
    assert (len(x), x.size, x.ndim, int(x[1, 0]), float(x[0, 1])) == (2, 4, 2, 3, 2.0)
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert "abcde"[x[1, 1]] == "e"
    assert f"{x[0, 1]:03d}" == "002"
    assert x != None
    assert x.__array_namespace__() is ot
    assert np.array_equal(pickle.loads(pickle.dumps(x)), copy.deepcopy(x))
    with pytest.raises(ValueError, match="not one number"):
        bool(x)
    with pytest.raises(TypeError):
        ot.Array()


def test_repr() -> None:
    shown = "Array([[1.5, 2. ],\n       [3. , 4. ]], dtype=float32)"
    assert repr(ot.asarray([[1.5, 2], [3, 4]])) == shown
    assert "shape=(2000,)" in repr(ot.asarray(np.arange(2000)))
    with ot.fake():
        assert repr(ot.empty((2, 3))) == "Array(shape=(2, 3), dtype=float32)"


def test_each_op_on_tensors_is_here() -> None:
    header = Path(ot.__file__).parents[2] / "optrace.h"
    declared = re.findall(
        r"^optrace_tensor optrace_(\w+)\(([^)]*)", header.read_text(), re.MULTILINE
    )
    plain = {
        name for name, takes in declared if not re.search(r"optrace_sym|void \*", takes)
    }
    assert len(plain) > 150
    assert plain - set(dir(ot.ops)) == {"keep"}
    assert set(ot.ops.__all__) <= set(dir(ot))


def test_all_is_documented() -> None:
    for name, function in inspect.getmembers(ot, inspect.isfunction):
        assert function.__doc__, name
        assert "return" in function.__annotations__, name


def test_numpy_calls_our_methods_and_the_standard_has_more_names() -> None:
    cases: dict[str, Callable[..., Any]] = {
        "numpy's": lambda xp, a: (
            np.sum(a, 0) + np.std(a, 0, ddof=1) + np.max(a, axis=0)
        ),
        "methods": lambda xp, a: a[None].squeeze().swapaxes(0, 1).clip(0, 1).ravel(),
        "diff": lambda xp, a: xp.diff(a, n=2, prepend=a[:, :1]),
        "signbit": lambda xp, a: xp.signbit(-a),
        "logaddexp": lambda xp, a: xp.logaddexp(a, xp.expand_dims(a[0], (0, 1))),
    }
    check_against_numpy(cases, np.array([[0, -np.pi, 200], [2, 1, -5]], np.float32))


def test_questions_about_dtypes() -> None:
    for dtype in (ot.float16, ot.float32, ot.float64):
        ours, theirs = ot.finfo(dtype), np.finfo(dtype.dtype)
        assert ours[:5] == (
            theirs.bits,
            theirs.eps,
            theirs.max,
            theirs.min,
            theirs.tiny,
        )
    assert ot.iinfo(ot.int8)[:3] == (8, 127, -128)
    assert ot.result_type(ot.int8, 2, 0.5) == "float32"
    assert ot.result_type(ot.float16, 0.5) == "float16"
    assert ot.can_cast(ot.int8, ot.int32) and not ot.can_cast(ot.int8, ot.uint8)
    assert ot.isdtype(ot.uint8, ("bool", "integral")) and not ot.isdtype(
        ot.bool, "numeric"
    )


def test_an_integer_that_the_dtype_cannot_hold_does_not_wrap() -> None:
    cases: dict[str, Callable[..., Any]] = {
        "comparisons": lambda xp, u, c, i: xp.stack(
            [u < 256, u == -1, xp.greater(300, u), c >= np.int64(200), i < 2**40]
        ),
        "rank 0": lambda xp, u, c, i: u < xp.sum(u),
        "clip": lambda xp, u, c, i: xp.clip(u, -5, 300) + xp.clip(c, 0, 255),
        "logaddexp": lambda xp, u, c, i: xp.logaddexp(u, u[::-1] // 1) > 1.2,
    }
    u = np.array([0, 255, 200, 1], np.uint8)
    check_against_numpy(cases, u, u.view(np.int8), u.astype(np.int32))
    x = ot.asarray(u)
    with ot.trace():
        same = ot.stack(
            [x % 256, ot.maximum(x, -1), ot.minimum(256, x), x.clip(0, 256)]
        )
    assert same.tolist() == [u.tolist()] * 4
    assert x.clip(-1, 256).dtype is ot.uint8
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        x[0] = 300
    with pytest.raises(ValueError, match="-1 does not fit"):
        ot.full_like(x, -1)


def test_corners_of_the_standards_functions() -> None:
    cases: dict[str, Callable[..., Any]] = {
        "vecdot": lambda xp, a: xp.stack(
            [xp.vecdot(a, a[0], axis=0), xp.vecdot(a[0], a, axis=-1)]
        ),
        "take": lambda xp, a: xp.take(a[0], [True, False, True]),
        "diff": lambda xp, a: xp.diff(a, prepend=0.5, append=a[0, 0]),
        "linspace": lambda xp, a: xp.linspace(-3, 3, 5, dtype="int32"),
        "sign": lambda xp, a: xp.sign(xp.where(a > 6, xp.nan, a)),
        "mean": lambda xp, a: np.mean(a, 0, dtype="float64"),
        "divmod": lambda xp, a: xp.stack(divmod(7, a)),
        "shapes": lambda xp, a: (
            a.transpose(None).reshape(np.array([9, 1])) + xp.zeros(np.array(2))
        ),
    }
    check_against_numpy(cases, np.arange(-1.5, 7.5, dtype=np.float32).reshape(3, 3))


def test_a_float_argument_can_be_updated() -> None:
    @ot.compile(skip_body=True)
    def halved(x: ot.Array, rate: Any) -> Any:
        rate *= 0.5
        return x * rate

    x = ot.asarray([1.0, 2.0])
    assert [halved(x, 2.0 * i).tolist()[0] for i in range(5)] == [0, 1, 2, 3, 4]


def test_the_copy_module_keeps_gradients() -> None:
    def loss(x: ot.Array) -> ot.Array:
        return ot.sum(copy.deepcopy({"w": x})["w"] * copy.copy(x))

    assert ot.grad(loss)(ot.asarray([1.0, 2.0])).tolist() == [2, 4]
