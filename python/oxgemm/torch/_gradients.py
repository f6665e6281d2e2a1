"""The operators' gradients. Every product is ours; sums and the activations' derivatives are PyTorch's."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _operators as operators

Gradients = tuple[Tensor | None, ...]
aten = torch.ops.aten

# Each activation, and what it makes of a gradient, given its input.
_ACTIVATIONS: dict[str | None, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    None: (lambda x: x, lambda gradient, x: gradient),
    "relu": (F.relu, lambda gradient, x: aten.threshold_backward(gradient, x, 0)),
    "gelu": (F.gelu, aten.gelu_backward),
    "gelu_tanh": (
        functools.partial(F.gelu, approximate="tanh"),
        functools.partial(aten.gelu_backward, approximate="tanh"),
    ),
    "silu": (F.silu, lambda gradient, x: _silu_backward(gradient, x)),
}


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return aten.silu_backward(gradient, x)  # type: ignore[no-any-return]
    # That operator has no derivative of its own.
    sigmoid = x.sigmoid()
    return gradient * sigmoid * (1 + x * (1 - sigmoid))


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _dense(gradient: Tensor) -> Tensor:
    """The gradient of a sum is one number, repeated. The fast kernels can't read that in place."""
    return gradient if gradient.ndim < 2 or 1 in gradient.stride()[-2:] else gradient.contiguous()


def _plus(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return first if second is None else second if first is None else first + second


def _product_as(like: Tensor, a: Tensor, b: Tensor, tf32: bool, variant: str = "auto") -> Tensor:
    """`a @ b`, by columns if `like` is. Autograd would otherwise copy a weight's gradient."""
    if like.stride(0) < like.stride(1):
        return operators.matmul(b.T, a.T, None, tf32, variant).T  # type: ignore[no-any-return]
    return operators.matmul(a, b, None, tf32, variant)  # type: ignore[no-any-return]


def _save_matmul(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, _, *ctx.options = inputs
    ctx.save_for_backward(a, b)


def _matmul(ctx: Any, gradient: Tensor) -> Gradients:
    a, b = given = ctx.saved_tensors
    gradient = gradient.to(a.dtype)
    if b.ndim == 1:
        b, gradient = b[:, None], gradient[..., None]
    if a.ndim == 1:
        a, gradient = a[None], gradient[..., None, :]
    gradient, d_a, d_b = _dense(gradient), None, None
    if ctx.needs_input_grad[0]:
        d_a = _summed(gradient, b.mT, a, ctx.options).reshape(given[0].shape)
    if ctx.needs_input_grad[1] and b.ndim == 2:
        d_b = _product_as(b, _rows(a).T, _rows(gradient), *ctx.options).reshape(given[1].shape)
    elif ctx.needs_input_grad[1]:
        d_b = _summed(a.mT, gradient, b, ctx.options)
    return d_a, d_b, None, None, None


def _summed(a: Tensor, b: Tensor, like: Tensor, options: list[object]) -> Tensor:
    """`a @ b`, summed in f32 over the batch axes along which `like` was broadcast."""
    repeats = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]) != like.shape[:-2]
    product: Tensor = operators.matmul(a, b, "float32" if repeats else None, *options)
    return product.sum_to_size(like.shape).to(like.dtype)


