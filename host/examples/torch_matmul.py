"""Multiplies PyTorch's CUDA tensors through the C ABI, in place and on PyTorch's stream.

python host/examples/torch_matmul.py target/release/liboxgemm.so
"""

import ctypes
import sys

import torch  # type: ignore[import-not-found, unused-ignore]

DTYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 3}


class Matrix(ctypes.Structure):
    """oxgemm_matrix."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("cols", ctypes.c_int64),
        ("row_stride", ctypes.c_int64),
        ("col_stride", ctypes.c_int64),
        ("dtype", ctypes.c_int32),
    )


def load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    matrix, scalar = ctypes.POINTER(Matrix), ctypes.c_float
    library.oxgemm_gemm.argtypes = [ctypes.c_char_p, scalar, matrix, matrix, scalar, matrix, ctypes.c_void_p]
    library.oxgemm_last_error.restype = ctypes.c_char_p
    return library


def describe(tensor: torch.Tensor) -> Matrix:
    return Matrix(tensor.data_ptr(), *tensor.shape, *tensor.stride(), DTYPES[tensor.dtype])


def matmul(library: ctypes.CDLL, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """a @ b for 2-D CUDA tensors of any strides."""
    c = a.new_empty(a.shape[0], b.shape[1])
    with torch.cuda.device(a.device):
        stream = torch.cuda.current_stream().cuda_stream
        if library.oxgemm_gemm(None, 1.0, describe(a), describe(b), 0.0, describe(c), stream):
            raise RuntimeError(library.oxgemm_last_error().decode())
    return c


def main() -> None:
    library = load(sys.argv[1])
    x = torch.randn(512, 768, device="cuda", dtype=torch.bfloat16)
    weight = torch.randn(50257, 768, device="cuda", dtype=torch.bfloat16)
    logits = matmul(library, x, weight.T)
    torch.testing.assert_close(logits.float(), x.float() @ weight.float().T, rtol=2**-8, atol=1e-2)
    print("agrees with PyTorch:", tuple(logits.shape))


if __name__ == "__main__":
    main()
