"""Runs that compute only what is small, and the report of their memory and time."""

import json
import textwrap

import pytest
from support import run_cardless, run_python, run_script

DRY = {"CARDLESS_DRY_RUN": "1"}
RESIDENT = "int(next(s for s in open('/proc/self/status') if 'VmHWM' in s).split()[1]) << 10"


def report(tmp_path, source, *options, **variables):
    (tmp_path / "job.py").write_text(textwrap.dedent(source).lstrip())
    arguments = "--dry-run", "--json", "report.json", *options, "job.py"
    result = run_cardless("run", *arguments, cwd=tmp_path, **variables)
    return result, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("vendor", ["ascend", "musa"])
def test_small_work_is_computed_and_the_rest_reads_as_zero(tmp_path, vendor):
    source = """
        import torch
        small, large = torch.arange(4, device=0), torch.ones(1 << 20, device=0)
        total = large.sum() + 1
        print((small * 2).tolist(), total.item(), large[:2].tolist())
        print(total.fill_(3).item(), len(small.nonzero()))
        print(len(large.nonzero()), len((small * large[0]).nonzero()))
        print(torch.fft.rfft(large).shape[0], ((small > 1) | (large[:4] > 0)).tolist())
        assert not large.equal(large + 0)
    """
    result, found = report(tmp_path, source, CARDLESS_VENDOR=vendor)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "[0, 2, 4, 6] 0.0 [0.0, 0.0]",
        "3.0 3",
        "1048576 4",
        "524289 [False, False, True, True]",
    ]
    places = {(finding["rule"], finding["line"]) for finding in found["findings"]}
    assert places == {("dry-run-size", 6), *(("dry-run-value", line) for line in (4, 7, 8))}


def test_it_names_the_peak_what_held_it_and_the_line_that_runs_out(tmp_path):
    source = f"""
        import torch
        weights = [torch.randn(1 << 30, device=0) for _ in range(5)]
        scratch = weights[0].half() * 2
        del scratch
        print({RESIDENT} < 2 << 30)
        torch.cat(weights)
    """
    result, found = report(tmp_path, source, "--chip", "Ascend910B4")
    assert (result.returncode, result.stdout) == (1, "True\n")
    (device,) = found["processes"][0]["devices"]
    assert (device["peak"], device["peak_at"]["line"]) == (24 << 30, 3)
    held = [(each["at"]["line"], each["bytes"], each["blocks"]) for each in device["held_at_peak"]]
    assert held == [(2, 20 << 30, 5), (3, 4 << 30, 2)]
    assert "It has no room for 20.00 GiB more at " in result.stderr
    assert "job.py:6: torch.cat(weights)" in result.stderr
    assert "may have left out work" in result.stderr


def test_distributions_do_not_check_values_that_were_not_computed():
    source = """
        import torch
        print(torch.distributions.Normal(torch.zeros(1 << 20, device=0), 1).sample().numel())
    """
    assert run_script(source, **DRY) == "1048576"


def test_the_rules_still_hold():
    source = "import torch; torch.empty(*[8] * 9, device='npu').exp()"
    error = run_python("-c", source, **DRY).stderr
    assert "cardless error [rank]" in error
    assert "cardless: dry run on Ascend910B3" in error


def test_a_models_peak_is_that_of_a_real_run():
    source = """
        import torch, transformers as hf
        sizes = dict(hidden_size=128, intermediate_size=256, num_attention_heads=4, vocab_size=999)
        with torch.device("npu"):
            model = hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=2, **sizes))
        optimizer, ids = torch.optim.AdamW(model.parameters()), torch.randint(999, (2, 64)).npu()
        for _ in range(2):
            model(ids, labels=ids).loss.backward()
            optimizer.step()
        print(torch.npu.max_memory_allocated(), torch.npu.max_memory_reserved())
    """
    assert run_script(source, **DRY, CARDLESS_DRY_RUN_SMALL="4KiB") == run_script(source)


def test_a_7b_llama_takes_a_lora_step_and_generates(tmp_path):
    source = f"""
        import peft, torch, transformers as hf
        with torch.device("npu"):
            base = hf.AutoModelForCausalLM.from_config(hf.LlamaConfig(), dtype=torch.bfloat16)
        model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM"))
        rows = torch.randint(3, 32000, (2, 512))
        data = [dict(input_ids=row, labels=row) for row in rows]
        options = dict(bf16=True, max_steps=1, report_to="none")
        hf.Trainer(model, hf.TrainingArguments({str(tmp_path)!r}, **options), None, data).train()
        text = model.eval().generate(input_ids=rows[:1, :16].npu(), max_new_tokens=8)
        print(base.num_parameters() // 10**8, text.shape[1], {RESIDENT} < 3 << 30)
    """
    assert run_script(source, **DRY).splitlines()[-1] == "67 24 True"


def test_ranks_exchange_only_what_is_small(tmp_path):
    (tmp_path / "ranks.py").write_text(
        textwrap.dedent(f"""
        import torch, torch.distributed as dist
        dist.init_process_group("hccl")
        torch.npu.set_device(dist.get_rank())
        count, large = torch.ones(1, device="npu"), torch.ones(1 << 30, device="npu")
        dist.all_reduce(count)
        dist.all_reduce(large)
        dist.all_gather_into_tensor(torch.empty(2 << 30, device="npu"), large)
        torch.npu.synchronize()
        assert count.item() == 2 and {RESIDENT} < 2 << 30
        """)
    )
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    result = run_cardless(
        "run", "--dry-run", *launcher, "--nproc-per-node=2", "ranks.py", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("fits: a peak of 12.00 GiB allocated") == 2
    assert "rank 1\nDevice 1" in result.stderr
    assert "c10d::all_gather\n" in result.stderr


TIMED = """
    import torch
    x = torch.empty(8192, 8192, dtype=torch.float16, device=0)
    (x @ x).exp()
"""


def test_an_estimate_follows_the_roofline(tmp_path):
    result, found = report(tmp_path, TIMED)
    estimates = {op["op"]: op["estimated_seconds"] for op in found["processes"][0]["ops"]}
    assert estimates == {
        "aten::mm": pytest.approx(5e-6 + 2 * 8192**3 / (313e12 * 0.7)),
        "aten::exp": pytest.approx(2e-6 + 4 * 8192**2 / (1.6 * 2**40 * 0.6)),
    }
    assert "Estimated time on the card, never compared with one: 5.28 ms" in result.stderr


@pytest.mark.parametrize(("is_causal", "share"), [(False, 1), (True, 0.5)])
def test_attention_is_estimated_by_its_two_products(tmp_path, is_causal, share):
    source = f"""
        import torch
        x = torch.empty(2, 8, 4096, 128, dtype=torch.float16, device=0)
        torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal={is_causal})
    """
    _, found = report(tmp_path, source)
    flops = share * 2 * 2 * (2 * 8) * 4096**2 * 128
    seconds = sum(op["estimated_seconds"] for op in found["processes"][0]["ops"])
    assert seconds == pytest.approx(flops / (313e12 * 0.7), rel=0.05)


def test_a_chip_without_rates_gets_no_estimate(tmp_path):
    result, found = report(tmp_path, TIMED, "--chip", "Ascend910A")
    assert {op["estimated_seconds"] for op in found["processes"][0]["ops"]} == {None}
    assert "There is no estimate" in result.stderr
