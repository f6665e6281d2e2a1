"""The public functions. Each reads its arguments, and goes to PyTorch's side or straight to the call."""

from typing import Any, Literal, TypeVar, cast, overload

from ._core import arguments, calls
from ._core.arrays import kit_of

A = TypeVar("A")
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Pair = tuple[int | None, int | None]


def _for_torch(array: object) -> Any:
    """PyTorch's side, if this is one of its tensors. Only then is PyTorch imported."""
    if not hasattr(array, "requires_grad"):
        return None
    import oxgemm.torch._functions as functions

    return functions


def matmul(
    a: A, b: A, *, out: A | None = None, out_dtype: object = None, tf32: bool = False, variant: str = "auto"
) -> A:
    """`a @ b`, as `numpy.matmul`: of vectors, matrices, and batches that broadcast.

    Both are f32, f16 or bf16. The sums are in f32, and are rounded once.

    Args:
        out: Takes the result. It may have any strides, and must share no memory with `a` or `b`.
        out_dtype: The inputs' type, or f32.
        tf32: Rounds f32 inputs to 11 significant bits, which is about twice as fast.
        variant: A rung of the ladder, as `oxgemm list` shows them.
    """
    dtype, variant = arguments.out_dtype(out_dtype), str(variant)
    result: A
    if (torch := _for_torch(a)) is not None:
        result = torch.matmul(a, b, out, dtype, tf32, variant)
        return result
    kit = kit_of(2, a=a, b=b, out=out)
    if out is None:
        result = calls.matmul(kit, a, b, dtype, tf32, variant)
        return result
    calls.check_out(a, b, out, dtype)
    kit.matmul_into(a, b, out, tf32, variant)
    return out


def linear(
    x: A,
    weight: A,
    bias: A | None = None,
    *,
    activation: Activation | None = None,
    residual: A | None = None,
    tf32: bool = False,
) -> A:
    """`activation(x @ weight.T + bias) + residual`, worked out on the f32 sums and rounded once.

    Args:
        x: [..., k]
        weight: [n, k]
        bias: [n], of the type of `x` or f32.
        activation: `"relu"`, `"gelu"` (with erf), `"gelu_tanh"` or `"silu"`.
        residual: [..., n], of the type of `x` or f32.
        tf32: As for `matmul`.
    """
    name = arguments.activation(activation)
    if (torch := _for_torch(x)) is not None:
        return cast(A, torch.linear(x, weight, bias, residual, None, name, tf32))
    kit = kit_of(2, x=x, weight=weight, bias=bias, residual=residual)
    return cast(A, calls.linear(kit, x, weight, bias, residual, None, name, tf32)[0])


def gated_linear(x: A, gate_weight: A, up_weight: A, *, activation: Activation = "silu", tf32: bool = False) -> A:
    """`activation(x @ gate_weight.T) * (x @ up_weight.T)`, with `x` of [..., k] and both weights of [n, k]."""
    name = arguments.activation(activation)
    if up_weight is None:
        raise TypeError("up_weight is None; without one, call linear")
    if (torch := _for_torch(x)) is not None:
        return cast(A, torch.linear(x, gate_weight, None, None, up_weight, name, tf32))
    kit = kit_of(3, x=x, gate_weight=gate_weight, up_weight=up_weight)
    return cast(A, calls.linear(kit, x, gate_weight, None, None, up_weight, name, tf32)[0])


def grouped_matmul(a: A, b: A, offsets: A) -> A:
    """The products of a mixture of experts, as PyTorch's `grouped_mm`.

    With `a` of [rows, k] and `b` of [groups, k, n], each group of rows meets its own matrix, and rows after the last
    group become zero. With `a` of [m, k] and `b` of [k, n], the groups divide k and the result is [groups, m, n].

    Args:
        offsets: Each group's end, in int32. They are read on the device. Ends that fall or overshoot are clamped.
    """
    if (torch := _for_torch(a)) is not None:
        return cast(A, torch.grouped_matmul(a, b, offsets))
    return cast(A, calls.grouped_matmul(kit_of(3, a=a, b=b, offsets=offsets), a, b, offsets))


