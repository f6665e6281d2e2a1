"""Bad input raises an exception that names the cause."""

import ml_dtypes
import numpy as np
import pytest
import torch
from support import int32
from torch.autograd import forward_ad

import oxgemm
from oxgemm import attention, gated_linear, grouped_matmul, linear, matmul, quantize, scaled_matmul


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape).to(dtype)


def heads(count=2, size=8):
    return ones(1, count, 3, size)


def fp8(*shape):
    return ones(*shape, dtype=torch.float8_e4m3fn)


def slope(q):
    return torch.autograd.grad(attention(q, q, q).sum(), q, create_graph=True)[0]


REFUSALS = [
    (ValueError, r"inner sizes differ: a is \[2, 3\] and b is \[4, 5\]", lambda: matmul(ones(2, 3), ones(4, 5))),
    (ValueError, "don't broadcast", lambda: matmul(ones(2, 3, 3), ones(4, 3, 3))),
    (ValueError, "no scalars", lambda: matmul(ones(), ones(3))),
    (ValueError, "f32.*f16", lambda: matmul(ones(2, 2), ones(2, 2).half())),
    (TypeError, "a is float64", lambda: matmul(ones(2, 2).double(), ones(2, 2).double())),
    (TypeError, "b is float64", lambda: matmul(ones(2, 2).requires_grad_(), ones(2, 2).double())),
    (TypeError, "a is int64", lambda: matmul(ones(2, 2).long(), ones(2, 2).long())),
    (TypeError, "a is complex", lambda: matmul(ones(2, 2).cfloat(), ones(2, 2))),
    (TypeError, "a is int32", lambda: matmul(ones(2, 2).int(), ones(2, 2).int())),
    (TypeError, "weight is bool", lambda: linear(ones(2, 2), ones(2, 2).bool())),
    (TypeError, "b is int32", lambda: matmul(np.ones((2, 2), np.float32), np.ones((2, 2), np.int32))),
    (TypeError, "a is qint8", lambda: matmul(torch.quantize_per_tensor(ones(2, 2), 1.0, 0, torch.qint8), ones(2, 2))),
    (TypeError, "out_dtype is float64", lambda: matmul(ones(2, 2), ones(2, 2), out_dtype=torch.float64)),
    (TypeError, "a is sparse", lambda: matmul(ones(2, 2).to_sparse(), ones(2, 2))),
    (TypeError, "b is a numpy.ndarray", lambda: matmul(ones(2, 2), np.ones((2, 2), np.float32))),
    (TypeError, "b is torch's", lambda: matmul(np.ones((2, 2), np.float32), ones(2, 2))),
    (TypeError, "a is a list", lambda: matmul([[1.0]], ones(1, 1))),
    (TypeError, "b is a NoneType", lambda: matmul(ones(1, 1), None)),
    (TypeError, "a is float64", lambda: matmul(np.ones((2, 2)), np.ones((2, 2)))),
    (TypeError, "masked", lambda: matmul(np.ma.ones((2, 2), np.float32), np.ones((2, 2), np.float32))),
    (ValueError, "unknown variant `fast`", lambda: matmul(ones(2, 2), ones(2, 2), variant="fast")),
    (ValueError, r"out is \[2, 3\], but .* \[2, 2\]", lambda: matmul(ones(2, 2), ones(2, 2), out=ones(2, 3))),
    (ValueError, "overlaps itself", lambda: matmul(ones(2, 2), ones(2, 2), out=ones(2).expand(2, 2))),
    (ValueError, "no gradient", lambda: matmul(ones(2, 2).requires_grad_(), ones(2, 2), out=ones(2, 2))),
    (ValueError, r"\[2, 3\].*\[4, 5\]", lambda: linear(ones(2, 3), ones(4, 5))),
    (ValueError, r"bias.*\[3\].*4", lambda: linear(ones(2, 3), ones(4, 3), ones(3))),
    (ValueError, r"\[4, 2\].*\[2, 4\]", lambda: linear(ones(2, 3), ones(4, 3), residual=ones(4, 2))),
    (ValueError, "no activation 'tanh'", lambda: linear(ones(2, 3), ones(4, 3), activation="tanh")),
    (ValueError, r"\[5, 3\]", lambda: gated_linear(ones(2, 3), ones(4, 3), ones(5, 3))),
    (TypeError, "offsets is float32; .* int32", lambda: grouped_matmul(ones(2, 3), ones(1, 3, 4), ones(1))),
    (TypeError, "mask is int32; .* bool", lambda: attention(heads(), heads(), heads(), mask=ones(3, 3).int())),
    (TypeError, "e4m3; .*e4m3fn", lambda: scaled_matmul(*[np.ones((2, 2), ml_dtypes.float8_e4m3)] * 2, 1, 1)),
    (TypeError, "offsets is int64", lambda: grouped_matmul(ones(2, 3), ones(1, 3, 4), torch.tensor([2]))),
    (ValueError, "offsets", lambda: grouped_matmul(ones(2, 3), ones(2, 3, 4), int32(2))),
    (ValueError, "at least 1", lambda: quantize(ones(2, 3), (0, 128))),
    (TypeError, "e4m3, e5m2", lambda: quantize(ones(2, 3), dtype="int8")),
    (ValueError, r"\[3, 1\]", lambda: scaled_matmul(fp8(2, 16), fp8(16, 4), ones(3, 1), ones(1, 4))),
    (TypeError, "a_scale is a str", lambda: scaled_matmul(fp8(2, 16), fp8(16, 4), "1", ones())),
    (ValueError, "and meta", lambda: matmul(ones(2, 2), ones(2, 2).to("meta"))),
    (ValueError, "multiple of 8", lambda: attention(heads(size=12), heads(size=12), heads(size=12))),
    (ValueError, "heads", lambda: attention(heads(3), heads(), heads())),
    (ValueError, r"\[2, 3, 8\]", lambda: attention(heads()[0], heads()[0], heads()[0])),
    (ValueError, "None for no limit", lambda: attention(heads(), heads(), heads(), window=(-1, 0))),
    (ValueError, "both", lambda: attention(heads(), heads(), heads(), query_offsets=int32(0, 3))),
    (ValueError, "mask", lambda: attention(heads(), heads(), heads(), mask=ones(3, 4))),
    (ValueError, "detach", lambda: attention(heads(), heads(), heads(), mask=ones(3, 3).requires_grad_())),
    (ValueError, "multiply q", lambda: attention(heads(), heads(), heads(), scale=ones().requires_grad_())),
    (TypeError, "must be a number", lambda: attention(heads().requires_grad_(), heads(), heads(), scale="1")),
    (ValueError, "variant `None`", lambda: matmul(ones(2, 2).requires_grad_(), ones(2, 2), variant=None)),
    (ValueError, "out on meta", lambda: matmul(ones(2, 2), ones(2, 2), out=ones(2, 2).to("meta"))),
    (RuntimeError, "FP8 has no", lambda: quantize(ones(1, 2).requires_grad_())[1].backward()),
    (RuntimeError, "FP8 has no", lambda: scaled_matmul(fp8(1, 2), fp8(2, 1), ones().requires_grad_(), 1).backward()),
    (RuntimeError, "no second derivatives", lambda: slope(heads().requires_grad_()).sum().backward()),
    (TypeError, "not a str", lambda: oxgemm.torch.accelerate("gpt2")),
]


