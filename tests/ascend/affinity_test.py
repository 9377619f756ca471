"""Binding threads to CPU cores, by a call and by CPU_AFFINITY_CONF."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run_script

from torch_npu.utils import reset_thread_affinity, set_thread_affinity

CORES = sorted(os.sched_getaffinity(0))


def test_a_thread_is_bound_and_released():
    def cores():
        set_thread_affinity([[CORES[-1], CORES[-1]]])
        bound = os.sched_getaffinity(0)
        reset_thread_affinity()
        return bound, os.sched_getaffinity(0)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(cores).result() == ({CORES[-1]}, set(CORES))


@pytest.mark.parametrize("cores", [[], [1, 2, 3], [-1, 5], [3, 2], [[0, 1], 2], [10**6, 10**9]])
def test_a_bad_range_of_cores(cores):
    with pytest.raises(ValueError, match="Invalid core range"):
        set_thread_affinity(cores)


def test_the_process_follows_its_device():
    script = """
        import os, warnings, torch
        with warnings.catch_warnings(record=True) as caught:
            torch.ones(1, device="npu")
        print(os.sched_getaffinity(0), "'fast' in CPU_AFFINITY_CONF" in str(caught[0].message))
        torch.npu.set_device(1)
        (torch.ones(1, device="npu") + 1).item()
        threads = map(int, os.listdir("/proc/self/task"))
        print({core for thread in threads for core in os.sched_getaffinity(thread)})
    """
    first, last = CORES[0], CORES[-1]
    output = run_script(
        script, CPU_AFFINITY_CONF=f"1,npu0:{last},npu1:{first}-{first},force:1,fast"
    )
    assert output.splitlines() == [f"{{{last}}} True", f"{{{first}}}"]
