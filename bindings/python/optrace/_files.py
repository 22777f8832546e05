"""Weights and programs in files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike

__all__ = ["load_function", "load_safetensors", "save_safetensors"]


def load_safetensors(path: str | PathLike[str]) -> dict[str, Array]:
    """Read each tensor of a safetensors file, of an index of shards, or of a model's folder."""
    file = _core.safetensors_open(path)
    names = (
        _core.safetensors_name(file, i) for i in range(_core.safetensors_count(file))
    )
    return {name: _core.safetensors_load(file, name) for name in names}


def save_safetensors(
    path: str | PathLike[str], arrays: Mapping[str, ArrayLike]
) -> None:
    """Write arrays to a safetensors file, which appears whole or not at all."""
    _core.safetensors_save(path, list(arrays.values()), list(arrays))


def load_function(
    program: str | PathLike[str], weights: str | PathLike[str] | None = None
) -> Callable[..., Any]:
    """Make a function of a .optrace file. It gives an array, or a tuple if there are several.

    The tensors of the safetensors file `weights` fill the inputs of the same names, and the
    function takes the other inputs in their order.
    """
    handle = _core.load_function(program, weights)

    def loaded(*inputs: ArrayLike) -> Any:
        outputs = _core.call_function(handle, inputs, None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return loaded
