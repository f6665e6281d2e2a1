"""The operators `torch.ops.oxgemm.*`, through which autograd and compilers see a call."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core import calls
from .._core.kit import Kit
from ._kit import FAKES, TENSORS

_ATTENTION = (
    "Tensor? mask, Tensor? key_lengths, Tensor? query_offsets, Tensor? key_offsets, "
    "bool causal, float? scale, int? left, int? right, str variant"
)


def _define(name: str, schema: str, call: Callable[..., Any]) -> Any:
    """`call` takes a kit, and then the schema's arguments."""

    def real(*arguments: object) -> object:
        return call(TENSORS, *arguments)

    operator = torch.library.custom_op(f"oxgemm::{name}", real, mutates_args=(), schema=schema)
    operator.register_fake(functools.partial(call, FAKES))
    return getattr(torch.ops.oxgemm, name).default


def _linear(kit: Kit, x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    # An operator's outputs can't be None.
    return tuple(x.new_empty(0) if out is None else out for out in calls.linear(kit, x, *rest))


def _attention(kit: Kit, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> tuple[Tensor, Tensor | None]:
    return calls.attention(kit, q, k, v, True, *rest)


def _attention_backward(
    kit: Kit, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, d_out: Tensor, *rest: object
) -> tuple[Tensor, Tensor, Tensor]:
    # Asked here, so that compiled code follows the setting too.
    return calls.attention_backward(kit, q, k, v, out, lse, d_out, torch.are_deterministic_algorithms_enabled(), *rest)


matmul = _define("matmul", "(Tensor a, Tensor b, str? out_dtype, bool tf32, str variant) -> Tensor", calls.matmul)
linear = _define(
    "linear",
    "(Tensor x, Tensor weight, Tensor? bias, Tensor? residual, Tensor? up_weight, str? activation, bool tf32, "
    "bool keep) -> (Tensor, Tensor, Tensor)",
    _linear,
)
grouped_matmul = _define("grouped_matmul", "(Tensor a, Tensor b, Tensor offsets) -> Tensor", calls.grouped_matmul)
quantize = _define("quantize", "(Tensor x, int[] block, str dtype) -> (Tensor, Tensor)", calls.quantize)
scaled_matmul = _define(
    "scaled_matmul",
    "(Tensor a, Tensor b, Tensor a_scale, Tensor b_scale, Tensor? bias, Tensor? offsets, str out_dtype, "
    "bool fast_accumulation) -> Tensor",
    calls.scaled_matmul,
)
attention = _define("attention", f"(Tensor q, Tensor k, Tensor v, {_ATTENTION}) -> (Tensor, Tensor)", _attention)
attention_backward = _define(
    "attention_backward",
    f"(Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse, Tensor d_out, {_ATTENTION}) -> (Tensor, Tensor, Tensor)",
    _attention_backward,
)
