"""The host's memory stays flat, and running out of either memory is an error like any other."""

import os
import pathlib

import pytest
import torch
from support import run_script, sample

import cardless

MIB = 1 << 20


def resident_bytes():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.usefixtures("mode")
def test_new_shapes_take_no_host_memory():
    def visit(rows):
        for height in rows:
            for width in range(1, 201):
                x = torch.ones(height, width, device="npu")
                ((x @ x.T).softmax(-1).sum(0) + 1).half().topk(1)
        torch.npu.synchronize()
        return resident_bytes()

    warm = visit(range(150, 0, -7))
    assert visit(range(1, 151)) - warm < 32 * MIB


def test_new_scalars_compile_nothing(mode):
    def step(number):
        y = (x * number + number).add(x, alpha=number).clamp(-number, number).pow(number)
        torch.nn.functional.leaky_relu(y, number).masked_fill(x > number, number).fill_(number)
        optimizer.param_groups[0]["lr"] = number
        optimizer.step()
        return cardless.stats()["jit_compiles"]

    x = sample(99).npu()  # Too small to fuse, which would depend on timing.
    x.grad = x.clone()
    optimizer = torch.optim.AdamW([x])
    assert len({step(0.1 + index / 7919) for index in range(300)}) == 1
    assert "aten::pow" in cardless.stats()[mode]


@pytest.mark.usefixtures("mode")
@pytest.mark.parametrize("source", ["pageable", "pinned", "device", "none"])
def test_a_host_far_ahead_of_the_device_takes_no_more_memory(source):
    batch, x = torch.ones(2 * MIB), torch.zeros(2 * MIB, device="npu")
    torch.npu.synchronize()
    before = peak = resident_bytes()
    torch.npu._sleep(1_500_000_000)
    for index in range(100_000 if source == "none" else 200):
        if source == "none":
            x[:1].add_(1)
            torch.npu.Event().record()
        elif source == "device":
            x.fill_(1).to("cpu", non_blocking=True)
        else:
            x.copy_(batch.pin_memory() if source == "pinned" else batch, non_blocking=True)
        if index % 10 == 0:
            peak = max(peak, resident_bytes())
    assert x[0].item() == (100_000 if source == "none" else 1)
    assert peak - before < (16 if source == "none" else 256) * MIB


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.cumsum(0), torch.float16),
        (lambda x: x.cumsum(0), torch.uint8),
        (lambda x: x.cumsum(0, dtype=x.dtype), torch.uint8),
        (lambda x: x.cummax(0), torch.float16),
        (lambda x: x.cummin(0), torch.uint8),
        (lambda x: x.bincount(), torch.uint8),
    ],
)
def test_an_op_on_narrow_elements_takes_no_wide_copy_from_the_card(function, dtype):
    x = (torch.arange(MIB) % 1024 == 0).to(dtype)
    on_device = x.npu()
    torch.npu.reset_peak_memory_stats()
    result = function(on_device)
    assert torch.npu.max_memory_allocated() - torch.npu.memory_allocated() < 4096
    torch.testing.assert_close(result, function(x), rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("options", ["", "expandable_segments:True"])
def test_running_out_again_and_again_loses_no_live_tensor(options):
    source = """
        import random, torch
        pick, live, failures = random.Random(0), {}, 0
        streams = [torch.npu.current_stream(), torch.npu.Stream()]
        for number in range(2000):
            size = pick.choice([999, 10**5, 10**6, 5 * 10**6]) + pick.randrange(999)
            stream = pick.choice(streams)
            stream.wait_stream(torch.npu.current_stream())
            torch.npu.set_stream(stream)
            if number == 1000:
                torch.npu.set_compile_mode(jit_compile=True)
            try:
                live[number] = torch.full([size], number / 2, device="npu") * 2
                live[pick.choice(list(live))].repeat(2).resize_(3 * size)
            except torch.OutOfMemoryError:
                failures += 1
                for oldest in list(live)[:1]:
                    assert (live.pop(oldest).cpu() == oldest).all()
        assert all((x.cpu() == number).all() for number, x in live.items())
        live.clear()
        torch.npu.empty_cache()
        print(failures > 500, torch.npu.memory_reserved())
    """
    output = run_script(source, CARDLESS_MEMORY="64MiB", PYTORCH_NPU_ALLOC_CONF=options)
    assert output == "True 0"


def test_what_the_host_cannot_hold_is_refused_with_a_pointer_to_dry_runs():
    source = """
        import os, resource, pytest, torch
        refused = lambda: pytest.raises(torch.OutOfMemoryError, match="host.*_MEMORY.*DRY_RUN=1")
        x = torch.ones(3, device="npu")
        too_much = 64 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with refused():
            torch.ones(min(too_much, 2**43), dtype=torch.uint8, device="npu")
        with refused():  # The kernel's own memory.
            x[:1].expand(2**58).sum().item()
        torch.npu.empty_cache()
        resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
        with refused():
            torch.empty(2**37, dtype=torch.uint8, device="npu")
        with refused():  # A fallback.
            torch.fft.rfft(x, 2**36)
        with refused():
            torch.empty(2**37, dtype=torch.uint8, pin_memory=True)
        print(x.sum().item())
    """
    assert run_script(source, CARDLESS_MEMORY="16TiB") == "3.0"
