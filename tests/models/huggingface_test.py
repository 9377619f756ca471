"""The ways in which transformers, peft and accelerate drive a device."""

import peft
import pytest
import torch
import transformers as hf
from support import assert_ran, run_script

import cardless

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "vocab_size": 99}


def fine_tune(folder, checkpoint=None):
    """Gives the loss of each step."""
    torch.manual_seed(0)
    base = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=2, initializer_range=0.2, **SIZES))
    lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", lora_dropout=0.1)
    rows = torch.randint(99, (8, 12))
    arguments = hf.TrainingArguments(
        folder,
        bf16=True,
        max_steps=10,
        save_steps=5,
        logging_steps=1,
        learning_rate=2e-2,
        per_device_train_batch_size=4,
        report_to="none",
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    trainer = hf.Trainer(peft.get_peft_model(base, lora), arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=checkpoint)
    assert trainer.model.device.type == "npu"
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_a_lora_trains_in_bfloat16_and_resumes_to_the_same_losses(tmp_path, mode):
    losses = fine_tune(tmp_path / "whole")
    assert losses[-1] < losses[0] - 0.5
    assert fine_tune(tmp_path / "resumed", tmp_path / "whole" / "checkpoint-5") == losses
    assert cardless.stats()["fallback"] == {}
    assert "aten::mm" in cardless.stats()[mode]


@pytest.mark.parametrize("jit", [True, False])
def test_device_map_auto_spreads_a_model_over_two_small_devices(tmp_path, jit):
    sizes = SIZES | {"hidden_size": 256, "intermediate_size": 512}
    hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=24, **sizes)).save_pretrained(tmp_path)
    source = f"""
        import torch, transformers, cardless
        torch.npu.set_compile_mode(jit_compile={jit})
        load = transformers.AutoModelForCausalLM.from_pretrained
        model, ids = load({str(tmp_path)!r}, device_map="auto"), torch.randint(99, (1, 7))
        size = sum(parameter.nbytes for parameter in model.parameters())
        assert size > torch.npu.get_device_properties(0).total_memory
        actual, expected = model(ids.npu()).logits.cpu(), load({str(tmp_path)!r})(ids).logits
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
        print(sorted(set(model.hf_device_map.values())), cardless.stats()["fallback"])
    """
    assert run_script(source, CARDLESS_MEMORY="56MiB") == "[0, 1] {}"


@pytest.mark.parametrize("padding", [None, "left", "right"])
def test_flash_attention_2_takes_the_npu_branch_and_matches_eager(padding, mode):
    ids = torch.randint(1, 99, (3, 12), device="npu")
    real = torch.arange(12, device="npu") < torch.tensor([[12], [7], [3]], device="npu")
    real = {None: torch.ones_like(real), "left": real.flip(1), "right": real}[padding]

    def run(implementation):
        torch.manual_seed(0)
        config = hf.LlamaConfig(
            num_hidden_layers=2, num_key_value_heads=2, initializer_range=0.2, **SIZES
        )
        model = hf.AutoModelForCausalLM.from_config(
            config, attn_implementation=implementation, dtype=torch.half
        ).npu()
        output = model(ids, real.long())
        logits = output.logits[real]
        gradients = torch.autograd.grad(logits.float().square().mean(), model.parameters())
        extended = torch.cat([real, torch.ones_like(real[:, :1])], 1).long()
        decoded = model(ids[:, :1], extended, past_key_values=output.past_key_values).logits
        return logits, gradients, decoded

    eager = run("eager")
    assert "npu::npu_fusion_attention" not in cardless.stats()[mode]
    torch.testing.assert_close(run("flash_attention_2"), eager, rtol=2e-2, atol=2e-2)
    assert_ran("npu::npu_fusion_attention", mode)
    assert_ran("npu::npu_fusion_attention_grad", mode)


def test_the_trainer_takes_the_vendors_fused_adamw(tmp_path):
    def train(optim):
        torch.manual_seed(0)
        model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=1, **SIZES))
        data = [{"input_ids": row, "labels": row} for row in torch.randint(99, (8, 12))]
        arguments = hf.TrainingArguments(
            tmp_path / optim, optim=optim, max_steps=3, learning_rate=1e-2, report_to="none"
        )
        hf.Trainer(model, arguments, train_dataset=data).train()
        return hf.LlamaForCausalLM.from_pretrained(tmp_path / optim / "checkpoint-3").state_dict()

    # The Trainer drops the gradient tensors after each step.
    with pytest.warns(UserWarning, match="model.zero_grad"):
        fused = train("adamw_torch_npu_fused")
    torch.testing.assert_close(fused, train("adamw_torch"), rtol=0, atol=1e-4)
