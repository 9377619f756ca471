"""Apex's multi-tensor kernels, composed of PyTorch's operators. They compute in float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cardless._checks import rules

TensorLists = Sequence[Sequence[Tensor]]


@rules.lifted()
@torch.no_grad()
def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, tensor_lists: TensorLists, per_tensor: bool | None
) -> tuple[Tensor, Tensor]:
    """Returns the total norm and, if asked, each tensor's. A non-finite total sets `noop_flag`."""
    _check(chunk_size, tensor_lists, 1, (torch.float32, torch.float16, torch.bfloat16))
    norms = torch.stack([_norm(tensor) for tensor in tensor_lists[0]])
    total = _norm(norms).reshape(1)
    noop_flag.masked_fill_(~total.isfinite().reshape(()).to(noop_flag.device), 1)
    return total, norms if per_tensor else norms[:0]


@rules.lifted()
@torch.no_grad()
def multi_tensor_lamb(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: TensorLists,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: Tensor,
    max_grad_norm: float,
    use_nvlamb: bool | None,
) -> None:
    """Takes a LAMB step on lists of gradients, parameters and both moments.

    Mode 1 decouples the weight decay. As on the card, each gradient is overwritten with the
    direction of its parameter's step.
    """
    _check(chunk_size, tensor_lists, 4, (torch.float32, torch.float16))
    excess = (global_grad_norm / max_grad_norm).where(global_grad_norm > max_grad_norm, 1)
    bias1, bias2 = (1 - beta**step if bias_correction else 1 for beta in (beta1, beta2))
    for grad, param, mean, square in zip(*tensor_lists, strict=True):
        clipped = grad.float() / excess.reshape(()).to(grad.device)
        if weight_decay and not mode:
            clipped.add_(param, alpha=weight_decay)
        new_mean = (mean.float() * beta1).add_(clipped, alpha=1 - beta1 if grad_averaging else 1)
        new_square = (square.float() * beta2).addcmul_(clipped, clipped, value=1 - beta2)
        direction = new_mean / bias1 / ((new_square / bias2).sqrt() + epsilon)
        if weight_decay and mode:
            direction.add_(param, alpha=weight_decay)
        torch._foreach_copy_([grad, mean, square], [direction, new_mean, new_square])

        _, norms = multi_tensor_l2norm(chunk_size, noop_flag, [[param, grad]], True)
        trust: Tensor | int = 1
        if use_nvlamb or weight_decay:
            trust = (norms[0] / norms[1]).where(norms.all(), 1)
        param.sub_(grad.float() * (lr * trust))


def _norm(tensor: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(tensor, dtype=torch.float32)
    return norm


def _check(chunk_size: int, lists: TensorLists, count: int, dtypes: Sequence[torch.dtype]) -> None:
    """Checks the arguments.

    `chunk_size` only divides the card's work, so it has no other effect.
    """
    if chunk_size <= 0:
        raise ValueError(f"chunk_size has to be positive, but is {chunk_size}")
    lengths = [len(tensors) for tensors in lists]
    if len(lists) != count or len(set(lengths)) != 1 or not lengths[0]:
        raise RuntimeError(f"expected {count} lists of one length above 0, but got {lengths}")
    for tensors in zip(*lists, strict=True):
        for tensor in tensors:
            if tensor.device.type != "musa":
                raise RuntimeError(f"expected tensors on musa, but one is on {tensor.device}")
            if tensor.dtype not in dtypes:
                raise RuntimeError(f"expected tensors of {list(dtypes)}, but one is {tensor.dtype}")
            if tensor.shape != tensors[0].shape:
                raise RuntimeError(f"Size mismatch: {tensors[0].shape} and {tensor.shape}")
