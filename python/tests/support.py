"""References in f64, written with PyTorch so that they have gradients."""

import functools
import math
import os
import subprocess
import sys

import torch
import torch.nn.functional as F

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def assert_close(ours, wanted, tolerance=1e-4):
    """Within the tolerance of the whole's size, and one rounding of each element."""
    ours, wanted = torch.as_tensor(ours).detach(), torch.as_tensor(wanted).detach().double()
    size = wanted.square().mean().sqrt().item() if wanted.numel() else 0
    rounding = torch.finfo(ours.dtype).eps / 2
    torch.testing.assert_close(ours.double().cpu(), wanted.cpu(), rtol=rounding, atol=tolerance * size)


def assert_same_gradients(ours, reference, inputs, tolerance=1e-4):
    """Of the results and of their gradients, against `reference` in f64."""
    found = []
    for function, dtype in (ours, None), (reference, torch.float64):
        leaves = [it.detach().to(dtype).requires_grad_() for it in inputs]
        results = function(*leaves)
        results = results if isinstance(results, tuple) else (results,)
        weights = [(torch.arange(it.numel()) % 7 / 4 - 0.6).half().view(it.shape).to(it.dtype) for it in results]
        found.append([*results, *torch.autograd.grad(results, leaves, weights)])
    for mine, wanted in zip(*found, strict=True):
        assert_close(mine, wanted, tolerance)


def linear(x, weight, bias=None, activation=None, residual=0):
    return ACTIVATIONS[activation](F.linear(x, weight, bias)) + residual


def grouped(a, b, ends):
    spans = list(zip([0, *ends], ends, strict=False))
    if b.ndim == 2:
        return torch.stack([a[:, start:end] @ b[start:end] for start, end in spans])
    rows = [a[start:end] @ matrix for (start, end), matrix in zip(spans, b, strict=True)]
    return torch.cat([*rows, a.new_zeros(len(a) - ends[-1], b.shape[-1])])


def attention(q, k, v, causal=False, scale=None, window=(None, None), mask=None, key_lengths=None, return_lse=False):
    k, v = (it.repeat_interleave(q.shape[1] // k.shape[1], 1) for it in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    used = torch.tensor(k.shape[2]) if key_lengths is None else key_lengths.view(-1, 1, 1, 1)
    keys = torch.arange(k.shape[2])
    ahead = keys - (torch.arange(q.shape[2])[:, None] + used - q.shape[2])
    left, right = (math.inf if reach is None else reach for reach in window)
    seen = (keys < used) & (ahead >= -left) & (ahead <= (0 if causal else right))
    if mask is not None:
        seen, scores = (seen & mask, scores) if mask.dtype == torch.bool else (seen, scores + mask)
    scores = scores.masked_fill(~seen, -1e300)
    out = (scores.softmax(-1) * seen) @ v
    return (out, scores.logsumexp(-1)) if return_lse else out


def int32(*values):
    return torch.tensor(values, dtype=torch.int32)


def python(*words, **variables):
    """Runs another interpreter."""
    command = [sys.executable, *words]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600, check=False)
