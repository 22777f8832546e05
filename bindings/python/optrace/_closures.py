"""Remembers the outer variables of a function, for a call that comes later."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple


class Variable(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], None]
    value: Any


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> frozenset[str]:
    steps = dis.get_instructions(code)
    inner = (_global_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return frozenset(x.argval for x in steps if x.opname == "LOAD_GLOBAL").union(*inner)


def _in_cell(cell: CellType) -> Variable:
    return Variable(
        functools.partial(getattr, cell, "cell_contents"),
        functools.partial(setattr, cell, "cell_contents"),
        cell.cell_contents,
    )


def _in_module(names: dict[str, Any], name: str) -> Variable:
    return Variable(
        functools.partial(names.__getitem__, name),
        functools.partial(names.__setitem__, name),
        names[name],
    )


def variables_of(function: Any, seen: set[int] | None = None) -> Iterator[Variable]:
    """Those of the functions that it closes over, or calls in its own module, count too."""
    seen = set() if seen is None else seen
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            yield _in_cell(cell)
            yield from variables_of(cell.cell_contents, seen)
    names = function.__globals__
    if names.get("__package__") == __package__:
        return
    for name in _global_names(function.__code__) & names.keys():
        yield _in_module(names, name)
        if getattr(names[name], "__module__", None) == function.__module__:
            yield from variables_of(names[name], seen)


def call_as_before(variables: list[Variable], function: Any, arguments: Any) -> Any:
    """Those that have been assigned since have their old values during the call."""
    changed = []
    for variable in variables:
        with suppress(KeyError, ValueError):  # it has been deleted
            if variable.get() is not variable.value:
                changed.append((variable, variable.get()))
                variable.set(variable.value)
    try:
        return function(*arguments)
    finally:
        for variable, value in changed:
            variable.set(value)