@pytest.mark.parametrize("kind, words, call", REFUSALS, ids=[words for _, words, _ in REFUSALS])
def test_the_cause_is_named(device, kind, words, call):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize("shape", [(2, 2), (2, 3, 2, 2, 2)])
def test_an_overlapping_out_is_untouched(device, shape):
    a = ones(*shape)
    with pytest.raises(ValueError, match="overlaps [Aa]"):
        matmul(a, ones(*shape[1:2], 1, 2, 2) if len(shape) > 2 else ones(2, 2), out=a)
    assert (a == 1).all()


def test_an_input_that_is_copied_may_not_overlap_either():
    whole, b = np.arange(8, dtype=np.float32).reshape(4, 2), np.eye(2, dtype=np.float32)
    for a in whole[1::-1], whole[2:0:-1, ::-1], whole[:2].view(">f4"):
        with pytest.raises(ValueError, match="overlaps a"):
            matmul(a, b, out=whole[:2])
    assert matmul(whole[:1:-1], b, out=whole[:2]).tolist() == [[6, 7], [4, 5]]


def test_autocast_takes_no_other_residuals(device):
    with torch.autocast(device, torch.bfloat16):
        assert linear(ones(2, 3), ones(4, 3), residual=ones(2, 4)).dtype == torch.float32
        with pytest.raises(ValueError, match=r"\[2, 1\].*\[2, 4\]"):
            linear(ones(2, 3), ones(4, 3), residual=ones(2, 1))
        with pytest.raises(TypeError, match="residual is float64"):
            linear(ones(2, 3), ones(4, 3), residual=ones(2, 4).double())


def test_a_read_only_out_is_untouched():
    a, out = np.ones((2, 2), np.float32), np.frombuffer(bytes(16), np.float32).reshape(2, 2)
    with pytest.raises(ValueError, match="read-only"):
        matmul(a, a, out=out)
    assert not out.any()


def test_a_tensor_whose_memory_is_gone(device):
    a = ones(4, 4)
    a.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="null pointer"):
        matmul(a, ones(4, 4))


def test_a_tangent_is_not_dropped():
    with forward_ad.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        matmul(forward_ad.make_dual(ones(2, 2), ones(2, 2)), ones(2, 2))


@pytest.mark.gpu
def test_devices_are_not_mixed():
    for a, b in (ones(2, 2), ones(2, 2).cuda()), (ones(2, 2).cuda().requires_grad_(), ones(2, 2)):
        with pytest.raises(ValueError, match="a is on .* and b on .*one device"):
            matmul(a, b)
