"""The back end for torch.compile. It cuts a graph into segments of ours and steps of PyTorch's."""

from __future__ import annotations

import logging
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from ._lower import decompositions, is_size, lower, value_of
from ._program import Unsupported
from ._segment import Segment, define, in_python

_log = logging.getLogger("optrace.torch")


def _is_view(node: Node) -> bool:
    source: Any = node.args[0] if node.target is operator.getitem else node
    return bool(getattr(source.target, "is_view", False))


def _symbols_of(value: Any) -> set[str]:
    kinds = torch.Tensor, torch.SymInt, torch.SymFloat, list, tuple
    is_known = isinstance(value, kinds)
    return {symbol.name for symbol in free_symbols(value)} if is_known else set()


class _Graph:
    """Callable with a list of a graph's inputs."""

    def __init__(self, module: GraphModule) -> None:
        # PyTorch's wrappers copy only the instance's attributes.
        self._boxed_call = True
        self.steps: list[Segment | Node] = []
        self.constants: dict[Node, Any] = {}
        self.placeholders: list[Node] = []
        self.symbols: dict[
            str, str
        ] = {}  # each with the expression that reads it from the inputs
        self.sizes: dict[Node, Callable[..., int]] = {}
        self.segment_of: dict[Node, Segment] = {}
        self.in_pytorch: set[Node] = set()
        self.left: Counter[str] = Counter()
        self.open = Segment()
        for node in module.graph.nodes:
            self._add(module, node)
        self.steps = [
            step for step in self.steps if isinstance(step, Node) or step.outputs
        ]
        for step in self.steps:
            if isinstance(step, Segment):
                step.finish()
        items = ", ".join(
            f"{name!r}: {source}" for name, source in self.symbols.items()
        )
        self.read_sizes = define(["inputs"], [f"return {{{items}}}"])
        self._find_last_uses()
        for reason, count in self.left.items():
            _log.warning("PyTorch runs %s (%d in this graph)", reason, count)

    def _add(self, module: GraphModule, node: Node) -> None:
        if node.op == "placeholder":
            self._add_placeholder(node)
        elif node.op == "get_attr":
            self.constants[node] = operator.attrgetter(str(node.target))(module)
            self.in_pytorch.add(node)
        elif node.op == "output":
            self._close()
            self._materialise_arguments(node)
            self.output = node
        elif is_size(node) and _symbols_of(value_of(node)) <= self.symbols.keys():
            self.sizes[node] = define(
                ["sizes"], [f"return {in_python(value_of(node))}"]
            )
        elif node not in self.segment_of:
            try:
                self._lower(node)
            except Unsupported as reason:
                self._leave_to_pytorch(node, str(reason))

    def _add_placeholder(self, node: Node) -> None:
        source, value = f"inputs[{len(self.placeholders)}]", value_of(node)
        sizes = {source: value}
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            sizes = {f"{source}.size({i})": size for i, size in enumerate(value.shape)}
            sizes |= {
                f"{source}.stride({i})": step for i, step in enumerate(value.stride())
            }
            sizes[f"{source}.storage_offset()"] = value.storage_offset()
        for expression, size in sizes.items():
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                self.symbols.setdefault(size.node.expr.name, expression)
        self.placeholders.append(node)
        self.in_pytorch.add(node)

    def _lower(self, node: Node) -> None:
        segment = self.open
        for value in map(value_of, [node, *node.all_input_nodes]):
            if not _symbols_of(value) <= self.symbols.keys():
                raise Unsupported("a size does not follow from the inputs")
        known = len(segment.inputs)
        try:
            values = lower(segment.program, node, segment.get)
        except Unsupported:
            for dropped in segment.inputs[known:]:
                del segment.values[dropped]
            del segment.inputs[known:]
            raise
        for added in segment.inputs[known:]:
            self._materialise(added)
        segment.values |= values
        self.segment_of |= dict.fromkeys([node, *values], segment)

    def _leave_to_pytorch(self, node: Node, reason: str) -> None:
        """A step that needs nothing of the open segment goes before it, and does not cut it."""
        if any(
            self.segment_of.get(given) is self.open for given in node.all_input_nodes
        ):
            self._close()
        self._materialise_arguments(node)
        self.steps.append(node)
        self.in_pytorch.add(node)
        if hasattr(node.target, "_schema"):
            self.left[f"{node.target}: {reason}"] += 1

    def _close(self) -> None:
        self.steps.append(self.open)
        self.open = Segment()

    def _materialise_arguments(self, node: Node) -> None:
        for given in node.all_input_nodes:
            self._materialise(given)

    def _materialise(self, node: Node) -> None:
        """Have the node's value as PyTorch's. A view must share its base, so PyTorch makes it."""
        if node in self.in_pytorch or node in self.sizes:
            return
        self.in_pytorch.add(node)
        if _is_view(node):
            self._materialise_arguments(node)
            self.steps.append(node)
        else:
            self.segment_of[node].outputs.append(node)

    def _find_last_uses(self) -> None:
        later = set(self.output.all_input_nodes) | self.sizes.keys()
        self.last_uses: list[set[Node]] = []
        for step in reversed(self.steps):
            used = set(
                step.inputs if isinstance(step, Segment) else step.all_input_nodes
            )
            self.last_uses.insert(0, used - later)
            later |= used

    def __call__(self, inputs: list[Any]) -> Any:
        sizes = self.read_sizes(inputs)
        values = self.constants | dict(zip(self.placeholders, inputs, strict=True))
        inputs.clear()

        def get(node: Node) -> Any:
            return self.sizes[node](sizes) if node in self.sizes else values[node]

        for step, last_uses in zip(self.steps, self.last_uses, strict=True):
            if isinstance(step, Segment):
                outputs = step.run(sizes, [values[node] for node in step.inputs])
                values.update(zip(step.outputs, outputs, strict=True))
            else:
                args, kwargs = torch.fx.node.map_arg((step.args, step.kwargs), get)
                values[step] = step.target(*args, **kwargs)
            for node in last_uses:
                del values[node]
        return torch.fx.node.map_arg(self.output.args[0], get)


def compile_aten(
    module: GraphModule, example_inputs: Any = None
) -> Callable[[list[Any]], Any]:
    """Compile a graph of ATen ops, none of which writes an argument."""
    return _Graph(module)


def backend(module: GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
    """Compile a graph for `torch.compile(model, backend="optrace")`, and its backward pass.

    An op that has no lowering runs in PyTorch, and the logger "optrace.torch" says which.
    """
    compiler = aot_autograd(
        fw_compiler=compile_aten,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
    )
    return compiler(module, example_inputs)
