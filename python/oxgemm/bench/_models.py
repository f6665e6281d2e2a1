"""Whole models of transformers with random weights, beside themselves in eager PyTorch with its default attention."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..torch import accelerate
from ._case import COMPILED, DEVICE, Case, Row, Side, Verdict, as_close, fitted, rms

EAGER = "eager PyTorch"


def _gpt2() -> list[Any]:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_layer": fitted(12, 1), "n_embd": fitted(768, 64), "n_head": fitted(12, 2)}
    words = fitted(50257, 99)
    with torch.device(DEVICE):
        model = GPT2LMHeadModel(GPT2Config(**sizes, vocab_size=words, bos_token_id=0, eos_token_id=0)).eval()
        return [model, torch.randint(words, (fitted(8, 1), fitted(1024, 24)))]


def _llama(backward: bool) -> list[Any]:
    """The layers alone: the tokens come embedded, and no logits are made."""
    from transformers import LlamaConfig, LlamaModel

    config = LlamaConfig(
        vocab_size=8,
        hidden_size=fitted(4096, 128),
        intermediate_size=fitted(14336, 96),
        num_hidden_layers=fitted(4, 1),
        num_attention_heads=fitted(32, 4),
        num_key_value_heads=fitted(8, 1),
        max_position_embeddings=8192,
    )
    with torch.device(DEVICE):
        shape = 1, fitted(8192, 24), config.hidden_size
        return [LlamaModel(config).bfloat16(), *(torch.randn(shape).bfloat16() for _ in range(1 + backward))]


def _run(model: Any, x: Tensor, d_out: Tensor | None = None, **options: Tensor) -> Sequence[Tensor]:
    """The output, and with its gradient those of the input and of the layers' matrices."""
    if d_out is not None:
        x = x.detach().requires_grad_()
    with torch.set_grad_enabled(d_out is not None):
        out = model(**{"inputs_embeds" if x.is_floating_point() else "input_ids": x}, use_cache=False, **options)[0]
    if d_out is None:
        return [out]
    leaves = [x, *model.layers.parameters(), *model.norm.parameters()]
    return [out.detach(), *(it for it in torch.autograd.grad(out, leaves, d_out) if it.ndim > 1)]


def _side(change: Callable[[Any], object]) -> Side:
    def prepare(model: Any, *inputs: Tensor) -> Callable[[], Sequence[Tensor]]:
        twin = copy.deepcopy(model, {id(it): it for it in model.parameters()})
        change(twin)
        return functools.partial(_run, twin, *inputs)

    return prepare


def _compile_layers(model: Any) -> None:
    """All layers then share one compilation."""
    for layer in model.layers if hasattr(model, "layers") else model.transformer.h:
        layer.compile(dynamic=False)


def _judge_f32(inputs: Sequence[Any], peers: Mapping[str, Any]) -> Callable[[Any], Verdict]:
    wanted = peers[EAGER][0]
    return lambda ours: Verdict(
        (ours[0] - wanted).abs().max().nan_to_num(torch.inf).item() / rms(wanted),
        1e-4,
        "of the size of PyTorch's logits",
    )


def _judge_16_bits(inputs: Sequence[Any], peers: Mapping[str, Any]) -> Callable[[Any], Verdict]:
    model, *tensors = inputs
    # Given a mask, PyTorch has a kernel for f32 with shared key heads. Otherwise it forms all the scores.
    causal = torch.ones(1, 1, *[tensors[0].shape[1]] * 2, dtype=torch.bool, device=DEVICE).tril()
    wanted = _run(copy.deepcopy(model).float(), *(it.float() for it in tensors), attention_mask=causal)
    return as_close(wanted, peers[EAGER])


def cases() -> Iterator[Case]:
    peers = {EAGER: _side(lambda model: None), COMPILED: _side(_compile_layers)}
    llama = f"{fitted(4, 1)} layers, {fitted(8192, 24)} tokens"
    for group, name, dtype, inputs, judge in (
        ("GPT-2, forward", f"{fitted(8, 1)} × {fitted(1024, 24)} tokens", "f32", _gpt2, _judge_f32),
        ("Llama 3 8B, forward", llama, "bf16", functools.partial(_llama, False), _judge_16_bits),
        ("Llama 3 8B, forward and backward", llama, "bf16", functools.partial(_llama, True), _judge_16_bits),
    ):
        yield Case(name, dtype, None, inputs, judge, [Row(group, _side(accelerate), [EAGER])], peers, "events")
