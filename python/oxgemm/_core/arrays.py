"""The kits of NumPy, CuPy and other libraries that speak DLPack."""

import math
import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native
from .kit import Array


class Arrays(ABC):
    """Hands arrays to the native module as plain descriptions."""

    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def describe(self, array: Array) -> "tuple[_native.View, bool]":
        """The array's view, and whether it may be written."""

    @abstractmethod
    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array: ...

    @abstractmethod
    def copy(self, array: Array) -> Array: ...

    def stream(self, card: int | None) -> int | None:
        """The card's current stream, if the library has such a thing."""
        return None

    def is_aligned(self, array: Array) -> bool:
        """Whether its elements lie at multiples of their size, in this machine's byte order."""
        return True

    def is_swapped(self, array: Array, axis: int) -> bool:
        return bool(min(array.shape[axis : axis + 2]) > 1 and 0 < array.strides[axis] < array.strides[axis + 1])

    def rows(self, array: Array) -> Array:
        return self.module.reshape(array, (math.prod(array.shape[:-1]), array.shape[-1]))

    def as_array(self, given: object, like: Array) -> Array:
        """Makes of a single number an array without axes."""
        if not isinstance(given, numbers.Real):
            return given
        return self.module.full_like(self.empty(like, (), "float32"), given)

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        copies = []

        def described(array: object) -> object:
            if not hasattr(array, "__dlpack__"):
                return array
            view, _ = self.describe(array)
            if _backwards(view) or not self.is_aligned(array):
                copies.append(self.copy(array))
                view, _ = self.describe(copies[-1])
            return view, self.stream(view[4])

        function(*map(described, arguments))

    def matmul_into(self, a: Array, b: Array, out: Array, tf32: bool, variant: str) -> None:
        view, is_writable = self.describe(out)
        if not is_writable:
            raise ValueError("out is read-only")
        if not self.is_aligned(out):
            raise ValueError("out's elements are not aligned, or not in this machine's byte order")
        for name, array in ("a", a), ("b", b):
            # The native module would see only its copy.
            given, _ = self.describe(array)
            if (_backwards(given) or not self.is_aligned(array)) and _meet(given, view):
                raise ValueError(f"out overlaps {name}; give the result memory of its own")
        backwards = _backwards(view)
        if not backwards:
            return self.run(_native.matmul, a, b, out, tf32, variant)
        # The same memory, so that overlaps are found. The result then only has to be turned round.
        forwards = self.module.flip(out, axis=backwards)
        self.run(_native.matmul, a, b, forwards, tf32, variant)
        out[...] = self.copy(forwards)

    def dtype(self, like: Array, name: str | None) -> Any:
        if name is None:
            return like.dtype
        if hasattr(self.module, name):
            return getattr(self.module, name)
        try:
            import ml_dtypes
        except ImportError:
            raise RuntimeError(f"{self.module.__name__} has no {name} without ml_dtypes: pip install it") from None
        return getattr(ml_dtypes, name)


class NumPy(Arrays):
    def describe(self, array: Array) -> "tuple[_native.View, bool]":
        # NumPy's own DLPack knows neither bf16 nor FP8.
        strides = [stride // (array.itemsize or 1) for stride in array.strides]
        return (
            array.__array_interface__["data"][0],
            array.dtype.name,
            array.shape,
            strides,
            None,
        ), array.flags.writeable

    def is_aligned(self, array: Array) -> bool:
        return bool(array.flags.aligned and array.dtype.isnative)

    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        return np.empty(shape, np.dtype(self.dtype(like, dtype)).newbyteorder("="))

    def copy(self, array: Array) -> Array:
        return np.array(array, array.dtype.newbyteorder("="), order="K")

    def rows(self, array: Array) -> Array:
        return super().rows(np.asarray(array))


class DLPack(Arrays):
    """Any library of the array API standard. A call on a card is over when it returns."""

    def describe(self, array: Array) -> "tuple[_native.View, bool]":
        # Without a stream, the library orders its own work before the default stream's.
        return _native.describe(array.__dlpack__(max_version=(1, 0)))

    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        return self.module.empty(tuple(shape), dtype=self.dtype(like, dtype), device=like.device)

    def copy(self, array: Array) -> Array:
        return self.module.asarray(array, copy=True)

    def is_swapped(self, array: Array, axis: int) -> bool:
        return False

    def matmul_into(self, a: Array, b: Array, out: Array, tf32: bool, variant: str) -> None:
        # DLPack's first version can't say that an array is immutable, as JAX's are, so the library is asked.
        try:
            out[...] = out
        except (TypeError, ValueError) as error:
            raise ValueError("out is read-only") from error
        super().matmul_into(a, b, out, tf32, variant)


class CuPy(Arrays):
    def describe(self, array: Array) -> "tuple[_native.View, bool]":
        strides = [stride // array.itemsize for stride in array.strides]
        return (array.data.ptr, array.dtype.name, array.shape, strides, array.device.id), True

    def empty(self, like: Array, shape: Sequence[int], dtype: str | None = None) -> Array:
        with like.device:
            return self.module.empty(tuple(shape), self.dtype(like, dtype))

    def stream(self, card: int | None) -> int | None:
        return int(self.module.cuda.get_current_stream(card).ptr)

    def copy(self, array: Array) -> Array:
        with array.device:
            return array.copy()

    def rows(self, array: Array) -> Array:
        with array.device:
            return super().rows(array)


def kit_of(required: int, /, **arrays: Array | None) -> Arrays:
    """The kit for a call's arrays, which must be of one library. After the first `required`, they may be None."""
    given = (pair for place, pair in enumerate(arrays.items()) if place < required or pair[1] is not None)
    (first, module), *others = ((name, _library(name, array)) for name, array in given)
    for name, other in others:
        if other is not module:
            raise TypeError(f"{first} is {module.__name__}'s and {name} is {other.__name__}'s; convert one of them")
    return NumPy(module) if module is np else CuPy(module) if module.__name__ == "cupy" else DLPack(module)


def _library(name: str, array: Array) -> Any:
    kind = f"{type(array).__module__}.{type(array).__name__}".removeprefix("builtins.")
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; give its filled()")
    if isinstance(array, np.ndarray):
        return np
    if "sparse" in kind:
        raise TypeError(f"{name} is sparse ({kind}), and oxgemm takes only dense arrays")
    if hasattr(array, "__torch_function__"):
        return sys.modules["torch"]
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return sys.modules["cupy"]
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        if not hasattr(array, "device"):
            raise TypeError(f"{name} is a {kind}, which has no memory; call oxgemm outside jit, grad and vmap")
        return array.__array_namespace__()
    raise TypeError(f"{name} is a {kind}, but must be an array of NumPy, PyTorch or another library that has DLPack")


def _meet(*views: "_native.View") -> bool:
    """Whether the spans of memory that hold these arrays of floats have a byte in common."""
    starts, ends = [], []
    for address, dtype, shape, strides, _ in views:
        if 0 in shape:
            return False
        size = 4 if dtype == "float32" else 2
        reaches = [size * stride * (extent - 1) for extent, stride in zip(shape, strides, strict=True)]
        starts.append(address + sum(min(reach, 0) for reach in reaches))
        ends.append(address + sum(max(reach, 0) for reach in reaches) + size)
    return max(starts) < min(ends)


def _backwards(view: "_native.View") -> tuple[int, ...]:
    """The axes along which it has negative steps to take."""
    _, _, shape, strides, _ = view
    return tuple(axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis] < 0 and 0 not in shape)
