"""The library's scopes, as context managers."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from . import _core
from ._errors import fail

__all__ = ["Scope"]

P = ParamSpec("P")
R = TypeVar("R")


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[object, _core.OpenScope]] = []


_open = _OpenScopes()


def enter(manager: object, scope: _core.OpenScope) -> None:
    _open.stack.append((manager, scope))


def leave(manager: object) -> None:
    stack = _open.stack
    if not stack or stack[-1][0] is not manager:
        fail("scope_order", "scopes must end innermost first, on their own thread")
    stack.pop()[1].exit()


def is_differentiating() -> bool:
    """Whether this thread is inside grad, jvp or their kin."""
    return any(
        getattr(manager, "_enter", None) in (_core.enter_grad, _core.enter_dual)
        for manager, _ in _open.stack
    )


class Scope:
    """A context manager or a decorator. It can be entered again, and on any thread."""

    __slots__ = ("_arguments", "_enter")

    def __init__(self, enter: Callable[..., _core.OpenScope], *arguments: Any) -> None:
        self._enter = enter
        self._arguments = arguments

    def __enter__(self) -> None:
        enter(self, self._enter(*self._arguments))

    def __exit__(self, *exception: object) -> None:
        leave(self)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        if not callable(function):
            raise TypeError(
                "as a decorator a scope needs parentheses: @optrace.trace()"
            )

        @functools.wraps(function)
        def in_scope(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        return in_scope
