"""The functions and modules that the vendor adds to PyTorch. The JIT fuses their parts."""

import torch
from torch import nn
from torch.nn import functional

from cardless._torch import patches

VENDOR_ADDS = "torch_musa adds this name to PyTorch."
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def _check(name: str, input: torch.Tensor) -> None:
    if input.dtype not in _DTYPES:
        raise RuntimeError(f"{name} takes float32, float16 or bfloat16, but not {input.dtype}.")
    if input.dim() == 0 or input.size(-1) % 2 != 0:
        raise RuntimeError(f"{name} needs an even last dimension, but has {list(input.shape)}.")


def swish_glu(input: torch.Tensor) -> torch.Tensor:
    """Returns the SiLU of the first half of the last dimension, times its second half."""
    _check("swish_glu", input)
    gate, value = input.tensor_split(2, -1)
    return (functional.silu(gate.float()) * value).to(input.dtype)


def rope(
    input: torch.Tensor,
    freq_cis: torch.Tensor,
    rotary_interleaved: bool = False,
    batch_first: bool = False,
    multi_latent_attention: bool = False,
) -> torch.Tensor:
    """Rotates [sequence, batch, heads, features] by the angles in [sequence, features].

    A feature's partner is half a row away, or its neighbour if `rotary_interleaved`.
    `multi_latent_attention` first moves the even features before the odd ones.
    """
    _check("rope", input)
    if input.dim() != 4 or freq_cis.shape != (input.size(int(batch_first)), input.size(-1)):
        raise RuntimeError(
            f"rope needs an input of four dimensions and freq_cis of [sequence, features], but "
            f"they are {list(input.shape)} and {list(freq_cis.shape)}, with {batch_first=}."
        )
    angles = freq_cis.detach().float()
    angles = angles[:, None] if batch_first else angles[:, None, None]
    if multi_latent_attention:
        input = torch.cat([input[..., 0::2], input[..., 1::2]], -1)
    axis = -1 if rotary_interleaved else -2
    first, second = input.unflatten(-1, (-1, 2) if rotary_interleaved else (2, -1)).unbind(axis)
    turned = torch.stack([-second, first], axis).flatten(-2)
    return (input * angles.cos() + turned * angles.sin()).to(input.dtype)


class SwishGLU(nn.Module):
    """`swish_glu` as a module."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return swish_glu(input)


class RoPE(nn.Module):
    """`rope` as a module, with the angles as a buffer."""

    freq_cis: torch.Tensor

    def __init__(
        self,
        freq_cis: torch.Tensor,
        rotary_interleaved: bool = False,
        batch_first: bool = False,
        multi_latent_attention: bool = False,
    ) -> None:
        super().__init__()
        self.register_buffer("freq_cis", freq_cis)
        self.rotary_interleaved = rotary_interleaved
        self.batch_first = batch_first
        self.multi_latent_attention = multi_latent_attention

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        layout = self.rotary_interleaved, self.batch_first, self.multi_latent_attention
        return rope(input, self.freq_cis, *layout)


def install() -> None:
    patches.add(torch, "swish_glu", swish_glu, VENDOR_ADDS)
    patches.add(torch, "gated_silu", swish_glu, VENDOR_ADDS)
    patches.add(torch, "rope", rope, VENDOR_ADDS)
    patches.add(functional, "swish_glu", swish_glu, VENDOR_ADDS)
    patches.add(functional, "rope", rope, VENDOR_ADDS)
    patches.add(nn, "SwishGLU", SwishGLU, VENDOR_ADDS)
    patches.add(nn, "RoPE", RoPE, VENDOR_ADDS)
