"""Reads the arguments that are no arrays."""

import operator
from typing import Any

ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")

# Our short names, and those that NumPy, PyTorch and JAX share.
FLOATS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
FP8 = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}

# More than any extent.
WHOLE = 2**31


def name_of(dtype: object) -> str:
    """Without its library's name."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]


def dtype(given: object, known: dict[str, str], argument: str) -> str:
    """The frameworks' name for a type that is given by name, or as one of theirs."""
    name = known.get(name_of(given), name_of(given))
    if name not in known.values():
        raise TypeError(f"{argument} is {name}, but must be one of {', '.join(known)}")
    return name


def out_dtype(given: object) -> str | None:
    return None if given is None else dtype(given, FLOATS, "out_dtype")


def activation(given: str | None) -> str | None:
    if given is not None and given not in ACTIVATIONS:
        raise ValueError(f"there is no activation {given!r}; there are {', '.join(ACTIVATIONS)}")
    return given


def scale(given: Any) -> float | None:
    # A compiler's symbols count as numbers, and can't be asked for attributes.
    if given is None or isinstance(given, (int, float)):
        return given
    if not hasattr(given, "__float__"):
        raise TypeError(f"scale is {given!r}, but must be a number")
    if getattr(given, "requires_grad", False):
        raise ValueError("the scale requires a gradient, which attention doesn't give; multiply q by it, with scale=1")
    return float(given)


def pair(given: Any, least: int, argument: str) -> tuple[int | None, int | None]:
    """Two counts, in which None is no limit."""
    if given is None:
        return None, None
    if not isinstance(given, (tuple, list)) or len(given) != 2:
        raise TypeError(f"{argument} is {given!r}, but must be a pair")
    first, second = (None if count is None else min(operator.index(count), WHOLE) for count in given)
    if any(count is not None and count < least for count in (first, second)):
        raise ValueError(f"{argument} is {given!r}, but each must be at least {least}, or None for no limit")
    return first, second
