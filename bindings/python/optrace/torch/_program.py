"""A straight-line program of the library's calls, which lowerings add to.

Each call is also made in a fake scope as it is added. That gives the dtype and rank of its
result, and finds what the library would refuse while PyTorch can still take the op.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from .. import _core
from .._array import Array
from .._enums import DType
from .._scopes import Scope

DTYPES = {getattr(torch, dtype.name): dtype for dtype in DType}


class Unsupported(Exception):
    """The library cannot compute this node. The message says why."""


@dataclass(eq=False)
class Value:
    name: str
    example: Array
    # Sizes may be symbolic. Only the values of a graph's nodes have them.
    shape: Any = None
    # Such a value's fake tensor, which tells how PyTorch would lay it out.
    traced: Any = None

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
    # The function that the op `gradients` differentiates.
    body: Body | None = None


@dataclass
class Body:
    parameters: list[Value]
    statements: list[Statement]
    result: Value


def dtype_for(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"there is no dtype for {dtype}")
    return DTYPES[dtype]


def example_of(argument: Any) -> Any:
    """Give an argument as the library takes it, at the sizes that the graph was traced with."""
    if isinstance(argument, (list, tuple)):
        return [example_of(item) for item in argument]
    if isinstance(argument, (torch.SymInt, torch.SymFloat)):
        if argument.node.hint is None:
            raise Unsupported("a size depends on data")
        return argument.node.pytype(argument.node.hint)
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


def gradients(
    function: Callable[..., Array], point: list[Array], seed: Array
) -> list[Array]:
    """Run such a statement. A trace computes the function's own result only if that is needed."""
    watched = [_core.isolate(x) for x in point]
    with Scope(_core.enter_grad, watched):
        terms = _core.flatten(_core.mul(function(*watched), seed))
        return _core.backward(_core.sum(terms, 0))


def _needed_by(statement: Statement) -> Iterator[str]:
    yield from (x.name for x in leaves(statement.arguments) if isinstance(x, Value))
    for inner in statement.body.statements if statement.body else ():
        yield from _needed_by(inner)


class Program:
    """`program.add(a, b)` adds a call of that op, with its C arguments, and gives its result."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.value_count = self.seed_count = 0
        # What PyTorch expects of the node that is being lowered: a fake tensor, or several.
        self.out: Any = None

    def new_value(self, example: Array) -> Value:
        self.value_count += 1
        return Value(f"_{self.value_count}", example)

    def new_input(self, like: torch.Tensor) -> Value:
        value = self.new_value(
            _core.empty(dtype_for(like.dtype).value, example_of(like.shape))
        )
        value.shape, value.traced = tuple(like.shape), like
        return value

    def call(self, op: str, *arguments: Any) -> Any:
        given = getattr(_core, op)(*example_of(arguments))
        examples = (
            given if isinstance(given, tuple) else () if given is None else (given,)
        )
        results = [self.new_value(example) for example in examples]
        self.statements.append(Statement(results, op, arguments))
        return results[0] if len(results) == 1 else tuple(results)

    def gradients(
        self, function: Callable[..., Value], point: list[Value], seed: Value
    ) -> list[Value]:
        """Have the library differentiate a lowering. `seed` is the gradient of its result."""
        parameters = [replace(x, name=self.new_value(x.example).name) for x in point]
        results, first = (
            [self.new_value(x.example) for x in point],
            len(self.statements),
        )
        returned = function(*parameters)
        body = Body(parameters, self.statements[first:], returned)
        self.statements[first:] = [Statement(results, "gradients", (point, seed), body)]
        return results

    def gradient(
        self, function: Callable[[Value], Value], x: Value, seed: Value
    ) -> Value:
        return self.gradients(function, [x], seed)[0]

    def seed(self) -> Value:
        """A number that each run draws from PyTorch's generator."""
        result = self.new_value(_core.scalar_int(0))
        self.statements.append(Statement([result], "seed", (self.seed_count,)))
        self.seed_count += 1
        return result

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
                needed.update(_needed_by(statement))
                live.append(statement)
        return live[::-1]