def _save_linear(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, _, up_weight, ctx.activation, ctx.tf32, keep = inputs
    # Under `vmap`, or in a graph that was exported without gradients, the caller couldn't know that it should keep.
    ctx.repeats = not keep and (ctx.activation is not None or up_weight is not None)
    ctx.save_for_backward(x, weight, bias if ctx.repeats else None, up_weight, *output[1:])
    ctx.mark_non_differentiable(*output[(1 if not keep else 2 if up_weight is None else 3) :])
    ctx.set_materialize_grads(False)


def _linear(ctx: Any, d_out: Tensor | None, d_kept: Tensor | None, d_kept_up: Tensor | None) -> Gradients:
    """The kept values have gradients only when this function is itself differentiated."""
    x, weight, bias, up_weight, kept, kept_up = ctx.saved_tensors
    wants_x, wants_weight, wants_bias, wants_residual, wants_up = ctx.needs_input_grad[:5]
    d_residual = d_out if wants_residual else None
    if d_out is not None and (wants_x or wants_weight or wants_bias or wants_up):
        if ctx.repeats:
            _, kept, kept_up = operators.linear(x, weight, bias, None, up_weight, ctx.activation, ctx.tf32, True)
        activation, backward = _ACTIVATIONS[ctx.activation]
        if up_weight is not None:
            d_kept_up, d_out = _plus(d_kept_up, d_out * activation(kept)), d_out * kept_up
        d_kept = _plus(d_kept, backward(d_out, kept))
    d_x = None
    d_weights: list[Tensor | None] = []
    for gradient, matrix, wanted in (d_kept, weight, wants_weight), (d_kept_up, up_weight, wants_up):
        d_weights.append(None)
        if gradient is None:
            continue
        gradient = _dense(gradient)
        if wants_x:
            d_x = operators.linear(gradient, matrix.T, None, d_x, None, None, ctx.tf32, False)[0]
        if wanted:
            d_weights[-1] = _product_as(matrix, _rows(gradient).T, _rows(x), ctx.tf32)
    d_bias = _rows(d_kept).sum(0, dtype=torch.float32) if wants_bias and d_kept is not None else None
    return d_x, d_weights[0], d_bias, d_residual, d_weights[1], None, None, None


def _save_grouped(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _grouped(ctx: Any, gradient: Tensor) -> Gradients:
    (a, b, offsets), gradient, grouped = ctx.saved_tensors, _dense(gradient), operators.grouped_matmul
    d_a, d_b = None, None
    if ctx.needs_input_grad[0]:
        d_a = grouped(gradient, b.mT, offsets) if b.ndim == 3 else grouped(b, gradient.mT, offsets).T
    if ctx.needs_input_grad[1]:
        by_columns = b.ndim == 3 and b.stride(1) < b.stride(2)
        d_b = grouped(gradient.T, a, offsets).mT if by_columns else grouped(a.T, gradient, offsets)
    return d_a, d_b, None


def _save_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    if inputs[3] is not None and inputs[3].requires_grad:
        raise ValueError("the mask requires a gradient, which oxgemm's attention doesn't give; detach it")
    ctx.save_for_backward(*output, *inputs[:7])
    ctx.options = inputs[7:]
    ctx.set_materialize_grads(False)


def _attention(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> Gradients:
    out, lse, q, k, v, *tensors = ctx.saved_tensors
    rest, d_q, d_k, d_v = (*tensors, *ctx.options), None, None, None
    if d_out is not None:
        d_out = d_out if d_out.stride(-1) == 1 else d_out.contiguous()
        d_q, d_k, d_v = operators.attention_backward(q, k, v, out, lse, d_out, *rest)
    if d_lse is not None:
        # The log-sum-exp's derivative by the scores is the weights P. So dQ gains P·K, which is attention with K for
        # V, and dK gains Pᵀ·Q, which is the dV for a gradient of Q.
        scale = ctx.options[1]
        # For a query that sees no key, autograd may pass 0 × −∞.
        d_lse = d_lse.masked_fill(lse == -math.inf, 0)
        factor = d_lse[..., None] * (q.shape[-1] ** -0.5 if scale is None else scale)
        d_q = _plus(d_q, (factor * operators.attention(q, k, k, *rest)[0]).to(q.dtype))
        d_k = _plus(d_k, operators.attention_backward(q, k, v, out, lse, (factor * q).to(q.dtype), *rest)[2])
    return d_q, d_k, d_v, *(None for _ in rest)


def _refuse(message: str, *given: object) -> Gradients:
    raise NotImplementedError(message)


_fp8 = functools.partial(_refuse, "oxgemm's FP8 has no gradients; detach its inputs, or call it under torch.no_grad()")
_twice = functools.partial(_refuse, "oxgemm's attention has no second derivatives; use PyTorch's for them")

torch.library.register_autograd("oxgemm::quantize", _fp8)
torch.library.register_autograd("oxgemm::scaled_matmul", _fp8)
torch.library.register_autograd("oxgemm::attention_backward", _twice)
torch.library.register_autograd("oxgemm::matmul", _matmul, setup_context=_save_matmul)
torch.library.register_autograd("oxgemm::linear", _linear, setup_context=_save_linear)
torch.library.register_autograd("oxgemm::grouped_matmul", _grouped, setup_context=_save_grouped)
torch.library.register_autograd("oxgemm::attention", _attention, setup_context=_save_attention)
