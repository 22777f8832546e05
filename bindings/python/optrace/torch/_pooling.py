"""Lowerings of pooling. Beyond two axes, it is done one axis at a time."""

from __future__ import annotations

import functools
import math
from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import LOWERINGS, Lowering, are_equal, for_each_axis, require


def _windows(
    axes: int, kernel_size: Any, stride: Any, *more: Any
) -> list[tuple[Any, ...]]:
    """Give the size, the stride and the rest of the windows along each axis."""
    kinds = (
        for_each_axis(axes, k) for k in (kernel_size, stride or kernel_size, *more)
    )
    return list(zip(*kinds, strict=True))


def _along(p: Program, op: str, x: Value, axis: int, *arguments: Any) -> Any:
    return p.transpose(p.call(op, p.transpose(x, axis, -1), *arguments), axis, -1)


def _pool(p: Program, kind: str, x: Value, windows: list[Any], *flags: Any) -> Any:
    plane = [number for pair in zip(*windows[-2:], strict=True) for number in pair]
    x = p.call(f"{kind}_pool2d", x, *plane, *flags)
    if len(windows) == 3:
        x = _along(p, f"{kind}_pool1d", x, -3, *windows[0], *flags)
    return x


def _positions(p: Program, count: Any, axis: int) -> Any:
    """Count along an axis, which is counted from the end."""
    return p.reshape(p.arange(DType.int64, 0, count, 1), [count, *[1] * (-1 - axis)])


def _places_of_maxima(p: Program, x: Value, windows: list[Any], counts: Any) -> Any:
    """Give positions in the flattened image. Of equal elements, the first is taken."""
    shape, places = x.shape, None
    x = x if x.dtype.kind == "float" else p.cast(x, DType.float64)
    for axis in range(-1, -1 - len(windows), -1):
        size, stride, padding, dilation = windows[axis]
        span = (size - 1) * dilation + 1
        after = (counts[axis] - 1) * stride + span - padding - shape[axis]
        seen = p.unfold(p.pad(x, axis, padding, after, -math.inf), axis, span, stride)
        seen = p.slice(seen, -1, 0, span, dilation)
        x, tap = (p.squeeze(p.call(op, seen, -1), -1) for op in ("amax", "argmax"))
        starts = p.sub(p.mul(_positions(p, counts[axis], axis), stride), padding)
        at = p.add(starts, p.mul(tap, dilation))
        # The padding wins only among infinities, and stands for the first element then.
        at = p.minimum(p.maximum(at, p.remainder(at, dilation)), shape[axis] - 1)
        if places is None:
            places = at
        else:
            inner = math.prod(shape[axis + 1 :])
            places = p.add(p.gather(places, axis, at), p.mul(at, inner))
    return places


def _max_pool(
    axes: int,
    p: Program,
    x: Value,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    windows = _windows(axes, kernel_size, stride, padding, dilation)
    return (
        _pool(p, "max", x, windows, ceil_mode),
        lambda: _places_of_maxima(p, x, windows, p.out[0].shape),
    )


def _max_pool_backward(axes: int, p: Program, grad: Value, x: Value, *rest: Any) -> Any:
    images = x.shape[:-axes]
    zeros = p.zeros(grad.dtype, [*images, math.prod(x.shape[-axes:])])
    lines = [*images, math.prod(grad.shape[-axes:])]
    places, terms = p.reshape(rest[-1], lines), p.reshape(grad, lines)
    return p.reshape(p.scatter_add(zeros, -1, places, terms), x.shape)


def _avg_pool(
    axes: int,
    p: Program,
    x: Value,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    counts: Any = None,
) -> Any:
    windows = _windows(axes, kernel_size, stride, padding)
    # Integers would be rounded more than once.
    is_once = axes == 2 and divisor_override is None
    require(is_once or x.dtype.kind == "float", "its elements are integers")
    if divisor_override is None:
        return _pool(p, "avg", x, windows, ceil_mode, count_include_pad)
    shape, counts = x.shape, counts or p.out.shape
    for axis, (size, step, before) in enumerate(windows, -axes):
        after = (counts[axis] - 1) * step + size - before - shape[axis]
        x = p.pad(x, axis, before, after, 0)
    means = _pool(p, "avg", x, [(*window[:2], 0) for window in windows], False, True)
    return p.div(p.mul(means, math.prod(w[0] for w in windows)), divisor_override)


def _avg_pool_backward(axes: int, p: Program, grad: Value, x: Value, *rest: Any) -> Any:
    return p.gradient(
        lambda x: _avg_pool(axes, p, x, *rest, counts=grad.shape), x, grad
    )


def _average_uneven(p: Program, x: Value, length: Any, count: Any) -> Any:
    """Average the last axis in windows whose sizes differ."""
    numbers = _positions(p, count, -2)
    starts = p.floor_divide(p.mul(numbers, length), count)
    ends = p.floor_divide(p.add(p.mul(numbers, length), length + count - 1), count)
    longest = length // count + 2
    places = p.add(starts, _positions(p, longest, -1))
    taken = p.index_select(x, -1, p.flatten(p.minimum(places, length - 1)))
    taken = p.unfold(taken, -1, longest, longest)
    sums = p.sum(p.where(p.lt(places, ends), taken, 0), -1)
    return p.squeeze(p.div(sums, p.sub(ends, starts)), -1)


def _adaptive_avg_pool(axes: int, p: Program, x: Value, output_size: Any) -> Any:
    shape, counts = x.shape, for_each_axis(axes, output_size)
    for axis in range(-1, -1 - axes, -1):
        length, count = shape[axis], counts[axis]
        require(not are_equal(count, 0), "the result is empty")
        if are_equal(length % count, 0):
            size = length // count
            x = _along(p, "avg_pool1d", x, axis, size, size, 0, False, True)
        else:
            means = _average_uneven(p, p.transpose(x, axis, -1), length, count)
            x = p.transpose(means, axis, -1)
    return x


def _adaptive_avg_pool_backward(axes: int, p: Program, grad: Value, x: Value) -> Any:
    counts = grad.shape[-axes:]
    return p.gradient(lambda x: _adaptive_avg_pool(axes, p, x, counts), x, grad)


_FOR_EACH_RANK: dict[str, Lowering] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
}
LOWERINGS.update(
    (name.format(axes), functools.partial(lowering, axes))
    for name, lowering in _FOR_EACH_RANK.items()
    for axes in (2, 3)
)
