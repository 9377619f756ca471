import concurrent.futures
import itertools
import resource
import time

import torch
from support import sample

import cardless


def train(device, x, weight):
    x, weight = x.to(device), weight.to(device, copy=True).requires_grad_()
    for _ in range(30):
        loss = ((x @ weight).tanh() * x).softmax(-1).square().sum()
        with torch.no_grad():
            weight -= 0.1 * torch.autograd.grad(loss, weight)[0]
    return weight.detach().cpu()


def test_threads_compute_on_several_devices_while_the_mode_flips():
    def work(number, x, weight):
        device = torch.device("npu", number % 2)
        # Some share the default stream.
        with torch.npu.stream(torch.npu.Stream(device) if number < 4 else None):
            return [train(device, x, weight) for _ in range(5)]

    inputs = [(sample(200 + number, 64), sample(64, 64) / 8) for number in range(6)]
    with concurrent.futures.ThreadPoolExecutor(len(inputs)) as pool:
        futures = [pool.submit(work, number, *each) for number, each in enumerate(inputs)]
        for jit in itertools.cycle([True, False]):
            cardless.set_compile_mode(jit_compile=jit)
            if not jit and all(future.done() for future in futures):
                break
            time.sleep(0.001)
    for future, each in zip(futures, inputs, strict=True):
        torch.testing.assert_close(future.result(), [train("cpu", *each)] * 5, rtol=0, atol=1e-4)
    stats = cardless.stats()
    assert stats["jit"].get("aten::mm", 0) + stats["precompiled"]["aten::mm"] == 6 * 5 * 30 * 2
    assert "aten::mm" in stats["jit"] or cardless._C.settings().isa == "baseline"


def test_work_that_nobody_waits_for_runs_and_then_the_process_idles():
    x, result = torch.ones(512, 512, device="npu"), torch.zeros(()).pin_memory()
    result.copy_((x @ x).mean(), non_blocking=True)
    for _ in range(6000):
        if result != 0:
            break
        time.sleep(0.01)
    assert result == 512

    def is_idle():
        before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        time.sleep(0.5)
        after = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        return after[0] - before[0] < 0.005 and after[1] - before[1] <= 2

    assert any(is_idle() for _ in range(20))
