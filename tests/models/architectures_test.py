"""Small random models from unmodified libraries, against the CPU and with no fallback."""

import copy
import functools

import diffusers
import pytest
import torch
import torchvision
import transformers as hf
from diffusers.models.activations import GEGLU
from support import cast_floats, to_npu
from torch import nn
from torch.utils._pytree import tree_leaves

import cardless

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4}
DECODER = SIZES | {"vocab_size": 99, "num_key_value_heads": 2, "pad_token_id": 0}


def text(length=11):
    ids = torch.randint(3, 99, (2, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER)), text()


def qwen_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    config = hf.Qwen3MoeConfig(**DECODER, **experts, output_router_logits=True)
    return hf.Qwen3MoeForCausalLM(config), text()


def bert():
    return hf.BertForMaskedLM(hf.BertConfig(vocab_size=99, **SIZES)), text()


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    config = hf.T5Config(vocab_size=99, decoder_start_token_id=0, **sizes)
    return hf.T5ForConditionalGeneration(config), text(40)


def vit():
    model = hf.ViTForImageClassification(hf.ViTConfig(image_size=24, patch_size=8, **SIZES))
    inputs = {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.tensor([0, 1])}
    return model, inputs | {"interpolate_pos_encoding": True}


def whisper():
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    sizes = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    tokens = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}
    config = hf.WhisperConfig(vocab_size=99, d_model=32, max_source_positions=30, **sizes, **tokens)
    inputs = {"input_features": torch.randn(2, 80, 60), "labels": text()["labels"]}
    return hf.WhisperForConditionalGeneration(config), inputs


def mobilenet():
    model = torchvision.models.mobilenet_v3_small(num_classes=10)
    images = torch.randn(8, 3, 64, 64)
    # Fresh statistics would let the signal die away.
    torch.optim.swa_utils.update_bn([images], model)
    return model, {"x": images[:2]}


def lstm():
    return nn.LSTM(9, 20, num_layers=2, bidirectional=True), {"input": torch.randn(7, 3, 9)}


def unet():
    model = diffusers.UNet2DConditionModel(
        block_out_channels=(16, 32),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=12,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    )
    inputs = {"sample": torch.randn(2, 4, 8, 8), "encoder_hidden_states": torch.randn(2, 5, 12)}
    return model, inputs | {"timestep": torch.tensor([3, 70])}


def passes(model, inputs):
    """The output and all gradients, each as one vector on the host."""
    result = model(**inputs)
    output = result.logits if hasattr(result, "logits") else tree_leaves(result)[0]
    loss = result.loss if hasattr(result, "loss") else output.float().square().mean()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    vectors = [output.detach()], gradients
    return [torch.cat([t.cpu().double().flatten() for t in tensors]) for tensors in vectors]


def geglu(layer, hidden):
    """diffusers calls npu_geglu even for CPU tensors, and asks it for the tanh form."""
    value, gate = layer.proj(hidden).chunk(2, -1)
    return value * nn.functional.gelu(gate, approximate="tanh")


@functools.cache
def on_the_cpu(make, dtype):
    torch.manual_seed(0)
    model, inputs = make()
    model, inputs = model.eval().to(dtype), cast_floats(inputs, dtype)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GEGLU, "forward", geglu)
        return model, inputs, passes(model, inputs)


def distance(a, b):
    return float((a - b).norm() / b.norm())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("make", [llama, qwen_moe, bert, t5, vit, whisper, mobilenet, lstm, unet])
def test_forward_and_backward(make, dtype, mode):
    model, inputs, expected = on_the_cpu(make, dtype)
    exact = on_the_cpu(make, torch.float32)[2]
    actual = passes(copy.deepcopy(model).npu(), to_npu(inputs))
    assert cardless.stats()["fallback"] == {}
    assert bool(cardless.stats()["jit"]) == (mode == "jit")
    for ours, theirs, truth in zip(actual, expected, exact, strict=True):
        # In bfloat16 the CPU is itself off, by about as much as is allowed here.
        assert distance(ours, truth) < 1e-4 + 2 * distance(theirs, truth)


@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 3, "repetition_penalty": 1.3}, {"cache_implementation": "static"}],
    ids=["greedy", "beams", "static cache"],
)
def test_llama_generates_the_cpus_tokens(options, mode):
    model, inputs = llama()
    ids, mask = inputs["input_ids"], inputs["attention_mask"].flip(1)
    options = options | {"max_new_tokens": 12, "disable_compile": True}
    expected = model.eval().generate(ids, attention_mask=mask, **options)
    actual = model.npu().generate(ids.npu(), attention_mask=mask.npu(), **options)
    assert actual.tolist() == expected.tolist()
    assert cardless.stats()["fallback"] == {}
    assert "aten::_scaled_dot_product_fused_attention_overrideable" in cardless.stats()[mode]


def test_sampling_repeats_with_its_seed(mode):
    model, inputs = llama()
    model = model.eval().npu().bfloat16()

    def sampled(seed):
        torch.manual_seed(seed)
        options = {"do_sample": True, "top_k": 20, "top_p": 0.9, "max_new_tokens": 9}
        return model.generate(inputs["input_ids"].npu(), **options).tolist()

    assert sampled(1) == sampled(1) != sampled(2)
    assert cardless.stats()["fallback"] == {}


def test_training_mode_draws_dropout_on_plugins(mode):
    model, inputs = bert()
    first, second = (passes(model.train().npu(), to_npu(inputs))[1] for _ in range(2))
    assert 0 < distance(first, second) < 1
    assert cardless.stats()["fallback"] == {}
