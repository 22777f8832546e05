"""Writes a PyTorch model as a .optrace program and a safetensors file."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import _core
from .._convert import asarray
from .._enums import DType, short_name
from .._errors import fail
from .._scopes import Scope
from ._guards import guards_of, index_for
from ._lower import decompositions, is_size, lower, value_of
from ._program import Program, Statement, Unsupported, Value
from ._table import require

_log = logging.getLogger("optrace.torch")
_RESERVED = re.compile(r"main|null|input|output|optrace|inf|nan|_\d+|size\d+|result\d*")


class _Writer:
    def __init__(self) -> None:
        self.symbols: dict[Any, str] = {}

    def size(self, size: torch.SymInt, may_be_new: bool = False) -> str:
        expression = size.node.expr
        if expression.is_Symbol and may_be_new:
            self.symbols.setdefault(expression, f"size{len(self.symbols)}")
        if not expression.is_Integer and expression not in self.symbols:
            raise Unsupported(f"a file cannot compute the size {expression}")
        return self.symbols.get(expression, str(expression))

    def argument(self, given: Any) -> str:
        if isinstance(given, (list, tuple)):
            return f"[{', '.join(map(self.argument, given))}]"
        if isinstance(given, torch.SymInt):
            return self.size(given)
        if isinstance(given, torch.SymFloat):
            raise Unsupported(f"a file cannot compute the number {given}")
        if isinstance(given, Value):
            return given.name
        if isinstance(given, DType):
            return short_name(given)
        return (
            "null"
            if given is None
            else repr(int(given) if isinstance(given, bool) else given)
        )

    def renamed(self, guard: torch.SymBool) -> str:
        names = {symbol.name: name for symbol, name in self.symbols.items()}
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(guard))

    def is_plain(self, size: Any) -> bool:
        expression = size.node.expr if isinstance(size, torch.SymInt) else None
        return expression is None or expression.is_Integer or expression in self.symbols

    def statement(self, statement: Statement) -> str:
        require(statement.op != "seed", "it draws random numbers")
        require(statement.op != "gradients", "it computes a gradient")
        arguments = statement.arguments
        if statement.op == "reshape":
            # One size follows from the others.
            shape = [size if self.is_plain(size) else -1 for size in arguments[1]]
            if sum(isinstance(size, int) and size == -1 for size in shape) < 2:
                arguments = arguments[0], shape
        names = ", ".join(value.name for value in statement.results)
        call = f"{statement.op}({self.argument(arguments)[1:-1]})"
        return f"{names} = {call}" if names else call

    def declaration(self, value: Value) -> str:
        sizes = (
            self.size(size, may_be_new=True)
            if isinstance(size, torch.SymInt)
            else str(size)
            for size in value.shape
        )
        return f"input {value.name}: {short_name(value.dtype)}[{', '.join(sizes)}]"

    def bounds(self, exported: ExportedProgram) -> list[str]:
        """Views that fail at a size for which the graph does not hold."""
        lines = []
        for symbol, name in self.symbols.items():
            bounds = exported.range_constraints[symbol]
            # PyTorch traces with sizes from 2 on, and takes the graph to hold for 0 and 1 too.
            lowest = bounds.lower if bounds.lower > 2 else None
            highest = bounds.upper if bounds.upper.is_Integer else None
            for side, less, more in (("low", lowest, name), ("high", name, highest)):
                if less is not None and more is not None:
                    lines.append(f"{name}_{side} = empty(bool, [{more}, 0])")
                    lines.append(
                        f"narrow({name}_{side}, 0, 0, {less})  # {less} <= {more}"
                    )
        return lines


def _export(
    model: Any, inputs: tuple[Any, ...], dynamic_shapes: Any
) -> ExportedProgram:
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, inputs)
    # PyTorch would take a tensor that is passed twice for one input.
    inputs = tree_map_only(torch.Tensor, torch.clone, inputs)
    exported = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes)
    return exported.run_decompositions(decompositions())


def _holds_for(exported: ExportedProgram, model: Any, inputs: tuple[Any, ...]) -> bool:
    """Whether the two give the same elements, but for rounding."""
    _translate(exported)  # which refuses a model that a run would change
    got = tree_leaves(exported.module(check_guards=False)(*inputs))
    wanted = tree_leaves(model(*inputs))
    if [x.numel() for x in got] != [x.numel() for x in wanted]:
        return False
    for ours, theirs in zip(got, wanted, strict=True):
        tolerance = 0.05 if theirs.dtype in (torch.float16, torch.bfloat16) else 0.001
        ours, theirs = (
            x.flatten().double().nan_to_num(0, 0, 0) for x in (ours, theirs)
        )
        if (ours - theirs).norm() > tolerance * theirs.norm():
            return False
    return True


def _export_any_batch(model: Any, inputs: tuple[Any, ...]) -> ExportedProgram:
    tensors = [x for x in inputs if isinstance(x, torch.Tensor) and x.ndim]
    batch = len(tensors[0]) if tensors else None
    batched, shapes = list(inputs), torch.export.ShapesCollection()
    for at, x in enumerate(inputs):
        if isinstance(x, torch.Tensor) and x.shape[:1] == (batch,):
            # PyTorch would take a size of 1 for a constant.
            batched[at] = torch.cat([x, x]) if batch == 1 else x
            shapes[batched[at]] = {0: Dim.AUTO}
    if batch != 1:
        return _export(model, tuple(batched), shapes)
    # The model may fail on two examples, or treat them otherwise than one.
    with contextlib.suppress(Exception):
        exported = _export(model, tuple(batched), shapes)
        if _holds_for(exported, model, inputs):
            return exported
    exported = _export(model, inputs, None)
    _log.warning("the export holds only for a batch of 1: try an example with more")
    return exported


def _trace(model: Any, inputs: tuple[Any, ...], dynamic_shapes: Any) -> ExportedProgram:
    with torch.no_grad():
        if dynamic_shapes is None:
            return _export_any_batch(model, inputs)
        return _export(model, inputs, dynamic_shapes)


def _lower_all(exported: ExportedProgram) -> tuple[Program, dict[Node, Value]]:
    program, values = Program(), dict[Node, Value]()
    for node in exported.graph.nodes:
        if node.op == "placeholder" and isinstance(value_of(node), torch.Tensor):
            with Scope(_core.enter_fake):
                values[node] = program.new_input(value_of(node))
            values[node].name = (
                f"{node.name}_" if _RESERVED.fullmatch(node.name) else node.name
            )
        elif node.op == "call_function" and node not in values and not is_size(node):
            if node.target is torch.ops.aten._assert_tensor_metadata.default:
                continue
            try:
                values |= lower(program, node, values.__getitem__)
            except Unsupported as reason:
                raise Unsupported(f"{node.target}: {reason}") from reason
    return program, values


def _guarded(p: Program, results: list[Value], guards: list[Any]) -> list[Value]:
    with Scope(_core.enter_fake):
        index = index_for(p, guards)
        picked = (p.index_select(p.unsqueeze(x, 0), 0, index) for x in results)
        return [p.squeeze(x, 0) for x in picked]


def _translate(exported: ExportedProgram) -> tuple[str, dict[str, torch.Tensor]]:
    signature, writer = exported.graph_signature, _Writer()
    if any(spec.kind != OutputKind.USER_OUTPUT for spec in signature.output_specs):
        raise Unsupported("it changes its inputs or buffers: call eval() first")
    program, values = _lower_all(exported)
    lines, weights = ["optrace 1"], {}
    stored = {**exported.state_dict, **exported.constants}
    placeholders = exported.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if node in values and (spec.kind == InputKind.USER_INPUT or node.users):
            lines.append(writer.declaration(values[node]))
            if spec.kind != InputKind.USER_INPUT:
                weights[values[node].name] = stored[str(spec.target)]
    returned: Any = exported.graph.output_node().args[0]
    if not all(node in values for node in returned):
        raise Unsupported("it returns something other than tensors")
    results = [values[node] for node in returned]
    if guards := guards_of(exported):
        lines.append("# The results have a bad index unless these hold:")
        lines += (f"#   {writer.renamed(guard)}" for guard in guards)
        results = _guarded(program, results, guards)
    lines += writer.bounds(exported)
    lines += map(writer.statement, program.live_statements(results))
    for number, value in enumerate(results):
        name = f"result{number}" if len(results) > 1 else "result"
        lines += [f"{name} = clone({value.name})", f"output {name}"]
    return "\n".join(lines) + "\n", weights


def export(
    model: torch.nn.Module,
    example_inputs: Any,
    path: str | os.PathLike[str],
    *,
    dynamic_shapes: Any = None,
) -> None:
    """Write PATH.optrace and PATH.safetensors, which run with no Python.

    example_inputs is a tensor, or a tuple of the model's arguments. The first axis stays
    symbolic, if the model allows that. dynamic_shapes chooses the symbolic axes instead, as
    for torch.export.export. An op that has no lowering is an error.
    """
    is_list = isinstance(example_inputs, (list, tuple))
    inputs = tuple(example_inputs) if is_list else (example_inputs,)
    try:
        text, weights = _translate(_trace(model, inputs, dynamic_shapes))
    except Unsupported as reason:
        fail("bad_argument", f"the model cannot be exported: {reason}")
    arrays = [asarray(tensor.detach().contiguous()) for tensor in weights.values()]
    # Each file appears whole, and neither before both are written.
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        Path(folder, "optrace").write_text(text)
        _core.safetensors_save(Path(folder, "safetensors"), arrays, list(weights))
        for suffix in ("safetensors", "optrace"):
            os.replace(Path(folder, suffix), f"{os.fspath(path)}.{suffix}")
