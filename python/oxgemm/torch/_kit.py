"""The kit of PyTorch's tensors, which the native module reads itself."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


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
        # With one tensor on the meta device a call ends here, and real outputs would hold garbage.
        devices = sorted({str(it.device) for it in arguments if isinstance(it, Tensor)})
        if len(devices) > 1:
            raise ValueError(f"the tensors are on {' and '.join(devices)}; move them to one device")


TENSORS, FAKES = Tensors(), Fakes()
