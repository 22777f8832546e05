"""Formulas: Python functions that say what happens at one position of an array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from . import _core, _trees
from ._array import Array
from ._enums import to_dtype
from ._errors import fail

if TYPE_CHECKING:
    from ._types import ArrayLike, DTypeLike

__all__ = ["Expr", "associative_scan", "pointwise", "position", "reduce"]

Function = Callable[..., Any]


def _listed(items: Any) -> Sequence[Any]:
    return items if isinstance(items, (tuple, list)) else [items]


class Expr(Array):
    """A value in a formula. It holds no number, and lasts until the formula's function returns.

    The operators and the elementwise functions, such as `optrace.exp` and `optrace.where`, work on
    it. An input of the formula can also be read elsewhere: `x[i, j]`, `load` and `shifted`.
    """

    __slots__ = ()
    _has_dtype = False

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Expr:
        """Convert the value to a dtype."""
        return _core.expr_cast(self, to_dtype(dtype).value)

    def length(self, axis: int) -> Expr:
        """Give the size of an axis of this input."""
        return _core.expr_size(self, axis)

    def shifted(self, *shifts: int, other: Expr | float = 0) -> Expr:
        """Read this input at the position plus shifts along the last axes; `other` outside it."""
        return _core.expr_load_shifted(self, shifts, other)

    def load(
        self, *indices: Array | int, mask: Array, other: Array | float = 0
    ) -> Expr:
        """Read this input by an index for each axis where mask holds; `other` elsewhere."""
        return _core.expr_load_masked(self, indices, mask, other)

    def __getitem__(self, key: Any) -> Expr:
        """Read this input by an index for each axis. A negative index is out of range."""
        return _core.expr_load(self, _listed(key))

    def __pos__(self) -> Expr:
        return self

    def __bool__(self) -> NoReturn:
        raise TypeError("a value of a formula is not known yet: use optrace.where")

    def __repr__(self) -> str:
        return "Expr()"

    __str__ = __repr__

    def _not_in_place(self, other: object) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = _not_in_place
    __imod__ = __ipow__ = __iand__ = __ior__ = __ixor__ = _not_in_place
    __ilshift__ = __irshift__ = _not_in_place


_core.set_class("expr", Expr)


def position(axis: int, /) -> Expr:
    """In a formula, give the position along an axis, as an int64."""
    return _core.expr_index(axis)


class _OtherCountError(Exception):
    """The library must know the number of results in advance, and was told another."""


class _Formula:
    """It remembers how many values `element` gave, so that it seldom has to run twice."""

    def __init__(self, count: int) -> None:
        self.count = count

    def apply(
        self,
        element: Function,
        inputs: Sequence[ArrayLike],
        combine: Function | None = None,
        axis: int = 0,
        scans: bool = False,
    ) -> tuple[list[Array], _trees.Tree]:
        count, tree = self.count, _trees.LEAF

        def make_values(values: list[Expr]) -> list[Expr]:
            nonlocal tree
            results, tree = _trees.flatten(element(*values), _trees.is_data_or_number)
            if len(results) != count:
                raise _OtherCountError(len(results))
            return results

        def merge(values: list[Expr]) -> list[Expr]:
            assert combine
            merged = combine(tree.fill(values[:count]), tree.fill(values[count:]))
            results, own = _trees.flatten(merged, _trees.is_data_or_number)
            if own != tree:
                fail("bad_argument", "combine must give the structure that it takes")
            return results

        for _ in range(2):
            try:
                merging = merge if combine else None
                made = _core.apply_formula(
                    make_values, inputs, count, merging, axis, scans
                )
                return made, tree
            except _OtherCountError as other:
                self.count = count = other.args[0]
        fail("bad_argument", "the formula gives another number of values on each call")


def pointwise(function: Function, /) -> Function:
    """Turn a function of single values into one of arrays, which fuses as built-in ops do.

    The function gets an `Expr` for each positional argument, and keyword arguments as they are. It
    gives a value, or tuples, lists and dicts of them. The shape is that to which the arguments
    broadcast, leaving out any after the first that is only indexed. It is also a decorator.
    """
    formula = _Formula(1)

    @functools.wraps(function)
    def applied(*inputs: ArrayLike, **options: Any) -> Any:
        results, tree = formula.apply(functools.partial(function, **options), inputs)
        return tree.fill(results)

    return applied


def _along(
    combine: Function, arrays: Any, axis: int, element: Function | None, scans: bool
) -> tuple[list[Array], _trees.Tree]:
    inputs, tree = _trees.flatten(arrays, _trees.is_data_or_number)

    def make(*values: Expr) -> Any:
        return element(tree.fill(values)) if element else tree.fill(values)

    return _Formula(len(inputs)).apply(make, inputs, combine, axis, scans)


def reduce(
    combine: Function,
    arrays: Any,
    /,
    axis: int = 0,
    *,
    element: Function | None = None,
    keepdims: bool = False,
) -> Any:
    """Fold an axis, which must not be empty, by an associative and commutative formula.

    `arrays` is an array, or tuples, lists and dicts of arrays that broadcast. `element` gets their
    values at one position, in that structure, and gives up to 8; by default, the same ones.
    `combine(a, b)` merges two such sets, in no fixed order.
    """
    results, tree = _along(combine, arrays, axis, element, scans=False)
    return tree.fill(x if keepdims else _core.squeeze(x, axis) for x in results)


def associative_scan(
    combine: Function, arrays: Any, /, axis: int = 0, *, element: Function | None = None
) -> Any:
    """Give the running results of `reduce` along an axis.

    `combine` gets the earlier set of values first, and need not be commutative.
    """
    results, tree = _along(combine, arrays, axis, element, scans=True)
    return tree.fill(results)
