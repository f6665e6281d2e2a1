"""Accelerated models, against themselves in PyTorch."""

import copy
import functools
import os
import pickle
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from support import assert_close, python
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from oxgemm.torch import FallbackWarning, _functions, accelerate, restore

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 0}
SIZES |= {"initializer_range": 0.2, "bos_token_id": None, "eos_token_id": None}
WIDE = SIZES | {"intermediate_size": 48}
NO_DROPOUT = {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
WINDOW = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}
MODELS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES, **NO_DROPOUT)),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**WIDE)),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**WIDE, num_key_value_heads=2)),
    "qwen2": lambda: transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**WIDE, **WINDOW, num_key_value_heads=1)),
}
PADDINGS = {"none": [1] * 6, "right": [1, 1, 1, 1, 0, 0], "left": [0, 0, 1, 1, 1, 1]}


def twins(family):
    model = MODELS[family]().eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.2)
    ours = copy.deepcopy(model)
    accelerate(ours)
    return ours, model


def tokens(padding):
    return {"input_ids": torch.randint(1, 50, (2, 6)), "attention_mask": torch.tensor([[1] * 6, PADDINGS[padding]])}


class Seen(TorchDispatchMode):
    """The operators that run."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.names.append(function.name())
        return function(*arguments, **options or {})


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("family", MODELS)
def test_logits_and_gradients(device, family, padding):
    (ours, model), inputs = twins(family), tokens(padding)
    logits = [it(**inputs).logits for it in (ours, model.double())]
    assert_close(*logits)
    gradients = []
    for it, out in zip((ours, model), logits, strict=True):
        loss = out[inputs["attention_mask"] == 1].sin().sum()
        gradients.append(torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(it.parameters()))]))
    assert_close(*gradients, 1e-3)


@pytest.mark.parametrize("family", MODELS)
def test_no_product_is_left_to_pytorch_and_each_layer_is_fused(family):
    (ours, _), inputs = twins(family), tokens("right")
    with torch.no_grad(), Seen() as seen:
        ours(**inputs)
    # The rotary embedding's angles are one outer product.
    assert len([name for name in seen.names if name.endswith("mm") or "scaled_dot" in name]) <= (family > "k")
    assert seen.names.count("oxgemm::attention") == 2
    assert seen.names.count("oxgemm::linear") == {"gpt2": 9, "bert": 14, "llama": 13, "qwen2": 13}[family]
    assert len([name for name in seen.names if name in ("aten::gelu", "aten::silu", "aten::tanh")]) == (
        family == "bert"
    )


@pytest.mark.parametrize("padding, cache", [("none", None), ("left", None), ("none", "static"), ("left", "static")])
@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2"])
def test_generate(device, family, padding, cache):
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    inputs = tokens(padding)
    ours, wanted = (it.generate(**inputs, **options, cache_implementation=cache) for it in twins(family))
    assert torch.equal(ours.sequences, wanted.sequences)
    assert_close(torch.stack(ours.logits), torch.stack(wanted.logits))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_several_tokens_after_a_cache(device, family):
    ids, logits = torch.randint(1, 50, (2, 6)), []
    for model in twins(family):
        logits.append(model(ids[:, 3:], past_key_values=model(ids[:, :3]).past_key_values).logits)
    assert_close(*logits)


def test_the_report_and_undo():
    model, ids = MODELS["llama"]().eval(), torch.randint(50, (1, 4))
    other = transformers.LlamaForCausalLM(model.config)
    parameters, state, text, before = list(model.parameters()), model.state_dict(), repr(model), model(ids).logits
    accelerate(model)
    report = accelerate(model)
    assert report.changed["model.layers.1.mlp"] == "LlamaMLP: silu(gate_proj) × up_proj"
    assert {"lm_head", "model.layers.0.self_attn"} < set(report.changed) and "model.norm" in report.left
    assert "2 × LlamaAttention: attention" in str(report)
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert repr(model) == text and other.config._attn_implementation == "sdpa"
    twin = pickle.loads(pickle.dumps(model))
    assert torch.equal(twin(ids).logits, model(ids).logits)
    report.undo(), restore(twin)
    for restored in model, twin:
        with Seen() as seen:
            assert torch.equal(restored(ids).logits, before)
        assert not [name for name in seen.names if "oxgemm" in name]


def test_a_new_process_may_start_with_a_compiled_call_and_runs_a_saved_model(tmp_path):
    """One process for both, since importing PyTorch's compiler takes longer than either."""
    (ours, model), ids = twins("llama"), torch.randint(50, (1, 4))
    torch.save((ours, ids, model(ids).logits), tmp_path / "saved")
    script = """if True:
        import sys, torch, oxgemm
        square = torch.compile(lambda a: oxgemm.matmul(a, a), fullgraph=True, backend="eager")
        assert square(torch.ones(2, 2)).sum() == 8
        model, ids, wanted = torch.load(sys.argv[1], weights_only=False)
        torch.testing.assert_close(model(ids).logits, wanted, rtol=0, atol=1e-3)
    """
    done = python("-c", script, str(tmp_path / "saved"))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("family", ["gpt2", "bert", "llama"])
