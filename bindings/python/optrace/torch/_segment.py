"""Runs consecutive lowered nodes as one trace, on PyTorch's own memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Node
from torch.utils._sympy.printers import PythonPrinter
from torch.utils.dlpack import to_dlpack

from .. import _core
from .._array import Array
from .._convert import asarray
from .._enums import DType
from .._errors import ArgumentError
from .._scopes import Scope
from ._lower import value_of
from ._program import Program, Statement, Value, gradients

_TRACE = Scope(_core.enter_trace, "torch.compile")


def in_python(argument: Any) -> str:
    """The symbols are the items of a dict named `sizes`."""
    if isinstance(argument, (list, tuple)):
        return f"[{', '.join(map(in_python, argument))}]"
    if isinstance(argument, (torch.SymInt, torch.SymBool)):
        return str(_SizePrinter().doprint(argument.node.expr))
    if isinstance(argument, torch.SymFloat):
        return f"float({_SizePrinter().doprint(argument.node.expr)})"
    if isinstance(argument, Value):
        return argument.name
    if isinstance(argument, (bool, DType)):
        return str(argument.value if isinstance(argument, DType) else int(argument))
    return repr(argument)


class _SizePrinter(PythonPrinter):
    def _print_Symbol(self, symbol: Any) -> str:
        return f"sizes[{symbol.name!r}]"


def _lines_of(statements: list[Statement]) -> Iterator[str]:
    for statement in statements:
        names = ", ".join(value.name for value in statement.results) or "_"
        arguments, body = in_python(statement.arguments)[1:-1], statement.body
        if body:
            yield f"def body({in_python(body.parameters)[1:-1]}):"
            yield from (f"    {line}" for line in _lines_of(body.statements))
            yield f"    return {body.result.name}"
            yield f"{names}, = gradients(body, {arguments})"
        elif statement.op == "seed":
            yield f"{names} = sizes['seeds'][{arguments}]"
        else:
            yield f"{names} = core.{statement.op}({arguments})"


def define(parameters: list[str], lines: list[str]) -> Callable[..., Any]:
    """Make a function of these lines. They hold only names, numbers and the names of ops."""
    names: dict[str, Any] = {"core": _core, "math": math, "torch": torch}
    names |= {"inf": math.inf, "nan": math.nan, "gradients": gradients}
    source = "\n    ".join([f"def run({', '.join(parameters)}):", *lines])
    exec(compile(source, "<torch.compile>", "exec"), names)  # noqa: S102
    return names["run"]


def _share(tensor: torch.Tensor) -> Array:
    return _core.import_dlpack(to_dlpack(tensor.detach()))


def _align(parameter: torch.Tensor) -> None:
    """Weights that are mapped from a file may start at any byte, which no kernel can read.

    Their storage gets new memory once, and so all its views follow. It keeps the old memory too,
    since a NumPy array may point there.
    """
    storage = parameter.untyped_storage()
    if storage.data_ptr() % parameter.element_size():
        storage._optrace_former = storage.clone()
        storage._swap_data_ptr_(storage._optrace_former)


def _share_input(tensor: torch.Tensor) -> Array:
    try:
        return _share(tensor)
    except ArgumentError:
        # Its strides overlap, it is not aligned, or it lies across the end of another import.
        return _share(tensor.clone(memory_format=torch.contiguous_format))


def _place_of(tensor: torch.Tensor) -> Any:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


class Segment:
    def __init__(self) -> None:
        self.program = Program()
        self.values: dict[Node, Value] = {}
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        # For each input that is a parameter: where its memory was, and our array of that.
        self.parameters: dict[int, tuple[Any, Array]] = {}
        self.shares_memory = True

    def get(self, node: Node) -> Value:
        if node not in self.values:
            self.values[node] = self.program.new_input(value_of(node))
            self.inputs.append(node)
        return self.values[node]

    def finish(self) -> None:
        """Write the calls as Python. Its locals end inside the trace, so they are not stored."""
        results = [self.values[node] for node in self.outputs]
        lines = _lines_of(self.program.live_statements(results))
        parameters = ["sizes", *(self.values[node].name for node in self.inputs)]
        self.compute = define(parameters, [*lines, f"return {in_python(results)}"])
        wanted = [value_of(node) for node in self.outputs]
        layouts = in_python([[tensor.shape, tensor.stride()] for tensor in wanted])
        self.layouts = define(["sizes"], [f"return {layouts}"])
        self.dtypes = [tensor.dtype for tensor in wanted]
        self.seed_count = self.program.seed_count
        del self.program, self.values

    def _array_of(self, position: int, tensor: torch.Tensor) -> Array:
        if not isinstance(tensor, torch.nn.Parameter):
            return _share_input(tensor)
        known = self.parameters.get(position)
        if known is None or known[0] != _place_of(tensor):
            _align(tensor)
            try:
                known = self.parameters[position] = _place_of(tensor), _share(tensor)
            except ArgumentError:
                return _share_input(tensor)
        return known[1]

    def _run_in_place(self, sizes: Any, inputs: list[Any], outputs: list[Any]) -> None:
        arrays = [self._array_of(*numbered) for numbered in enumerate(inputs)]
        targets = [_share(tensor) for tensor in outputs]
        try:
            with _TRACE:
                list(map(_core.copy, targets, self.compute(sizes, *arrays)))
        finally:
            _core.stream_synchronize(None)

    def _run_on_copies(self, sizes: Any, inputs: list[Any], outputs: list[Any]) -> None:
        arrays = [asarray(tensor.detach().contiguous()) for tensor in inputs]
        with _TRACE:
            results = self.compute(sizes, *arrays)
        for tensor, result in zip(outputs, results, strict=True):
            capsule = result.__dlpack__(dl_device=(1, 0))
            tensor.copy_(torch.utils.dlpack.from_dlpack(capsule))

    def run(self, sizes: dict[str, Any], inputs: list[Any]) -> list[torch.Tensor]:
        if self.seed_count:
            seeds = torch.randint(2**62, [self.seed_count], device="cpu")
            sizes = sizes | {"seeds": seeds.tolist()}
        # PyTorch may keep a negation in a flag, which DLPack drops.
        inputs = [tensor.resolve_neg() for tensor in inputs]
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for (shape, strides), dtype in zip(
                self.layouts(sizes), self.dtypes, strict=True
            )
        ]
        if self.shares_memory:
            try:
                self._run_in_place(sizes, inputs, outputs)
                return outputs
            except ArgumentError as error:
                if error.kind not in ("host_tensor", "overlapping_wraps"):
                    raise
                # The first of these is a device that cannot reach the host's memory.
                self.shares_memory = error.kind != "host_tensor"
        self._run_on_copies(sizes, inputs, outputs)
        return outputs
