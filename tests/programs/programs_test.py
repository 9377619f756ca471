import contextlib
import os
import sys

import model_functions
import pytest
import runner
import torch
from machine import streams
from support import run_python

import cardless

FEATURES = {
    *("ops", "streams", "JIT mode", "precompiled mode", "backward", "optimizer", "autocast"),
    *("attention", "causal attention", "masked attention", "grouped-query attention"),
    *("left padding", "convolution", "3x3 convolution of 32 or more channels"),
    *("convolution of zeros, NaN and outliers", "checkpoint", "dropout"),
    *("eager", "graph", "compile", "dynamic compile"),
    *(f"dropout under {each}" for each in ("checkpoint", "graph", "compile", "dynamic compile")),
}


@pytest.fixture(scope="module")
def checker():
    with contextlib.closing(runner.Checker()) as shared:
        yield shared


def first_failure(checker, seeds):
    return next(filter(None, map(checker.check, seeds)))


def test_random_programs(checker):
    checker.features.clear()
    for seed in range(500):
        assert not (failure := checker.check(seed)), f"seed {seed}:\n{failure}"
    assert set(checker.features) == FEATURES
    assert cardless._C.fused_launches() > 100 or cardless._C.settings().isa == "baseline"


@pytest.mark.parametrize("only_when_queued", [False, True])
def test_a_faulty_op_is_found_and_shrunk(checker, monkeypatch, only_when_queued):
    def tanh(x):
        is_wrong = x.is_npu and (torch.get_num_threads() > 1 or not only_when_queued)
        return torch.tanh(x) * (0.9 if is_wrong else 1)

    monkeypatch.setattr(torch.Tensor, "tanh", tanh)
    failure = first_failure(checker, range(0, 400, 2))
    assert len(failure.program.steps) <= 4
    assert ".tanh()" in failure.program.steps[-1].line
    assert ("queued" in failure.reason) == only_when_queued


def test_a_slightly_wrong_gradient_is_found_and_shrunk(checker, monkeypatch):
    def attend(query, *arguments, **options):
        if query.requires_grad:
            query.register_hook(lambda gradient: gradient * 1.01)
        return model_functions.attend(query, *arguments, **options)

    monkeypatch.setitem(model_functions.ON_DEVICE, "attend", attend)
    failure = first_failure(checker, range(3, 99, 2))
    assert len(failure.program.model.layers) == 1
    assert "gradient" in failure.reason


def test_a_checkpoint_that_draws_another_mask_is_found(checker, monkeypatch):
    monkeypatch.setattr(torch.utils.checkpoint, "set_device_states", lambda *_, **__: None)
    failure = first_failure(checker, range(3, 99, 2))
    assert "dropout under checkpoint" in failure.program.features()


class RacingProgram:
    def run_queued(self):
        x = torch.ones(4, device="npu:0")
        with torch.npu.stream(streams()[0][1]):
            x.add_(1)


def test_a_finding_of_the_sanitizer_is_a_failure(checker):
    with pytest.raises(AssertionError, match="stream-race"):
        checker._sanitized.submit(RacingProgram(), 2).result()


def test_the_memory_cap_ends_a_run():
    path = os.pathsep.join(sys.path)
    result = run_python(runner.__file__, 1000, "--memory-cap", 0.01, PYTHONPATH=path)
    assert result.returncode == 2
    assert "over its cap of 0.01 GiB" in result.stderr
