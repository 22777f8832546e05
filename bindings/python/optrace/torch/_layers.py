"""Lowerings of products, convolution, pooling and attention."""

from __future__ import annotations

import math
from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import are_equal, lowers, require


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


def _each(count: int, *lists: Any) -> list[Any]:
    """One number may stand for the same along each axis."""
    given = ([values] if isinstance(values, int) else list(values) for values in lists)
    return [value for values in given for value in values * (count // len(values))]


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
    require(axes <= 2 and not transposed, "there is no transposed or 3D convolution")
    steps = _each(axes, stride, padding, dilation)
    return p.call(f"conv{axes}d", x, weight, bias, *steps, groups)


@lowers("max_pool2d_with_indices")
def _max_pool(
    p: Program,
    x: Value,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    window = _each(2, kernel_size, stride or kernel_size, padding, dilation)
    return p.max_pool2d(x, *window, ceil_mode), None


@lowers("avg_pool2d")
def _avg_pool(
    p: Program,
    x: Value,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    require(divisor_override is None, "the divisor cannot be chosen")
    window = _each(2, kernel_size, stride or kernel_size, padding)
    return p.avg_pool2d(x, *window, ceil_mode, count_include_pad)


def _hidden_keys(
    p: Program, q: Value, k: Value, mask: Value | None, is_causal: bool
) -> Any:
    """What to add to the scores. PyTorch lines up the first query with the first key."""
    if not is_causal:
        return mask
    later = p.triu(p.full(q.dtype, [q.shape[-2], k.shape[-2]], -math.inf), 1)
    return later if mask is None else p.add(mask, later)


def _scale_of(q: Value, scale: float | None) -> float:
    require(
        scale is not None or isinstance(q.shape[-1], int),
        "the heads' width is symbolic",
    )
    return q.shape[-1] ** -0.5 if scale is None else scale


def _wide(p: Program, *values: Value) -> list[Value]:
    return [
        x if x.dtype is DType.float64 else p.convert(x, DType.float32) for x in values
    ]


def _scores(p: Program, q: Value, k: Value, mask: Value | None, scale: float) -> Any:
    scores = p.mul(p.matmul(q, p.transpose(k, -1, -2)), scale)
    return scores if mask is None else p.add(scores, mask)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    p: Program,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Any:
    require(dropout_p == 0, "attention has no dropout")
    factor = _scale_of(q, scale)
    is_square = is_causal and are_equal(q.shape[-2], k.shape[-2])
    mask = _hidden_keys(p, q, k, attn_mask, is_causal and not is_square)

    def logsumexp() -> Any:
        queries, keys = _wide(p, q, k)
        scores = _scores(
            p, queries, keys, _hidden_keys(p, q, k, attn_mask, is_causal), factor
        )
        total = p.squeeze(p.logsumexp(scores, -1), -1)
        return p.where(
            p.eq(total, -math.inf), 0.0, total
        )  # for a query that sees no key

    return p.attention(q, k, v, mask, is_square, factor), logsumexp


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    p: Program,
    grad: Value,
    q: Value,
    k: Value,
    v: Value,
    out: Value,
    logsumexp: Value,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Any:
    require(dropout_p == 0, "attention has no dropout")
    factor, mask = _scale_of(q, scale), _hidden_keys(p, q, k, attn_mask, is_causal)
    grad, q, k, v, out = _wide(p, grad, q, k, v, out)
    weights = p.exp(p.sub(_scores(p, q, k, mask, factor), p.unsqueeze(logsumexp, -1)))
    of_weights = p.matmul(grad, p.transpose(v, -1, -2))
    centred = p.sub(of_weights, p.sum(p.mul(grad, out), -1))
    of_scores = p.mul(p.mul(weights, centred), factor)
    return (
        p.matmul(of_scores, k),
        p.matmul(p.transpose(of_scores, -1, -2), q),
        p.matmul(p.transpose(weights, -1, -2), grad),
    )
