"""Takes nested tuples, lists and dicts apart into their arrays, and puts them together again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ._convert import as_operand
from ._errors import fail
from ._types import is_array

if TYPE_CHECKING:
    from ._array import Array


class Tree(NamedTuple):
    """The structure that is left when the leaves are taken out. It can be compared."""

    kind: type | None  # None for a leaf
    content: Any = None  # a dict's keys, or a value that is no leaf
    children: tuple[Tree, ...] | None = None

    def fill(self, leaves: Iterable[Any]) -> Any:
        return self.fill_from(iter(leaves))

    def fill_from(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        if self.children is None:
            return self.content
        items = [child.fill_from(leaves) for child in self.children]
        if self.content is not None:
            return self.kind(zip(self.content, items, strict=True))
        return self.kind(*items) if hasattr(self.kind, "_fields") else self.kind(items)


LEAF = Tree(None)


def is_data(value: object) -> bool:
    return is_array(value) or isinstance(value, (numpy.ndarray, numpy.generic))


def is_data_or_float(value: object) -> bool:
    return isinstance(value, float) or is_data(value)


def is_data_or_number(value: object) -> bool:
    return isinstance(value, (int, float)) or is_data(value)


def _walk(item: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Tree:
    kind = type(item)
    if is_leaf(item):
        leaves.append(item)
        return LEAF
    if kind is dict or kind is OrderedDict:
        keys, children = tuple(item), item.values()
    elif kind is list or kind is tuple or hasattr(kind, "_fields"):
        keys, children = None, item
    else:
        return Tree(kind, item)
    return Tree(
        kind, keys, tuple([_walk(child, is_leaf, leaves) for child in children])
    )


def flatten(
    value: Any, is_leaf: Callable[[Any], bool] = is_data
) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _walk(value, is_leaf, leaves)


def flatten_arrays(
    value: Any, is_leaf: Callable[[Any], bool] = is_data
) -> tuple[list[Array], Tree]:
    leaves, tree = flatten(value, is_leaf)
    return [as_operand(leaf) for leaf in leaves], tree


def _in_order_of(tree: Tree, value: Any) -> Any:
    """Give the value with the keys of its dicts in the tree's order, wherever the two agree."""
    children, is_same_kind = tree.children, type(value) is tree.kind
    if not is_same_kind or not children or len(value) != len(children):
        return value
    if tree.content and set(value) != set(tree.content):
        return value
    items = [value[key] for key in tree.content] if tree.content else value
    shallow = tree._replace(children=(LEAF,) * len(children))
    return shallow.fill(map(_in_order_of, children, items))


def leaves_like(
    value: Any, tree: Tree, is_leaf: Callable[[Any], bool], complaint: str
) -> list[Any]:
    """Give the leaves of a value that must have the tree's structure."""
    leaves, own = flatten(_in_order_of(tree, value), is_leaf)
    if own != tree:
        fail("bad_argument", complaint)
    return leaves
