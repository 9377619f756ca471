"""Everything public in `torch.accelerator`, in each state that a process can be in.

Run as a script, this file makes the calls. Each is made in a forked child, so that it is the first
call of its process, and so that a crash names it.
"""

import importlib
import json
import os
import pkgutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pytest
import torch
from support import run_python
from torch import accelerator

MIB = 1 << 20


def public_functions():
    found = pkgutil.iter_modules(accelerator.__path__, "torch.accelerator.")
    modules = [importlib.import_module(m.name) for m in found if "._" not in m.name]
    return {name: getattr(each, name) for each in (accelerator, *modules) for name in each.__all__}


def vendors():
    return torch.get_device_module(torch._C._get_privateuse1_backend_name())


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device=0)


def graph():
    captured, x = accelerator.Graph(keep_graph=True), torch.ones(2, device=0)
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        captured.replay()
    captured.enable_debug_mode()
    with torch.Stream():
        with captured:
            y = x * 2
        other = accelerator.Graph(pool=captured.pool(), capture_error_mode="relaxed")
        with other:
            z = y + 1
    captured.instantiate()
    x.fill_(3)
    captured.replay()
    other.replay()
    assert (z.tolist(), other.pool()) == ([7, 7], captured.pool())
    with tempfile.TemporaryDirectory() as folder:
        captured.debug_dump(f"{folder}/graph.json")
        assert json.loads(Path(folder, "graph.json").read_text())[0]["op"] == "aten::mul"
    captured.reset()
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        captured.pool()


def set_index(choose):
    choose(1)
    assert torch.empty(1, device=accelerator.current_accelerator()).device.index == 1
    with pytest.raises(RuntimeError, match="Invalid device id 5"):
        choose(5)


def get_index(current):
    assert current() == 0
    vendors().set_device(1)
    assert current() == 1


def device_index():
    with accelerator.device_index(1):
        assert vendors().current_device() == 1
    assert vendors().current_device() == 0


def current_stream():
    assert accelerator.current_stream(1).device_index == 1
    with vendors().stream(side := vendors().Stream()):
        assert accelerator.current_stream().stream_id == side.stream_id != 0


def set_stream():
    accelerator.set_stream(side := torch.Stream(1))
    assert (vendors().current_device(), vendors().current_stream().stream_id) == (1, side.stream_id)


def synchronize():
    accelerator.synchronize()
    torch.ones(MIB, device=1).cos()
    accelerator.synchronize(1)
    assert vendors().current_stream(1).query()


def get_device_capability():
    # Neither vendor implements it.
    with pytest.raises(RuntimeError, match="doesn't support getting device capabilities"):
        accelerator.get_device_capability(0)


def empty_cache():
    accelerator.empty_cache()
    block(12)
    accelerator.empty_cache()
    assert vendors().memory_reserved() == 0


def empty_host_cache():
    accelerator.empty_host_cache()
    kept = torch.ones(4).pin_memory()
    uploaded = torch.ones(4).pin_memory().to(0, non_blocking=True)
    accelerator.empty_host_cache()
    assert (kept.is_pinned(), kept.tolist(), uploaded.tolist()) == (True, [1] * 4, [1] * 4)


def get_memory_info():
    free, total = accelerator.get_memory_info()
    assert free == total == vendors().get_device_properties(0).total_memory
    block(12)
    assert accelerator.get_memory_info(0) == (total - 12 * MIB, total)


def measure(read, mebibytes):
    assert read() == 0
    kept = block(12)
    block(14)
    assert (read(), read(kept.device), read(1)) == (mebibytes * MIB, mebibytes * MIB, 0)
    with pytest.raises(RuntimeError):
        read(5)


def statistic(key):
    return lambda *device: accelerator.memory_stats(*device).get(key, 0)


def reset(call, key):
    call()
    block(12)
    assert statistic(key)() == 12 * MIB
    call()
    assert statistic(key)() == 0


