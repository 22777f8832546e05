"""Branches and loops that depend on an array, and are no graph break."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from . import _core, _trees
from ._functions import uploaded
from ._scopes import Scope

if TYPE_CHECKING:
    from ._array import Array
    from ._types import ArrayLike

__all__ = ["cond", "while_loop"]

R = TypeVar("R")


def cond(
    predicate: ArrayLike,
    if_true: Callable[..., R],
    if_false: Callable[..., R],
    /,
    *operands: Any,
) -> R:
    """Give if_true(*operands) or if_false(*operands), as an array of one element decides.

    The two must give arrays of the same dtypes and shapes, alone or in tuples, lists and dicts.
    They may read any array, but write only those that they make. Both are also called on shapes
    alone, to check that, so they should have no other effect. Under vmap, each example takes its
    own branch.
    """
    arguments = [uploaded(operand) for operand in operands]
    # The library must know the number of results in advance.
    with Scope(_core.enter_fake), Scope(_core.enter_no_grad):
        examples, tree = _trees.flatten(if_true(*arguments), _trees.is_data_or_number)
        count = len(examples)
        del examples

    def body_of(branch: Callable[..., R]) -> Callable[[list[Array]], list[Array]]:
        complaint = "the branches must give results of the same structure"
        return lambda _: _trees.leaves_like(
            branch(*arguments), tree, _trees.is_data_or_number, complaint
        )

    results = _core.branch(predicate, body_of(if_true), body_of(if_false), count)
    return tree.fill(results)  # type: ignore[no-any-return]


def while_loop(
    condition: Callable[[Any], ArrayLike], body: Callable[[Any], Any], state: Any, /
) -> Any:
    """Replace state by body(state) for as long as condition(state) holds, and give the last one.

    The state is an array or a number, or tuples, lists and dicts of them. Numbers become arrays of
    rank 0, and no dtype or shape may change. The condition gives one element, which the host reads
    in each round. Both functions may read any array, but write only those that they make.
    """
    leaves, tree = _trees.flatten(state, _trees.is_data_or_number)

    def step(values: list[Array]) -> list[Array]:
        complaint = "the body must give a state of the structure that it takes"
        return _trees.leaves_like(
            body(tree.fill(values)), tree, _trees.is_data_or_number, complaint
        )

    last = _core.loop(lambda values: [condition(tree.fill(values))], step, leaves)
    return tree.fill(last)
