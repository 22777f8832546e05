"""Compiled functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

import numpy

from . import _core, _trees
from ._convert import asarray
from ._errors import fail
from ._scopes import Scope

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["compile", "explain"]

P = ParamSpec("P")
R = TypeVar("R")

_MAX_SIGNATURES = 64


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def uploaded(value: Any) -> Any:
    return asarray(value) if isinstance(value, numpy.ndarray) else value


class _Signature:
    """The library's function for one structure of arguments and results."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: _trees.Tree,
        input_count: int,
        example: Any,
    ) -> None:
        outputs, self.results = _trees.flatten(example)
        results = self.results

        def body(inputs: list[Array]) -> list[Array]:
            args, kwargs = arguments.fill(inputs)
            outputs, tree = _trees.flatten(function(*args, **kwargs))
            if tree != results:
                fail(
                    "missed_guard",
                    f"'{name_of(function)}' skips its body, but what it returns has changed"
                    " in more than its arrays",
                )
            return outputs

        self.body = body
        self.handle = _core.make_function(name_of(function), input_count, len(outputs))
        _core.set_skip_body(self.handle, True)


class _Skipping:
    """A first call shows what the function returns, which the library must know in advance."""

    def __init__(
        self, function: Callable[..., Any], traced: Callable[..., Any]
    ) -> None:
        self.function, self.traced = function, traced
        self.signatures: dict[_trees.Tree, _Signature] = {}

    def call(self, args: Any, kwargs: Any) -> Any:
        inputs, arguments = _trees.flatten((args, kwargs), _trees.is_data_or_float)
        try:
            signature = self.signatures.get(arguments)
        except TypeError as error:
            fail(
                "bad_argument",
                f"an argument is no array, and cannot be compared: {error}",
            )
        if signature is not None:
            outputs = _core.call_function(signature.handle, inputs, signature.body)
            return signature.results.fill(outputs)
        args, kwargs = arguments.fill(
            _core.scalar(x) if isinstance(x, float) else asarray(x) for x in inputs
        )
        result = self.traced(*args, **kwargs)
        if len(self.signatures) < _MAX_SIGNATURES:
            self.signatures[arguments] = _Signature(
                self.function, arguments, len(inputs), result
            )
        return result


@overload
def compile(
    function: Callable[P, R], /, *, skip_body: bool = False, full_graph: bool = False
) -> Callable[P, R]: ...
@overload
def compile(
    *, skip_body: bool = False, full_graph: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def compile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    skip_body: bool = False,
    full_graph: bool = False,
) -> Any:
    """Make each call of a function one trace, whose ops are fused. It is also a decorator.

    The function runs on every call, so it may use any Python. With skip_body it runs only
    until the library has recorded it: you promise that it depends on nothing but its
    arguments and the contents of arrays, and that it has no other effect. Its float
    arguments then become arrays of rank 0. With full_graph, a graph break is an error.
    """
    if function is None:
        return functools.partial(compile, skip_body=skip_body, full_graph=full_graph)
    body = Scope(_core.enter_full_graph, True)(function) if full_graph else function
    traced = Scope(_core.enter_trace, name_of(function))(body)
    skipping = _Skipping(body, traced) if skip_body else None

    @functools.wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if skipping:
            return skipping.call(args, kwargs)
        named = {name: uploaded(value) for name, value in kwargs.items()}
        return traced(*map(uploaded, args), **named)

    compiled.__dict__["_optrace_signatures"] = skipping.signatures if skipping else {}
    return compiled


def explain(function: Callable[..., Any], /) -> str:
    """Report the guards, breaks and launches of a function that was compiled with skip_body."""
    signatures = getattr(function, "_optrace_signatures", None)
    if signatures is None:
        fail(
            "bad_argument", f"'{name_of(function)}' does not come from optrace.compile"
        )
    texts = [
        _core.explain_function(signature.handle) for signature in signatures.values()
    ]
    return (
        "".join(texts)
        or f"function '{name_of(function)}': its body runs on every call\n"
    )
