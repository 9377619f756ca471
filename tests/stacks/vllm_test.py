"""vLLM with vllm-ascend, against transformers on the CPU: tools/stack vllm"""

import json
import re
import signal
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
import stack_support
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# On Arm, vllm-ascend's binding of CPUs would rewrite the host's interrupt affinities.
NO_BINDING = {"enable_cpu_binding": False}
# vLLM drops the results of its warm-up, and of all ranks but one, while a second stream is still
# copying them. The sanitizer is right about that, but nothing reads the copies.
SUPPRESSIONS = "reused-block vllm\n"
COPIES_OF_RESULTS = ("vllm/v1/outputs.py", "vllm/v1/worker/gpu/async_utils.py")
TINY = {
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 1024,
    "initializer_range": 0.05,
}
DENSE = {**TINY, "num_key_value_heads": 2, "head_dim": 128}
EXPERTS = {"moe_intermediate_size": 128, "num_experts_per_tok": 2, "norm_topk_prob": True}
CONFIGS = {
    "qwen3": lambda: hf.Qwen3Config(**DENSE),
    "qwen3_moe": lambda: hf.Qwen3MoeConfig(**DENSE, **EXPERTS, num_experts=8),
    "deepseek_v3": lambda: hf.DeepseekV3Config(
        **TINY | {"num_attention_heads": 16, "num_key_value_heads": 16},
        **EXPERTS,
        n_routed_experts=8,
        n_group=2,
        topk_group=1,
        first_k_dense_replace=1,
        q_lora_rank=128,
        topk_method="noaux_tc",
        scoring_func="sigmoid",
    ),
}
# The first is longer than a block of the KV cache, so that a second round can reuse that block.
PROMPTS = [[(7 * i + length) % 500 for i in range(length)] for length in (150, 9, 33)]


def start(folder, *arguments):
    (folder / "known.txt").write_text(SUPPRESSIONS)
    return stack_support.start(folder, "--suppressions=known.txt", *arguments)


def finish(folder, process):
    log, report = stack_support.finish(folder, process)
    assert [each["message"] for each in report["findings"] if each["severity"] != "note"] == []
    assert all(each["earlier_file"].endswith(COPIES_OF_RESULTS) for each in report["accepted"])
    return log


def generate(folder, model, prompts=PROMPTS, rounds=(None,), tokens=8, options=(), **engine):
    engine = {
        "model": str(model),
        "dtype": "float16",
        "max_model_len": 256,
        "max_num_seqs": 4,
        "skip_tokenizer_init": True,
        "additional_config": NO_BINDING,
        **engine,
    }
    request = {"engine": engine, "prompts": prompts, "rounds": rounds, "tokens": tokens}
    (folder / "request.json").write_text(json.dumps(request))
    program = Path(__file__).with_name("vllm_generate.py")
    log = finish(folder, start(folder, *options, program, "request.json", "result.json"))
    # A dry run asks for no rounds, since it discards the file of results.
    return rounds and json.loads((folder / "result.json").read_text()), log


def assert_follows(model, prompt, output, error):
    """Each token has the CPU's log-probability, and is its choice too, but for a near tie."""
    tokens = torch.tensor(output["tokens"])
    with torch.no_grad():
        logits = model(torch.tensor([prompt + output["tokens"]])).logits[0, len(prompt) - 1 : -1]
    logprobs = logits.log_softmax(-1)
    expected = logprobs.gather(1, tokens[:, None])[:, 0]
    torch.testing.assert_close(torch.tensor(output["logprobs"]), expected, rtol=0, atol=error)
    assert (logprobs.amax(1) - expected).max() <= 2 * error


def tiny(name, folder):
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(CONFIGS[name]()).half()
    model.save_pretrained(folder / "model")
    return model.float().eval()


@pytest.fixture(scope="module")
def smol():
    model = hf.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    return hf.AutoTokenizer.from_pretrained(SMOL), model


@pytest.mark.parametrize("is_eager", [True, False], ids=["eager", "graph"])
def test_generate(smol, is_eager, tmp_path):
    tokenizer, model = smol
    prompts = tokenizer(["The capital of France is", "def fibonacci(n):"]).input_ids
    [outputs], log = generate(tmp_path, SMOL, prompts, tokens=32, enforce_eager=is_eager)
    assert ("Graph capturing finished" in log) != is_eager
    for prompt, output in zip(prompts, outputs, strict=True):
        assert_follows(model, prompt, output, error=0.05)


def post_when_ready(server, url, body):
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 600
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return json.load(opener.open(request))
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ConnectionError):
                raise
            time.sleep(1)
    pytest.fail("The server did not start.")


