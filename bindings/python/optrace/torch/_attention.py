"""Lowerings of attention and of its backward pass."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._enums import DType
from ._program import Program, Value
from ._table import are_equal, lowers, require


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
        wide = DType.float64 if q.dtype is DType.float64 else DType.float32
        scores = p.matmul(p.convert(q, wide), p.transpose(p.convert(k, wide), -1, -2))
        hidden = _hidden_keys(p, q, k, attn_mask, is_causal)
        scores = p.add(p.mul(scores, factor), 0 if hidden is None else hidden)
        total = p.squeeze(p.logsumexp(scores, -1), -1)
        is_blind = p.eq(total, -math.inf)  # a query that sees no key
        return p.where(is_blind, 0.0, total)

    return p.attention(q, k, v, mask, is_square, factor), logsumexp


def _backward_in_pytorch(
    grad: Any, q: Any, k: Any, v: Any, is_causal: bool, mask: Any, scale: Any
) -> Any:
    options = {"attn_mask": mask, "scale": scale}
    forward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    saved = forward(q, k, v, 0, is_causal, **options)
    return BACKWARD(grad, q, k, v, *saved, 0, is_causal, **options)


BACKWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
_own_backward = torch.library.custom_op(
    "optrace::attention_backward",
    _backward_in_pytorch,
    mutates_args=(),
    schema="(Tensor grad, Tensor q, Tensor k, Tensor v, bool is_causal, Tensor? mask,"
    " float? scale) -> (Tensor, Tensor, Tensor)",
)
_own_backward.register_fake(_backward_in_pytorch)


def decompose_backward(
    grad: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    logsumexp: Any,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Any = None,
    scale: float | None = None,
) -> Any:
    """With no use for logsumexp, the forward pass need not store the scores to compute it."""
    if dropout_p:
        return NotImplemented
    return _own_backward(grad, q, k, v, is_causal, attn_mask, scale)


@lowers("optrace.attention_backward")
def _attention_backward(
    p: Program, grad: Value, q: Value, k: Value, v: Value, *options: Any
) -> Any:
    def attend(q: Value, k: Value, v: Value) -> Any:
        return _attention(p, q, k, v, 0, *options)[0]

    return p.gradients(attend, [q, k, v], grad)
