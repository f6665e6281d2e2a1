"""What an operation needs of a kind of array."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# Whatever the kit takes. It has a `shape`, an `ndim` and a `dtype`.
Array = Any


class Kit(Protocol):
    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        """A dense array on the device of `like`, and of its type unless another is named."""

    def is_swapped(self, array: Array, axis: int) -> bool:
        """Whether this axis has shorter steps than the next. Only kits whose `swapaxes` gives a view may say so."""

    def rows(self, array: Array) -> Array:
        """The array, or a matrix of its rows, such that the rows lie evenly in memory."""

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        """Calls a native function."""
