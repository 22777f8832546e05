"""A straight-line program of the library's calls, which lowerings add to.

Each call is also made in a fake scope as it is added. That gives the dtype and rank of its
result, and finds what the library would refuse while PyTorch can still take the op.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .. import _core
from .._array import Array
from .._enums import DType

DTYPES = {getattr(torch, dtype.name): dtype for dtype in DType}


class Unsupported(Exception):
    """The library cannot compute this node. The message says why."""


@dataclass(eq=False)
class Value:
    name: str
    example: Array
    # Sizes may be symbolic. Only the values of a graph's nodes have them.
    shape: Any = None

    @property
    def ndim(self) -> int:
        return self.example.ndim

    @property
    def dtype(self) -> DType:
        return self.example.dtype


@dataclass
class Statement:
    results: list[Value]
    op: str
    arguments: tuple[Any, ...]


def dtype_for(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"there is no dtype for {dtype}")
    return DTYPES[dtype]


def example_of(argument: Any) -> Any:
    """Give an argument as the library takes it, at the sizes that the graph was traced with."""
    if isinstance(argument, (list, tuple)):
        return [example_of(item) for item in argument]
    if isinstance(argument, torch.SymInt):
        if argument.node.hint is None:
            raise Unsupported("a size depends on data")
        return int(argument.node.hint)
    if isinstance(argument, DType):
        return argument.value
    if isinstance(argument, Value):
        return argument.example
    if argument is None or isinstance(argument, (int, float)):
        return int(argument) if isinstance(argument, bool) else argument
    raise Unsupported(f"an argument is a {type(argument).__name__}")


def leaves(argument: Any) -> Iterator[Any]:
    if isinstance(argument, (list, tuple)):
        for item in argument:
            yield from leaves(item)
    else:
        yield argument


class Program:
    """`program.add(a, b)` adds a call of that op, with its C arguments, and gives its result."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.value_count = 0
        # What PyTorch expects of the node that is being lowered: a fake tensor, or several.
        self.out: Any = None

    def new_value(self, example: Array) -> Value:
        self.value_count += 1
        return Value(f"_{self.value_count}", example)

    def new_input(self, like: torch.Tensor) -> Value:
        value = self.new_value(
            _core.empty(dtype_for(like.dtype).value, example_of(like.shape))
        )
        value.shape = tuple(like.shape)
        return value

    def call(self, op: str, *arguments: Any) -> Any:
        given = getattr(_core, op)(*example_of(arguments))
        examples = (
            given if isinstance(given, tuple) else () if given is None else (given,)
        )
        results = [self.new_value(example) for example in examples]
        self.statements.append(Statement(results, op, arguments))
        return results[0] if len(results) == 1 else tuple(results)

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return functools.partial(self.call, op)

    def convert(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype is dtype else self.cast(value, dtype)

    @property
    def out_dtype(self) -> DType:
        first = self.out[0] if isinstance(self.out, (list, tuple)) else self.out
        return dtype_for(first.dtype)

    def live_statements(self, outputs: list[Value]) -> list[Statement]:
        """Leave out what no output needs. A call with no result is a write, and stays."""
        needed = {value.name for value in outputs}
        live = []
        for statement in reversed(self.statements):
            if not statement.results or any(
                x.name in needed for x in statement.results
            ):
                needed.update(
                    x.name for x in leaves(statement.arguments) if isinstance(x, Value)
                )
                live.append(statement)
        return live[::-1]
