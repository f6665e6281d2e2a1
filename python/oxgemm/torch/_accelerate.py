"""Walks a model, and changes the modules that it knows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from .._core.arguments import name_of
from . import _attention, _config
from ._kit import FLOATS
from ._layers import Accelerated, Linear, Sequential, class_path, mixed, unmixed
from ._models import MIXINS

_MIXINS: dict[str, type[Accelerated]] = {
    "torch.nn.modules.linear.Linear": Linear,
    "torch.nn.modules.container.Sequential": Sequential,
    **MIXINS,
}

# Their `forward` may pass their layers' weights to PyTorch's own kernels, and never call the layers.
_CLOSED = (nn.MultiheadAttention, nn.TransformerEncoderLayer)

# It keeps `output_attentions` from its layers, so a hook has to look for that.
_GPT2 = "transformers.models.gpt2.modeling_gpt2.GPT2Model"


@dataclass(frozen=True, eq=False)
class Report:
    """What `accelerate` did, by the names that `named_modules` gives. It prints as a summary."""

    changed: dict[str, str]
    """What each module now runs on our kernels."""
    left: dict[str, str]
    """Why a module that has weights, or is attention, stays with PyTorch."""
    _model: nn.Module = field(repr=False)

    def undo(self) -> None:
        """Gives the model back to PyTorch."""
        restore(self._model)

    def __str__(self) -> str:
        lines = []
        for heading, modules in ("On oxgemm", self.changed), ("Left to PyTorch", self.left):
            lines.append(f"{heading}:" if modules else f"{heading}: nothing")
            lines += [f"{count:5} × {what}" for what, count in Counter(modules.values()).items()]
        return "\n".join(lines)


def accelerate(model: nn.Module, *, tf32: bool = False) -> Report:
    """Moves a model's linear layers and attention onto our kernels, in place.

    It takes `nn.Linear` in any model, and fuses an activation that follows one in an `nn.Sequential`. In
    transformers' GPT-2, BERT, Llama and Qwen2 it also takes attention, and fuses activations, gates and residuals.
    Parameters, buffers, hooks and the `state_dict` stay as they were.

    Args:
        tf32: Lets f32 layers round their inputs to 11 significant bits. PyTorch's setting for that is not read.

    Returns:
        What was changed and what was left. Its `undo()`, or `restore(model)`, takes the changes back.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    restore(model)
    modules = dict(model.named_modules())
    changed: dict[str, str] = {}
    left: dict[str, str] = {}
    closed = {
        part: f"part of a {type(module).__name__}, which reads the weights itself"
        for module in reversed(modules.values())
        if isinstance(module, _CLOSED)
        for part in module.modules()
    }
    # What a module can fuse depends on its parts, so they come first.
    for name, module in reversed(modules.items()):
        mixin, kind = _MIXINS.get(class_path(module)), type(module).__name__
        is_attention = class_path(module) in _attention.KNOWN
        if mixin is None and not is_attention:
            # A quantised layer's weights are buffers, or packed away. An adapter only wraps a layer.
            multiplies = kind.endswith("Linear") and not any(isinstance(it, nn.Linear) for it in module.children())
            attends = kind.endswith("Attention") and _attention.KNOWN.isdisjoint(map(class_path, module.children()))
            if multiplies or attends or next(module.parameters(recurse=False), None) is not None:
                left[name] = f"{kind}: oxgemm has nothing for this class"
        elif obstacle := closed.get(module) or _obstacle(module):
            left[name] = f"{kind}: {obstacle}"
        elif mixin is None:
            changed[name] = f"{kind}: attention" + (", but not in training, as it has dropout" * _drops(module))
        elif what := _mix_in(module, mixed(mixin, type(module), tf32)):
            changed[name] = f"{kind}: {what}"
    _take_attention(model, [modules[name] for name in changed if class_path(modules[name]) in _attention.KNOWN])
    return Report(dict(reversed(changed.items())), dict(reversed(left.items())), model)


def restore(model: nn.Module) -> None:
    """Takes back what `accelerate` did to a model, or to the one that it is a copy of."""
    for module in model.modules():
        if isinstance(module, Accelerated):
            module.__class__ = unmixed(type(module))
        if isinstance(config := vars(module).get("config"), _config.View):
            module.config = _config.original_of(config)
        for key in [key for key, hook in module._forward_pre_hooks.items() if hook is _attention.check_call]:
            del module._forward_pre_hooks[key], module._forward_pre_hooks_with_kwargs[key]


def _mix_in(module: Any, accelerated: type[Accelerated]) -> str | None:
    module.__class__ = accelerated
    what: str | None = module.fuses()
    if what is None:
        module.__class__ = accelerated.original
    return what


def _obstacle(module: Any) -> str | None:
    if class_path(module) in _attention.KNOWN:
        size = getattr(module, "head_dim", None) or module.attention_head_size
        if size % 8 or size > 256:
            return f"its heads have {size} elements, and oxgemm's a multiple of 8 up to 256"
        if module.config.output_attentions:
            return "its configuration asks for output_attentions, and oxgemm never forms the weights"
        parameters = [it for it in module.parameters() if it.dtype == torch.float64]
    elif "forward" in module.__dict__:
        return "something else has replaced its forward"
    else:
        parameters = list(module.parameters(recurse=False))
    for parameter in parameters:
        if parameter.dtype not in FLOATS:
            return f"its weights are {name_of(parameter.dtype)}"
        if type(parameter) is not nn.Parameter or parameter.layout != torch.strided:
            return "its weights are no plain dense tensors"
    return None


def _drops(attention: Any) -> bool:
    rates = [part.p for name, part in attention.named_children() if name in ("dropout", "attn_dropout")]
    return any(rate > 0 for rate in [*rates, getattr(attention, "attention_dropout", 0)])


def _take_attention(model: nn.Module, attentions: list[Any]) -> None:
    for config in {id(attention.config): attention.config for attention in attentions}.values():
        view = _config.view_of(config)
        for module in model.modules():
            if vars(module).get("config") is config:
                module.config = view
                if any(f"{it.__module__}.{it.__name__}" == _GPT2 for it in type(module).__mro__):
                    module.register_forward_pre_hook(_attention.check_call, with_kwargs=True)