def test_attention_weights_are_refused_or_given(family, tmp_path):
    (ours, model), ids = twins(family), torch.randint(50, (1, 4))
    with pytest.raises(ValueError, match="never forms the weights"):
        ours(ids, output_attentions=True)
    restore(ours)
    assert not any(module._forward_pre_hooks for module in ours.modules())
    for it in ours, model:
        it.set_attn_implementation("eager")
        it.config.output_attentions = True
    assert "output_attentions" in str(accelerate(ours))
    assert_close(*(torch.stack(it(ids).attentions) for it in (ours, model)))
    ours.save_pretrained(tmp_path)


def test_the_configuration_stays_one(tmp_path):
    model = MODELS["llama"]().eval()
    config, report = model.config, accelerate(model.model)
    view = model.model.config
    config.use_cache = False
    model.resize_token_embeddings(56, mean_resizing=False)
    assert (view.use_cache, view.vocab_size, config.vocab_size) == (False, 56, 56) and view == config == view
    for duplicate in copy.copy(view), copy.deepcopy(view), view.from_dict(view.to_dict()):
        duplicate.vocab_size = 1
    model.model.save_pretrained(tmp_path)
    assert transformers.AutoConfig.from_pretrained(tmp_path).vocab_size == 56
    other = transformers.AutoModelForCausalLM.from_config(view)
    assert (view._attn_implementation, config._attn_implementation) == ("oxgemm", "sdpa")
    accelerate(other).undo(), report.undo()
    assert all(vars(it).get("config", config) is config for it in (*model.modules(), *other.modules()))
    assert config._attn_implementation == "sdpa"


def test_restore_reaches_under_a_parametrisation():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), torch.randn(3, 8)
    wanted = model(x)
    accelerate(model)
    nn.utils.parametrizations.weight_norm(model[0])
    twin = copy.deepcopy(model)
    restore(model)
    for it in model, twin:
        with Seen() as seen:
            assert_close(it(x), wanted)
        assert ("oxgemm::linear" in seen.names) == (it is twin)
    assert type(nn.utils.parametrize.remove_parametrizations(model[0], "weight")) is nn.Linear


@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook"])
def test_a_global_backward_hook_sees_every_module(kind):
    model, seen = nn.Sequential(nn.Linear(8, 8), nn.ReLU()), set()
    accelerate(model)
    with getattr(nn.modules.module, f"register_module_{kind}")(lambda module, *_: seen.add(module)):
        model(torch.randn(3, 8, requires_grad=True)).sum().backward()
    assert seen == set(model.modules())


def test_any_models_linear_layers(device):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU("tanh"), nn.Linear(16, 8), nn.Tanh(), nn.LayerNorm(8))
    x = torch.randn(3, 8)
    wanted, report = model(x), accelerate(model)
    assert report.changed[""] == "Sequential: linear + gelu_tanh" and list(report.left) == ["4"]
    assert_close(model(x), wanted)
    assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(x), wanted)


def test_what_is_left_is_reported():
    odd = transformers.GPT2Model(transformers.GPT2Config(**SIZES | {"hidden_size": 16}))
    report = accelerate(nn.ModuleList([nn.Linear(2, 2).double(), nn.TransformerEncoderLayer(8, 1, 8), odd]))
    assert "float64" in report.left["0"] and "reads the weights itself" in report.left["1.linear1"]
    assert list(accelerate(nn.Sequential(torch.ao.nn.quantized.dynamic.Linear(2, 2))).left) == ["0"]
    assert "4 elements" in report.left["2.h.0.attn"] and "2.h.0.attn.c_attn" in report.changed


@pytest.mark.parametrize(
    "part", ["mlp", "mlp.gate_proj", "mlp.act_fn", "mlp.down_proj", "self_attn", "self_attn.o_proj"]
)
def test_a_hook_sees_and_changes_what_it_did(part):
    inputs, logits = tokens("none"), []
    for model in twins("llama"):
        module = model.model.layers[0].get_submodule(part)
        module.register_forward_hook(lambda module, given, out: (2 * out[0], None) if part == "self_attn" else 2 * out)
        logits.append(model(**inputs).logits)
    assert_close(*logits)


