"""Checks in an exported program what PyTorch has assumed of its sizes, besides their ranges.

A file cannot branch on a size, but it can compute an index that is bad where a guard fails.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._sympy.value_ranges import bound_sympy

from .._enums import DType
from ._lower import value_of
from ._program import Program, Value
from ._table import require

# For each of SymPy's classes, the op that combines its arguments.
_OPS = {
    "Add": "add",
    "Mul": "mul",
    "Pow": "pow",
    "PowByNatural": "pow",
    "FloorDiv": "floor_divide",
    "CleanDiv": "floor_divide",
    "Mod": "remainder",
    "PythonMod": "remainder",
    "Max": "maximum",
    "Min": "minimum",
    "Equality": "eq",
    "Unequality": "ne",
    "LessThan": "le",
    "StrictLessThan": "lt",
    "GreaterThan": "ge",
    "StrictGreaterThan": "gt",
    "And": "logical_and",
    "Or": "logical_or",
}


def _is_about_layout(guard: Any) -> bool:
    """PyTorch asks whether a size is 1 to choose strides, and those change no result."""
    return type(guard).__name__ == "Unequality" and bool(guard.rhs == 1)


def guards_of(exported: ExportedProgram) -> list[torch.SymBool]:
    """Those that can fail within the ranges of the sizes."""
    values = map(value_of, exported.graph.find_nodes(op="placeholder"))
    tensors = (x for x in values if isinstance(x, torch.Tensor))
    sizes = [n for x in tensors for n in x.shape if isinstance(n, torch.SymInt)]
    if not sizes:
        return []
    known = sizes[0].node.shape_env
    guards = dict.fromkeys(known.replace(guard.expr) for guard in known.guards)
    return [
        known.create_symboolnode(guard)
        for guard in guards
        if not _is_about_layout(guard)
        and not bound_sympy(guard, known.var_to_range).lower
    ]


def _computed(p: Program, expression: Any, known: Any) -> Any:
    if expression.is_Integer:
        return p.cast(int(expression), DType.int64)
    if expression.is_Symbol:
        hint = int(known.backed_var_to_val[expression])
        return p.cast(known.create_symintnode(expression, hint=hint), DType.int64)
    op = _OPS.get(type(expression).__name__, "")
    require(op, f"a file cannot check a condition on sizes that has {expression}")
    parts = (_computed(p, part, known) for part in expression.args)
    return functools.reduce(functools.partial(p.call, op), parts)


def index_for(p: Program, guards: list[torch.SymBool]) -> Value:
    """Give a vector of one element, which is 0 if all the guards hold, and otherwise -1."""
    truths = (_computed(p, guard.node.expr, guard.node.shape_env) for guard in guards)
    index: Value = p.flatten(p.where(functools.reduce(p.logical_and, truths), 0, -1))
    return index
