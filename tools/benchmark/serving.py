"""Times vLLM against transformers on the CPU: tools/stack vllm python tools/benchmark/serving.py"""

import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH, PROMPT_TOKENS, NEW_TOKENS, RUNS = 8, 32, 64, 5
PROMPTS = [[1000 * row + column for column in range(PROMPT_TOKENS)] for row in range(1, BATCH + 1)]
BASELINES = ["transformers float32", "transformers bfloat16"]
# vllm-ascend turns the JIT off before it captures, so only its eager mode can have it.
CONTENDERS = ["vLLM graph precompiled", "vLLM eager precompiled", "vLLM eager jit"]
ENVIRONMENT = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # The compile mode is then set in the engine's process.
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}


def with_transformers(dtype: str) -> Callable[[], object]:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    return functools.partial(model.generate, torch.tensor(PROMPTS), do_sample=False, **lengths)


def with_vllm(execution: str, kernels: str) -> Callable[[], object]:
    import vllm

    import cardless

    llm = vllm.LLM(
        MODEL,
        dtype="bfloat16",
        enforce_eager=execution == "eager",
        max_model_len=256,
        max_num_seqs=BATCH,
        enable_prefix_caching=False,
        additional_config={"enable_cpu_binding": False},
    )
    cardless.set_compile_mode(jit_compile=kernels == "jit")
    sampling = vllm.SamplingParams(temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True)
    prompts = [{"prompt_token_ids": prompt} for prompt in PROMPTS]
    return functools.partial(llm.generate, prompts, sampling, use_tqdm=False)


def tokens_per_second(library: str, *settings: str) -> float:
    generate = with_vllm(*settings) if library == "vLLM" else with_transformers(*settings)
    seconds = []
    for _ in range(1 + RUNS):
        start = time.perf_counter()
        generate()
        seconds.append(time.perf_counter() - start)
    return BATCH * NEW_TOKENS / statistics.median(seconds[1:])


def measure(name: str) -> float:
    command = [sys.executable, __file__, *name.split()]
    output = subprocess.check_output(command, env=os.environ | ENVIRONMENT, text=True)
    return float(output.partition("tokens per second:")[2].split()[0])


def main() -> None:
    speeds = {name: measure(name) for name in BASELINES + CONTENDERS}
    best = max(speeds[name] for name in BASELINES)
    print("| | Tokens per second | Over the faster transformers |\n| --- | --- | --- |")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:.0f} | {speed / best:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print("tokens per second:", tokens_per_second(*sys.argv[1:]))
    else:
        main()
