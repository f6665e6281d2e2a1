"""Results and gradients, against PyTorch's in f64."""

import functools

import pytest
import support
import torch
from support import ACTIVATIONS, assert_close, assert_same_gradients, int32

import oxgemm


def randn(*shapes):
    return [torch.randn(shape) for shape in shapes]


@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 7), (7, 3)),
        ((7,), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 5, 7), (7,)),
        ((2, 5, 7), (7, 3)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((5, 0), (0, 3)),
    ],
)
def test_matmul(device, shapes):
    assert_same_gradients(oxgemm.matmul, torch.matmul, randn(*shapes))


def test_matmul_in_16_bits_with_a_wide_result(device):
    inputs = [it.half() for it in randn((2, 24, 16), (40, 16))]
    assert_same_gradients(lambda a, b: oxgemm.matmul(a, b.T, out_dtype="f32"), lambda a, b: a @ b.T, inputs)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear(device, activation):
    def through(linear):
        return lambda x, weight, bias, residual: linear(
            x.transpose(0, 1), weight, bias, activation=activation, residual=residual
        )

    inputs = randn((3, 2, 16), (5, 16), (5,), (2, 3, 5))
    assert_same_gradients(through(oxgemm.linear), through(support.linear), inputs)


def gated(x, gate, up, activation="silu"):
    return support.linear(x, gate, None, activation) * (x @ up.T)


@pytest.mark.parametrize("activation", ["silu", "gelu_tanh", None])
def test_gated_linear(device, activation):
    pair = (functools.partial(it, activation=activation) for it in (oxgemm.gated_linear, gated))
    assert_same_gradients(*pair, randn((2, 3, 16), (5, 16), (5, 16)))


def test_gradients_through_vmap(device):
    """Its tensors don't say that they require one, so the forward pass keeps nothing."""
    weight, up, bias = randn((5, 8), (5, 8), (5,))

    def ours(x):
        return oxgemm.linear(x, weight, bias, activation="gelu"), oxgemm.gated_linear(x, weight, up)

    def wanted(x):
        return support.linear(x, weight.double(), bias.double(), "gelu"), gated(x, weight.double(), up.double())

    assert_same_gradients(torch.vmap(ours), wanted, randn((2, 3, 8)))


def test_gradients_of_gradients(device):
    def slope(function):
        return lambda *inputs: torch.autograd.grad(function(*inputs).square().sum(), inputs[0], create_graph=True)

    assert_same_gradients(slope(oxgemm.gated_linear), slope(gated), randn((3, 8), (5, 8), (5, 8)))


@pytest.mark.parametrize(
    "shapes, flip", [(((8, 6), (3, 6, 4)), False), (((8, 6), (3, 4, 6)), True), (((4, 8), (8, 3)), False)]
)
def test_groups(device, shapes, flip):
    ends = [2, 2, 5]
    assert_same_gradients(
        lambda a, b: oxgemm.grouped_matmul(a, b.mT if flip else b, int32(*ends)),
        lambda a, b: support.grouped(a, b.mT if flip else b, ends),
        randn(*shapes),
    )


def test_fp8_groups(device):
    a, b = (torch.randint(-3, 4, shape).to(torch.float8_e4m3fn) for shape in ((8, 32), (3, 16, 32)))
    scales = torch.full((8, 1), 0.5), torch.tensor([1.0, 2, 4]).view(3, 1, 1).expand(3, 1, 16)
    ours = oxgemm.scaled_matmul(a, b.mT, *scales, offsets=int32(2, 2, 5), out_dtype="f32")
    assert_close(ours, support.grouped(a.double() * scales[0], b.mT.double() * scales[1], [2, 2, 5]), 0)


OPTIONS = {
    "full": dict,
    "causal": lambda: {"causal": True, "scale": 0.5},
    "window": lambda: {"window": (2, 1)},
    "lengths": lambda: {"key_lengths": int32(3, 9), "causal": True},
    "boolean": lambda: {"mask": torch.rand(2, 1, 5, 9) < 0.5},
    "added": lambda: {"mask": torch.randn(9)},
    "log-sum-exp": lambda: {"return_lse": True, "causal": True},
}


@pytest.mark.parametrize("options", OPTIONS)
def test_attention(device, options):
    def through(attention, options):
        return lambda q, k, v: attention(q.transpose(1, 2), k, v, **options)

    options, inputs = OPTIONS[options](), randn((2, 5, 4, 16), (2, 2, 9, 16), (2, 2, 9, 16))
    assert_same_gradients(through(oxgemm.attention, options), through(support.attention, options), inputs)


def test_a_query_without_keys_adds_nothing_to_the_gradient_of_a_log_sum_exp(device):
    def z_loss(attention, first):
        return lambda q, k: attention(q[:, :, first:], k, k, causal=True, return_lse=True)[1].square()[..., -2:]

    inputs = randn((1, 1, 3, 8), (1, 1, 2, 8))
    assert_same_gradients(z_loss(oxgemm.attention, 0), z_loss(support.attention, 1), inputs)


def test_packed_sequences(device):
    def one_by_one(q, k, v):
        spans = (q[:3], k[:4], v[:4]), (q[3:8], k[4:], v[4:])
        outs = [support.attention(*(it.transpose(0, 1)[None] for it in span), causal=True)[0] for span in spans]
        return torch.cat([*(out.transpose(0, 1) for out in outs), torch.zeros_like(q[8:])])

    ours = functools.partial(oxgemm.attention, query_offsets=int32(0, 3, 8), key_offsets=int32(0, 4, 11), causal=True)
    assert_same_gradients(ours, one_by_one, randn((10, 2, 8), (11, 1, 8), (11, 1, 8)))


def test_attention_in_16_bits(device):
    pair = (functools.partial(it, causal=True) for it in (oxgemm.attention, support.attention))
    assert_same_gradients(*pair, [it.half() for it in randn(*[(1, 2, 70, 64)] * 3)], 1e-2)


def test_autocast(device):
    x, weight, bias, residual = (it.requires_grad_() for it in randn((1, 2, 8, 16), (16, 16), (16,), (1, 2, 8, 16)))
    with torch.autocast(device, torch.bfloat16):
        narrow = oxgemm.linear(x, weight, bias)
        results = narrow, oxgemm.matmul(x, weight), oxgemm.attention(x, narrow, x)
        wide = oxgemm.linear(x, weight, bias, residual=residual)
    assert {it.dtype for it in results} == {torch.bfloat16}
    assert_close(narrow, support.linear(*(it.bfloat16().double() for it in (x, weight, bias))))
    assert torch.equal(wide, narrow + residual)
    wide.sum().backward()
    assert weight.grad.dtype == torch.float32
    assert_close(weight.grad.bfloat16(), x.bfloat16().double().sum((0, 1, 2)).expand(16, 16))


def test_autograd_notices_a_write_to_out(device):
    a, saved = torch.randn(2, 2, requires_grad=True), torch.randn(2, 2)
    product = a * saved
    oxgemm.matmul(torch.ones(2, 2), torch.ones(2, 2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_a_lazily_negated_tensor(device):
    a = torch.randn(3, 3, dtype=torch.cfloat).conj().imag
    assert a.is_neg()
    assert_close(oxgemm.matmul(a, torch.eye(3)), a.resolve_neg())
