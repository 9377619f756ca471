"""The work that is timed, in plain PyTorch: the same code and values for each device.

Nothing here imports cardless, so that the CPU can run it in a process without it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# One call. It returns its results, so that none of the work can be dropped.
Work = Callable[[], list[Tensor]]


def matmul_operands(dtype: torch.dtype, m: int, k: int, n: int) -> tuple[Tensor, Tensor]:
    def operand(*shape: int) -> Tensor:
        values = torch.randint(-128, 128, shape) if dtype == torch.int8 else torch.randn(shape)
        return values.to(dtype)

    return operand(m, k), operand(k, n)


def matmul(dtype: torch.dtype, m: int, k: int, n: int, device: str) -> Work:
    a, b = (operand.to(device) for operand in matmul_operands(dtype, m, k, n))
    multiply = torch._int_mm if dtype == torch.int8 else torch.matmul
    return lambda: [multiply(a, b)]


def attention(heads: int, tokens: int, width: int, device: str) -> Work:
    q, k, v = (torch.randn(1, heads, tokens, width).half().to(device) for _ in range(3))
    return lambda: [functional.scaled_dot_product_attention(q, k, v, is_causal=True)]


def chain(values: int, device: str) -> Work:
    x, y = torch.randn(values).to(device), torch.randn(values).to(device)
    return lambda: [((x * y + 1).sigmoid() * x - y).relu()]


def softmax(rows: int, columns: int, device: str) -> Work:
    x = torch.randn(rows, columns).to(device)
    return lambda: [x.softmax(-1)]


def layer_norm(rows: int, columns: int, device: str) -> Work:
    x = torch.randn(rows, columns).to(device)
    weight, bias = torch.randn(columns).to(device), torch.randn(columns).to(device)
    return lambda: [functional.layer_norm(x, (columns,), weight, bias)]


def small_ops(count: int, values: int, device: str) -> Work:
    a, b = torch.randn(values).to(device), torch.randn(values).to(device)

    def five() -> list[Tensor]:
        added = a + b
        product = added * a
        positive = product.relu()
        return [added, product, positive, positive - 0.5, positive.sum()]

    return lambda: [result for _ in range(count // 5) for result in five()]


def dependent_ops(count: int, device: str) -> Work:
    """One long chain, which a queue that fuses could take quadratic time over."""
    a, b = torch.rand(16).to(device), torch.rand(16).to(device)

    def work() -> list[Tensor]:
        x = a
        for _ in range(count // 2):
            x = x * a + b
        return [x]

    return work


def resnet_and_images(
    depth: int, batch: int, height: int, width: int
) -> tuple[torch.nn.Module, Tensor]:
    import torchvision  # It takes a second, which the other cases are spared.

    model: torch.nn.Module = torchvision.models.get_model(f"resnet{depth}")
    # A new BatchNorm is nearly the identity, which would hide a wrong epilogue.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            assert module.running_mean is not None
            assert module.running_var is not None
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.normal_(module.bias, std=0.1)
            module.running_mean.normal_(std=0.1)
            module.running_var.uniform_(0.5, 1.5)
    return model.eval(), torch.randn(batch, 3, height, width)


def resnet(depth: int, batch: int, height: int, width: int, device: str) -> Work:
    model, images = resnet_and_images(depth, batch, height, width)
    model, images = model.to(device), images.to(device)
    return torch.no_grad()(lambda: [model(images)])


DECODERS: dict[str, dict[str, Any]] = {
    "Llama": {
        "model_type": "llama",
        "hidden_size": 512,
        "intermediate_size": 1408,
        "num_hidden_layers": 4,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "vocab_size": 4096,
    },
    "odd Llama": {
        "model_type": "llama",
        "hidden_size": 432,
        "intermediate_size": 1157,
        "num_hidden_layers": 5,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "vocab_size": 5003,
    },
    # Without dropout, since each device has its own random numbers.
    "GPT-2": {
        "model_type": "gpt2",
        "n_embd": 400,
        "n_layer": 4,
        "n_head": 5,
        "vocab_size": 3001,
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
    },
    "Mixtral": {
        "model_type": "mixtral",
        "hidden_size": 256,
        "intermediate_size": 448,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_local_experts": 8,
        "vocab_size": 3001,
    },
    # The size that libraries' own tests use.
    "tiny Llama": {
        "model_type": "llama",
        "hidden_size": 32,
        "intermediate_size": 37,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "vocab_size": 99,
    },
}


def decoder_and_tokens(
    name: str, dtype: torch.dtype, batch: int, tokens: int, device: str
) -> tuple[Any, Tensor]:
    """No caller passes a mask: where torch_npu exists, transformers converts it on the CPU too."""
    import transformers  # It takes seconds, which the other cases are spared.

    config = transformers.AutoConfig.for_model(**DECODERS[name], bos_token_id=0, eos_token_id=0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)  # type: ignore[no-untyped-call]
    return model.to(device).eval(), torch.randint(config.vocab_size, (batch, tokens)).to(device)


def prefill(name: str, dtype: torch.dtype, tokens: int, device: str) -> Work:
    model, prompt = decoder_and_tokens(name, dtype, 1, tokens, device)
    return torch.no_grad()(lambda: [model(prompt).logits])


def decoding(name: str, context: int, steps: int, device: str) -> Work:
    """Gives each step's logits. The prefill is left out, as it is slow on many a CPU in fp16."""
    model, prompt = decoder_and_tokens(name, torch.float16, 1, context + 1, device)
    with torch.no_grad():
        cache = model(prompt[:, :-1], use_cache=True).cache

    @torch.no_grad()
    def work() -> list[Tensor]:
        token, logits = prompt[:, -1:], []
        for _ in range(steps):
            logits.append(model(token, cache=cache, use_cache=True).logits)
            token = logits[-1].argmax(-1)
            token.item()  # A real loop reads each token, to know when to stop.
        cache.crop(-steps)
        return logits

    return work


def generation(name: str, context: int, steps: int, device: str) -> Work:
    """Gives each step's logits, from the library's own loop."""
    model, prompt = decoder_and_tokens(name, torch.float32, 1, context, device)
    options = {"max_new_tokens": steps, "eos_token_id": None, "do_sample": False}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    return lambda: list(model.generate(prompt, **options).logits)


def training(name: str, dtype: torch.dtype, batch: int, tokens: int, device: str) -> Work:
    model, text = decoder_and_tokens(name, dtype, batch, tokens, device)
    model.loss_type = "ForCausalLM"  # GPT-2 would warn, and then take this.
    # At a higher rate it would learn the batch by heart, and its gradients turn subnormal.
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5)

    def work() -> list[Tensor]:
        output = model(text, labels=text, use_cache=False)
        output.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [output.loss.detach(), output.logits.detach()]

    return work
