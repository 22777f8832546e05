"""Lowerings of elementwise ops and of those that make tensors."""

from __future__ import annotations

from typing import Any

from .._enums import DType
from ._program import Program, Value, example_of
from ._table import LOWERINGS, Lowering, lowers, packed_order, require

_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor ceil copysign cos cosh eq erf erfc exp exp2 expm1
    floor fmod ge gt hypot isinf isnan le log log10 log1p log2 logical_and logical_not logical_or
    logical_xor lt maximum minimum mul ne neg reciprocal relu remainder rsqrt sigmoid sign silu
    sin sinh sqrt tan tanh trunc
"""


def _call(op: str) -> Lowering:
    return lambda p, *operands: p.call(op, *operands)


LOWERINGS.update({name: _call(name) for name in _SAME_NAME.split()})
LOWERINGS.update({"round.default": _call("round"), "where.self": _call("where")})


def _scaled(p: Program, x: Any, factor: Any) -> Any:
    return x if isinstance(factor, (int, float)) and factor == 1 else p.mul(x, factor)


@lowers("add")
def _add(p: Program, a: Any, b: Any, alpha: Any = 1) -> Any:
    return p.add(a, _scaled(p, b, alpha))


@lowers("sub")
def _sub(p: Program, a: Any, b: Any, alpha: Any = 1) -> Any:
    return p.sub(a, _scaled(p, b, alpha))


@lowers("div")
def _div(p: Program, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return p.div(a, b)
    if rounding_mode == "floor":
        return p.floor_divide(a, b)
    if p.out_dtype.kind == "float":
        return p.trunc(p.div(a, b))
    return p.floor_divide(p.sub(a, p.fmod(a, b)), b)


@lowers("pow")
def _pow(p: Program, a: Any, b: Any) -> Any:
    if isinstance(b, (int, float)) and b in (2, 3, 0.5):
        a = p.convert(a, p.out_dtype)
        return (
            p.sqrt(a) if b == 0.5 else p.mul(a, a) if b == 2 else p.mul(p.mul(a, a), a)
        )
    return p.pow(a, b)


@lowers("round.decimals")
def _round(p: Program, x: Value, decimals: int) -> Any:
    wide = x if x.dtype is DType.float64 else p.convert(x, DType.float32)
    first, second = (p.mul, p.div) if decimals >= 0 else (p.div, p.mul)
    factor = 10.0 ** abs(decimals)
    return second(p.round(first(wide, factor)), factor)


@lowers("clamp")
def _clamp(p: Program, x: Value, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else p.maximum(x, min)
    return x if max is None else p.minimum(x, max)


@lowers("hardtanh")
def _hardtanh(p: Program, x: Value, min_val: Any = -1, max_val: Any = 1) -> Any:
    return p.clamp(x, min_val, max_val)


@lowers("leaky_relu")
def _leaky_relu(p: Program, x: Value, negative_slope: Any = 0.01) -> Any:
    return p.where(p.gt(x, 0), x, p.mul(x, negative_slope))


@lowers("elu")
def _elu(
    p: Program, x: Value, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1
) -> Any:
    below = _scaled(p, p.expm1(_scaled(p, x, input_scale)), alpha)
    return _scaled(p, p.where(p.gt(x, 0), x, below), scale)


@lowers("gelu")
def _gelu(p: Program, x: Value, approximate: str = "none") -> Any:
    return p.gelu_tanh(x) if approximate == "tanh" else p.gelu(x)


# Nothing here is written in place, so a copy is the value itself. A result that goes back to
# PyTorch is copied then, into the layout that PyTorch expects.
@lowers(
    "alias",
    "clone",
    "detach",
    "lift_fresh_copy",
    "_to_copy",
    "prims.convert_element_type",
)
def _same(p: Program, x: Value, *_: Any, **__: Any) -> Any:
    return x


@lowers("copy")
def _copy(p: Program, x: Value, source: Any, non_blocking: bool = False) -> Any:
    return p.expand(source, x.shape)


def _filled(p: Program, value: Any) -> Any:
    """A cast of the number, since a double would round large integers."""
    return p.expand(p.cast(value, p.out_dtype), p.out.shape)


@lowers("full", "full_like", "fill")
def _full(p: Program, like: Any, fill_value: Any, **_: Any) -> Any:
    return _filled(p, fill_value)


@lowers("scalar_tensor")
def _scalar_tensor(p: Program, value: Any, **_: Any) -> Any:
    return _filled(p, value)


@lowers("empty", "empty_strided", "empty_permuted")
def _empty(p: Program, *_: Any, **__: Any) -> Any:
    packed_order(p.out)
    return _filled(p, 0)


def _are_whole(*numbers: Any) -> bool:
    return all(isinstance(example_of(number), int) for number in numbers)


@lowers("arange.start_step")
def _arange(p: Program, start: Any, end: Any, step: Any = 1, **_: Any) -> Any:
    is_whole = _are_whole(start, step)
    require(
        is_whole or p.out_dtype.kind == "float", "the steps of integers must be whole"
    )
    return _iota(p, p.out.shape[0], start=start, step=step)


@lowers("prims.iota")
def _iota(p: Program, length: Any, *, start: Any, step: Any, **_: Any) -> Any:
    is_whole = _are_whole(start, step)
    counts = p.arange(DType.int64 if is_whole else DType.float64, 0, length, 1)
    return p.add(_scaled(p, counts, step), start)


def _drawn(op: str) -> Lowering:
    def lowering(p: Program, like: Any, generator: Any = None, **_: Any) -> Any:
        require(generator is None, "it has a generator of its own")
        return p.call(op, p.out_dtype, p.out.shape, p.seed())

    return lowering


LOWERINGS.update(
    {
        op + kind: _drawn(op)
        for op in ("rand", "randn")
        for kind in (".default", "_like")
    }
)


@lowers("randperm.default")
def _randperm(p: Program, count: Any, **_: Any) -> Any:
    return p.argsort(p.randint(DType.int64, [count], 0, 2**62, p.seed()), 0, False)
