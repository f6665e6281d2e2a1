"""Layers, batches, groups, FP8 and plain products, beside cuBLAS as PyTorch calls it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import oxgemm

from ._case import COMPILED, DEVICE, ON_CARD, TYPES, Case, Row, Side, Verdict, exact, fitted, side, uniform

BF16 = torch.bfloat16
LAYERS = (8192, 3072, 768), (8192, 768, 3072), (4096, 14336, 4096), (8192, 1536, 576), (16, 14336, 4096)
BATCHES = (
    (96, 1024, 1024, 64),
    (96, 1024, 64, 1024),
    (16, 2048, 2048, 2048),
    (4096, 64, 64, 64),
    (65536, 16, 16, 16),
    (384, 197, 197, 64),
)
GROUPS = (8, 8192, 14336, 4096), (128, 32768, 1536, 2048), (128, 32768, 2048, 768), (64, 512, 2048, 2048)
FP8 = (4096, 4096, 4096), (8192, 8192, 8192), (4096, 7168, 2048), (128, 7168, 16384), (16, 14336, 4096)


def _sizes(shapes: Sequence[Sequence[int]], *small: int) -> Iterator[tuple[int, ...]]:
    return iter(dict.fromkeys(tuple(map(fitted, shape, small)) for shape in shapes))


def _case(
    group: str,
    sizes: Sequence[int],
    inputs: Callable[[], Sequence[Tensor]],
    ours: Side,
    judge: Any,
    peers: Mapping[str, Side],
    dtype: str = "bf16",
    products: int = 1,
) -> Case:
    """The first peer is the one that counts."""
    *lead, m, n, k = sizes
    name = "".join(f"{it}, " for it in lead) + f"{m}×{n}×{k}"
    return Case(name, dtype, 2 * products * m * n * k, inputs, judge, [Row(group, ours, list(peers)[:1])], peers)


def _random(dtype: torch.dtype, *shapes: Sequence[int]) -> list[Tensor]:
    """The second is a weight, which keeps the sums near 1: an activation does little to larger ones."""
    bounds = [1, 3 * shapes[1][-1] ** -0.5]
    return [uniform(dtype, *shape, bound=bounds[list(shape) == list(shapes[1])]) for shape in shapes]


def _gelu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(x, weight, bias), approximate="tanh")


def _residual(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return F.linear(x, weight, bias) + residual


def _gated(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def _compiled(function: Callable[..., Tensor]) -> Side:
    return lambda *inputs: functools.partial(torch.compile(function, dynamic=False), *inputs)


def layers() -> Iterator[Case]:
    for m, n, k in _sizes(LAYERS, 24, 40, 64):
        kinds = (
            ("bias and tanh-GELU", _gelu, side(oxgemm.linear, activation="gelu_tanh"), [(n,)]),
            ("bias and residual", _residual, side(lambda *it: oxgemm.linear(*it[:3], residual=it[3])), [(n,), (m, n)]),
            ("gated", _gated, side(oxgemm.gated_linear), [(n, k)]),
        )
        for group, formula, ours, more in kinds:
            fused = side(lambda x, weight, bias: torch._addmm_activation(bias, x, weight.T, use_gelu=True))
            peers = {"cuBLASLt, fused": fused} if formula is _gelu else {"eager PyTorch": side(formula)}
            inputs = functools.partial(_random, BF16, (m, k), (n, k), *more)
            peers[COMPILED] = _compiled(formula)
            yield _case(group, (m, n, k), inputs, ours, exact(formula), peers, products=1 + (formula is _gated))


def _by_transpose(multiply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, b, *rest: multiply(a, b.mT, *rest)


def _triton(a: Tensor, b: Tensor) -> Tensor:
    from ._triton import matmul

    return matmul(a, b)


def plain() -> Iterator[Case]:
    ours, theirs = _by_transpose(oxgemm.matmul), _by_transpose(torch.matmul)
    for m, n, k in _sizes(LAYERS, 24, 40, 64):
        inputs, peers = (
            functools.partial(_random, BF16, (m, k), (n, k)),
            {"cuBLAS": side(theirs), "Triton": side(_triton)},
        )
        yield _case("products", (m, n, k), inputs, side(ours), exact(theirs), peers)


def batches() -> Iterator[Case]:
    ours, theirs = _by_transpose(oxgemm.matmul), _by_transpose(torch.bmm)
    for dtype, (batch, m, n, k) in itertools.product(("bf16", "f32"), _sizes(BATCHES, 3, 24, 40, 64)):
        inputs = functools.partial(_random, TYPES[dtype], (batch, m, k), (batch, n, k))
        yield _case("batches", (batch, m, n, k), inputs, side(ours), exact(theirs), {"bmm": side(theirs)}, dtype, batch)


def _grouped_inputs(groups: int, rows: int, n: int, k: int) -> list[Tensor]:
    seeded = torch.Generator().manual_seed(0)
    owners = torch.multinomial(0.1 + torch.rand(groups, generator=seeded), rows, replacement=True, generator=seeded)
    ends = owners.bincount(minlength=groups).cumsum(0).to(DEVICE, torch.int32)
    return [*_random(BF16, (rows, k), (groups, n, k)), ends]


def _grouped_reference(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    return torch.cat([rows @ weight.T for rows, weight in zip(a.tensor_split(ends.tolist()[:-1]), b, strict=True)])


def groups() -> Iterator[Case]:
    ours, peers = side(_by_transpose(oxgemm.grouped_matmul)), {"_grouped_mm": side(_by_transpose(torch._grouped_mm))}
    for sizes in _sizes(GROUPS, 3, 48, 40, 64):
        yield _case("groups", sizes, functools.partial(_grouped_inputs, *sizes), ours, exact(_grouped_reference), peers)


def _fp8_inputs(cover: str, m: int, n: int, k: int) -> list[Tensor]:
    """The scales lie as cuBLAS wants them."""
    a, b = (uniform(BF16, rows, k, bound=448).to(torch.float8_e4m3fn) for rows in (m, n))
    a_scale, b_scale = (
        (1.5 + uniform(torch.float32, *shape)) / 448
        for shape in {"one": ((), ()), "row": ((m, 1), (1, n)), "block": ((k // 128, m), (n // 128, k // 128))}[cover]
    )
    return [a, b.T, a_scale.T, b_scale.T] if cover == "block" else [a, b.T, a_scale, b_scale]


def _spread(scales: Tensor, values: Tensor) -> Tensor:
    """The numbers that `values` stand for."""
    for axis in range(scales.ndim):
        scales = scales.repeat_interleave(values.shape[axis] // scales.shape[axis], axis)
    return values * scales


def _judge_quantized(inputs: Sequence[Tensor], peers: Mapping[str, Any]) -> Callable[[Any], Verdict]:
    def check(result: tuple[Tensor, Tensor]) -> Verdict:
        x, numbers = inputs[0].float(), _spread(result[1], result[0].float())
        # The data is at most 1, so this is the least normal value of e4m3 at the largest scale.
        error = ((numbers - x).abs() / x.abs().clamp_min(2**-6 / 448)).nan_to_num(torch.inf).max().item()
        return Verdict(error, 2**-4 + 2**-20, "of the element")

    return check


def fp8() -> Iterator[Case]:
    judged = functools.partial(exact, lambda a, b, a_scale, b_scale: _spread(a_scale, a) @ _spread(b_scale, b))
    kinds = {"one scale": "one", "by row": "row", "by block": "block", "one scale, fast accumulation": "one"}
    for (group, cover), sizes in itertools.product(kinds.items(), _sizes(FP8, 16, 128, 256)):
        fast = "fast" in group
        ours = side(oxgemm.scaled_matmul, fast_accumulation=fast)
        peers = {"_scaled_mm": side(torch._scaled_mm, out_dtype=BF16, use_fast_accum=fast)} if ON_CARD else {}
        inputs = functools.partial(_fp8_inputs, cover, *sizes)
        yield _case(group, sizes, inputs, ours, judged(2e-2 if fast else 2e-3), peers, "e4m3")
    rows, columns = fitted(8192, 128), fitted(8192, 256)
    copy = {"a copy of as many bytes": side(lambda x: x[: rows * 3 // 4].clone())}
    for name, block in ("1×128", (1, 128)), ("128×128", (128, 128)), ("rows", (1, None)):
        row = Row("quantize", side(oxgemm.quantize, block=block), list(copy))
        name = f"{rows}×{columns} by {name}"
        yield Case(name, "bf16", None, lambda: [uniform(BF16, rows, columns)], _judge_quantized, [row], copy)


def host() -> Iterator[Case]:
    """Calls so small that the host takes longer over them than the card."""
    kinds: Sequence[tuple[str, Any, Any, Any]] = (
        ("matmul", oxgemm.matmul, torch.matmul, [(64, 64), (64, 64)]),
        ("linear", oxgemm.linear, F.linear, [(1, 8, 64), (64, 64), (64,)]),
    )
    for (group, ours, theirs, shapes), dtype in itertools.product(kinds, ("bf16", "f32")):
        peers = {f"PyTorch's {group}": side(theirs)}
        inputs, name = functools.partial(_random, TYPES[dtype], *shapes), "×".join(map(str, shapes[0])) + " by 64×64"
        yield Case(name, dtype, None, inputs, exact(theirs), [Row(group, side(ours), list(peers))], peers, "host")
