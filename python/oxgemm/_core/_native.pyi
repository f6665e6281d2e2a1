from collections.abc import Sequence
from typing import TypeAlias

# An address, a type's name, a shape, strides in elements, and a card.
View: TypeAlias = tuple[int, str, Sequence[int], Sequence[int], int | None]
# A PyTorch tensor, or a View and a stream.
_Array: TypeAlias = object

VERSION: str

class EmulatorWarning(RuntimeWarning): ...

def command(words: list[str]) -> int: ...
def describe(capsule: object) -> tuple[View, bool]: ...
def matmul(a: _Array, b: _Array, out: _Array, tf32: bool, variant: str) -> None: ...
def linear(
    x: _Array,
    weight: _Array,
    out: _Array,
    bias: _Array | None,
    residual: _Array | None,
    up_weight: _Array | None,
    kept: _Array | None,
    kept_up: _Array | None,
    activation: str | None,
    tf32: bool,
) -> None: ...
def grouped_matmul(a: _Array, b: _Array, offsets: _Array, out: _Array) -> None: ...
def quantize(x: _Array, values: _Array, scales: _Array, block: Sequence[int]) -> None: ...
def scaled_matmul(
    a: _Array,
    b: _Array,
    a_scale: _Array,
    b_scale: _Array,
    out: _Array,
    bias: _Array | None,
    offsets: _Array | None,
    fast_accumulation: bool,
) -> None: ...
def attention(
    q: _Array,
    k: _Array,
    v: _Array,
    out: _Array,
    lse: _Array | None,
    mask: _Array | None,
    key_lengths: _Array | None,
    query_offsets: _Array | None,
    key_offsets: _Array | None,
    causal: bool,
    scale: float | None,
    left: int | None,
    right: int | None,
    variant: str,
    backward: tuple[Sequence[_Array], bool] | None,
) -> None: ...
