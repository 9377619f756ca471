"""Runs a test's function on several ranks."""

import multiprocessing
import tempfile
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

# The server imports these once, and each rank is a fork of it.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pytest",
        "torch._dynamo",
        "torch.distributed.fsdp",
        "torch.distributed.checkpoint",
        "torch.distributed.pipelining",
    ]
)


def _run_rank(function, rank, size, folder, timeout, arguments, failures):
    try:
        torch.set_num_threads(1)
        torch.manual_seed(0)
        torch.accelerator.set_device_index(rank % torch.accelerator.device_count())
        backend = dist.get_default_backend_for_device(torch.device(0))
        dist.init_process_group(
            backend, f"file://{folder}/store", timedelta(seconds=timeout), size, rank
        )
        function(rank, size, *arguments)
        dist.destroy_process_group()
    except BaseException:
        failures.put(f"rank {rank}: {traceback.format_exc()}")
        raise


def on_ranks(size, function, *arguments, timeout=60, killed=()):
    """Calls `function(rank, size, *arguments)` on each. All but `killed` have to end well."""
    failures = _context.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            _context.Process(
                target=_run_rank, args=(function, rank, size, folder, timeout, arguments, failures)
            )
            for rank in range(size)
        ]
        try:
            for process in ranks:
                process.start()
            for process in ranks:
                process.join(90)
        finally:
            for process in ranks:
                process.kill()
    assert failures.empty(), failures.get()
    assert [process.exitcode for process in ranks] == [
        -9 * (rank in killed) for rank in range(size)
    ]
