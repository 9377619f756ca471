import pytest
import runner
import torch

import cardless


def test_random_programs():
    for seed in range(400):
        assert not (failure := runner.check(seed)), f"seed {seed}:\n{failure}"
    assert cardless._C.fused_launches() > 100 or cardless._C.settings().isa == "baseline"


@pytest.mark.parametrize("only_when_queued", [False, True])
def test_a_fault_is_found_and_shrunk(monkeypatch, only_when_queued):
    def tanh(x):
        is_wrong = x.is_npu and (torch.get_num_threads() > 1 or not only_when_queued)
        return torch.tanh(x) * (0.9 if is_wrong else 1)

    monkeypatch.setattr(torch.Tensor, "tanh", tanh)
    failure = next(filter(None, map(runner.check, range(200))))
    assert len(failure.steps) <= 4
    assert ".tanh()" in failure.steps[-1].line
    assert ("queued" in failure.reason) == only_when_queued