def quantize(x: A, block: Pair | None = (1, 128), dtype: object = "e4m3") -> tuple[A, A]:
    """FP8 values, and an f32 scale for each block. A value times its block's scale is the number.

    Args:
        x: Of up to four axes.
        block: Its rows and columns, in the last two axes. None is a whole axis: `(1, None)` gives each row a scale.
        dtype: `"e4m3"` or `"e5m2"`.
    """
    sizes = [size or arguments.WHOLE for size in arguments.pair(block, 1, "block")]
    name = arguments.dtype(dtype, arguments.FP8, "dtype")
    if (torch := _for_torch(x)) is not None:
        return cast(tuple[A, A], torch.quantize(x, sizes, name))
    return calls.quantize(kit_of(1, x=x), x, sizes, name)


def scaled_matmul(
    a: A,
    b: A,
    a_scale: A | float,
    b_scale: A | float,
    *,
    bias: A | None = None,
    out_dtype: object = None,
    fast_accumulation: bool = False,
    offsets: A | None = None,
) -> A:
    """`a @ b + bias` for FP8 matrices of [m, k] and [k, n], in which a value times its scale is the number.

    The f32 scales' shapes say what they cover: one number each; [m, 1] and [1, n]; or [m, ⌈k/128⌉] and
    [⌈k/128⌉, ⌈n/128⌉]. It is fastest when both matrices are contiguous along k.

    Args:
        bias: [n], of the result's type or f32.
        out_dtype: bf16 unless it is f16 or f32.
        fast_accumulation: Leaves the sums in the tensor cores, which keep about 14 bits of them.
        offsets: Divides the rows as in `grouped_matmul`. `b` and `b_scale` then have a leading axis of groups.
    """
    rest = bias, offsets, arguments.out_dtype(out_dtype) or "bfloat16", fast_accumulation
    if (torch := _for_torch(a)) is not None:
        return cast(A, torch.scaled_matmul(a, b, a_scale, b_scale, *rest))
    first, second = (kit_of(1, a=a).as_array(scale, a) for scale in (a_scale, b_scale))
    kit = kit_of(4, a=a, b=b, a_scale=first, b_scale=second, bias=bias, offsets=offsets)
    return cast(A, calls.scaled_matmul(kit, a, b, first, second, *rest))


@overload
def attention(q: A, k: A, v: A, *, return_lse: Literal[False] = False, **options: Any) -> A: ...
@overload
def attention(q: A, k: A, v: A, *, return_lse: Literal[True], **options: Any) -> tuple[A, A]: ...
@overload
def attention(q: A, k: A, v: A, *, return_lse: bool, **options: Any) -> A | tuple[A, A]: ...
def attention(  # type: ignore[misc]
    q: A,
    k: A,
    v: A,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: Pair | None = None,
    mask: A | None = None,
    key_lengths: A | None = None,
    query_offsets: A | None = None,
    key_offsets: A | None = None,
    return_lse: bool = False,
    variant: str = "auto",
) -> A | tuple[A, A]:
    """`softmax(scale * q @ k.mT + mask) @ v`, for arrays of [batch, heads, length, size].

    `k` and `v` may have fewer heads, each serving consecutive heads of `q`. The size is a multiple of 8, up to 256.
    A query that sees no key gives zeros, and a log-sum-exp of −∞. Lengths and offsets are read on the device.

    Args:
        causal: No query sees a key after its own. The last query's own key is the last in use, as in FlashAttention;
            PyTorch's `is_causal` lines up the first.
        scale: By default one over the root of the size.
        window: How many keys a query sees to the left and the right of its own. None is no limit.
        mask: Boolean (true attends) or added. It broadcasts to [batch, heads, queries, keys].
        key_lengths: The used part of each sequence's keys, in int32.
        query_offsets: With `key_offsets`, where packed sequences start: int32, from 0, and one more than there are
            sequences. The arrays are then [tokens, heads, size].
        return_lse: Also gives each query's log-sum-exp, in f32.
        variant: `naive`, `flash`, `mma`, `hopper` or `auto`.
    """
    if (query_offsets is None) != (key_offsets is None):
        raise ValueError("packed sequences need both query_offsets and key_offsets")
    scale, (left, right) = arguments.scale(scale), arguments.pair(window, 0, "window")
    rest = mask, key_lengths, query_offsets, key_offsets, bool(causal), scale, left, right, str(variant)
    if (torch := _for_torch(q)) is not None:
        out, lse = torch.attention(q, k, v, return_lse, *rest)
    else:
        kit = kit_of(
            3, q=q, k=k, v=v, mask=mask, key_lengths=key_lengths, query_offsets=query_offsets, key_offsets=key_offsets
        )
        out, lse = calls.attention(kit, q, k, v, return_lse, *rest)
    return cast("A | tuple[A, A]", (out, lse) if return_lse else out)
