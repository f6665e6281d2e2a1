"""Our attention as one of transformers' implementations. It takes the masks that are made for `sdpa`."""

import warnings
from typing import Any

import torch
from torch import Tensor

from . import _functions as functions

NAME = "oxgemm"

KNOWN = {
    "transformers.models.bert.modeling_bert.BertCrossAttention",
    "transformers.models.bert.modeling_bert.BertSelfAttention",
    "transformers.models.gpt2.modeling_gpt2.GPT2Attention",
    "transformers.models.llama.modeling_llama.LlamaAttention",
    "transformers.models.qwen2.modeling_qwen2.Qwen2Attention",
}


class FallbackWarning(RuntimeWarning):
    """An accelerated model has left a call to PyTorch."""


def register() -> None:
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(NAME, _attend)
    AttentionMaskInterface.register(NAME, _mask)
    # So marked, it runs while a model is traced. As a decorator this would import the compiler for everyone.
    torch.compiler.assume_constant_result(_announce_dropout)


def _announce_dropout() -> None:
    cause = "oxgemm's attention has no dropout, so PyTorch's runs while the model trains"
    warnings.warn(f"{cause}; set the attention's dropout to 0 for ours", FallbackWarning, stacklevel=1)


def check_call(module: Any, given: object, options: dict[str, Any]) -> None:
    """Refuses a call that asks our attention for its weights. It has the form of a forward pre-hook."""
    config = getattr(module, "config", None)
    is_asked = options.get("output_attentions", getattr(config, "output_attentions", False))
    if is_asked and getattr(config, "_attn_implementation", NAME) == NAME:
        raise ValueError("oxgemm's attention never forms the weights; for output_attentions, restore the model")


def _stamp(mask: Tensor) -> tuple[int, int]:
    """It differs for a copy, and after a change in place."""
    return id(mask), -1 if mask.is_inference() else mask._version


def _mask(**options: Any) -> Any:
    """A mask is slower than a rule. So where we know the rule behind one, we note it on the mask."""
    # PyTorch 2.11 can't trace an import from transformers' lazy top module.
    from transformers.masking_utils import bidirectional_mask_function, causal_mask_function, sdpa_mask

    rule, padding = options.get("mask_function"), options.get("attention_mask")
    if torch.compiler.is_compiling():
        # Here a mask can have no note, and transformers 5.17 makes one even where nothing is padded.
        is_square = options.get("q_length") == options["kv_length"]
        is_causal = rule is causal_mask_function and is_square and options.get("allow_is_causal_skip")
        is_full = rule is bidirectional_mask_function and options.get("allow_is_bidirectional_skip")
        return None if padding is None and (is_causal or is_full) else sdpa_mask(**options)
    # A tensor that is made in inference mode doesn't count its changes.
    with torch.inference_mode(False):
        mask: Any = sdpa_mask(**options)
    is_real = type(mask) is Tensor
    if not is_real or mask.is_inference() or (mask.is_cuda and torch.cuda.is_current_stream_capturing()):
        return mask
    if rule is causal_mask_function:
        # A static cache's offset is a tensor, and its last keys are not in use.
        first_query, first_key = options.get("q_offset"), options.get("kv_offset", 0)
        if isinstance(first_query, int) and first_query + mask.shape[2] == first_key + mask.shape[3]:
            mask.oxgemm_note = _stamp(mask), "causal" if padding is None else "causal and mask", None
    elif rule is bidirectional_mask_function and padding is not None:
        keys = mask[:, 0, 0]
        if bool((keys[:, 1:] <= keys[:, :-1]).all()):
            mask.oxgemm_note = _stamp(mask), None, keys.sum(1, dtype=torch.int32)
    return mask


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    check_call(module, (), options)
    if dropout > 0:
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        _announce_dropout()
        given = module, query, key, value, attention_mask, dropout, scaling, is_causal
        return sdpa_attention_forward(*given, **options)[0], None

    if key.shape[0] != query.shape[0]:
        # One encoder's states may serve a whole batch.
        key, value = (it.expand(query.shape[0], -1, -1, -1) for it in (key, value))
    mask, lengths, causal, queries = attention_mask, None, False, query.shape[2]
    if mask is None:
        if queries > 1 and (getattr(module, "is_causal", True) if is_causal is None else is_causal):
            # As for `sdpa`, the first query goes with the first key: any more keys are an empty part of the cache.
            causal, key, value = True, key[:, :, :queries], value[:, :, :queries]
    elif not isinstance(mask, Tensor) or mask.ndim != 4:
        raise ValueError("this mask was made for another attention; accelerate the whole model, which makes the masks")
    elif mask.shape[-1] != key.shape[2]:
        mask = mask[..., : key.shape[2]]
    elif not torch.compiler.is_compiling() and (note := getattr(mask, "oxgemm_note", None)) and note[0] == _stamp(mask):
        _, rule, lengths = note
        causal, mask = rule is not None, None if rule == "causal" or lengths is not None else mask
    out, _ = functions.attention(
        query, key, value, False, mask, lengths, None, None, causal, scaling, None, None, "auto"
    )
    return out.transpose(1, 2), None
