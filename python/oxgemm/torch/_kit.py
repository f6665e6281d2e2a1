"""The kit of PyTorch's tensors, which the native module reads itself."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Tensors:
    def empty(self, like: Tensor, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        if dtype is None and shape:
            # PyTorch reads loose sizes faster than a tuple.
            return like.new_empty(*shape)
        return like.new_empty(shape, dtype=None if dtype is None else getattr(torch, dtype))

    def is_swapped(self, array: Tensor, axis: int) -> bool:
        # An extent of one may have any stride, which a compiler needn't keep.
        shape, strides = array.shape, array.stride()
        return bool(shape[axis] > 1 and shape[axis + 1] > 1 and 0 < strides[axis] < strides[axis + 1])

    def rows(self, array: Tensor) -> Tensor:
        return array if array.is_contiguous() or array.ndim <= 2 else array.flatten(0, -2)

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        function(*arguments)


class Fakes(Tensors):
    """For tracing. The outputs are allocated by the same code as in a real call, so their strides agree."""

    def rows(self, array: Tensor) -> Tensor:
        return array

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        pass


TENSORS, FAKES = Tensors(), Fakes()
