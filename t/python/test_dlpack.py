"""DLPack both ways, with NumPy."""

import gc
import weakref
from typing import Any

import numpy as np
import optrace as ot
import pytest
from support import assert_same

A = np.arange(12, dtype=np.float32).reshape(3, 4)


class OldProducer:
    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack__(self) -> Any:
        return self.array.__dlpack__()

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


def test_an_import_shares_memory() -> None:
    wrappers: list[Any] = [lambda array: array, OldProducer]
    for wrap in wrappers:
        theirs = A.copy()
        ours = ot.from_dlpack(wrap(theirs))
        ours[...] = ot.asarray(A + 1)
        back = np.from_dlpack(wrap(ours))
        assert np.shares_memory(back, theirs)
        assert np.array_equal(theirs, A + 1)


def test_an_import_keeps_its_producer_alive_and_no_longer() -> None:
    theirs = A.copy()
    ours, alive = ot.from_dlpack(theirs), weakref.ref(theirs)
    del theirs
    gc.collect()
    assert_same(ours, A)
    del ours
    ot.device_synchronize()
    ot.empty_cache()
    assert alive() is None


def test_read_only_stays_so() -> None:
    theirs = A.copy()
    theirs.flags.writeable = False
    ours = ot.from_dlpack(theirs)
    with pytest.raises(ot.ArgumentError):
        ours[0] = 1
    assert not np.from_dlpack(ours).flags.writeable


def test_a_device_array_reaches_the_host_by_a_copy() -> None:
    ours = ot.asarray(A) + 1
    assert np.array_equal(np.from_dlpack(ours, device="cpu"), A + 1)
    with pytest.raises(BufferError):
        np.from_dlpack(ours, device="cpu", copy=False)
    ours.__dlpack__()  # a capsule that nobody takes must not leak


def test_asarray_copies_what_it_is_given() -> None:
    theirs = A.copy()
    arrays = [ot.asarray(theirs), ot.asarray(OldProducer(theirs))]
    theirs[:] = 0
    for ours in arrays:
        assert_same(ours, A)
