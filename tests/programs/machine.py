"""Sets up the simulated machine for one run of a program, and summarizes the results' bits."""

import contextlib
import functools
import zlib

import torch

import cardless

DEVICES = 2


@functools.cache
def streams():
    return [
        [torch.npu.default_stream(device), *(torch.npu.Stream(device) for _ in range(3))]
        for device in range(DEVICES)
    ]


def wait():
    for device in range(DEVICES):
        torch.npu.synchronize(device)


def use_stream(number, ordered=True):
    for device, own in enumerate(streams()):
        if ordered:
            own[number].wait_stream(torch.npu.current_stream(device))
        torch.npu.set_stream(own[number])


def start_afresh(threads):
    """A run on one thread is the simplest there is, so it has no fusion either."""
    wait()
    use_stream(0)
    torch.set_num_threads(threads)
    torch.npu.manual_seed_all(0)
    cardless.set_compile_mode(jit_compile=False)
    cardless._C.set_fusion(threads > 1)
    cardless.reset_stats()


@contextlib.contextmanager
def held_devices():
    """Nothing runs until the block ends, so whatever can be fused is in the queue together."""
    holds = []
    for device in range(DEVICES):
        with torch.npu.device(device):
            holds.append(cardless._C.Hold())
    try:
        yield
    finally:
        for hold in holds:
            hold.release()


def checksum(tensor):
    """It covers every bit but a NaN's payload, which may depend on fusion."""
    values = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
    if values.is_floating_point():
        values.masked_fill_(values.isnan(), torch.nan)
    return zlib.crc32(values.view(torch.uint8).numpy()) if values.numel() else 0


def checksums(tensors):
    return {name: checksum(tensor) for name, tensor in tensors.items()}
