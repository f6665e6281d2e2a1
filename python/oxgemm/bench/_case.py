"""What is measured, and the checks that it must pass first."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

# Takes a set of inputs, does what is not to be timed, and gives the call that is.
Side = Callable[..., Callable[[], Any]]

ON_CARD = torch.cuda.is_available()
DEVICE = "cuda" if ON_CARD else "cpu"
TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
COMPILED = "torch.compile"


@dataclass(frozen=True)
class Verdict:
    error: float
    tolerance: float
    rule: str
    mode: Literal["full", "sample"] = "full"

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True)
class Row:
    """One of ours. Its ratio is to the fastest of the peers `against`; the others only stand beside it."""

    group: str
    side: Side
    against: Sequence[str]


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    flops: float | None
    inputs: Callable[[], Sequence[Any]]
    # Takes the inputs and the results of the peers that ran, and gives the check of one of our results.
    judge: Callable[[Sequence[Any], Mapping[str, Any]], Callable[[Any], Verdict]]
    rows: Sequence[Row]
    peers: Mapping[str, Side] = field(default_factory=dict)
    # A model waits for the card now and then, and so can't be put in a graph.
    clock: Literal["graph", "events", "host"] = "graph"


def side(function: Callable[..., Any], **options: Any) -> Side:
    return lambda *inputs: functools.partial(function, *inputs, **options)


def fitted(size: int, small: int) -> int:
    """Without a card, sizes that the emulator is through with quickly."""
    return size if ON_CARD else min(size, small)


def uniform(dtype: torch.dtype, *shape: int, bound: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE).uniform_(-bound, bound)


def exact(reference: Callable[..., Tensor], tolerance: float = 1e-4) -> Any:
    """Judges every element against `reference`, which gets the inputs in f64."""

    def judge(inputs: Sequence[Tensor], peers: Mapping[str, Any]) -> Callable[[Tensor], Verdict]:
        wanted = reference(*(it.double() if it.is_floating_point() else it for it in inputs))
        # On random data, a running sum reaches about twice the size that the row's sums end with.
        scale = torch.maximum(wanted.abs(), 2 * wanted.square().mean(-1, keepdim=True).sqrt()).clamp_min(1e-30)

        def check(ours: Tensor) -> Verdict:
            beyond_rounding = (ours - wanted).abs() - torch.finfo(ours.dtype).eps / 2 * wanted.abs()
            worst = (beyond_rounding / scale).nan_to_num(math.inf).max().clamp_min(0).item()
            return Verdict(worst, tolerance, "of the element's scale, beyond one rounding")

        return check

    return judge


def rms(tensor: Tensor) -> float:
    size = torch.linalg.vector_norm(tensor.float()).item() / math.sqrt(tensor.numel())
    return float(size) if math.isfinite(size) else math.inf


def as_close(
    wanted: Sequence[Tensor], peer: Sequence[Tensor], part: Callable[[Tensor, Tensor], Tensor] | None = None
) -> Callable[[Sequence[Tensor]], Verdict]:
    """In 16 bits, each of our results may be 1.25 times as far from `wanted` as the peer's.

    `part` cuts out of a result what `wanted` covers. Everywhere else, the two results must be near each other.
    """

    def check(ours: Sequence[Tensor]) -> Verdict:
        worst = 0.0
        for mine, theirs, right in zip(ours, peer, wanted, strict=True):
            errors = [rms((part(it, right) if part else it) - right) for it in (mine, theirs)]
            if math.isinf(errors[1]):
                return Verdict(math.inf, 1.25, "times the peer's error, which is not finite")
            # Two errors that pass differ by no more than their sum, and other parts' may be somewhat larger.
            worst = max(worst, max(errors[0], rms(mine.float() - theirs) / 3) / errors[1])
        return Verdict(worst, 1.25, "times the peer's error", "sample" if part else "full")

    return check
