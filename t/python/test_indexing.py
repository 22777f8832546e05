"""Reads and writes by every kind of key, against NumPy."""

from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import RUNS_ALL, assert_same

A = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
S = np.s_
KEYS = [
    S[1, -1, 2],
    S[..., None, 1:-1:2],
    S[::-1, 3:0:-2],
    S[[2, 0], :, [[1], [-1]]],
    S[:, [3, 0], 1],
    S[1, :, [0, 4]],
    S[:, A[0] % 3 == 0],
    S[[]],
]


def random_key(random: np.random.Generator) -> tuple[Any, ...]:
    def bound() -> int | None:
        return None if random.random() < 0.4 else int(random.integers(-7, 7))

    key: list[Any] = []
    for size in A.shape[: random.integers(4)]:
        parts = [
            int(random.integers(-size, size)),
            slice(bound(), bound(), int(random.choice([1, 2, -1, -3]))),
            random.permutation(size)[:2] - size * random.integers(2),
            np.arange(size) % (size - 1) == 0,
        ]
        key.append(parts[random.integers(len(parts))])
    for extra in (None, True):
        if random.random() < 0.15:
            key.insert(random.integers(len(key) + 1), extra)
    return tuple(key)


def keys(count: int) -> list[Any]:
    random = np.random.default_rng(2)
    return KEYS + [random_key(random) for _ in range(count)]


def on_device(key: Any) -> Any:
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(ot.asarray(p) if isinstance(p, np.ndarray) else p for p in parts)


def test_shapes() -> None:
    with ot.fake():
        x = ot.empty(A.shape)
        for key in keys(2000):
            assert x[key].shape == A[key].shape, key


def test_reads() -> None:
    x, chosen = ot.asarray(A), keys(150 if RUNS_ALL else 4)
    chosen += [S[np.array([[2], [-3]]), 1:, np.array([-1, 0], np.int32)]]
    with ot.trace():
        results = [x[on_device(key)].copy() for key in chosen]
    for key, result in zip(chosen, results, strict=True):
        assert_same(result, A[key], key)


def test_writes() -> None:
    x, wanted = ot.asarray(A), A.copy()
    with ot.trace():
        for number, key in enumerate(keys(60 if RUNS_ALL else 0)):
            value = (
                -np.arange(A[key].size).reshape(A[key].shape) if number % 3 else number
            )
            x[key] = wanted[key] = value
        x[x > 50] = 0.5
    wanted[wanted > 50] = 0.5
    assert_same(x, wanted)


def test_slices_are_views() -> None:
    x = ot.asarray(A)
    x[1:, ::2][0, 1] = [[9, 8, 7, 6, 5]]
    assert x[1, 2].tolist() == [9, 8, 7, 6, 5]


@pytest.mark.parametrize(
    "key",
    [
        3,
        S[0, -5],
        S[0, 0, 0, 0],
        S[..., ...],
        0.5,
        [3],
        S[[0, 1], [0, 1, 2]],
        [True],
        2**70,
    ],
)
def test_bad_keys(key: Any) -> None:
    with pytest.raises(IndexError, match="test_indexing.py") as caught:
        ot.asarray(A)[key]
    assert isinstance(caught.value, ot.Error)


def test_a_bad_index_on_the_device_reaches_no_other_row() -> None:
    with pytest.raises(ot.OutOfRangeError):
        ot.asarray(A)[ot.asarray([0]), ot.asarray([4])].numpy()


def test_what_numpy_copies_does_not_follow_later_writes() -> None:
    def work(xp: Any) -> Any:
        a = xp.asarray([[2.0, 4.0], [6.0, 8.0]])
        pivot, row, (first, _) = a[0, 0], xp.take(a, 1, axis=0), a[1]
        grid = xp.meshgrid(a[0], a[1])[0]
        a[0] /= pivot
        a[1] /= pivot
        a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
        a[0, 1, ...][...] += 1
        grid += first
        return xp.concat([a, row[None], grid])

    assert_same(ot.compile(work)(ot), work(np))
