"""Moves PyTorch's models onto oxgemm's kernels. Importing this registers the operators `torch.ops.oxgemm.*`."""

import torch

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise RuntimeError(f"oxgemm needs PyTorch 2.11 or later, and this is {torch.__version__}")

from ._accelerate import Report, accelerate, restore
from ._attention import FallbackWarning

__all__ = ["FallbackWarning", "Report", "accelerate", "restore"]
