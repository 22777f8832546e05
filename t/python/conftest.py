"""Checks that each test frees all that it makes."""

import gc
from collections.abc import Iterator

import optrace as ot
import pytest


@pytest.fixture(autouse=True)
def leaves_no_memory() -> Iterator[None]:
    yield
    gc.collect()
    ot.device_synchronize()
    ot.empty_cache()
    assert ot.counter("held_bytes") == 0
