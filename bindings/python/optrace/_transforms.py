"""Gradients, tangents and batches of Python functions. Each transform is also a decorator.

Arguments and results may be arrays, or tuples, lists and dicts of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from . import _core, _trees
from ._convert import as_operand
from ._errors import fail
from ._functions import name_of, uploaded
from ._manipulation import moveaxis
from ._scopes import Scope

if TYPE_CHECKING:
    from ._array import Array

__all__ = ["checkpoint", "grad", "jvp", "value_and_grad", "vjp", "vmap"]

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Any]

_NOT_MAPPED = -(2**31)
_SPARE_RESULTS = 256


def _trace_of(function: Function) -> Scope:
    return Scope(_core.enter_trace, name_of(function))


def _leaves_like(value: Any, tree: _trees.Tree, noun: str) -> list[Array]:
    complaint = f"the {noun} must have the structure of the values that they go with"
    leaves = _trees.leaves_like(value, tree, _trees.is_data_or_float, complaint)
    return [as_operand(leaf) for leaf in leaves]


def _watched_leaves(point: Any) -> tuple[list[Array], _trees.Tree]:
    leaves, tree = _trees.flatten_arrays(point, _trees.is_data_or_float)
    if not leaves:
        fail(
            "bad_argument",
            "a gradient is taken at floats or arrays of them, and there is none",
        )
    # Each is watched apart, even if it is passed twice or the function also uses it from outside.
    return [_core.isolate(leaf) for leaf in leaves], tree


def _gradients(
    function: Callable[[Any], tuple[Array, Any]], point: Any
) -> tuple[Any, Any]:
    """Give the gradient of the function's first result, and its second result."""
    watched, tree = _watched_leaves(point)
    with Scope(_core.enter_grad, watched):
        total, other = function(tree.fill(watched))
        return tree.fill(_core.backward(total)), other


def value_and_grad(
    function: Function, /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """Make a function that gives another's value, which is one number, and its gradient.

    argnums picks the argument, or a tuple of them. With has_aux the function gives a pair, of
    which only the first is differentiated, and the value is that pair. Each call is one trace.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    def differentiate(args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        def at(point: list[Any]) -> tuple[Array, Any]:
            for position, value in zip(positions, point, strict=True):
                args[position] = value
            result = function(*args, **kwargs)
            total = as_operand(result[0] if has_aux else result)
            if total.size != 1:
                fail(
                    "shape_mismatch",
                    f"a gradient is of one number, not of {total.shape}",
                )
            return total, result

        chosen = {p % len(args) for p in positions if -len(args) <= p < len(args)}
        if len(chosen) != len(positions):
            fail(
                "bad_argument", f"argnums {argnums} does not fit {len(args)} arguments"
            )
        gradients, value = _gradients(at, [args[position] for position in positions])
        return value, gradients[0] if isinstance(argnums, int) else tuple(gradients)

    @functools.wraps(function)
    def transformed(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        with _trace_of(function):
            return differentiate(list(map(uploaded, args)), kwargs)

    return transformed


def grad(
    function: Function, /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """Make a function that gives the gradient alone or, with has_aux, that and the second result."""
    both = value_and_grad(function, argnums, has_aux=has_aux)

    def without_value(value: Any, gradient: Any) -> Any:
        return (gradient, value[1]) if has_aux else gradient

    @functools.wraps(function)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        with _trace_of(function):  # so that the value is not stored
            return without_value(*both(*args, **kwargs))

    return transformed


def vjp(function: Function, /, *primals: Any) -> tuple[Any, Function]:
    """Give function(*primals), and a function from a cotangent to a gradient for each primal.

    That one holds the arrays that the derivatives need, and fails if one of them has been written.
    """
    with _trace_of(function):
        watched, tree = _watched_leaves(primals)
        with Scope(_core.enter_grad, watched):
            outputs, structure = _trees.flatten_arrays(
                function(*tree.fill(watched)), _trees.is_data_or_float
            )
            are_floats = [y.dtype.kind == "float" for y in outputs]
            # With no float among the results, a constant gives gradients of zero.
            backward = _core.pullback(list(compress(outputs, are_floats)) or [0.0])

    def pullback(cotangent: Any) -> Any:
        seeds = compress(_leaves_like(cotangent, structure, "cotangents"), are_floats)
        return tree.fill(_core.call_function(backward, list(seeds) or [0.0], None))

    return structure.fill(outputs), pullback


def jvp(
    function: Function, primals: Sequence[Any], tangents: Sequence[Any], /
) -> tuple[Any, Any]:
    """Give function(*primals), and its derivative in the direction of the tangents."""
    leaves, tree = _trees.flatten_arrays(tuple(primals), _trees.is_data_or_float)
    directions = _leaves_like(tuple(tangents), tree, "tangents")

    def push_forward() -> tuple[Any, Any]:
        duals = map(_core.make_dual, map(_core.isolate, leaves), directions)
        outputs, structure = _trees.flatten_arrays(function(*tree.fill(duals)))
        return structure.fill(map(_core.primal, outputs)), structure.fill(
            map(_core.tangent, outputs)
        )

    with _trace_of(function), Scope(_core.enter_dual):
        return push_forward()


def _axis_of_each_leaf(axes: Any, tree: _trees.Tree) -> list[int]:
    """One axis may stand for a whole branch of the tree."""
    if tree.kind is None and not isinstance(axes, (dict, list, tuple)):
        return [_NOT_MAPPED if axes is None else axes]
    children = tree.children or ()
    keys = (children and tree.content) or ()
    if isinstance(axes, dict) and set(axes) == set(keys):
        axes = [axes[key] for key in keys]
    elif not isinstance(axes, (dict, list, tuple)):
        axes = [axes] * len(children)
    if isinstance(axes, dict) or len(axes) != len(children) or tree.kind is None:
        fail("bad_argument", f"in_axes has {axes}, which does not fit the arguments")
    pairs = zip(axes, children, strict=True)
    return [axis for pair in pairs for axis in _axis_of_each_leaf(*pair)]


def vmap(
    function: Function,
    /,
    in_axes: int | None | Sequence[Any] = 0,
    out_axes: int = 0,
) -> Function:
    """Make a function that applies one to each example of a batch, with batched ops.

    in_axes is the axis that counts the examples, or one for each positional argument; None marks
    an argument that they share, as keyword arguments do. For an argument that is a tuple, list or
    dict, the entry may have its structure. The results are stacked on out_axes. There may be 256 of
    them, and 4 more for each array that the function takes.
    """

    def apply(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs, tree = _trees.flatten_arrays(args)
        input_axes = _axis_of_each_leaf(in_axes, tree)
        room = _SPARE_RESULTS + 4 * len(inputs)
        structure = _trees.LEAF

        def body(examples: list[Array]) -> list[Array]:
            nonlocal structure
            outputs, structure = _trees.flatten_arrays(
                function(*tree.fill(examples), **kwargs), _trees.is_data_or_float
            )
            if len(outputs) > room:
                fail(
                    "limit", f"vmap has room for {room} results, not for {len(outputs)}"
                )
            return outputs

        plain = _core.make_function(name_of(function), len(inputs), room)
        wholes = _core.call_function(
            _core.map_function(plain, input_axes), inputs, body
        )
        return structure.fill(
            moveaxis(x, 0, out_axes) if out_axes else x for x in wholes
        )

    @functools.wraps(function)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        with _trace_of(function):
            return apply(args, kwargs)

    return transformed


def checkpoint(function: Callable[P, R], /) -> Callable[P, R]:
    """Make a function whose values a backward pass computes again, in place of saving them."""
    return Scope(_core.enter_checkpoint)(function)
