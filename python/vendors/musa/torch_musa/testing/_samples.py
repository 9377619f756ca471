"""Tensors, dtypes and addresses to test with."""

import secrets

import torch
from torch import Tensor, randn

from torch_musa.testing.common_utils import get_musa_arch


def get_raw_data() -> list[Tensor]:
    """Returns tensors with offsets, gaps, no elements, up to 8 dimensions, and channels_last."""
    images = (10, 4, 2, 3), (10, 4, 1, 1), (10, 6, 1, 2), (10, 1, 3, 0)
    return [
        randn(10),
        *(randn(10)[2:8:step] for step in (1, 2)),
        *(randn(10, width) for width in (10, 0)),
        randn(10, 10).t(),
        randn(10, 10, 2),
        randn(10, 10, 2).transpose(0, 1),
        *(randn((10, 10, 2, 2, 1, 3, 2, 2)[:rank]) for rank in range(4, 9)),
        *(randn(shape).to(memory_format=torch.channels_last) for shape in images),
    ]


def get_all_support_types() -> list[torch.dtype]:
    return [torch.float32, torch.int32, torch.int64]


def get_all_support_types_withfp16() -> list[torch.dtype]:
    return [torch.float16, *get_all_support_types()]


def get_float_types() -> list[torch.dtype]:
    return [torch.float32, torch.float16, *([torch.bfloat16] if get_musa_arch() >= 22 else [])]


def get_all_types() -> list[torch.dtype]:
    return [torch.bool, torch.int8, torch.uint8, torch.float, torch.int, torch.double, torch.long]


def gen_ip_port() -> tuple[str, str]:
    """Returns a random loopback address, and a port below Linux's ephemeral range."""
    # Tests seed `random`, so they would all choose the same address with it.
    address = ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))
    return f"127.{address}", str(secrets.choice(range(10000, 32768)))


def _complex_musa_to_cpu_adjust(musa_complex: Tensor) -> Tensor:
    return musa_complex.cpu()


def _complex_cpu_to_musa_adjust(cpu_complex: Tensor, musa_device: str) -> Tensor:
    return cpu_complex.to(musa_device)
