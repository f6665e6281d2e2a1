"""Attention, beside cuDNN and FlashAttention-2 as PyTorch calls them."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import oxgemm

from ._case import DEVICE, ON_CARD, TYPES, Case, Row, Side, Verdict, as_close, fitted

TOKENS, WIDTH = 16384, 2048
FLASH = "FlashAttention-2"
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION} if ON_CARD else {}
BACKENDS[FLASH] = SDPBackend.FLASH_ATTENTION


def _peer(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])


def _reference(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    scores = (q / math.sqrt(q.shape[-1])) @ k.mT
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
    return scores.softmax(-1) @ v


def _side(attend: Callable[..., Tensor], causal: bool, repeatable: bool = False) -> Side:
    """The forward pass; or, for inputs that end with the output's gradient, only the backward pass."""

    def prepare(q: Tensor, k: Tensor, v: Tensor, d_out: Tensor | None = None) -> Callable[[], Sequence[Tensor]]:
        if d_out is None:
            return lambda: [attend(q, k, v, causal=causal)]
        leaves = [it.detach().requires_grad_() for it in (q, k, v)]
        out = attend(*leaves, causal=causal)

        def backward() -> Sequence[Tensor]:
            torch.use_deterministic_algorithms(repeatable)
            try:
                return torch.autograd.grad(out, leaves, d_out, retain_graph=True)
            finally:
                torch.use_deterministic_algorithms(False)

        return backward

    return prepare


def _case(dtype: str, shape: Sequence[int], causal: bool, backward: bool, rows: Sequence[Row]) -> Case:
    batch, heads, key_heads, queries, keys, size = shape
    shared = heads // key_heads
    batch, key_heads, queries, keys = fitted(batch, 1), fitted(key_heads, 1), fitted(queries, 72), fitted(keys, 72)
    heads = key_heads * shared

    def inputs() -> list[Tensor]:
        extents = [(heads, queries), (key_heads, keys), (key_heads, keys), (heads, queries)][: 3 + backward]
        return [torch.randn(batch, *it, size, dtype=TYPES[dtype], device=DEVICE) for it in extents]

    def judge(given: Sequence[Tensor], peers: Mapping[str, Any]) -> Callable[[Any], Verdict]:
        last = [it[-1:, -(it.shape[1] // key_heads) :].double() for it in given]
        wanted = _side(_reference, causal)(*last)()
        return as_close(wanted, next(iter(peers.values())), lambda whole, part: whole[-1:, -part.shape[1] :])

    flops = 4 * batch * heads * queries * keys * size * (0.5 if causal else 1) * (2.5 if backward else 1)
    name = f"{batch} × {heads}{f'/{key_heads}' * (shared > 1)} heads of {size}, {keys} keys{', causal' * causal}"
    peers = {name: _side(functools.partial(_peer, backend), causal) for name, backend in BACKENDS.items()}
    return Case(name, dtype, flops, inputs, judge, rows, peers)


def cases() -> Iterator[Case]:
    def row(group: str, causal: bool, repeatable: bool = False) -> Row:
        return Row(group, _side(oxgemm.attention, causal, repeatable), list(BACKENDS))

    # The repeatable form is timed without PyTorch's own filling of new tensors.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    lengths = {"bf16": (1024, 4096, 16384) if ON_CARD else (1024,), "f16": (4096,)}
    for dtype, size, causal in itertools.product(lengths, (128, 64, 256), (False, True)):
        for length in lengths[dtype]:
            shape = TOKENS // length, WIDTH // size, WIDTH // size, length, length, size
            forward = [row("forward, size 128" if size == 128 else "forward, sizes 64 and 256", causal)]
            backward = [row("backward, sizes 64 and 128", causal)]
            if dtype == "bf16":
                forward += [
                    Row("mma, forward", _side(functools.partial(oxgemm.attention, variant="mma"), causal), [FLASH])
                ]
                backward += [row("backward, repeatable", causal, True)]
            yield _case(dtype, shape, causal, False, forward)
            if size <= 128:
                yield _case(dtype, shape, causal, True, backward)
    for kind, shape in ("odd length", (4, 16, 16, 4001, 4001, 128)), ("shared keys", (2, 32, 8, 4096, 4096, 128)):
        for way, causal in itertools.product(("forward", "backward"), (False, True)):
            yield _case("bf16", shape, causal, way == "backward", [row(f"{way}, {kind}", causal)])
    for batch, keys in (1, 2048), (1, 32768), (16, 4096), (64, 8192):
        yield _case("bf16", (batch, 32, 8, 1, keys, 128), False, False, [row("decoding", False)])
