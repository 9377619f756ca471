"""ms-swift, DeepSpeed and verl, against the CPU: tools/stack training"""

import json
import re
from pathlib import Path

import pandas
import stack_support
import torch
import transformers as hf
from trainers import PAIRS, STEPS, TRAINER, assert_trains_as_the_cpu, tiny_model

CHATS = [
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, answer in PAIRS
]


def on_ranks(count):
    port = stack_support.free_port()
    places = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return ["-m", "torch.distributed.run", f"--nproc-per-node={count}", *places]


def test_swift(tmp_path):
    model = tiny_model(tmp_path)
    (tmp_path / "chats.json").write_text(json.dumps([{"messages": chat} for chat in CHATS]))

    def command(device):
        options = TRAINER | {
            "model": model,
            "model_type": "qwen3",
            "template": "chatml",
            "tuner_type": "full",
            "torch_dtype": "float32",
            "fp16": False,
            "bf16": False,
            "dataset": "chats.json",
            "output_dir": device,
            "use_hf": True,
            "check_model": False,
            "use_cpu": device == "cpu",
        }
        return ["-m", "swift.cli.sft", *(f"--{name}={value}" for name, value in options.items())]

    assert_trains_as_the_cpu(tmp_path, command)


def test_deepspeed_on_two_cards(tmp_path):
    log, _ = stack_support.run(
        tmp_path, *on_ranks(2), Path(__file__).with_name("deepspeed_train.py")
    )
    assert log.count("matches the CPU") == 2 * 5


def losses_on_the_cpu(folder):
    """Trains on all the chats at each step, with a loss on the answers alone."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    batch = tokenizer.apply_chat_template(CHATS, padding=True, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    for row, chat in zip(labels, CHATS, strict=True):
        question = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True).input_ids
        row[: len(question)] = -100
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(**batch, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_verl_on_two_cards(tmp_path):
    model = tiny_model(tmp_path)
    pandas.DataFrame({"messages": CHATS}).to_parquet(tmp_path / "chats.parquet")
    settings = {
        "data.train_files": "chats.parquet",
        "data.train_batch_size": len(CHATS),
        "data.num_workers": 0,
        "model.path": model,
        "engine": "fsdp",
        "engine.strategy": "fsdp2",
        "optim.lr": 1e-3,
        "trainer.total_epochs": STEPS,
        "trainer.logger": "[console]",
        "trainer.device": "npu",
        "trainer.default_local_dir": "out",
    }
    overrides = [f"{name}={value}" for name, value in settings.items()]
    log, _ = stack_support.run(tmp_path, *on_ranks(2), "-m", "verl.trainer.sft_trainer", *overrides)
    losses = [float(loss) for loss in re.findall(r"train/loss:([\d.]+)", log)]
    # verl has no run on the CPU to compare with, and computes in bfloat16.
    torch.testing.assert_close(losses, losses_on_the_cpu(model), rtol=1e-3, atol=0)
