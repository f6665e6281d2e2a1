"""The layers of transformers' GPT-2, BERT, Llama and Qwen2. Nothing here imports transformers.

Whenever a layer can't fuse, its own `forward` runs, and that calls our linear layers one by one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._attention import KNOWN
from ._layers import Accelerated, Linear, activation_of, can_bypass, can_fuse, class_path, is_idle, is_patched


class Conv1D(Linear):
    def matrix(self) -> Tensor:
        return self.weight.T

    def forward(self, x: Tensor) -> Any:
        return self.fused(x)


class Mlp(Accelerated):
    """A feed-forward part that can add its block's residual."""

    def is_fusable(self) -> bool:
        raise NotImplementedError

    def fused(self, x: Tensor, residual: Tensor | None) -> Any:
        raise NotImplementedError


class Gpt2Mlp(Mlp):
    def fuses(self: Any) -> str | None:
        activation = activation_of(self.act)
        return f"c_fc + {activation}" if activation and isinstance(self.c_fc, Linear) else None

    def is_fusable(self: Any) -> bool:
        return activation_of(self.act) is not None and can_fuse(self.c_fc, self.act)

    def fused(self: Any, x: Tensor, residual: Tensor | None) -> Any:
        hidden = self.c_fc.fused(x, activation_of(self.act))
        if is_idle(self.dropout) and can_fuse(self.c_proj, self.dropout):
            return self.c_proj.fused(hidden, None, residual)
        return _plus(self.dropout(self.c_proj(hidden)), residual)

    def forward(self: Any, hidden_states: Tensor) -> Any:
        return self.fused(hidden_states, None) if self.is_fusable() else self.original.forward(self, hidden_states)


class GatedMlp(Mlp):
    def fuses(self: Any) -> str | None:
        activation = activation_of(self.act_fn)
        return f"{activation}(gate_proj) × up_proj" if activation and self.has_plain_pair() else None

    def has_plain_pair(self: Any) -> bool:
        return isinstance(self.gate_proj, Linear) and isinstance(self.up_proj, Linear) and self.up_proj.bias is None

    def is_fusable(self: Any) -> bool:
        is_known = activation_of(self.act_fn) is not None and self.has_plain_pair()
        return bool(is_known and can_bypass(self.gate_proj, self.up_proj, self.act_fn))

    def fused(self: Any, x: Tensor, residual: Tensor | None) -> Any:
        hidden = self.gate_proj.fused(x, activation_of(self.act_fn), None, self.up_proj.matrix())
        if can_fuse(self.down_proj):
            return self.down_proj.fused(hidden, None, residual)
        return _plus(self.down_proj(hidden), residual)

    def forward(self: Any, x: Tensor) -> Any:
        return self.fused(x, None) if self.is_fusable() else self.original.forward(self, x)


class Block(Accelerated):
    def fuses(self) -> str | None:
        return "attention + residual, mlp + residual" if isinstance(self.mlp, Mlp) else None

    def add_attention(
        self, attention: Any, last: Sequence[str], residual: Tensor, /, *given: object, **options: object
    ) -> Any:
        """`last` names the attention's output projection, and any dropout that follows it."""
        is_known = not torch.compiler.is_compiling() and class_path(attention) in KNOWN and not is_patched(attention)
        parts = [getattr(attention, name) for name in last] if is_known else []
        if not (is_known and all(map(is_idle, parts[1:])) and can_fuse(*parts, attention)):
            return residual + attention(*given, **options)[0]
        # Its own `forward` runs, on a stand-in whose projection adds the residual. Other threads see no change.
        stand_in = object.__new__(type(attention))
        vars(stand_in).update(vars(attention), **{last[0]: lambda x: parts[0].fused(x, None, residual)})
        return stand_in.forward(*given, **options)[0]

    def add_mlp(self: Any, x: Tensor, residual: Tensor) -> Any:
        if isinstance(self.mlp, Mlp) and self.mlp.is_fusable() and can_bypass(self.mlp):
            return self.mlp.fused(x, residual)
        return residual + self.mlp(x)


class Gpt2Block(Block):
    def forward(
        self: Any,
        hidden_states: Tensor,
        cache: object = None,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        *others: object,
        **options: Any,
    ) -> Any:
        if others or encoder_hidden_states is not None:
            given = hidden_states, cache, attention_mask, encoder_hidden_states, *others
            return self.original.forward(self, *given, **options)
        options.pop("encoder_attention_mask", None)
        # The cache's keyword has changed between versions, and its place has not.
        cached = () if cache is None else (cache,)
        given = self.attn, ("c_proj", "resid_dropout"), hidden_states, self.ln_1(hidden_states), *cached
        hidden_states = self.add_attention(*given, attention_mask=attention_mask, **options)
        return self.add_mlp(self.ln_2(hidden_states), hidden_states)


class DecoderLayer(Block):
    def forward(self: Any, hidden_states: Tensor, *others: object, **options: Any) -> Any:
        if others or "attention_mask" not in options:
            return self.original.forward(self, hidden_states, *others, **options)
        normal = self.input_layernorm(hidden_states)
        hidden_states = self.add_attention(self.self_attn, ("o_proj",), hidden_states, hidden_states=normal, **options)
        return self.add_mlp(self.post_attention_layernorm(hidden_states), hidden_states)


class BertIntermediate(Accelerated):
    def fuses(self: Any) -> str | None:
        activation = activation_of(self.intermediate_act_fn)
        return f"dense + {activation}" if activation and isinstance(self.dense, Linear) else None

    def forward(self: Any, hidden_states: Tensor) -> Any:
        activation = activation_of(self.intermediate_act_fn)
        if activation is not None and can_fuse(self.dense, self.intermediate_act_fn):
            return self.dense.fused(hidden_states, activation)
        return self.original.forward(self, hidden_states)


class BertOutput(Accelerated):
    def fuses(self) -> str | None:
        return "dense + residual" if isinstance(self.dense, Linear) else None

    def forward(self: Any, hidden_states: Tensor, input_tensor: Tensor) -> Any:
        if is_idle(self.dropout) and can_fuse(self.dense, self.dropout):
            return self.LayerNorm(self.dense.fused(hidden_states, None, input_tensor))
        return self.original.forward(self, hidden_states, input_tensor)


def _plus(x: Tensor, residual: Tensor | None) -> Tensor:
    return x if residual is None else residual + x


def _in(model: str, classes: dict[str, type[Accelerated]]) -> dict[str, type[Accelerated]]:
    return {f"transformers.models.{model}.modeling_{model}.{name}": mixin for name, mixin in classes.items()}


MIXINS: dict[str, type[Accelerated]] = {
    "transformers.pytorch_utils.Conv1D": Conv1D,
    **_in("gpt2", {"GPT2MLP": Gpt2Mlp, "GPT2Block": Gpt2Block}),
    **_in("bert", {"BertIntermediate": BertIntermediate, "BertOutput": BertOutput, "BertSelfOutput": BertOutput}),
    **_in("llama", {"LlamaMLP": GatedMlp, "LlamaDecoderLayer": DecoderLayer}),
    **_in("qwen2", {"Qwen2MLP": GatedMlp, "Qwen2DecoderLayer": DecoderLayer}),
}
