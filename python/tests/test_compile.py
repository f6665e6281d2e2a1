"""The operators, as compilers see them."""

import pytest
import torch
from support import assert_close, int32

import oxgemm
import oxgemm.torch

ops = torch.ops.oxgemm


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def fp8(*shape):
    return torch.randn(shape).to(torch.float8_e4m3fn)


def heads():
    return torch.randn(2, 3, 2, 8).transpose(1, 2).requires_grad_()


RULES = None, None, None, None, True, None, 2, None, "auto"
CALLS = {
    "matmul": lambda: (leaf(2, 3, 4), leaf(5, 4).T.detach().requires_grad_(), None, False, "auto"),
    "linear": lambda: (leaf(2, 3, 4), leaf(5, 4), leaf(5), leaf(2, 3, 5), leaf(5, 4), "silu", False, True),
    "grouped_matmul": lambda: (leaf(6, 4), leaf(2, 4, 3), int32(2, 5)),
    "quantize": lambda: (torch.randn(130, 3).T, [1, 128], "float8_e4m3fn"),
    "scaled_matmul": lambda: (fp8(3, 16), fp8(4, 16).T, torch.ones(()), torch.ones(()), None, None, "bfloat16", False),
    "attention": lambda: (heads(), heads(), heads(), *RULES),
    "attention_backward": lambda: (
        *(heads().detach() for _ in range(4)),
        torch.ones(2, 2, 3),
        heads().detach(),
        *RULES,
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(device, name, monkeypatch):
    # It looks for changed inputs with `allclose`, which doesn't take FP8.
    allclose = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **options: allclose(a.double(), b.double(), **options))
    assert set(torch.library.opcheck(getattr(ops, name).default, CALLS[name]()).values()) == {"SUCCESS"}


def block(x, weight, experts, ends):
    """It has a transposed weight, whose gradient's real strides must be the declared ones."""
    hidden = oxgemm.linear(x, weight.T, activation="gelu", residual=x)
    q = oxgemm.gated_linear(hidden, weight, weight.T).view(2, -1, 2, 8).transpose(1, 2)
    attended = oxgemm.attention(q, q, q, causal=True, window=(3, None), scale=x.shape[-1] ** -0.5)
    tokens = attended.transpose(1, 2).reshape(-1, 16)
    return oxgemm.matmul(oxgemm.grouped_matmul(tokens, experts.mT, ends), weight.T).sin()


def test_one_graph_forward_and_backward(device):
    # Inductor checks every operator's strides, but on the CPU it takes a minute to compile its own kernels.
    compiled = torch.compile(
        block, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for length in 5, 7:
        inputs = [(torch.randn(shape) / 4).requires_grad_() for shape in ((2, length, 16), (16, 16), (2, 16, 16))]
        outs = [function(*inputs, int32(3, 9)) for function in (compiled, block)]
        for ours, eager in zip(*([out, *torch.autograd.grad(out.sum(), inputs)] for out in outs), strict=True):
            assert_close(ours, eager)


def test_fp8_and_autocast_in_one_graph(device):
    def function(x):
        values, scales = oxgemm.quantize(x, (1, None))
        with torch.autocast(device, torch.bfloat16):
            return oxgemm.scaled_matmul(values, values.T, scales, scales.T), oxgemm.matmul(x, x.T)

    x = torch.randn(4, 32)
    torch.testing.assert_close(torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x))


def test_tensors_without_memory_give_shapes():
    x = torch.empty(2, 3, 4, device="meta")
    assert oxgemm.linear(x, torch.empty(5, 4, device="meta")).shape == (2, 3, 5)
