"""What the tests of the libraries around transformers' Trainer share."""

import json
import os
import subprocess
import sys

import stack_support
import torch
import transformers as hf

PAIRS = [(f"What is {n} times {n}?", f"It is {n * n}, as anyone can check.") for n in range(8, 16)]
STEPS = 3
TRAINER = {
    "per_device_train_batch_size": 4,
    "gradient_accumulation_steps": 1,
    "learning_rate": 1e-3,
    "max_steps": STEPS,
    "logging_steps": 1,
    "report_to": "none",
    "dataloader_num_workers": 0,
}


def tiny_model(parent):
    folder = parent / "model"
    tokenizer = hf.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 32}
    config = hf.Qwen3Config(
        vocab_size=len(tokenizer), num_attention_heads=2, num_key_value_heads=1, **sizes
    )
    torch.manual_seed(0)
    hf.Qwen3ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def history(folder):
    state = json.loads(next(folder.rglob("trainer_state.json")).read_text())
    steps = [[step["loss"], step["grad_norm"]] for step in state["log_history"] if "loss" in step]
    assert len(steps) == STEPS
    return torch.tensor(steps)


def assert_trains_as_the_cpu(folder, command):
    """`command` gives Python's arguments, for a device's name, which is also the output folder."""
    stack_support.run(folder, *command("npu"), CARDLESS_DEVICES="1")
    environment = os.environ | stack_support.ENVIRONMENT | {"CARDLESS_VENDOR": "none"}
    subprocess.run([sys.executable, *command("cpu")], cwd=folder, env=environment, check=True)
    torch.testing.assert_close(history(folder / "npu"), history(folder / "cpu"), rtol=1e-3, atol=0)