@pytest.mark.parametrize(
    "family, place",
    [("bert", "encoder.layer.0.output.dropout"), ("gpt2", "h.0.mlp.dropout"), ("gpt2", "h.0.attn.resid_dropout")],
)
def test_an_adapter_in_a_dropouts_place_runs(family, place):
    inputs, adapter, logits = tokens("none"), nn.Linear(32, 32), []
    for model in twins(family):
        model.base_model.set_submodule(place, adapter)
        logits.append(model(**inputs).logits)
    assert_close(*logits)


@pytest.mark.parametrize("choice", ["sdpa", "eager"])
@pytest.mark.parametrize("part", ["mlp", "self_attn"])
def test_a_forward_that_is_patched_on_its_class_runs(monkeypatch, part, choice):
    model, inputs = MODELS["llama"]().eval(), tokens("none")
    model.set_attn_implementation(choice)
    kind = type(model.model.layers[0].get_submodule(part))
    stock = kind.forward

    @functools.wraps(stock)
    def doubled(*given, **options):
        out = stock(*given, **options)
        return (2 * out[0], None) if part == "self_attn" else 2 * out

    monkeypatch.setattr(kind, "forward", doubled)
    wanted = model(**inputs).logits
    assert "replaced its forward" in accelerate(model).left[f"model.layers.0.{part}"]
    assert_close(model(**inputs).logits, wanted)


def test_no_attention_gets_masks_that_it_would_misread():
    model, ids = MODELS["llama"]().eval(), torch.randint(1, 50, (2, 6))
    wanted, (first, second) = model(ids).logits, model.model.layers
    for choice, part in ("sdpa", model), ("eager", model.model.layers):
        model.set_attn_implementation(choice)
        accelerate(part), restore(first)
        assert_close(model(ids).logits, wanted)
        restore(model)

    accelerate(model)
    with pytest.raises(ValueError, match="restore the whole model"):
        restore(first)
    assert_close(model(ids).logits, wanted)

    class OwnAttention(type(second.self_attn)):
        def forward(self, attention_mask, **options):
            assert attention_mask.is_floating_point()
            return super().forward(attention_mask=attention_mask, **options)

    second.self_attn.__class__ = OwnAttention
    assert "masks of eager" in accelerate(model).left["model.layers.0.self_attn"]
    assert_close(model(ids).logits, wanted)

    model.config._attn_implementation = "flash_attention_2"
    assert "set it to sdpa" in accelerate(model).left["model.layers.0.self_attn"]
    assert first.self_attn.config is model.config


def test_a_model_and_its_base_agree_on_their_masks():
    model, inputs = MODELS["llama"]().eval(), tokens("left")
    options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True, "disable_compile": True}

    def logits():
        return torch.stack(model.generate(**inputs, **options, cache_implementation="static").logits)

    wanted = logits()
    accelerate(model.model)
    model.set_attn_implementation("eager"), model.set_attn_implementation("sdpa")
    assert_close(logits(), wanted)
    restore(model), model.set_attn_implementation("eager")
    accelerate(model), restore(model.model)
    assert_close(logits(), wanted)


def test_asking_for_hidden_states_leaves_the_layers_fused():
    (ours, model), inputs, names = twins("llama"), tokens("none"), []
    for is_asked in False, True, False:
        with torch.no_grad(), Seen() as seen:
            out = ours(**inputs, output_hidden_states=is_asked)
        names.append(seen.names)
        if is_asked:
            assert_close(
                *map(torch.stack, (out.hidden_states, model(**inputs, output_hidden_states=True).hidden_states))
            )
    assert names[0] == names[2]


def test_one_encoders_states_serve_a_batch():
    model = transformers.GPT2Model(transformers.GPT2Config(**SIZES, add_cross_attention=True)).eval()
    inputs = tokens("none") | {"encoder_hidden_states": torch.randn(1, 3, 32)}
    wanted = model(**inputs)[0]
    accelerate(model)
    assert_close(model(**inputs)[0], wanted)


def test_a_compiled_part_is_not_fused_away():
    (ours, model), inputs, graphs = twins("llama"), tokens("none"), []
    ours.model.layers[0].mlp.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    assert_close(ours(**inputs).logits, model(**inputs).logits)
    assert graphs


