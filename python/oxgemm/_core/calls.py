"""Each operation allocates its outputs and runs. What needn't be known for that is left to the native checks."""

from collections.abc import Sequence

from . import _native
from .arguments import name_of
from .kit import Array, Kit


def product_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """As `numpy.matmul` has it."""
    if len(b) == 2 and a and a[-1] == b[0]:
        return (*a[:-1], b[1])
    if not a or not b:
        raise ValueError(f"a is {list(a)} and b is {list(b)}, but a product takes no scalars")
    if a[-1] != b[max(len(b) - 2, 0)]:
        raise ValueError(f"the inner sizes differ: a is {list(a)} and b is {list(b)}")
    rank = max(len(a), len(b))
    batches = list(zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in (a, b)), strict=True))[:-2]
    if any(left != right and left != 1 and right != 1 for left, right in batches):
        raise ValueError(f"the batches don't broadcast: a is {list(a)} and b is {list(b)}")
    return (*(right if left == 1 else left for left, right in batches), *a[-2:-1], *b[1:][-1:])


def check_out(a: Array, b: Array, out: Array, out_dtype: str | None) -> None:
    shape, dtype = product_shape(tuple(a.shape), tuple(b.shape)), name_of(out.dtype)
    if tuple(out.shape) != shape:
        raise ValueError(f"out is {list(out.shape)}, but the product is {list(shape)}")
    if out_dtype not in (None, dtype):
        raise TypeError(f"out is {dtype}, but out_dtype is {out_dtype}")


def matmul(kit: Kit, a: Array, b: Array, out_dtype: str | None, tf32: bool, variant: str) -> Array:
    out = kit.empty(a, product_shape(tuple(a.shape), tuple(b.shape)), out_dtype)
    kit.run(_native.matmul, a, b, out, tf32, variant)
    return out


def linear(
    kit: Kit,
    x: Array,
    weight: Array,
    bias: Array | None,
    residual: Array | None,
    up_weight: Array | None,
    activation: str | None,
    tf32: bool,
    keep: bool = False,
) -> tuple[Array, Array | None, Array | None]:
    """The result; and with `keep` the values before the activation, and those of the up weight."""
    sizes, weights = tuple(x.shape), tuple(weight.shape)
    if len(weights) != 2 or sizes[-1:] != weights[1:]:
        raise ValueError(f"x is {list(sizes)} and the weight is {list(weights)}, but they must be [..., k] and [n, k]")
    shape = (*sizes[:-1], weights[0])
    if residual is not None:
        if tuple(residual.shape) != shape:
            raise ValueError(f"the residual is {list(residual.shape)}, but the result is {list(shape)}")
        residual = kit.rows(residual)
    out = kit.empty(x, shape)
    kept = kit.empty(x, shape) if keep else None
    kept_up = kit.empty(x, shape) if keep and up_weight is not None else None
    kit.run(_native.linear, kit.rows(x), weight, out, bias, residual, up_weight, kept, kept_up, activation, tf32)
    return out, kept, kept_up


def grouped_matmul(kit: Kit, a: Array, b: Array, offsets: Array) -> Array:
    if a.ndim != 2 or b.ndim not in (2, 3) or offsets.ndim != 1:
        raise ValueError(
            f"a is {list(a.shape)}, b is {list(b.shape)} and offsets is {list(offsets.shape)}, "
            "but they must be [rows, k], [groups, k, n] or [k, n], and [groups]"
        )
    groups = (offsets.shape[0],) if b.ndim == 2 else ()
    out = kit.empty(a, (*groups, a.shape[0], b.shape[-1]))
    kit.run(_native.grouped_matmul, a, b, offsets, out)
    return out


def quantize(kit: Kit, x: Array, block: Sequence[int], dtype: str) -> tuple[Array, Array]:
    counts = ((extent + size - 1) // size for extent, size in zip(x.shape[-2:], block[-x.ndim :], strict=False))
    values, scales = _laid_as(kit, x, x.ndim - 2, dtype), kit.empty(x, (*x.shape[:-2], *counts), "float32")
    kit.run(_native.quantize, x, values, scales, block)
    return values, scales


def scaled_matmul(
    kit: Kit,
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    bias: Array | None,
    offsets: Array | None,
    out_dtype: str,
    fast_accumulation: bool,
) -> Array:
    if a.ndim != 2 or b.ndim != (2 if offsets is None else 3):
        raise ValueError(
            f"a is {list(a.shape)} and b is {list(b.shape)}, but they must be [m, k] and [k, n], "
            "or with offsets [m, k] and [groups, k, n]"
        )
    out = kit.empty(a, (a.shape[0], b.shape[-1]), out_dtype)
    kit.run(_native.scaled_matmul, a, b, a_scale, b_scale, out, bias, offsets, fast_accumulation)
    return out


def attention(kit: Kit, q: Array, k: Array, v: Array, with_lse: bool, *rest: object) -> tuple[Array, Array | None]:
    """`rest` is the native function's arguments from `mask` to `variant`."""
    out, lse = _like_heads(kit, q), kit.empty(q, q.shape[:-1], "float32") if with_lse else None
    kit.run(_native.attention, q, k, v, out, lse, *rest, None)
    return out, lse


def attention_backward(
    kit: Kit, q: Array, k: Array, v: Array, out: Array, lse: Array, d_out: Array, repeatable: bool, *rest: object
) -> tuple[Array, Array, Array]:
    gradients = _like_heads(kit, q), _like_heads(kit, k), _like_heads(kit, v)
    kit.run(_native.attention, q, k, v, out, lse, *rest, ((d_out, *gradients), repeatable))
    return gradients


def _like_heads(kit: Kit, array: Array) -> Array:
    """A model's heads lie side by side in each token, and it wants them back that way."""
    return _laid_as(kit, array, 1) if array.ndim == 4 else kit.empty(array, array.shape)


def _laid_as(kit: Kit, array: Array, axis: int, dtype: str | None = None) -> Array:
    """A new array of the same shape, with this axis and the next in the same order in memory."""
    shape = list(array.shape)
    if len(shape) < 2 or not kit.is_swapped(array, axis):
        return kit.empty(array, shape, dtype)
    shape[axis], shape[axis + 1] = shape[axis + 1], shape[axis]
    return kit.empty(array, shape, dtype).swapaxes(axis, axis + 1)
