"""What would hang a card is explained. The group's timeout is longer than a test may take."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks

LONG = 3600


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="npu")


def assert_wait_raises(message, call):
    call()
    with pytest.raises(RuntimeError, match=message):
        torch.npu.synchronize()


def disagreements(rank, size):
    odd = rank == 1
    for first, second, call in [
        (
            "all_reduce",
            "broadcast",
            lambda: dist.broadcast(ones(4), 0) if odd else dist.all_reduce(ones(4)),
        ),
        (r"float32\[4\]", r"float32\[5\]", lambda: dist.all_reduce(ones(4 + odd))),
        (
            "float32",
            "int32",
            lambda: dist.all_reduce(ones(4, dtype=torch.int32 if odd else torch.float32)),
        ),
        (
            "SUM",
            "MAX",
            lambda: dist.all_reduce(ones(4), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM),
        ),
        ("root 0", "root 1", lambda: dist.broadcast(ones(4), int(odd))),
        # Rank 0's own pieces are right.
        (
            r"\[1, 1, 1\]",
            r"\[1, 0, 2\]",
            lambda: dist.all_to_all_single(
                ones(3), ones(3), [1, 1, 1], [1, 0, 2] if odd else [1, 1, 1]
            ),
        ),
    ]:
        assert_wait_raises(f"ranks 0, 2 called .*{first}.*\n  rank 1 called .*{second}", call)
    work = dist.all_reduce(ones(4 + odd), async_op=True)
    while not work.is_completed():
        time.sleep(0.01)
    with pytest.raises(RuntimeError, match="the ranks disagree"):
        work.wait()
    if rank < 2:
        message = r"rank 0 called send\(float32\[4\], to 1\)\n  rank 1 called recv\(float32\[2\]"
        assert_wait_raises(message, lambda: dist.recv(ones(2), 0) if odd else dist.send(ones(4), 1))
    x = ones(1)
    dist.all_reduce(x)
    assert x.item() == size


def test_a_disagreement_raises_on_every_rank_and_the_group_goes_on():
    on_ranks(3, disagreements, timeout=LONG)


def death(rank, size, during_transfer):
    dist.barrier()
    x = ones(1 << 22)
    if rank == 2:
        if during_transfer:
            for _ in range(5):
                dist.all_reduce(x)
            time.sleep(0.03)
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(2):
        assert_wait_raises("rank 2 has died", lambda: [dist.all_reduce(x) for _ in range(9)])
    with pytest.raises(RuntimeError, match="rank 2 has died"):
        dist.new_group()
    survivors = dist.new_group([0, 1, 3])
    y = ones(1)
    dist.all_reduce(y, group=survivors)
    assert y.item() == 3


@pytest.mark.parametrize("during_transfer", [False, True])
def test_a_rank_that_died_is_named(during_transfer):
    on_ranks(4, death, during_transfer, timeout=LONG, killed=[2])


def departure(rank, size):
    if rank != 1:
        with pytest.raises(RuntimeError, match="rank 1 has left the group"):
            dist.barrier()


def test_a_rank_that_ended_early_is_named():
    for _ in range(10):  # Its goodbye races with the others' calls, and with their goodbyes.
        on_ranks(3, departure, timeout=LONG)


def absence(rank, size):
    group = dist.new_group([1, 2, 3])
    if rank in (1, 2):
        group._get_backend(torch.device("npu")).set_timeout(timedelta(seconds=1))
        assert_wait_raises(
            "since rank 3 never joined all_reduce", lambda: dist.all_reduce(ones(1), group=group)
        )
    dist.barrier()
    if rank == 3:
        assert_wait_raises("timed out after 1 s", lambda: dist.all_reduce(ones(1), group=group))
    if rank == 0:
        with pytest.raises(RuntimeError, match="rank 3 never joined it"):
            dist.new_group([0, 3], timedelta(seconds=1))
    dist.barrier()


def test_a_rank_that_never_arrives_is_named_at_the_timeout():
    on_ranks(4, absence, timeout=LONG)


def run_two(folder, source, **variables):
    """As whole programs, to their very end. Gives each one's exit status and standard error."""
    start = f"""
        import sys, time, torch, torch.distributed as dist
        rank = int(sys.argv[1])
        dist.init_process_group("hccl", "file://{folder}/store", rank=rank, world_size=2)
        x = torch.ones(4 + rank, device="npu")
    """
    command = [sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(source)]
    options = {"env": os.environ | variables, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([*command, str(rank)], **options) for rank in range(2)]
    try:
        errors = [process.communicate(timeout=90)[1] for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    return [process.returncode for process in ranks], errors


def test_a_program_that_ends_finishes_its_calls(tmp_path):
    source = """
        if rank == 0:
            dist.isend(x, 1)
        else:
            time.sleep(1)
            dist.recv(x.zero_()[:4], 0)
            assert x.sum().item() == 4
    """
    assert run_two(tmp_path, source) == ([0, 0], ["", ""])


def test_an_exception_reaches_the_other_rank(tmp_path):
    statuses, errors = run_two(tmp_path, "dist.barrier() if rank == 0 else {}['weights']")
    assert statuses == [1, 1]
    assert "rank 1 has died of KeyError: 'weights'" in errors[0]


def test_the_watchdog_ends_only_a_process_that_never_collects_the_error(tmp_path):
    source = """
        dist.all_reduce(x)
        if rank == 0:
            time.sleep(80)
        try:
            x.cpu()
        except RuntimeError:
            time.sleep(22)
    """
    statuses, errors = run_two(tmp_path, source)
    assert statuses == [1, 0]
    assert "the watchdog ends this process" in errors[0]
    assert "the ranks disagree" in errors[0]


@pytest.mark.parametrize(("handling", "status"), [("1", 1), ("0", 0)])
def test_an_error_is_not_lost_at_the_end(handling, status, tmp_path):
    statuses, errors = run_two(
        tmp_path, "dist.all_reduce(x)", TORCH_HCCL_ASYNC_ERROR_HANDLING=handling
    )
    assert statuses == [status] * 2
    assert all("the ranks disagree" in error for error in errors)
