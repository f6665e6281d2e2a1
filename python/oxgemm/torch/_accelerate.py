"""Walks a model, and changes the modules that it knows."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from .._core.arguments import name_of
from . import _attention, _config
from ._kit import FLOATS
from ._layers import Accelerated, Linear, Sequential, class_path, is_patched, mixed, unmixed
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

# It makes the masks for its layers.
_WHOLE = "transformers.modeling_utils.PreTrainedModel"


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
    modules = dict(model.named_modules())
    _check_transformers(model)
    restore(model)
    changed: dict[str, str] = {}
    left: dict[str, str] = {}
    closed = {
        part: f"part of a {type(module).__name__}, which reads the weights itself"
        for module in reversed(modules.values())
        if isinstance(module, _CLOSED)
        for part in module.modules()
    }
    strangers = [
        it for it in modules.values() if _attends(it) and (class_path(it) not in _attention.KNOWN or is_patched(it))
    ]
    # What a module can fuse depends on its parts, so they come first.
    for name, module in reversed(modules.items()):
        mixin, kind = _MIXINS.get(class_path(module)), type(module).__name__
        is_attention = class_path(module) in _attention.KNOWN
        if mixin is None and not is_attention:
            # A quantised layer's weights are buffers, or packed away. An adapter only wraps a layer.
            multiplies = kind.endswith("Linear") and not any(isinstance(it, nn.Linear) for it in module.children())
            if multiplies or _attends(module) or next(module.parameters(recurse=False), None) is not None:
                left[name] = f"{kind}: oxgemm has nothing for this class"
        elif obstacle := closed.get(module) or _obstacle(module, strangers):
            left[name] = f"{kind}: {obstacle}"
        elif mixin is None:
            changed[name] = f"{kind}: attention" + (", but not in training, as it has dropout" * _drops(module))
        elif what := _mix_in(module, mixed(mixin, type(module), bool(tf32))):
            changed[name] = f"{kind}: {what}"
    _take_attention(model, [modules[name] for name in changed if class_path(modules[name]) in _attention.KNOWN])
    return Report(dict(reversed(changed.items())), dict(reversed(left.items())), model)


def restore(model: nn.Module) -> None:
    """Takes back what `accelerate` did to a model, or to the one that it is a copy of."""
    holders = [it for it in model.modules() if _config.changes_masks(vars(it).get("config"))]
    if holders and not any(_is_a(it, _WHOLE) for it in holders):
        cause = "this is part of a model that makes its masks for oxgemm, and eager attention would misread them"
        raise ValueError(f"{cause}; restore the whole model")
    for holder in holders:
        # A model around this one may keep the view, and `generate` makes masks by that.
        _config.give_up_choice(holder.config)
    for module in model.modules():
        if isinstance(module, Accelerated):
            module.__class__ = unmixed(type(module))
        if isinstance(config := vars(module).get("config"), _config.View):
            module.config = _config.original_of(config)
        for key in [key for key, hook in module._forward_pre_hooks.items() if hook is _attention.check_call]:
            del module._forward_pre_hooks[key], module._forward_pre_hooks_with_kwargs[key]


def _is_a(module: nn.Module, path: str) -> bool:
    return any(f"{it.__module__}.{it.__name__}" == path for it in type(module).__mro__)


def _attends(module: nn.Module) -> bool:
    """Whether it is attention itself, and doesn't only wrap one that we know."""
    is_wrapper = not _attention.KNOWN.isdisjoint(map(class_path, module.children()))
    return type(module).__name__.endswith("Attention") and not is_wrapper


def _check_transformers(model: nn.Module) -> None:
    if any(class_path(it) in MIXINS or class_path(it) in _attention.KNOWN for it in model.modules()):
        version = sys.modules["transformers"].__version__
        if int(version.partition(".")[0]) < 5:
            raise RuntimeError(f"accelerate needs transformers 5 or later, not {version}: pip install -U transformers")


def _mix_in(module: Any, accelerated: type[Accelerated]) -> str | None:
    module.__class__ = accelerated
    what: str | None = module.fuses()
    if what is None:
        module.__class__ = accelerated.original
    return what


def _obstacle(module: Any, strangers: list[nn.Module]) -> str | None:
    """`strangers` are the model's attentions whose code we don't know."""
    if is_patched(module):
        return "something else has replaced its forward"
    if class_path(module) in _attention.KNOWN:
        config, choice = module.config, module.config._attn_implementation or "eager"
        if choice not in ("sdpa", "eager"):
            return f"it is set to {choice}, which has rules of its own for masks and packing; set it to sdpa"
        if choice == "eager" and any(vars(it).get("config", config) is config for it in strangers):
            return "the model has other attention too, which needs the masks of eager attention"
        size = getattr(module, "head_dim", None) or module.attention_head_size
        if size % 8 or size > 256:
            return f"its heads have {size} elements, and oxgemm's a multiple of 8 up to 256"
        if config.output_attentions:
            return "its configuration asks for output_attentions, and oxgemm never forms the weights"
        parameters = [it for it in module.parameters() if it.dtype == torch.float64]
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
        holders = [module for module in model.modules() if vars(module).get("config") is config]
        view = _config.view_of(config, any(_is_a(module, _WHOLE) for module in holders))
        for module in holders:
            module.config = view
            if _is_a(module, _GPT2):
                module.register_forward_pre_hook(_attention.check_call, with_kwargs=True)
