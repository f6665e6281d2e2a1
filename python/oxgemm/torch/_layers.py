"""What takes the place of a module's `forward`. Each class here is mixed in ahead of the module's own."""

import functools
import itertools
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from . import _attention
from . import _functions as functions

# By the exact class, since a subclass may do anything.
_ACTIVATIONS = {
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.activation.SiLU": "silu",
    "transformers.activations.AccurateGELUActivation": "gelu_tanh",
    "transformers.activations.FastGELUActivation": "gelu_tanh",
    "transformers.activations.GELUActivation": "gelu",
    "transformers.activations.GELUTanh": "gelu_tanh",
    "transformers.activations.NewGELUActivation": "gelu_tanh",
    "transformers.activations.PytorchGELUTanh": "gelu_tanh",
    "transformers.activations.SiLUActivation": "silu",
}


def class_path(thing: object) -> str:
    return f"{type(thing).__module__}.{type(thing).__name__}"


def activation_of(module: object) -> str | None:
    if type(module) is nn.GELU:
        return "gelu" if module.approximate == "none" else "gelu_tanh"
    return _ACTIVATIONS.get(class_path(module))


def can_bypass(*modules: Any) -> bool:
    """Whether nobody would miss the calls of these modules. Asked at every call, since hooks come and go."""
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        return False
    if torch_module._global_backward_hooks or torch_module._global_backward_pre_hooks:
        return False
    for it in modules:
        if it._forward_pre_hooks or it._backward_hooks or it._backward_pre_hooks:
            return False
        if it._forward_hooks and not _has_idle_hooks(it):
            return False
        if "forward" in it.__dict__ or it._compiled_call_impl is not None:
            return False
    return True


def _has_idle_hooks(module: Any) -> bool:
    """After `output_hidden_states`, transformers leaves a hook to collect attention's weights, and ours has none."""
    if class_path(module) not in _attention.KNOWN or module.config._attn_implementation != _attention.NAME:
        return False
    homes = {getattr(hook, "__module__", None) for hook in module._forward_hooks.values()}
    return homes == {"transformers.utils.output_capturing"}


def is_idle(dropout: Any) -> bool:
    """Whether what stands in a dropout's place returns its input. Adapters are often put there."""
    return type(dropout) is nn.Identity or (type(dropout) is nn.Dropout and not (dropout.training and dropout.p > 0))


def is_patched(module: nn.Module) -> bool:
    """Whether its `forward` has been replaced, on itself or on its class."""
    return "forward" in vars(module) or _source_of(type(module).forward) != type(module).__module__


@functools.cache
def _source_of(function: Any) -> str:
    """The Python module that has its code, beneath transformers' own decorators. `__module__` is forged by `wraps`."""
    source: str = getattr(function, "__globals__", {}).get("__name__", "")
    is_theirs = source.partition(".")[0] in ("torch", "transformers", "kernels")
    return _source_of(function.__wrapped__) if is_theirs and hasattr(function, "__wrapped__") else source


def can_fuse(layer: object, *others: Any) -> bool:
    """The same, and whether `layer` is still ours: an adapter may have taken its place."""
    return isinstance(layer, Linear) and can_bypass(layer, *others)


class Accelerated(nn.Module):
    """A module whose class we have changed. Its name, parameters and hooks are as before."""

    original: type[nn.Module]
    mixin: "type[Accelerated]"
    tf32: bool

    def fuses(self) -> str | None:
        """What it does, for the report. None if its parts aren't such that it can."""
        raise NotImplementedError

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # Pickle finds a class by its name, which leads to the original.
        return _blank, (self.mixin, self.original, self.tf32), self.__getstate__()  # type: ignore[no-untyped-call]


_MIXED: dict[object, type[Accelerated]] = {}


def mixed(mixin: type[Accelerated], original: type[nn.Module], tf32: bool) -> type[Accelerated]:
    key = mixin, original, tf32
    if key not in _MIXED:
        # transformers looks modules up by their classes' names.
        members = {"original": original, "mixin": mixin, "tf32": tf32, "__module__": __name__}
        _MIXED[key] = type(original.__name__, (mixin, original), members)
    return _MIXED[key]


def unmixed(kind: type) -> Any:
    """The class as it would be without our part."""
    if not issubclass(kind, Accelerated):
        return kind
    if "mixin" in vars(kind):
        return kind.original
    # A parametrisation has put a class on top of ours. The module's copies share that one, so it is made anew.
    return type(kind.__name__, tuple(map(unmixed, kind.__bases__)), dict(vars(kind)))


def _blank(mixin: type[Accelerated], original: type[nn.Module], tf32: bool) -> Accelerated:
    return object.__new__(mixed(mixin, original, tf32))


class Linear(Accelerated):
    weight: Tensor
    bias: Tensor | None

    def fuses(self) -> str | None:
        return "linear" if self.bias is None else "linear + bias"

    def matrix(self) -> Tensor:
        """The weight as [outputs, inputs]."""
        return self.weight

    def fused(
        self, x: Tensor, activation: str | None = None, residual: Tensor | None = None, up: Tensor | None = None
    ) -> Any:
        return functions.linear(x, self.matrix(), self.bias, residual, up, activation, self.tf32)

    def forward(self, input: Tensor) -> Any:
        return self.fused(input)


class Sequential(Accelerated):
    def fuses(self) -> str | None:
        modules = list(self._modules.values())
        found = [activation_of(it) for layer, it in itertools.pairwise(modules) if isinstance(layer, Linear)]
        return ", ".join(f"linear + {activation}" for activation in found if activation) or None

    def forward(self, input: Any) -> Any:
        modules: list[Any] = list(self._modules.values())
        while modules:
            module = modules.pop(0)
            activation = activation_of(modules[0]) if modules else None
            if activation is not None and can_fuse(module, modules[0]):
                input, modules = module.fused(input, activation), modules[1:]
            else:
                input = module(input)
        return input
