"""The public functions on tensors: autocast, and then the operator, or the call itself if nobody is looking."""

import numbers
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._core import _native, calls
from .._core.arguments import name_of
from . import _gradients  # noqa: F401 (it registers them)
from . import _operators as operators
from ._kit import FLOATS, TENSORS

_PLAIN = (Tensor, torch.nn.Parameter)
_C = torch._C


def _is_direct(names: str, required: int, *tensors: Tensor | None) -> bool:
    """Whether the dispatcher, which takes longer than a small product, has nothing to add.

    It refuses what is no dense tensor. After the first `required`, the tensors may be None.
    """
    is_direct, wants_gradients = not torch.compiler.is_compiling(), torch.is_grad_enabled()
    for place, tensor in enumerate(tensors):
        if tensor is None and place >= required:
            continue
        if not isinstance(tensor, Tensor):
            kind = f"{type(tensor).__module__}.{type(tensor).__name__}".removeprefix("builtins.")
            raise TypeError(f"{names.split()[0]} is a tensor and {names.split()[place]} is a {kind}; make it a tensor")
        if tensor.layout != torch.strided or tensor.is_nested:
            kind = "nested" if tensor.is_nested else f"sparse or opaque ({tensor.layout})"
            raise TypeError(f"{names.split()[place]} is {kind}, and oxgemm takes only dense tensors")
        if tensor.is_quantized:
            raise TypeError(f"{names.split()[place]} is {name_of(tensor.dtype)}; dequantize() it")
        if is_direct and (
            (wants_gradients and tensor.requires_grad)
            or type(tensor) not in _PLAIN
            or tensor.is_meta
            or tensor.is_neg()
        ):
            is_direct = False
    if forward_ad._current_level >= 0 and any(_has_tangent(tensor) for tensor in tensors):
        raise TypeError("oxgemm has no forward-mode derivatives")
    return is_direct and not (
        _C._len_torch_dispatch_stack() or _C._are_functorch_transforms_active() or _C._is_tracing()
    )


def _has_tangent(tensor: Tensor | None) -> bool:
    return tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None


def _autocast(first: Tensor, *others: Any) -> tuple[Any, ...]:
    """The tensors in autocast's type, where that is on for their device. As in PyTorch, f64 stays."""
    device = "cuda" if first.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        return first, *others
    dtype = torch.get_autocast_dtype(device)
    return tuple(it.to(dtype) if isinstance(it, Tensor) and it.dtype in FLOATS else it for it in (first, *others))


def matmul(a: Tensor, b: Tensor, out: Tensor | None, out_dtype: str | None, tf32: bool, variant: str) -> Any:
    if out is None:
        a, b = _autocast(a, b)
        if _is_direct("a b", 2, a, b):
            return calls.matmul(TENSORS, a, b, out_dtype, tf32, variant)
        return operators.matmul(a, b, out_dtype, tf32, variant)
    is_direct = _is_direct("a b out", 3, a, b, out)
    calls.check_out(a, b, out, out_dtype)
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad or out.requires_grad):
        raise ValueError("a product with out= has no gradient, but one of its tensors requires one")
    if not is_direct:
        if out.device != a.device:
            raise ValueError(f"a is on {a.device} and out on {out.device}; move them to one device")
        return out.copy_(operators.matmul(a, b, name_of(out.dtype), tf32, variant))
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError("out was made in inference mode, and is read-only outside it")
    _native.matmul(a, b, out, tf32, variant)
    # Autograd must notice if it has saved the old values.
    torch.autograd.graph.increment_version(out)
    return out


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    up_weight: Tensor | None,
    activation: str | None,
    tf32: bool,
) -> Any:
    casts = torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu")
    if casts:
        x, weight, bias, up_weight = _autocast(x, weight, bias, up_weight)
    is_direct = _is_direct("x weight bias residual up_weight", 2, x, weight, bias, residual, up_weight)
    if casts and residual is not None and residual.dtype != x.dtype and residual.dtype in FLOATS:
        # PyTorch's sum would have the wider type, and a model's residual stream relies on that. It would also
        # broadcast, so a residual that doesn't fit goes on to be refused.
        fits = tuple(residual.shape) == (*x.shape[:-1], *weight.shape[:1])
        if fits and residual.device == x.device:
            return linear(x, weight, bias, None, up_weight, activation, tf32) + residual
    if is_direct:
        return calls.linear(TENSORS, x, weight, bias, residual, up_weight, activation, tf32)[0]
    trains = torch.is_grad_enabled() and any(it is not None and it.requires_grad for it in (x, weight, bias, up_weight))
    keep = trains and (activation is not None or up_weight is not None)
    return operators.linear(x, weight, bias, residual, up_weight, activation, tf32, keep)[0]


def grouped_matmul(a: Tensor, b: Tensor, offsets: Tensor) -> Any:
    a, b = _autocast(a, b)
    if _is_direct("a b offsets", 3, a, b, offsets):
        return calls.grouped_matmul(TENSORS, a, b, offsets)
    return operators.grouped_matmul(a, b, offsets)


def quantize(x: Tensor, block: list[int], dtype: str) -> Any:
    if _is_direct("x", 1, x):
        return calls.quantize(TENSORS, x, block, dtype)
    return operators.quantize(x, block, dtype)


def scaled_matmul(a: Tensor, b: Tensor, a_scale: Any, b_scale: Any, *rest: Any) -> Any:
    scales = (
        torch.full((), float(it), dtype=torch.float32, device=a.device) if isinstance(it, numbers.Real) else it
        for it in (a_scale, b_scale)
    )
    arguments: Any = a, b, *scales, *rest
    if _is_direct("a b a_scale b_scale bias offsets", 4, *arguments[:6]):
        return calls.scaled_matmul(TENSORS, *arguments)
    return operators.scaled_matmul(*arguments)


def attention(q: Tensor, k: Tensor, v: Tensor, with_lse: bool, mask: Tensor | None, *rest: Any) -> Any:
    q, k, v = _autocast(q, k, v)
    if isinstance(mask, Tensor) and mask.dtype in (torch.float16, torch.bfloat16):
        (mask,) = _autocast(mask)
    if _is_direct("q k v mask key_lengths query_offsets key_offsets", 3, q, k, v, mask, *rest[:3]):
        return calls.attention(TENSORS, q, k, v, with_lse, mask, *rest)
    return operators.attention(q, k, v, mask, *rest)