@pytest.mark.parametrize("options", [["--enforce-eager"], []], ids=["eager", "graph"])
def test_serve(smol, options, tmp_path):
    tokenizer, model = smol
    port, messages = stack_support.free_port(), [{"role": "user", "content": "What is a tensor?"}]
    server = start(
        tmp_path,
        *["-m", "vllm.entrypoints.cli.main", "serve", SMOL, "--host=127.0.0.1", f"--port={port}"],
        *["--dtype=float16", "--max-model-len=256", "--max-num-seqs=4", *options],
        f"--additional-config={json.dumps(NO_BINDING)}",
    )
    try:
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        body = {"model": SMOL, "messages": messages, "temperature": 0, "max_tokens": 16}
        answer = post_when_ready(server, url, body)
    finally:
        for program in psutil.Process(server.pid).children():
            program.send_signal(signal.SIGINT)
    finish(tmp_path, server)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    expected = model.generate(**inputs, max_new_tokens=16, do_sample=False)[0, -16:]
    assert answer["choices"][0]["message"]["content"] == tokenizer.decode(expected)


@pytest.mark.parametrize("name", CONFIGS)
def test_two_cards_with_prefix_caching(name, tmp_path):
    model = tiny(name, tmp_path)
    # With a cached prefix, vllm-ascend's latent attention mixes up its dtypes in float16.
    dtype, error = ("bfloat16", 0.05) if name == "deepseek_v3" else ("float16", 0.01)
    engine = {"dtype": dtype, "tensor_parallel_size": 2, "enable_prefix_caching": True}
    rounds, _ = generate(tmp_path, "model", rounds=[None, None], **engine)
    assert [outputs[0]["cached"] for outputs in rounds] == [0, 128]
    for outputs in rounds:
        for prompt, output in zip(PROMPTS, outputs, strict=True):
            assert_follows(model, prompt, output, error)


def save_adapter(model, folder, rank=8, alpha=16):
    """Saves a random LoRA adapter, and merges it into `model`."""
    targets, weights = ["q_proj", "v_proj", "o_proj", "gate_proj", "down_proj"], {}
    for name, layer in model.named_modules():
        if name.rpartition(".")[2] in targets:
            a = (torch.randn(rank, layer.in_features) / 16).half()
            b = (torch.randn(layer.out_features, rank) / 16).half()
            weights[f"base_model.model.{name}.lora_A.weight"] = a
            weights[f"base_model.model.{name}.lora_B.weight"] = b
            layer.weight.data += alpha / rank * b.float() @ a.float()
    folder.mkdir()
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def test_requests_with_and_without_an_adapter_share_a_batch(tmp_path):
    base, adapted = tiny("qwen3", tmp_path), tiny("qwen3", tmp_path)
    save_adapter(adapted, tmp_path / "adapter")
    adapters = ["adapter", None, "adapter"]
    [outputs], _ = generate(tmp_path, "model", rounds=[adapters], enable_lora=True, max_loras=2)
    for adapter, prompt, output in zip(adapters, PROMPTS, outputs, strict=True):
        assert_follows(adapted if adapter else base, prompt, output, error=0.01)


def quantize(folder):
    """Rewrites a checkpoint as ModelSlim's W8A8. Returns the model with the rounded weights."""
    file = folder / "model.safetensors"
    rounded, quantized, description = load_file(file), {}, {}
    for name, weight in rounded.items():
        parts = {name: weight}
        if is_quantized := bool(re.search(r"mlp.*(gate|up|down)_proj", name)):
            scale = (weight.abs().amax(1, keepdim=True) / 127).bfloat16()
            steps = (weight.float() / scale).round().clamp(-127, 127)
            parts = {name: steps.char(), f"{name}_scale": scale, f"{name}_offset": scale * 0}
            rounded[name] = steps * scale
        quantized |= parts
        description |= dict.fromkeys(parts, "W8A8_DYNAMIC" if is_quantized else "FLOAT")
    save_file(rounded, file, {"format": "pt"})
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    file.unlink()  # The model may still map the file.
    save_file(quantized, file, {"format": "pt"})
    (folder / "quant_model_description.json").write_text(json.dumps(description))
    return model


@pytest.mark.parametrize("name", CONFIGS)
def test_w8a8(name, tmp_path):
    tiny(name, tmp_path)
    model = quantize(tmp_path / "model")
    # The card's quantized matmul takes no scale in float16.
    [outputs], _ = generate(tmp_path, "model", quantization="ascend", dtype="bfloat16")
    for prompt, output in zip(PROMPTS, outputs, strict=True):
        assert_follows(model, prompt, output, error=0.15)  # The CPU does not round the activations.


def test_a_dry_run_sizes_the_cache_of_a_7b_model(tmp_path):
    config = hf.Qwen2Config(
        vocab_size=152064,
        hidden_size=3584,
        intermediate_size=18944,
        num_hidden_layers=28,
        num_attention_heads=28,
        num_key_value_heads=4,
        architectures=["Qwen2ForCausalLM"],
    )
    config.save_pretrained(tmp_path / "model")
    engine = {"load_format": "dummy", "enforce_eager": True, "gpu_memory_utilization": 0.9}
    _, log = generate(tmp_path, "model", rounds=[], options=["--dry-run"], **engine)
    tokens = int(re.search(r"KV cache size: ([\d,]+) tokens", log)[1].replace(",", ""))
    # A token has a key and a value for 4 heads of 128 in each layer, and the weights are 14.2 GiB.
    cache_gib = tokens * 28 * 2 * 4 * 128 * 2 / 2**30
    assert 0.9 * 64 - 14.2 - 2 < cache_gib < 0.9 * 64 - 14.2