def initial_seed():
    torch.manual_seed(7)
    assert accelerator.random.initial_seed() == accelerator.random.initial_seed(1) == 7


def random_state(read):
    state = read()
    drawn = torch.rand(4, device=1).tolist()
    vendors().set_rng_state(state, 1)
    assert torch.rand(4, device=1).tolist() == drawn


def expect(actual, expected):
    assert actual == expected


CHECKS = {
    "Graph": graph,
    "current_accelerator": lambda: expect(
        accelerator.current_accelerator().type, block(0).device.type
    ),
    "current_device_idx": lambda: get_index(accelerator.current_device_idx),
    "current_device_index": lambda: get_index(accelerator.current_device_index),
    "current_stream": current_stream,
    "device_count": lambda: expect(accelerator.device_count(), 2),
    "device_index": device_index,
    "empty_cache": empty_cache,
    "empty_host_cache": empty_host_cache,
    "get_device_capability": get_device_capability,
    "get_memory_info": get_memory_info,
    "get_rng_state": lambda: random_state(lambda: accelerator.random.get_rng_state(1)),
    "get_rng_state_all": lambda: random_state(lambda: accelerator.random.get_rng_state_all()[1]),
    "initial_seed": initial_seed,
    "is_available": lambda: expect(accelerator.is_available(), True),
    "max_memory_allocated": lambda: measure(accelerator.max_memory_allocated, 26),
    "max_memory_reserved": lambda: measure(accelerator.max_memory_reserved, 26),
    "memory_allocated": lambda: measure(accelerator.memory_allocated, 12),
    "memory_reserved": lambda: measure(accelerator.memory_reserved, 26),
    "memory_stats": lambda: measure(statistic("allocated_bytes.all.freed"), 14),
    "reset_accumulated_memory_stats": lambda: reset(
        accelerator.reset_accumulated_memory_stats, "allocated_bytes.all.freed"
    ),
    "reset_peak_memory_stats": lambda: reset(
        accelerator.reset_peak_memory_stats, "allocated_bytes.all.peak"
    ),
    "set_device_idx": lambda: set_index(accelerator.set_device_idx),
    "set_device_index": lambda: set_index(accelerator.set_device_index),
    "set_stream": set_stream,
    "synchronize": synchronize,
}


def call_with_no_usable_device(name):
    """It has to return, or raise an error that names the cause."""
    function, kind = public_functions()[name], torch._C._get_privateuse1_backend_name()
    try:
        if name == "set_stream":
            function(torch.Stream(kind))
        elif name in ("Graph", "device_index"):
            with function() if name == "Graph" else function(0):
                pass
        else:
            function(0) if name.startswith("set_device") else function()
    except RuntimeError as error:
        causes = ("forked subprocess", "CARDLESS_DEVICES", "device capabilities")
        if not any(cause in str(error) for cause in causes):
            raise


def passes(*steps):
    if (child := os.fork()) == 0:
        try:
            for step in steps:
                step()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def failures():
    names = sorted(public_functions())
    if accelerator.device_count() > 0:
        for name in names:
            if not passes(CHECKS[name]):
                yield f"{name} before the start"
            if not passes(vendors().init, CHECKS[name]):
                yield f"{name} after the start"
        block(1).fill_(1)
    for name in names:
        if not passes(lambda name=name: call_with_no_usable_device(name)):
            yield f"{name} with no usable device"


def test_every_public_name_has_a_check():
    assert public_functions().keys() <= CHECKS.keys()


@pytest.mark.parametrize("devices", ["2", "0"])
@pytest.mark.parametrize("vendor", ["ascend", "musa"])
def test_every_call_works_or_says_why_not(vendor, devices):
    path = os.pathsep.join(sys.path)  # The child imports `support` too.
    result = run_python(__file__, CARDLESS_VENDOR=vendor, CARDLESS_DEVICES=devices, PYTHONPATH=path)
    assert result.stdout.strip() == "[]", result.stderr


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(list(failures()))
