"""Lowerings of reductions, scans and sorts."""

from __future__ import annotations

from typing import Any

from .._enums import DType
from ._program import Program, Value
from ._table import LOWERINGS, Lowering, lowers, require


def _reduced(
    p: Program, op: str, x: Value, dims: Any, keepdim: bool, *more: Any
) -> Any:
    """No dims stand for all."""
    if x.ndim == 0:
        return p.squeeze(p.call(op, p.flatten(x), 0, *more), 0)
    dims = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    axes = sorted(dim % x.ndim for dim in dims)
    if len(axes) == 1:
        result = p.call(op, x, axes[0], *more)
    else:
        result = p.call(f"{op}_axes", x, axes, *more)
    for axis in [] if keepdim else axes[::-1]:
        result = p.squeeze(result, axis)
    return result


def _in_result_dtype(op: str) -> Lowering:
    def lowering(
        p: Program, x: Value, dim: Any = None, keepdim: bool = False, **_: Any
    ) -> Any:
        return _reduced(p, op, p.convert(x, p.out_dtype), dim, keepdim)

    return lowering


LOWERINGS.update(
    {op: _in_result_dtype(op) for op in ("sum", "prod", "mean", "amax", "amin")}
)


@lowers("max.default")
def _max(p: Program, x: Value) -> Any:
    return _reduced(p, "amax", x, None, False)


@lowers("min.default")
def _min(p: Program, x: Value) -> Any:
    return _reduced(p, "amin", x, None, False)


@lowers("any")
def _any(p: Program, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    return p.ne(x, 0) if dim == [] else _reduced(p, "any", x, dim, keepdim)


@lowers("var.correction", "prims.var")
def _var(
    p: Program, x: Value, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    correction = 1 if correction is None else correction
    require(correction == int(correction), "the correction is no whole number")
    return _reduced(p, "var", x, dim, keepdim, int(correction))


@lowers("var_mean.correction")
def _var_mean(
    p: Program, x: Value, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    return _var(p, x, dim, correction, keepdim), _reduced(p, "mean", x, dim, keepdim)


def _position(op: str) -> Lowering:
    def lowering(
        p: Program, x: Value, dim: int | None = None, keepdim: bool = False
    ) -> Any:
        if dim is None:
            return p.reshape(p.call(op, p.flatten(x), 0), p.out.shape)
        return _reduced(p, op, x, dim, keepdim)

    return lowering


def _extreme(name: str) -> Lowering:
    return lambda p, x, dim, keepdim=False: [
        _reduced(p, op + name, x, dim, keepdim) for op in ("a", "arg")
    ]


def _scan(op: str) -> Lowering:
    return lambda p, x, dim, dtype=None: p.call(op, p.convert(x, p.out_dtype), dim)


def _softmax(op: str) -> Lowering:
    return lambda p, x, dim, half_to_float: p.call(op, p.convert(x, p.out_dtype), dim)


LOWERINGS.update({f"arg{name}": _position(f"arg{name}") for name in ("max", "min")})
LOWERINGS.update({f"{name}.dim": _extreme(name) for name in ("max", "min")})
LOWERINGS.update({op: _scan(op) for op in ("cumsum", "cumprod", "logcumsumexp")})
LOWERINGS.update({f"_{op}": _softmax(op) for op in ("softmax", "log_softmax")})


@lowers("sort")
def _sort(
    p: Program, x: Value, dim: int = -1, descending: bool = False, **_: Any
) -> Any:
    return p.sort(x, dim, descending), p.argsort(x, dim, descending)


@lowers("topk")
def _topk(
    p: Program,
    x: Value,
    k: Any,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
) -> Any:
    if largest:
        return p.topk(x, k, dim)
    return [p.narrow(whole, dim, 0, k) for whole in _sort(p, x, dim)]


def _statistics_in_float(p: Program, x: Value) -> Value:
    return x if x.dtype is DType.float64 else p.convert(x, DType.float32)


@lowers("native_layer_norm")
def _layer_norm(
    p: Program, x: Value, normalized: list[Any], weight: Any, bias: Any, eps: float
) -> Any:
    axes, wide = list(range(-len(normalized), 0)), _statistics_in_float(p, x)
    rows = x if len(axes) == 1 else p.reshape(x, [*x.shape[: axes[0]], -1])
    weight = 1.0 if weight is None else p.flatten(weight)
    bias = 0.0 if bias is None else p.flatten(bias)
    return (
        p.reshape(p.layer_norm(rows, weight, bias, eps), x.shape),
        _reduced(p, "mean", wide, axes, True),
        p.rsqrt(p.add(_reduced(p, "var", wide, axes, True, 0), eps)),
    )