def test_fake_tensors_pass_through_a_padded_model():
    (ours, _), inputs = twins("bert"), tokens("right")
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert ours(**{name: mode.from_tensor(it) for name, it in inputs.items()}).logits.shape == (2, 6, 50)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("edit", [None, copy.deepcopy, lambda mask: mask])
def test_a_mask_gives_way_to_its_rule_until_it_is_changed(mode, edit):
    def hide_a_key(module, given, options):
        options["attention_mask"] = edit(options["attention_mask"])
        options["attention_mask"][..., 1] = False

    inputs, logits, (ours, model) = tokens("right"), [], twins("bert")
    for it in model, ours:
        if edit:
            it.bert.encoder.layer[0].attention.self.register_forward_pre_hook(hide_a_key, with_kwargs=True)
        with mode(), mock.patch.object(_functions, "attention", wraps=_functions.attention) as attention:
            logits.append(it(**inputs).logits)
    assert_close(*logits)
    assert (attention.call_args_list[0].args[4] is None) == (edit is None)


def test_an_old_transformers_is_refused_before_anything_changes(monkeypatch):
    model = MODELS["llama"]()
    monkeypatch.setattr("transformers.__version__", "4.52.0")
    with pytest.raises(RuntimeError, match="transformers 5 or later, not 4.52.0"):
        accelerate(model)
    assert type(model.lm_head) is nn.Linear


def test_dropout_is_announced_in_a_compiled_model():
    ours, _ = twins("bert")
    with pytest.warns(FallbackWarning, match="dropout"):
        torch.compile(ours.train().bert.encoder.layer[0], fullgraph=True, backend="eager")(torch.randn(1, 4, 32))


def test_dropout_is_kept_and_its_attention_is_announced():
    (ours, model), inputs, logits = twins("bert"), tokens("right"), []
    for it in ours, model:
        torch.manual_seed(1)
        with pytest.warns(FallbackWarning, match="dropout") if it is ours else torch.enable_grad():
            logits.append(it.train()(**inputs).logits)
    assert_close(*logits)


@pytest.mark.parametrize("family, is_padded", [("gpt2", False), ("bert", False), ("llama", True), ("qwen2", True)])
def test_a_whole_model_is_one_graph_with_our_attention(family, is_padded):
    (ours, model), inputs, masks = twins(family), tokens("left"), []
    if not is_padded:
        del inputs["attention_mask"]

    def backend(graph, _):
        masks.extend(node.args[3] for node in graph.graph.nodes if node.target is torch.ops.oxgemm.attention.default)
        return graph

    with torch.no_grad():
        assert_close(torch.compile(ours, fullgraph=True, backend=backend)(**inputs).logits, model(**inputs).logits)
    assert [mask is not None for mask in masks] == [is_padded] * 2


def test_two_processes_train_together():
    script = str(Path(__file__).with_name("train_together.py"))
    launcher = "-m torch.distributed.run --nnodes 1 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    done = python(
        *launcher.split(), "--local-addr", "127.0.0.1", script, OXGEMM_BACKEND="emulator", GLOO_SOCKET_IFNAME="lo"
    )
    assert done.returncode == 0 and done.stdout.count("agrees") == 2, done.stderr


SENTENCES = [
    "The cat sat on the mat.",
    "GPUs multiply matrices.",
    "A long sum loses a little of each term that it adds, unless its running total is kept in a wider type.",
    "When the ferry was late again, the passengers made tea on the quay and talked about the price of diesel.",
    "She planted beans in May, and by August they had climbed over the shed and into the neighbour's pear tree.",
    "Is it going to rain?",
]


def minilm(sentences):
    name = os.environ.get("OXGEMM_MINILM", "sentence-transformers/all-MiniLM-L6-v2")
    inputs = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(name), inputs


@torch.no_grad()
def embed(model, inputs):
    inputs = inputs.to(model.device)
    return nn.functional.normalize((model(**inputs)[0].double() * inputs["attention_mask"][..., None]).sum(1))


def test_minilm_gives_its_own_embeddings():
    model, inputs = minilm([SENTENCES[1], "Thank you."])
    wanted, report = embed(model, inputs), accelerate(model)
    assert {what.split(":")[0] for what in report.left.values()} == {"Embedding", "LayerNorm"}
    assert_close(embed(model, inputs), wanted)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_minilm_in_16_bits_is_as_accurate_as_in_pytorch(dtype):
    model, inputs = minilm(SENTENCES)
    wanted = embed(model.cuda(), inputs)
    theirs = (embed(model.to(dtype), inputs) - wanted).norm().item()
    accelerate(model)
    ours = (embed(model, inputs) - wanted).norm().item()
    print(f"{dtype}: our error is {ours:.3g}, and PyTorch's {theirs:.3g}")
    assert ours <= 1.25 * theirs
