"""The matmul that a user of Triton would write: a tile to a program, and a few tilings to choose from."""

import functools
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

_TILINGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "STEP": step}, num_warps=warps, num_stages=stages)
    for rows, columns, step, warps, stages in ((128, 256, 64, 8, 4), (128, 128, 64, 4, 3), (16, 128, 128, 4, 5))
]


@triton.autotune(_TILINGS, ["m", "n", "k"], do_bench=functools.partial(triton.testing.do_bench, warmup=2, rep=10))  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def _kernel(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):  # type: ignore[no-untyped-def]
    # Tiles run down bands of eight rows, so that those in flight share their operands in the L2.
    in_band = 8 * tl.cdiv(n, COLUMNS)
    top, place = tl.program_id(0) // in_band * 8, tl.program_id(0) % in_band
    height = tl.minimum(tl.cdiv(m, ROWS) - top, 8)
    rows = (top + place % height) * ROWS + tl.arange(0, ROWS)
    columns = place // height * COLUMNS + tl.arange(0, COLUMNS)
    along = tl.arange(0, STEP)
    from_a = a + (rows % m)[:, None] * k + along[None, :]
    from_b = b + (columns % n)[None, :] * k + along[:, None]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, STEP):
        left = tl.load(from_a, along[None, :] < k - done, 0.0)
        sums = tl.dot(left, tl.load(from_b, along[:, None] < k - done, 0.0), sums)
        from_a += STEP
        from_b += STEP
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(c.dtype.element_ty), inside)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.T`, for contiguous matrices."""
    (m, k), n = a.shape, b.shape[0]
    c = a.new_empty(m, n)

    def grid(tiling: dict[str, Any]) -> tuple[int]:
        return (triton.cdiv(m, tiling["ROWS"]) * triton.cdiv(n, tiling["COLUMNS"]),)

    _kernel[grid](a, b, c, m, n, k)
    return c
