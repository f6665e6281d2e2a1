"""GPU matrix multiplication and attention, with kernels written in Rust.

The functions take NumPy arrays, PyTorch tensors, and other DLPack arrays such as CuPy's, and return the same kind.
Device memory is used in place, on the framework's current stream. Host memory goes to the card, else to the emulator.
Bad input raises `ValueError` or `TypeError`, and a machine that lacks something `RuntimeError`.

`oxgemm.torch.accelerate(model)` moves a PyTorch model onto the kernels.
"""

import importlib
from typing import TYPE_CHECKING

from ._api import attention, gated_linear, grouped_matmul, linear, matmul, quantize, scaled_matmul
from ._core._native import VERSION, EmulatorWarning

__version__: str = VERSION
__all__ = [
    "EmulatorWarning",
    "attention",
    "gated_linear",
    "grouped_matmul",
    "linear",
    "matmul",
    "quantize",
    "scaled_matmul",
]

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name != "torch":
            raise AttributeError(f"module 'oxgemm' has no attribute {name!r}")
        return importlib.import_module("oxgemm.torch")
