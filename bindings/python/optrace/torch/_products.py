"""Lowerings of products, convolutions and distances."""

from __future__ import annotations

import math
from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import for_each_axis, lowers


@lowers("mm.default", "bmm.default")
def _matmul(p: Program, a: Value, b: Value) -> Any:
    return p.matmul(a, b)


@lowers("addmm.default")
def _addmm(
    p: Program, bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1
) -> Any:
    product = p.matmul(a, b) if alpha == 1 else p.mul(p.matmul(a, b), alpha)
    if beta == 0:  # not even a NaN of the bias counts
        return product
    return p.add(product, bias if beta == 1 else p.mul(bias, beta))


def _convolve(
    p: Program, x: Value, weight: Value, bias: Any, slides: list[Any], groups: Any
) -> Any:
    """`slides` has a stride, a padding and a dilation for each axis."""
    steps = [step for kind in zip(*slides[-2:], strict=True) for step in kind]
    if len(slides) < 3:
        return p.call(f"conv{len(slides)}d", x, weight, bias, *steps, groups)
    # The layers of the result join the batch, and a filter's layers join the channels.
    (stride, padding, dilation), (batch, channels, depth, *plane) = slides[0], x.shape
    filters, per_group, taps, *filter_plane = weight.shape
    span = (taps - 1) * dilation + 1
    layers = (depth + 2 * padding - span) // stride + 1
    windows = p.unfold(p.pad(x, 2, padding, padding, 0), 2, span, stride)
    windows = p.permute(p.slice(windows, -1, 0, span, dilation), [0, 2, 1, 5, 3, 4])
    planes = p.reshape(windows, [batch * layers, channels * taps, *plane])
    weight = p.reshape(weight, [filters, per_group * taps, *filter_plane])
    result = p.conv2d(planes, weight, bias, *steps, groups)
    plane = [
        (size + 2 * pad - (count - 1) * apart - 1) // step + 1
        for size, count, (step, pad, apart) in zip(
            plane, filter_plane, slides[1:], strict=True
        )
    ]
    return p.transpose(p.reshape(result, [batch, layers, filters, *plane]), 1, 2)


def _convolve_transposed(
    p: Program,
    x: Value,
    weight: Value,
    bias: Any,
    slides: list[Any],
    extras: list[Any],
    groups: Any,
) -> Any:
    """Flipped filters slide over the elements, which are spread out among zeros."""
    shape, (channels, per_group, *taps) = list(x.shape), weight.shape
    for axis, (stride, padding, dilation) in enumerate(slides, 2):
        shape[axis] *= stride
        x = p.reshape(
            p.pad(p.unsqueeze(x, axis + 1), axis + 1, 0, stride - 1, 0), [*shape]
        )
        before = (taps[axis - 2] - 1) * dilation - padding
        after = before + extras[axis - 2] - (stride - 1)
        x, weight = p.pad(x, axis, before, after, 0), p.flip(weight, axis)
        shape[axis] += before + after
    weight = p.reshape(weight, [groups, channels // groups, per_group, *taps])
    filters = [groups * per_group, channels // groups, *taps]
    weight = p.reshape(p.transpose(weight, 1, 2), filters)
    x.shape, weight.shape = shape, filters
    slides = [(1, 0, dilation) for _, _, dilation in slides]
    return _convolve(p, x, weight, bias, slides, groups)


@lowers("convolution")
def _convolution(
    p: Program,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[Any],
    padding: list[Any],
    dilation: list[Any],
    transposed: bool,
    output_padding: list[Any],
    groups: Any,
) -> Any:
    axes = weight.ndim - 2
    steps = (for_each_axis(axes, kind) for kind in (stride, padding, dilation))
    slides = list(zip(*steps, strict=True))
    if not transposed:
        return _convolve(p, x, weight, bias, slides, groups)
    extras = for_each_axis(axes, output_padding)
    return _convolve_transposed(p, x, weight, bias, slides, extras, groups)


@lowers("convolution_backward")
def _convolution_backward(
    p: Program, grad: Value, x: Value, weight: Value, bias_sizes: Any, *rest: Any
) -> Any:
    options = rest[:-1]  # the last says which results are wanted
    return (
        lambda: p.gradient(
            lambda x: _convolution(p, x, weight, None, *options), x, grad
        ),
        lambda: p.gradient(
            lambda w: _convolution(p, x, w, None, *options), weight, grad
        ),
        lambda: p.flatten(p.sum_axes(grad, [0, *range(2, grad.ndim)])),
    )


def _norm(p: Program, differences: Value, order: float) -> Any:
    sizes = p.abs(differences)
    if order == 0:
        norm = p.sum(p.sign(sizes), -1)
    elif order == 1:
        norm = p.sum(sizes, -1)
    elif order == 2:
        norm = p.sqrt(p.sum(p.square(differences), -1))
    elif order == math.inf:
        norm = p.amax(sizes, -1)
    else:
        norm = p.pow(p.sum(p.pow(sizes, order), -1), 1 / order)
    return p.squeeze(norm, -1)


@lowers("_cdist_forward")
def _distances(p: Program, a: Value, b: Value, order: float, mode: Any = None) -> Any:
    return _norm(p, p.sub(p.unsqueeze(a, -2), p.unsqueeze(b, -3)), order)


@lowers("_pdist_forward")
def _distances_within(p: Program, x: Value, order: float = 2) -> Any:
    """The pairs are those above the diagonal, row by row."""
    count = x.shape[0]
    rows, pairs = (p.arange(DType.int64, 0, n, 1) for n in (count, p.out.shape[0]))
    ends = p.cumsum(p.sub(count - 1, rows), 0)
    first = p.searchsorted(ends, pairs, True)
    second = p.add(p.sub(pairs, p.index_select(ends, 0, first)), count)
    return _norm(p, p.sub(*(p.index_select(x, 0, i) for i in (first, second))), order)
