"""A backward pass runs on the caller's thread only where no user's code could tell."""

import threading

import pytest
import torch
from support import run_script, sample

import cardless


def gradient(add_code=lambda x, y, _: y):
    """Returns whether the pass ran on this thread, and the threads that ran the user's code."""
    x, threads = sample(5, 3).npu().requires_grad_(), []
    y = add_code(x, x.sin(), lambda *_: threads.append(threading.current_thread())).sum()
    # Each thread has its own plans, so only a pass on this thread replays this thread's.
    cotangent = torch.ones_like(y)
    for _ in range(3):
        x.grad, before = None, cardless._C.replayed_plans()
        y.backward(cotangent, retain_graph=True)
    is_here = cardless._C.replayed_plans() > before
    torch.testing.assert_close(x.grad.cpu(), x.detach().cpu().cos())
    assert torch.autograd.is_multithreading_enabled()
    return is_here, threads


def test_pytorchs_own_code_runs_on_the_callers_thread():
    assert gradient() == (True, [])


class Noting(torch.autograd.Function):
    @staticmethod
    def forward(context, y, note):
        context.note = note
        return y.clone()

    @staticmethod
    def backward(context, grad):
        context.note()
        return grad, None


@pytest.mark.parametrize(
    "add_code",
    [
        lambda x, y, note: Noting.apply(y, note),
        lambda x, y, note: (x.register_hook(note), y)[1],
        lambda x, y, note: (y.register_hook(note), y)[1],
        lambda x, y, note: (y.grad_fn.register_hook(note), y)[1],
        lambda x, y, note: (y.grad_fn.register_prehook(note), y)[1],
        lambda x, y, note: (x.register_post_accumulate_grad_hook(note), y)[1],
    ],
)
def test_a_users_code_runs_on_autograds_thread(add_code):
    is_here, threads = gradient(add_code)
    assert not is_here
    assert len(threads) == 3
    assert threading.current_thread() not in threads


def test_a_pass_in_a_memory_pool_keeps_its_thread():
    with torch.npu.use_mem_pool(torch.npu.MemPool()):
        assert gradient() == (False, [])


def test_a_recomputation_runs_on_autograds_thread():
    script = """
        import threading, torch
        from torch.utils.checkpoint import checkpoint
        def block(x):
            print(threading.current_thread() is threading.main_thread())
            return x.sin().sin()
        x = torch.ones(3).npu().requires_grad_()
        checkpoint(block, x, use_reentrant=False).sum().backward()
    """
    assert run_script(script).split() == ["True", "False"]
